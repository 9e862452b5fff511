# 2-means for one cluster, which BisectingKMeans runs k - 1 times. It only proposes a split: the
# centres and labels of the result are found exactly afterwards.
#
# Two centres need no screen. About an origin o, a row is nearer the second where
# f = (x - o).(c1 - c0) + (|c0 - o|^2 - |c1 - o|^2) / 2 is positive. When the two terms' factors
# change by a and b, f changes by at most |x - o| |a| + |b|. In d dimensions it is about 1 / sqrt(d)
# of that, and a row gets a second look only once twice as much could have moved it.

cdef enum:
    SPLIT_BLOCK = 1024

ctypedef struct Half:
    # Sums over a side's rows; the sums of their offsets from the origin follow.
    double weight, squares, count, moved
    double padding[4]


def two_means(Rows rows, weights, centers, Py_ssize_t max_iter, double tol, Team team):
    """Move two float64 `centers` in place, until their squared shift is within tol x the variance.

    Returns each row's side, each side's rows and sum of squares, and the iterations.
    """
    cdef TwoMeans job = TwoMeans(rows, weights, team)
    cdef double* points = doubles_out(centers, 2 * rows.d)
    cdef Py_ssize_t n_iter = 0
    cdef double shift = INFINITY, limit = 0
    while n_iter < max_iter and shift > limit and job.assign(points):
        n_iter += 1
        shift, limit = job.update(points), tol * job.squares(0, 2) / (job.weight() * rows.d)
    return (job.sides, (job.half(0, 0).count, job.half(0, 1).count),
            (job.squares(0, 1), job.squares(1, 2)), n_iter)


