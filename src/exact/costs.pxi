# Exact measurements between the rows and one set of centres.

cdef enum:
    # Totals over rows are summed in blocks of this size, whatever the number of threads.
    SUM_BLOCK = 1024

ctypedef struct Batch:
    Py_ssize_t first
    const int* offsets
    int count
    const int* labels
    int center
    double* out
    double* scratch
    bint scattered    # the rows are not yet in cache, nor in sequence


cdef inline double block_total(double* costs, const double* weights,
                               Py_ssize_t count) noexcept nogil:
    """The weighted sum of up to SUM_BLOCK costs, which are overwritten."""
    cdef Py_ssize_t m
    if weights:
        for m in range(count):
            costs[m] *= weights[m]
    for m in range(count, round_up(count, CHUNK)):
        costs[m] = 0
    return sum_chunks(costs, pieces(count, CHUNK))


@cython.final
cdef class ExactCosts:
    """Holds a float64 copy of the centres, and knows how far each moved when they were last set."""

    cdef Arena memory
    cdef Team team
    cdef readonly Rows rows
    cdef readonly double p
    cdef readonly Py_ssize_t k
    cdef readonly double shift    # sum of the squared moves
    cdef Table* table
    cdef Table source
    cdef Py_ssize_t d, width
    cdef double* centers
    cdef double* moves
    cdef double* squares          # each centre's squared length
    cdef double resolution        # a distance that underflow in its cost cannot hide
    cdef double* scratch
    cdef bint renormalize, non_finite, vanished

    # For sparse rows: each centre's squared length in two parts, and its non-zero chunks.
    cdef double* lengths
    cdef uint64_t* occupied
    cdef Py_ssize_t map_words
    cdef double* blank
    cdef uint64_t* row_maps

    # The arguments of total_cost, for its tasks.
    cdef const int* labels
    cdef const double* weights
    cdef double* row_costs
    cdef double* block_costs

    def __init__(self, Rows rows, double p, Team team):
        cdef int threads = team.threads
        self.memory, self.team = Arena(), team
        self.rows, self.table, self.p = rows, &rows.table, p
        self.resolution = cost_to_distance(VANISHED, p)
        self.d, self.width = rows.d, round_up(rows.d, CHUNK)
        self.scratch = <double*>self.memory.zeros("scratch", 16 * threads * scratch_size(self.d))
        if rows.sparse:
            self.map_words = pieces(self.width, 64 * CHUNK)
            self.blank = <double*>self.memory.zeros("blank", 8 * threads * scratch_size(self.d))
            self.row_maps = <uint64_t*>self.memory.allocate(
                "row_maps", 8 * threads * scratch_size(self.map_words))

    def set_centers(self, cnp.ndarray centers, bint as_given=False):
        """Measure against these centres from now on; scaled to length 1 if the rows are."""
        self.set_table(dense_table(centers), self.rows.unit and not as_given)

    cdef int set_table(self, Table source, bint renormalize) except -1:
        cdef Py_ssize_t j, k = source.n
        cdef bint fresh = k != self.k
        check_width(source.d, self.d)
        if fresh:
            self.k = 0
            self.centers = <double*>self.memory.allocate("centers", 8 * k * self.width)
            self.moves = <double*>self.memory.allocate("moves", 16 * k)
            self.squares = self.moves + k
            if self.rows.sparse:
                self.lengths = <double*>self.memory.allocate("lengths", 16 * k)
                self.occupied = <uint64_t*>self.memory.allocate("occupied", 8 * k * self.map_words)
        for j in range(k):
            self.moves[j] = INFINITY if fresh else 0
        self.k, self.source, self.renormalize = k, source, renormalize
        self.team.run(self, <Task>ExactCosts.copy_centers, pieces(k, self.centers_per_task()),
                      k * self.width)
        self.shift = 0
        for j in range(k):
            self.shift += self.moves[j] * self.moves[j]
        return self.check()

    cdef int check(self) except -1:
        if self.non_finite:
            raise NonFiniteError
        if self.vanished:
            raise VanishingError
        return 0

    cdef inline Py_ssize_t centers_per_task(self) noexcept nogil:
        return pieces(8192, self.width)

    cdef inline double* center(self, Py_ssize_t j) noexcept nogil:
        return self.centers + j * self.width

    cdef Table center_table(self) noexcept:
        cdef Table table
        memset(&table, 0, sizeof(Table))
        table.n, table.d, table.kind, table.item_size = self.k, self.d, FLOAT64, 8
        table.base, table.row_stride, table.column_stride = <char*>self.centers, 8 * self.width, 8
        table.last_direct = <size_t>self.center(self.k - 1)
        return table

    cdef inline double* scratch_of(self, int thread) noexcept nogil:
        return self.scratch + thread * scratch_size(self.d)

    cdef void copy_centers(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t j, step = self.centers_per_task()
        cdef Row row
        cdef double cost
        for j in range(task * step, min(task * step + step, self.k)):
            row = fetch(&self.source, j, self.scratch_of(thread))
            if self.renormalize:
                row.factor = unit_factor(row.values, row.kind, self.d)
            if self.moves[j] == 0:
                cost = reference_cost(row, self.center(j), self.d, self.p)
                self.moves[j] = cost_to_distance(cost, self.p)
                if cost < INFINITY and self.holds(j, row, cost):
                    continue
            widen_row(row, self.d, self.center(j))
            self.squares[j] = squared_length(<char*>self.center(j), FLOAT64, self.width, NULL, 1)
            # A centre's cost to itself is zero, unless it holds a NaN or an infinity.
            if not self.squares[j] < INFINITY and any_cost(row, self.center(j), self.d, 2) != 0:
                self.non_finite = True
            if self.lengths:
                self.map_center(j)

    cdef inline bint holds(self, Py_ssize_t j, Row row, double cost) noexcept nogil:
        """Whether centre j equals the row. A cost of zero may be an underflow."""
        return cost == 0 and any_cost(row, self.center(j), self.d, 1) == 0

    cdef void map_center(self, Py_ssize_t j) noexcept nogil:
        cdef uint64_t* occupied = self.occupied + j * self.map_words
        cdef vd high[PARTS]
        cdef vd low[PARTS]
        cdef vd values
        cdef uint64_t any_set
        cdef Py_ssize_t chunk
        cdef int part
        memset(occupied, 0, 8 * self.map_words)
        clear_chunk(high)
        clear_chunk(low)
        for chunk in range(self.width // CHUNK):
            any_set = 0
            for part in range(PARTS):
                values = vd_at(self.center(j) + chunk * CHUNK)[part]
                any_set |= differs((<vi*>&values)[0], vi_all(0))
                vd_add_exactly(&high[part], &low[part], values * values)
            occupied[chunk // 64] |= <uint64_t>(any_set != 0) << (chunk % 64)
        self.lengths[2 * j], self.lengths[2 * j + 1] = 0, sum_chunk(low)
        for part in range(CHUNK):
            add_exactly(&self.lengths[2 * j], &self.lengths[2 * j + 1], (<double*>high)[part])

    cdef inline double cost(self, Py_ssize_t i, Py_ssize_t j, int thread) noexcept nogil:
        """The reference cost of row i at centre j; for sparse rows, right to 1e-12."""
        if self.lengths:
            return self.stored_cost(i, j, thread)
        return reference_cost(
            fetch(self.table, i, self.scratch_of(thread)), self.center(j), self.d, self.p)

    cdef double gap(self, Py_ssize_t a, Py_ssize_t j) noexcept nogil:
        """The distance between two centres, or 0 if their cost overflows."""
        cdef double cost = reference_cost(
            Row(<char*>self.center(a), FLOAT64, 1), self.center(j), self.d, self.p)
        return cost_to_distance(cost, self.p) if VANISHED < cost < INFINITY else 0

    cdef void measure(self, Py_ssize_t first, const int* offsets, int count, const int* labels,
                      int j, double* out, int thread, bint cached=False) noexcept nogil:
        """cost() for many rows: at `offsets` from `first`, or in sequence if that is NULL; each
        at its centre in `labels`, or at centre j if that is NULL.
        `cached` rows need no prefetch."""
        cdef Batch batch = Batch(first, offsets, count, labels, j, out, self.scratch_of(thread),
                                 offsets != NULL and not cached)
        cdef int m
        if self.lengths:
            for m in range(count):
                out[m] = self.stored_cost(
                    first + (offsets[m] if offsets else m), labels[m] if labels else j, thread)
        elif self.p == 2 and is_plain(self.table, FLOAT64):
            self.measure_plain(as_plain(self.table, FLOAT64), batch)
        elif self.p == 2 and is_plain(self.table, FLOAT32):
            self.measure_plain(as_plain(self.table, FLOAT32), batch)
        elif self.p == 2 and is_plain(self.table, FLOAT16):
            self.measure_as(as_plain(self.table, FLOAT16), self.d, 2, batch)
        elif self.p == 2 and is_plain(self.table, UINT8):
            self.measure_plain(as_plain(self.table, UINT8), batch)
        elif self.p == 2 and is_plain(self.table, BFLOAT16):
            self.measure_as(as_plain(self.table, BFLOAT16), self.d, 2, batch)
        elif self.p == 2 and reads_by_panel(self.table) and is_dense_list(
                self.table, offsets, count):
            for m in range(pieces(count, SWEEP_ROWS)):
                self.measure_columns(batch, m * SWEEP_ROWS, min(m * SWEEP_ROWS + SWEEP_ROWS, count))
        else:
            self.measure_as(self.table[0], self.d, self.p, batch)

    cdef void measure_columns(self, Batch batch, int start, int stop) noexcept nogil:
        """The steps of cost_as, with the loop over rows inside the loop over chunks."""
        cdef vd totals[SWEEP_ROWS * PARTS]
        cdef Panel panel
        cdef vd* total
        cdef vd* values
        cdef const double* center
        cdef const double* centers = self.centers
        cdef Py_ssize_t chunk, d = self.d, width = self.width, chunks = width // CHUNK
        cdef int m, part
        for chunk in range(chunks):
            forget_panel(&panel)
            for m in range(start, stop):
                values = chunk_of(&panel, self.table,
                                  batch.first + (batch.offsets[m] if batch.offsets else m), chunk)
                center = centers + chunk * CHUNK + width * (
                    batch.labels[m] if batch.labels else batch.center)
                if d < CHUNK:
                    batch.out[m] = reference_cost(Row(<char*>values, FLOAT64, 1), center, d, 2)
                    continue
                total = totals + (m - start) * PARTS
                for part in range(PARTS):
                    total[part] = add_term(total[part] if chunk else vd_all(0),
                                           values[part] - vd_at(center)[part], EUCLIDEAN, 2)
                if chunk == chunks - 1:
                    batch.out[m] = sum_chunk(total)

    cdef inline void measure_plain(self, Table table, Batch batch) noexcept nogil:
        if table.d == 1:
            self.measure_as(table, 1, 2, batch)
        elif table.d == 2:
            self.measure_as(table, 2, 2, batch)
        elif table.d == 3:
            self.measure_as(table, 3, 2, batch)
        elif table.subset or table.factors or batch.offsets:
            self.measure_as(table, table.d, 2, batch)
        else:    # as constants, these spare a narrow row a third of its time
            table.subset, table.factors, batch.offsets, batch.scattered = NULL, NULL, NULL, False
            self.measure_as(table, table.d, 2, batch)

    cdef inline void measure_as(self, Table table, Py_ssize_t d, double p,
                                Batch batch) noexcept nogil:
        cdef const double* centers = self.centers
        cdef Py_ssize_t i, width = self.width
        cdef int m, ahead = rows_in_flight(&table)
        table.d = d
        if batch.scattered:
            for m in range(min(ahead, batch.count)):
                prefetch_row(&table, batch.first + batch.offsets[m])
        for m in range(batch.count):
            if batch.scattered and m + ahead < batch.count and (
                    batch.offsets[m + ahead] != batch.offsets[m + ahead - 1]):
                prefetch_row(&table, batch.first + batch.offsets[m + ahead])
            i = batch.first + (batch.offsets[m] if batch.offsets else m)
            batch.out[m] = reference_cost(
                fetch(&table, i, batch.scratch),
                centers + (batch.labels[m] if batch.labels else batch.center) * width, d, p)

    cdef double stored_cost(self, Py_ssize_t i, Py_ssize_t j, int thread) noexcept nogil:
        """|c|^2 plus the sum over stored values of (x - c)^2 - c^2, in two parts.

        Each c^2 that is taken away is the very float that went into |c|^2. So beside the 3u
        (u = 2^-53) of each term, only the low parts err: by under N^2 u^2 |c|^2 for N additions.
        Where that may pass 2^-45 of the result, every column is visited instead.
        """
        cdef SparseRow row = fetch_sparse(self.table, i)
        cdef const double* center = self.center(j)
        cdef double rest = self.lengths[2 * j], low = self.lengths[2 * j + 1], stored = 0
        cdef double value, difference, additions = self.width // CHUNK + 2 * row.count + 16
        cdef Py_ssize_t s
        for s in range(row.count):
            value = center[row.columns[s]]
            difference = sparse_value(self.table, row, s) - value
            add_exactly(&rest, &low, -(value * value))
            add_exactly(&stored, &low, difference * difference)
        value = (rest + stored) + low
        if value > additions * additions * 2.0 ** -61 * self.lengths[2 * j]:
            return value
        return self.full_cost(i, j, thread)

    cdef double full_cost(self, Py_ssize_t i, Py_ssize_t j, int thread) noexcept nogil:
        """reference_cost of a sparse row, to the bit: a chunk of zeros adds nothing."""
        cdef SparseRow row = fetch_sparse(self.table, i)
        cdef double* values = self.blank + thread * scratch_size(self.d)
        cdef uint64_t* chunks = self.row_maps + thread * scratch_size(self.map_words)
        cdef const double* center = self.center(j)
        cdef vd totals[PARTS]
        cdef Py_ssize_t s, word, at
        cdef int part
        if self.d < CHUNK:
            return any_cost(fetch(self.table, i, self.scratch_of(thread)), center, self.d, 2)
        memcpy(chunks, self.occupied + j * self.map_words, 8 * self.map_words)
        for s in range(row.count):
            values[row.columns[s]] = sparse_value(self.table, row, s)
            at = row.columns[s] // CHUNK
            chunks[at // 64] |= <uint64_t>1 << (at % 64)
        clear_chunk(totals)
        for word in range(self.map_words):
            while chunks[word]:
                at = (64 * word + lowest_bit(chunks[word])) * CHUNK
                chunks[word] &= chunks[word] - 1
                for part in range(PARTS):
                    totals[part] = add_term(
                        totals[part], vd_at(values + at)[part] - vd_at(center + at)[part],
                        EUCLIDEAN, 2)
        for s in range(row.count):
            values[row.columns[s]] = 0
        return sum_chunk(totals)

    cdef inline bint nearer(self, Py_ssize_t i, int j, double cost, int rival, double rival_cost,
                            int thread) noexcept nogil:
        """Whether row i belongs to centre j rather than to its rival."""
        # stored_cost is within 2^-44 of the truth, and the reference within (d / 8 + 8) 2^-53.
        if self.lengths and fabs(cost - rival_cost) <= (self.d + 4096) * 2.0 ** -54 * cost:
            cost, rival_cost = self.full_cost(i, j, thread), self.full_cost(i, rival, thread)
        if cost < VANISHED and rival_cost < VANISHED:
            self.vanished |= not self.holds(rival, Row(<char*>self.center(j), FLOAT64, 1), 0)
        return cost < rival_cost or (cost == rival_cost and j < rival)

    cdef int nearest_of(self, Py_ssize_t i, const int* centers, int count, double* floors,
                        double* measured, int thread) noexcept nogil:
        """The centre in this list that dense row i belongs to. `floors` has room for the list, in
        whole vectors. The number of costs that it takes is added to `measured`."""
        cdef double* row = self.scratch_of(self.team.threads + thread)
        cdef double cost, lowest, floor, p = self.p
        cdef Py_ssize_t d = self.d, width = self.width
        cdef char* all_centers = <char*>self.centers
        cdef int v, place, best, leader = -1, taken = 1
        widen_row(fetch(self.table, i, self.scratch_of(thread)), d, row)
        if p == 2 and count >= TUNING.floors_from_centers:
            leader = find_floors(row, d, self.centers, self.squares, centers, count, floors)
        best = centers[max(leader, 0)]
        # The cost is symmetric to the bit, so the row is widened only once.
        lowest = any_cost(Row(<char*>self.center(best), FLOAT64, 1), row, d, p)
        for v in range(pieces(count, DLANES)):
            if leader >= 0 and all_above(vd_at(floors)[v], max(lowest, VANISHED)):
                continue
            for place in range(v * DLANES, min(v * DLANES + DLANES, count)):
                floor = floors[place] if leader >= 0 else 0
                if (centers[place] == best) | (floor >= VANISHED) & (
                        (floor > lowest) | (floor == lowest) & (centers[place] > best)):
                    continue
                taken += 1
                cost = reference_cost(
                    Row(all_centers + 8 * width * centers[place], FLOAT64, 1), row, d, p)
                if unlikely(cost < lowest or cost < VANISHED or (
                        cost == lowest and centers[place] < best)) and self.nearer(
                        i, centers[place], cost, best, lowest, thread):
                    best, lowest = centers[place], cost
        measured[0] += taken
        return best

    def total_cost(self, labels, weights=None, out=None):
        """The weighted cost of the rows at their labels, or at centre 0 for None.

        The cost of each row, unweighted, goes to `out`.
        """
        cdef double total = self.add_costs(labels, weights, out)
        if not total < INFINITY:
            raise NonFiniteError
        return total

    def write_costs(self, labels, out):
        """The rows' costs alone, whose total may overflow."""
        if not (self.add_costs(labels, None, out) < INFINITY or out.max() < INFINITY):
            raise NonFiniteError

    cdef double add_costs(self, labels, weights, out) except -1:
        cdef Py_ssize_t block, n = self.rows.n, blocks = pieces(n, SUM_BLOCK)
        cdef double high = 0, low = 0
        self.labels, self.weights = ints_in(labels, n, True), doubles_in(weights, n, True)
        self.row_costs = doubles_out(out, n, True)
        self.block_costs = <double*>self.memory.allocate("block_costs", 8 * blocks)
        self.team.run(self, <Task>ExactCosts.cost_block, blocks,
                      n * (10 + self.rows.stored_per_row / 2))
        for block in range(blocks):
            add_exactly(&high, &low, self.block_costs[block])
        return high + low

    cdef void cost_block(self, Py_ssize_t block, int thread) noexcept nogil:
        cdef double costs[SUM_BLOCK]
        cdef Py_ssize_t first = block * SUM_BLOCK, count = min(SUM_BLOCK, self.rows.n - first)
        self.measure(first, NULL, count, self.labels + first if self.labels else NULL, 0, costs,
                     thread)
        if self.row_costs:
            memcpy(self.row_costs + first, costs, 8 * count)
        self.block_costs[block] = block_total(
            costs, self.weights + first if self.weights else NULL, count)
