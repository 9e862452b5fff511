# The screen for CSR rows: |x|^2 + |c|^2 - 2 x.c in float32, over the stored values alone.
#
# A column that most rows store, far from zero, would swamp the others, as years do one-hot
# columns. Such columns get an origin, and every row's copy holds them.
#
# Counts tie often. Where a row and a centre are whole numbers of squared length under 2^22, every
# sum in their key is a whole number under 2^24, times a power of two. So the key is the very cost.

cdef enum:
    PANEL = 4 * LANES    # centres whose sums stay in registers while a row is read
    MOST_SHIFTED = 64

cdef double WHOLE_BELOW = 2.0 ** 22


cdef inline bint is_whole(double value) noexcept nogil:
    return fabs(value) < 2.0 ** 30 and value == <int>value


def takes_sparse_screen(Py_ssize_t longest_row):
    """Whether the relative error of a key, below, stays under 2%."""
    return longest_row <= 1 << 16


@cython.final
cdef class SparseScreen(Screen):
    cdef float* packed   # -2 c, as [column][centre]
    cdef float* norms
    cdef Py_ssize_t width, scratch_bytes
    cdef float* values   # the rows, in the screen's units
    cdef Py_ssize_t* starts
    cdef float* row_norms
    cdef const int32_t* columns    # of the values, if a column has an origin
    cdef double* origin
    cdef int* shifted              # the columns that have one
    cdef int n_shifted
    cdef uint8_t* whole_rows

    def __init__(self, Rows rows, Team team):
        cdef double lengths[ORIGIN_SAMPLE]
        cdef int s, count = min(ORIGIN_SAMPLE, rows.n)
        cdef Py_ssize_t i, total
        Screen.__init__(self, rows, 2, team)
        self.takes_lists = False    # neighbouring centres share a vector
        self.find_origin(count)
        for s in range(count):
            lengths[s] = sqrt(self.convert(spread_row(s, count, rows.n), NULL, NULL)[0])
        self.scale = scale_for(median_positive(lengths, count), 2)
        self.pair_cycles = (2.0 * rows.stored_per_row + 4) / LANES
        # Over m stored values a key rounds by at most (m + 4) u (|X|^2 + |C|^2), and
        # |C|^2 <= 2 |X|^2 + 2 |X - C|^2. Twice that covers the terms in u^2.
        self.errors.relative = (4 * (rows.longest_row + self.n_shifted) + 64) * UNIT
        self.errors.center_ratio, self.errors.center_error = 4 * UNIT, INFINITY
        self.starts = <Py_ssize_t*>self.memory.allocate("starts", 8 * (rows.n + 1))
        self.starts[0] = 0
        for i in range(rows.n):
            self.starts[i + 1] = self.starts[i] + self.n_values(i)
        total = self.starts[rows.n]
        self.values = <float*>self.memory.allocate("values", 4 * total + 5 * rows.n)
        self.row_norms = self.values + total
        self.whole_rows = <uint8_t*>(self.row_norms + rows.n)
        if self.n_shifted:
            self.columns = <int32_t*>self.memory.allocate("columns", 4 * total)
        self.team.run(self, <Task>SparseScreen.convert_rows, pieces(rows.n, 1024), 3 * total)

    cdef int find_origin(self, int count) except -1:
        """A column is shifted if most of a sample lie within an eighth of one row's value in it."""
        cdef const Table* table = &self.rows.table
        cdef SparseRow row
        cdef Py_ssize_t at
        cdef double value
        cdef int s, candidate, near
        self.origin = <double*>self.memory.zeros("origin", 8 * round_up(table.d, CHUNK))
        self.shifted = <int*>self.memory.allocate("shifted", 4 * MOST_SHIFTED)
        for candidate in range(3 if count == ORIGIN_SAMPLE else 0):
            row = fetch_sparse(table, spread_row(candidate, 3, table.n))
            for at in range(row.count):
                value, near = sparse_value(table, row, at), 0
                if self.origin[row.columns[at]] or self.n_shifted == MOST_SHIFTED:
                    continue
                for s in range(count):
                    near += 8 * fabs(value - self.value_at(
                        spread_row(s, count, table.n), row.columns[at])) < fabs(value)
                    if s == 7 and near < 2:
                        break
                if 4 * near > 3 * count:
                    self.origin[row.columns[at]] = value
                    self.shifted[self.n_shifted] = row.columns[at]
                    self.n_shifted += 1
        return 0

    cdef double value_at(self, Py_ssize_t i, int column) noexcept nogil:
        cdef SparseRow row = fetch_sparse(&self.rows.table, i)
        cdef Py_ssize_t middle, low = 0, high = row.count
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if row.columns[middle] < column else (low, middle)
        if low < row.count and row.columns[low] == column:
            return sparse_value(&self.rows.table, row, low)
        return 0

    cdef inline Py_ssize_t n_values(self, Py_ssize_t i) noexcept nogil:
        cdef SparseRow row = fetch_sparse(&self.rows.table, i)
        cdef Py_ssize_t s, count = row.count + self.n_shifted
        for s in range(row.count if self.n_shifted else 0):
            count -= self.origin[row.columns[s]] != 0
        return count

    cdef inline (double, bint) convert(self, Py_ssize_t i, float* values,
                                       int32_t* columns) noexcept nogil:
        """Write a row in the screen's units, where there is room. Returns its squared length, and
        whether it is all whole numbers."""
        cdef const Table* table = &self.rows.table
        cdef SparseRow row = fetch_sparse(table, i)
        cdef double value, norm = 0, scale = self.scale
        cdef Py_ssize_t s, at = 0
        cdef bint whole = True
        cdef int column
        for s in range(row.count + self.n_shifted):
            if s < row.count:
                column, value = row.columns[s], sparse_value(table, row, s)
                if self.n_shifted and self.origin[column]:
                    continue
            else:
                column = self.shifted[s - row.count]
                value = self.value_at(i, column)
                whole &= is_whole(value) and is_whole(self.origin[column])
                value -= self.origin[column]
            whole &= is_whole(value)
            norm += (value * scale) * (value * scale)
            if values:
                values[at] = value * scale
            if columns:
                columns[at] = column
            at += 1
        return norm, whole and norm < WHOLE_BELOW * scale * scale

    cdef void convert_rows(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t i, start
        cdef double norm
        cdef bint whole
        for i in range(1024 * task, min(1024 * task + 1024, self.rows.n)):
            start = self.starts[i]
            norm, whole = self.convert(
                i, self.values + start, <int32_t*>self.columns + start if self.columns else NULL)
            if not norm < <double>CLAMP * CLAMP:    # not to be trusted, so keep its keys finite
                norm, whole = <double>CLAMP * CLAMP, False
                memset(self.values + start, 0, 4 * (self.starts[i + 1] - start))
            self.row_norms[i], self.whole_rows[i] = norm, whole

    cdef int reserve(self, Py_ssize_t k) except -1:
        cdef int thread
        cdef char* scratch
        self.packed = <float*>self.memory.allocate("packed", 4 * k * round_up(self.rows.d, CHUNK))
        self.norms = <float*>self.memory.allocate("norms", 4 * k)
        # Far from 1, the scale could make a key underflow, or clamp a centre.
        if 1e-6 < self.scale < 1e6:
            self.exact_centers = <uint8_t*>self.memory.allocate("exact", k)
        self.scratch_bytes = 4 * LANES * (min(k, self.part) + 64)
        scratch = <char*>self.memory.allocate("scratch", self.team.threads * self.scratch_bytes)
        for thread in range(self.team.threads):
            self.tiles[thread].scratch = scratch + thread * self.scratch_bytes
        return 0

    cdef int pack_centers(self) except -1:
        cdef Py_ssize_t j, k = self.exact.k
        self.width = round_up(k, LANES)
        self.team.run(self, <Task>SparseScreen.pack_columns, pieces(self.exact.width, 1024),
                      self.width * self.rows.d)
        self.team.run(self, <Task>SparseScreen.measure_center, k, k * 50)
        for j in range(k, self.width):
            self.norms[j] = self.norms[k - 1]
        return 0

    cdef void measure_center(self, Py_ssize_t j, int thread) noexcept nogil:
        cdef const double* center = self.exact.center(j)
        cdef double norm = self.exact.lengths[2 * j]
        cdef Py_ssize_t column = 0
        if self.n_shifted:
            norm = any_cost(Row(<char*>center, FLOAT64, 1), self.origin, self.rows.d, 2)
        # A centre with a clamped value is beyond every trusted key, from every trusted row.
        self.norms[j] = min(norm * self.scale * self.scale, 2.0 ** 120)
        if self.exact_centers:
            if norm < WHOLE_BELOW and is_whole(norm):
                while column < self.rows.d and is_whole(center[column]):
                    column += 1
            self.exact_centers[j] = column == self.rows.d

    cdef void pack_columns(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef float* staged = <float*>self.tiles[thread].scratch
        cdef char* rows[LANES]
        cdef vi quad[4]
        cdef const double* center
        cdef Py_ssize_t panel, lane, part, q, w, count, first = 1024 * task
        cdef Py_ssize_t stop = min(first + 1024, self.exact.width)
        while first < stop:
            count = min(64, stop - first)
            for panel in range(self.width // LANES):
                for lane in range(LANES):
                    center = self.exact.center(min(panel * LANES + lane, self.exact.k - 1)) + first
                    rows[lane] = <char*>(staged + 64 * lane)
                    for part in range(count // DLANES):
                        store_floats(staged + 64 * lane + part * DLANES, vd_all(self.scale) * (
                            vd_at(center)[part] - vd_at(self.origin + first)[part]))
                for q in range(count // 4):
                    gather_quads(quad, rows, 16 * q)
                    for w in range(4):
                        (<vf*>(self.packed + (first + 4 * q + w) * self.width))[panel] = (
                            clamp(as_floats(quad[w])) * vf_all(-2))
            first += count

    cdef void read_rows(self, Tile* t, const int* upcoming, int count) noexcept nogil:
        cdef float norms[TILE]
        cdef float terms[TILE]
        cdef Py_ssize_t i
        cdef vf size
        cdef int v, lane
        t.exact_lanes = 0
        for lane in range(TILE):
            i = t.first + t.offsets[lane]
            t.exact_lanes |= <uint32_t>self.whole_rows[i] << lane
            norms[lane], terms[lane] = self.row_norms[i], self.starts[i + 1] - self.starts[i] + 4
        for v in range(VECTORS):
            size = vf_sqrt((<vf*>norms)[v]) * vf_all(1.001)
            set_errors(t, v, size, size * vf_all(2 * UNIT),
                       (<vf*>norms)[v] * (<vf*>terms)[v] * vf_all(6 * UNIT))

    cdef inline void score_row(self, SparseRow row, const float* values, float norm,
                               Py_ssize_t first, int vectors, float* keys) noexcept nogil:
        cdef vf even[4]
        cdef vf odd[4]    # two chains of sums, for the sake of latency
        cdef const float* packed = self.packed + first
        cdef Py_ssize_t pair, s, width = self.width
        cdef int v
        for v in range(vectors):
            even[v], odd[v] = vf_all(0), vf_all(0)
            if row.count % 2:
                s = row.count - 1
                odd[v] = vf_all(values[s]) * (<vf*>(packed + row.columns[s] * width))[v]
        for pair in range(row.count // 2):
            s = 2 * pair
            for v in range(vectors):
                even[v] = vf_fma(
                    vf_all(values[s]), (<vf*>(packed + row.columns[s] * width))[v], even[v])
                odd[v] = vf_fma(
                    vf_all(values[s + 1]), (<vf*>(packed + row.columns[s + 1] * width))[v], odd[v])
        for v in range(vectors):
            (<vf*>keys)[v] = (even[v] + odd[v]) + ((<vf*>(self.norms + first))[v] + vf_all(norm))

    cdef void score(self, Tile* t, const int* centers, int count) noexcept nogil:
        cdef const float* values
        cdef char* keys[LANES]
        cdef SparseRow row
        cdef Py_ssize_t i, at, first = centers[0], width = round_up(count, LANES)
        cdef float norm
        cdef Ranking ranking
        cdef int v, lane, place
        for v in range(VECTORS):
            for lane in range(LANES):
                i = t.first + t.offsets[v * LANES + lane]
                row = fetch_sparse(&self.rows.table, i)
                if self.columns:
                    row.columns = self.columns + self.starts[i]
                    row.count = self.starts[i + 1] - self.starts[i]
                values, norm = self.values + self.starts[i], self.row_norms[i]
                keys[lane] = t.scratch + 4 * lane * width
                at = 0
                while at + PANEL <= width:
                    self.score_row(row, values, norm, first + at, 4, <float*>keys[lane] + at)
                    at += PANEL
                if at + 2 * LANES <= width:
                    self.score_row(row, values, norm, first + at, 2, <float*>keys[lane] + at)
                    at += 2 * LANES
                if at < width:
                    self.score_row(row, values, norm, first + at, 1, <float*>keys[lane] + at)
            gather_words(<vi*>t.keys + v, keys, pieces(count, 4), NULL)
            start_ranking(&ranking)
            for place in range(count):
                rank(&ranking, t.keys[<size_t>place * VECTORS + v], place % STRIP)
                end_strip(&ranking, place - place % STRIP)
            end_ranking(&ranking, t, v)