@cython.final
cdef class TwoMeans:
    cdef Arena memory
    cdef Team team
    cdef Rows rows
    cdef ExactCosts to_origin    # for sparse rows, whose |x - o| would cancel
    cdef const double* weights
    cdef object sides
    cdef uint8_t* side_of
    cdef double* radii      # by row: |x - o|
    cdef double* marks      # |f| when it was last found, plus the doubt that had built up by then
    cdef double* origin
    cdef double* axis
    cdef double* halves     # [the totals, then each block's changes][side]
    cdef double* scratch
    cdef double offset, axis_path, offset_path, origin_along, cycles
    cdef Py_ssize_t d, width, blocks
    cdef bint fresh

    def __init__(self, Rows rows, weights, Team team):
        cdef Py_ssize_t n = rows.n
        self.memory, self.team, self.rows, self.d = Arena(), team, rows, rows.d
        self.weights, self.width = doubles_in(weights, n, True), round_up(rows.d, CHUNK)
        # Sparse rows have short blocks' worth of values in many more rows.
        self.blocks = max(1, min(n * rows.stored_per_row // (SPLIT_BLOCK * rows.d), 64))
        self.sides, self.fresh = new_array(n, cnp.NPY_BOOL), True
        self.side_of = <uint8_t*>checked(self.sides, cnp.NPY_BOOL, n, True, False)
        self.radii = <double*>self.memory.allocate("rows", 16 * n)
        self.marks = self.radii + n
        self.origin = <double*>self.memory.zeros(
            "sums", 16 * self.width + 16 * (1 + self.blocks) * (self.width + CHUNK))
        self.axis, self.halves = self.origin + self.width, self.origin + 2 * self.width
        self.scratch = <double*>self.memory.allocate(
            "scratch", 8 * team.threads * scratch_size(self.d))
        find_origin(&rows.table, min(n, 8) if rows.sparse else max(min(n, 8), n // 64),
                    self.origin, self.scratch)
        if rows.sparse:
            self.to_origin = ExactCosts(rows, 2, team)
            self.to_origin.set_table(strided_table(
                <char*>self.origin, FLOAT64, 8, 1, self.d, 8 * self.width, 8), False)
        self.cycles = n * (20.0 + rows.stored_per_row)

    cdef inline Half* half(self, Py_ssize_t place, int side) noexcept nogil:
        return <Half*>(self.halves + (2 * place + side) * (self.width + CHUNK))

    cdef inline double* sums(self, Py_ssize_t place, int side) noexcept nogil:
        return <double*>(self.half(place, side) + 1)

    cdef double weight(self) noexcept:
        return self.half(0, 0).weight + self.half(0, 1).weight

    cdef double squares(self, int first, int stop) noexcept:
        """Of the rows on these sides, about their common mean."""
        cdef double total, length = 0, weight = 0, squares = 0
        cdef Py_ssize_t column
        cdef int side
        for side in range(first, stop):
            weight += self.half(0, side).weight
            squares += self.half(0, side).squares
        for column in range(self.d if weight > 0 else 0):
            total = 0
            for side in range(first, stop):
                total += self.sums(0, side)[column]
            length += total * (total / weight)
        return max(squares - length, 0)

    cdef int assign(self, const double* centers) except -1:
        """Returns whether a row has moved."""
        cdef double step, near, far, turn = 0, offset = 0
        cdef Py_ssize_t column, block, values = 2 * (self.width + CHUNK)
        self.origin_along = 0
        for column in range(self.d):
            near = centers[column] - self.origin[column]
            far = centers[self.d + column] - self.origin[column]
            step, self.axis[column] = (far - near) - self.axis[column], far - near
            turn += step * step
            self.origin_along += self.origin[column] * self.axis[column]
            offset += (near - far) * (near + far) / 2
        self.axis_path += sqrt(turn * min(1, max(4.0 / self.d, 0.01)))
        self.offset_path += fabs(offset - self.offset)
        self.offset = offset
        self.team.run(self, <Task>TwoMeans.assign_block, self.blocks,
                      self.cycles if self.fresh else self.cycles / 4)
        self.fresh = self.half(0, 0).moved = self.half(0, 1).moved = 0
        for block in range(1, 1 + self.blocks):
            for column in range(values):
                self.halves[column] += self.halves[block * values + column]
        if not self.half(0, 0).squares + self.half(0, 1).squares < INFINITY:
            raise NonFiniteError
        return self.half(0, 0).moved + self.half(0, 1).moved > 0

    cdef double update(self, double* centers) noexcept:
        """Returns the squared shift."""
        cdef double* mean = self.scratch
        cdef double factor, step, shift = 0
        cdef Py_ssize_t column
        cdef int side
        for side in range(2):
            if not (self.half(0, side).count and self.half(0, side).weight > 0):
                continue
            factor = 1 / self.half(0, side).weight
            for column in range(self.d):
                mean[column] = self.origin[column] + self.sums(0, side)[column] * factor
            factor = unit_factor(<char*>mean, FLOAT64, self.d) if self.rows.unit else 1
            for column in range(self.d if factor else 0):
                step = mean[column] * factor - centers[side * self.d + column]
                centers[side * self.d + column] = mean[column] * factor
                shift += step * step
        return shift

    cdef void assign_block(self, Py_ssize_t block, int thread) noexcept nogil:
        cdef const Table* table = &self.rows.table
        memset(self.half(1 + block, 0), 0, 16 * (self.width + CHUNK))
        if is_plain(table, FLOAT64):
            self.assign_as(as_plain(table, FLOAT64), block, thread)
        elif is_plain(table, FLOAT32):
            self.assign_as(as_plain(table, FLOAT32), block, thread)
        else:
            self.assign_as(table[0], block, thread)

    cdef inline void assign_as(self, Table table, Py_ssize_t block, int thread) noexcept nogil:
        cdef Py_ssize_t doubtful[SPLIT_BLOCK]
        cdef Py_ssize_t i, first = block * table.n // self.blocks
        cdef Py_ssize_t stop = (block + 1) * table.n // self.blocks
        cdef double* scratch = self.scratch + thread * scratch_size(self.d)
        cdef double* radii = self.radii
        cdef double* marks = self.marks
        cdef double f, axis_path = self.axis_path, offset_path = self.offset_path
        cdef int at, count, ahead = rows_in_flight(&table)
        cdef bint fresh = self.fresh
        while first < stop and not self.team.must_stop(thread):
            count = 0
            for i in range(first, min(first + SPLIT_BLOCK, stop)):
                doubtful[count] = i
                count += fresh or not marks[i] > radii[i] * axis_path + offset_path
            for at in range(count):
                i = doubtful[at]
                if at + ahead < count:
                    prefetch_row(&table, doubtful[at + ahead])
                f = self.offset + (self.project(&table, i, True, scratch, thread) if fresh
                                   else self.project(&table, i, False, scratch, thread))
                marks[i] = fabs(f) + radii[i] * axis_path + offset_path
                if fresh or self.side_of[i] != (f > 0):
                    self.side_of[i] = f > 0
                    self.add(&table, i, 1 + block, f > 0, 1, scratch)
                    if not fresh:
                        self.add(&table, i, 1 + block, not f > 0, -1, scratch)
            first += SPLIT_BLOCK
        for at in range(2 if table.starts else 0):
            for i in range(self.d):
                self.sums(1 + block, at)[i] -= self.half(1 + block, at).weight * self.origin[i]

    cdef inline double project(self, const Table* table, Py_ssize_t i, bint fresh,
                               double* scratch, int thread) noexcept nogil:
        """(x - o).axis. The first time, it also sets the radius."""
        cdef vd along[PARTS]
        cdef vd squares[PARTS]
        cdef vd offsets
        cdef const double* origin = self.origin
        cdef const double* axis = self.axis
        cdef double total = 0
        cdef Py_ssize_t s, at
        cdef SparseRow sparse
        cdef Row row
        cdef int part
        if table.starts:
            sparse = fetch_sparse(table, i)
            for s in range(sparse.count):
                total += sparse_value(table, sparse, s) * self.axis[sparse.columns[s]]
            if fresh:
                self.radii[i] = sqrt(self.to_origin.cost(i, 0, thread))
            return total - self.origin_along
        row = fetch(table, i, scratch)
        clear_chunk(along)
        clear_chunk(squares)
        for s in range(table.d // CHUNK + 1):
            for part in range(PARTS):
                at = s * CHUNK + part * DLANES
                if s < table.d // CHUNK:
                    offsets = read_unmasked(row, at) - vd_at(origin + at)[0]
                elif at < table.d:
                    offsets = read_vector(row, at, table.d) - vd_at(origin + at)[0]
                else:
                    break
                along[part] = along[part] + offsets * vd_at(axis + at)[0]
                if fresh:
                    squares[part] = squares[part] + offsets * offsets
        if fresh:
            self.radii[i] = sqrt(sum_chunk(squares))
        return sum_chunk(along)

    cdef inline void add(self, const Table* table, Py_ssize_t i, Py_ssize_t place, int side,
                         double sign, double* scratch) noexcept nogil:
        cdef Half* half = self.half(place, side)
        cdef double* sums = self.sums(place, side)
        cdef const double* origin = self.origin
        cdef double weight = sign * self.weights[i] if self.weights else sign
        cdef SparseRow sparse
        cdef Py_ssize_t s
        cdef Row row
        half.weight += weight
        half.squares += weight * self.radii[i] * self.radii[i]
        half.count += sign
        half.moved += 1
        if table.starts:
            sparse = fetch_sparse(table, i)
            for s in range(sparse.count):
                sums[sparse.columns[s]] += weight * sparse_value(table, sparse, s)
            return
        row = fetch(table, i, scratch)
        for s in range(pieces(table.d, DLANES)):
            vd_at(sums)[s] = vd_at(sums)[s] + vd_all(weight) * (
                read_vector(row, s * DLANES, table.d) - vd_at(origin)[s])
