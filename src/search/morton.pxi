# Sorting rows of up to three columns so that neighbours in the order are neighbours in space.
# A counting sort by Morton cell, repeated inside each crowded cell, so that outliers and skewed
# data only cost another level. The order affects speed alone.

cdef enum:
    NARROW = 3
    CELL_BITS = 12
    DEEPEST_SORT = 8

ctypedef struct Point:
    # One quad.
    float x[NARROW]
    int row

ctypedef struct Grid:
    int bits
    float low[NARROW]
    float cells_per_unit[NARROW]
    float last_cell[NARROW]
    int column[CELL_BITS]    # for each bit of a cell's number, highest first: whose bit it is,
    int shift[CELL_BITS]     # and which


cdef bint make_grid(Grid* grid, const float* low, const float* high, int d,
                    int bits) noexcept nogil:
    """Halve the longest side, `bits` times. False if the box is a point."""
    cdef float sides[NARROW]
    cdef int splits[NARROW]
    cdef int b, j, longest
    for j in range(d):
        sides[j], splits[j] = high[j] - low[j], 0
    for b in range(bits):
        longest = 0
        for j in range(d):
            if sides[j] > sides[longest]:
                longest = j
        if sides[longest] < 1e-30:
            return False
        sides[longest] /= 2
        splits[longest] += 1
        grid.column[b], grid.shift[b] = longest, splits[longest]
    for b in range(bits):
        grid.shift[b] = splits[grid.column[b]] - grid.shift[b]
    for j in range(d):
        grid.low[j], grid.last_cell[j] = low[j], (1 << splits[j]) - 1
        grid.cells_per_unit[j] = 1 / sides[j] if splits[j] else 0
    grid.bits = bits
    return True


cdef inline void gather_points(vi* quad, Point* points, Py_ssize_t count) noexcept nogil:
    """Up to LANES points, one per lane; spare lanes repeat the last."""
    cdef char* rows[LANES]
    cdef int lane
    if count >= LANES:
        for lane in range(LANES):
            rows[lane] = <char*>(points + lane)
        gather_quads(quad, rows, 0)
    else:
        for lane in range(LANES):
            rows[lane] = <char*>(points + min(lane, count - 1))
        gather_quads(quad, rows, 0)


cdef void count_cells(const Grid* grid, Point* points, Py_ssize_t count, int d, uint16_t* cells,
                      int* counts) noexcept nogil:
    cdef vi quad[4]
    cdef vi cell
    cdef vf position
    cdef Py_ssize_t v, first
    cdef int j, b, lane
    memset(counts, 0, 4 << grid.bits)
    for v in range(pieces(count, LANES)):
        first = v * LANES
        gather_points(quad, points + first, count - first)
        for j in range(d):
            position = vf_fma(as_floats(quad[j]) - vf_all(grid.low[j]),
                              vf_all(grid.cells_per_unit[j]), vf_all(-0.5))
            quad[j] = round_to_ints(vf_max(vf_min(position, vf_all(grid.last_cell[j])), vf_all(0)))
        cell = vi_all(0)
        for b in range(grid.bits):
            cell = (cell + cell) | ((quad[grid.column[b]] >> grid.shift[b]) & vi_all(1))
        for lane in range(min(LANES, count - first)):
            cells[first + lane] = (<int*>&cell)[lane]
            counts[(<int*>&cell)[lane]] += 1


cdef void deal_points(const Point* points, Py_ssize_t count, const uint16_t* cells, int* cursors,
                      Point* out) noexcept nogil:
    cdef Py_ssize_t i
    cdef int at
    for i in range(count):
        at = cursors[cells[i]]
        cursors[cells[i]] = at + 1
        out[at] = points[i]


cdef void bound_lanes(const vf* lows, const vf* highs, int d, float* low,
                      float* high) noexcept nogil:
    cdef int j
    for j in range(d):
        low[j], high[j] = -largest_lane(-lows[j]), largest_lane(highs[j])


cdef void sort_points(Point* points, Point* spare, uint16_t* cells, Py_ssize_t count, int d,
                      int* counts, int depth) noexcept nogil:
    """Sort in place. `counts` has room for 1 << CELL_BITS entries per remaining level."""
    cdef vi quad[4]
    cdef vf lows[NARROW]
    cdef vf highs[NARROW]
    cdef float low[NARROW]
    cdef float high[NARROW]
    cdef Grid grid
    cdef Py_ssize_t v
    cdef int j, cell, size, start = 0, bits = 1
    if count <= 2 * TILE or depth == DEEPEST_SORT:
        return
    for j in range(NARROW):
        lows[j], highs[j] = vf_all(CLAMP), vf_all(-CLAMP)
    for v in range(pieces(count, LANES)):
        gather_points(quad, points + v * LANES, count - v * LANES)
        for j in range(NARROW):
            lows[j] = vf_min(clamp(as_floats(quad[j])), lows[j])
            highs[j] = vf_max(clamp(as_floats(quad[j])), highs[j])
    bound_lanes(lows, highs, d, low, high)
    while bits < CELL_BITS and count >> bits > 2:
        bits += 1
    if not make_grid(&grid, low, high, d, bits):
        return
    count_cells(&grid, points, count, d, cells, counts)
    for cell in range(1 << bits):
        counts[cell], start = start, start + counts[cell]
    deal_points(points, count, cells, counts, spare)
    memcpy(points, spare, count * sizeof(Point))
    start = 0
    for cell in range(1 << bits):
        size = counts[cell] - start
        if size > 2 * TILE:
            sort_points(points + start, spare + start, cells + start, size, d,
                        counts + (1 << CELL_BITS), depth + 1)
        start += size


@cython.final
cdef class MortonSort:
    """Runs the first level on stripes of the rows, and then the cells, in parallel."""

    cdef Arena memory
    cdef Team team
    cdef DenseScreen screen
    cdef Point* points
    cdef Point* spare
    cdef uint16_t* cells
    cdef int* counts    # [stripe][cell]
    cdef int* scratch
    cdef Grid grid
    cdef Py_ssize_t n, stripe

    cdef int sort(self, DenseScreen screen, Point* out) except -1:
        cdef float low[NARROW]
        cdef float high[NARROW]
        cdef Py_ssize_t n = screen.rows.n, s, cell, at
        cdef int j, start = 0, bits = 6
        self.memory, self.team = Arena(), screen.team
        self.screen, self.points, self.n = screen, out, n
        self.spare = <Point*>self.memory.allocate("spare", (n + 2) * sizeof(Point))
        self.cells = <uint16_t*>self.memory.allocate("cells", 2 * n)
        self.stripe = min(pieces(n, self.team.threads), 1 << 22)
        cdef Py_ssize_t stripes = pieces(n, self.stripe)
        self.counts = <int*>self.memory.allocate("counts", stripes * (4 << CELL_BITS))
        self.scratch = <int*>self.memory.allocate(
            "scratch", self.team.threads * DEEPEST_SORT * (4 << CELL_BITS))
        while bits < CELL_BITS and n >> bits > 2:
            bits += 1
        # In the screen's units this cube holds the bulk of the rows. Edge cells take the rest.
        for j in range(NARROW):
            low[j], high[j] = -2, 2
        make_grid(&self.grid, low, high, screen.d, bits)
        self.team.run(self, <Task>MortonSort.count_stripe, stripes, 10 * n)
        for cell in range(1 << bits):
            for s in range(stripes):
                at = (s << CELL_BITS) + cell
                self.counts[at], start = start, start + self.counts[at]
        self.team.run(self, <Task>MortonSort.deal_stripe, stripes, 5 * n)
        self.counts += (stripes - 1) << CELL_BITS    # the last stripe's cursors end each cell
        return self.team.run(self, <Task>MortonSort.sort_cells, 1 << (bits - 1), 10 * n)

    cdef void count_stripe(self, Py_ssize_t s, int thread) noexcept nogil:
        cdef Py_ssize_t i, first = s * self.stripe, stop = min(first + self.stripe, self.n)
        cdef Table table = self.screen.rows.table
        cdef Units units = Units(self.screen.origin, self.screen.scale, NULL)
        cdef double* scratch = self.screen.row_scratch(thread)
        cdef Point* points = self.spare
        cdef float staged[CHUNK]
        memset(staged, 0, sizeof(staged))
        for i in range(first, stop):
            stage(fetch(&table, i, scratch), units, table.d, staged)
            memcpy(&points[i], staged, sizeof(Point))
            points[i].row = i
        count_cells(&self.grid, points + first, stop - first, table.d, self.cells + first,
                    self.counts + (s << CELL_BITS))

    cdef void deal_stripe(self, Py_ssize_t s, int thread) noexcept nogil:
        cdef Py_ssize_t first = s * self.stripe
        deal_points(self.spare + first, min(self.stripe, self.n - first), self.cells + first,
                    self.counts + (s << CELL_BITS), self.points)

    cdef void sort_cells(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t cell, start
        for cell in range(2 * task, 2 * task + 2):
            start = self.counts[cell - 1] if cell else 0
            sort_points(self.points + start, self.spare + start, self.cells + start,
                        self.counts[cell] - start, self.screen.d,
                        self.scratch + (thread * DEEPEST_SORT << CELL_BITS), 0)
