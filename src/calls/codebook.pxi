# The nearest centres of a few rows, where the centres are prepared once and the rows are not.
#
# The tile kernel is mirrored: the centres lie in tiles, one in each lane, and the rows are
# broadcast. A key is symmetric, so the error bounds apply as they stand, with a row in each lane.
# The reference cost is symmetric to the bit, so the centres are the side that is read in place.
# A query writes only to its own Queries, so any number of threads may run one, without the GIL.

cdef extern from "../kmeans_core/include/kmeans_codebook.h" nogil:
    enum:
        KMEANS_OK, KMEANS_NOT_FINITE, KMEANS_UNDERFLOW, KMEANS_BAD_ARGUMENT, KMEANS_NO_MEMORY

cdef enum:
    PART_TILES = 16    # scored at a time: 64 kB of keys for TILE rows

ctypedef struct Request:
    Table rows
    int m
    int* labels          # [row][m]
    double* distances    # the same, or NULL

ctypedef struct Query:
    double* row
    Neighbor* nearest    # so far, nearest first
    int size, status
    float ceiling        # no centre with a higher key can join them
    bint is_zero         # under cosine

ctypedef struct Queries:
    # The workspace for up to TILE rows.
    Tile tile            # its errors are the rows'; its words are a tile of centres
    Query each[TILE]
    Codes codes
    float* keys          # [tile of the part][row][centre in the tile]
    float* staged
    double* scratch
    int count, m
    Py_ssize_t measured


cdef inline uint32_t tile_at_most(const float* keys, float ceiling) noexcept nogil:
    cdef uint32_t lanes = 0
    cdef int v
    for v in range(VECTORS):
        lanes |= at_most((<vf*>keys)[v], vf_all(ceiling)) << (v * LANES)
    return lanes


cdef inline float lowest_key(const float* keys, Py_ssize_t step, int tiles) noexcept nogil:
    cdef vf lowest = vf_all(INFINITY)
    cdef int tile, v
    for tile in range(tiles):
        for v in range(VECTORS):
            lowest = vf_min((<vf*>(keys + tile * step))[v], lowest)
    return -largest_lane(-lowest)


cdef float key_of_rank(const float* keys, Py_ssize_t step, int tiles, int m,
                       float lowest) noexcept nogil:
    """A value that m of the keys, and seldom more, do not exceed. There must be that many."""
    cdef float low = max(lowest, 0), high = INFINITY, middle
    cdef int tile, below, _halving
    for _halving in range(2 * HALVINGS):
        (<int*>&middle)[0] = (<int*>&low)[0] + ((<int*>&high)[0] - (<int*>&low)[0]) // 2
        below = 0
        for tile in range(tiles):
            below += count_bits(tile_at_most(keys + tile * step, middle))
        if below == m:
            return middle
        low, high = (middle, high) if below < m else (low, middle)
    return high


@cython.final
cdef class CodedCenters:
    """Finite, dense centres, which must never change, and their codes."""

    cdef Arena memory
    cdef Rows centers
    cdef DenseScreen screen    # which has coded the centres as its rows; None for no screen
    cdef vi* tiles
    cdef Py_ssize_t k, d, tile_size
    cdef double p, cost_factor, root, zero_row_cost, resolution
    cdef readonly object precision
    cdef readonly double scan_cycles, measure_cycles    # of a row's keys, and of a close call

    def __init__(self, Rows centers, metric, precision):
        """With None for `precision`, every centre is measured."""
        self.memory, self.centers, self.k, self.d = Arena(), centers, centers.n, centers.d
        self.p, self.cost_factor, self.root = metric.p, metric.cost_factor, metric.root
        self.zero_row_cost, self.precision = metric.zero_row_cost, precision
        self.resolution = cost_to_distance(VANISHED, self.p)
        self.measure_cycles = TUNING.measure_cycles + self.d * TUNING.measure_value_cycles
        self.scan_cycles = self.k * self.measure_cycles
        if precision is not None:
            self.screen = DenseScreen(centers, self.p, Team(1), precision, 0, False)
            self.scan_cycles = round_up(self.k, TILE) * self.screen.pair_cycles
            self.tile_size = (HEAD + self.screen.centers.words) * VECTORS
            self.tiles = <vi*>self.memory.zeros(
                "tiles", 4 * LANES * self.tile_size * pieces(self.k, TILE))
            self.screen.team.run(self, <Task>CodedCenters.code_tile, pieces(self.k, TILE),
                                 self.k * self.d)
            self.bound_errors()

    cdef void code_tile(self, Py_ssize_t tile, int thread) noexcept nogil:
        cdef Tile* t = self.screen.open(tile * TILE, thread)
        cdef Py_ssize_t w
        self.screen.load(t, IN_ORDER, min(self.k - t.first, TILE))
        for w in range(self.tile_size):
            if w % VECTORS * LANES < t.count:
                self.tiles[tile * self.tile_size + w] = t.words[w - HEAD * VECTORS]

    cdef int bound_errors(self) except -1:
        cdef Arena memory = Arena()
        cdef float* errors = <float*>memory.allocate("errors", 8 * self.k)
        cdef const float* head
        cdef Py_ssize_t j
        for j in range(self.k):
            head = <float*>(self.tiles + j // TILE * self.tile_size) + j % TILE
            errors[j], errors[self.k + j] = head[ERROR * TILE], head[NORM * TILE]
        self.screen.bound_center_errors(errors, errors + self.k, 1, self.k)
        return 0

    cdef inline double row_cycles(self, int m) noexcept:
        return self.scan_cycles + (m + 2) * self.measure_cycles + 200

    cdef Request request_for(self, Rows rows, int m, labels, distances) except *:
        check_width(self.d, rows.d)
        if not 0 < m <= self.k:
            raise ValueError(f"There are no {m} nearest of {self.k} centres.")
        return Request(rows.table, m, ints_out(labels, rows.n * m),
                       doubles_out(distances, rows.n * m, True))

    def close_calls(self, Rows rows not None, int m):
        """How many more than m costs a row of this small sample has measured, on average."""
        cdef Py_ssize_t measured = 0
        labels = new_array(rows.n * m, cnp.NPY_INT32)
        cdef Request request = self.request_for(rows, m, labels, None)
        self.answer(&request, 0, rows.n, &measured)
        return measured / <double>rows.n - m

    cdef int answer(self, const Request* request, Py_ssize_t first, Py_ssize_t stop,
                    Py_ssize_t* measured) noexcept nogil:
        """Answer for these rows, and return a status. `measured`, if given, counts the costs."""
        cdef Queries q
        cdef Py_ssize_t i, most = min(stop - first, TILE), width = round_up(self.d, 32)
        cdef Py_ssize_t n_keys = TILE * (most * min(pieces(self.k, TILE), PART_TILES) + STRIP)
        cdef int status = KMEANS_OK
        q.m, q.measured, q.codes.stride = request.m, 0, 16 + width
        cdef char* memory = <char*>malloc(
            CACHE_LINE + 4 * (n_keys + width + most * q.codes.stride)
            + 8 * (scratch_size(width) + most * width) + most * q.m * sizeof(Neighbor))
        if not memory:
            return KMEANS_NO_MEMORY
        q.keys = <float*>((<size_t>memory | (CACHE_LINE - 1)) + 1)
        q.staged = q.keys + n_keys
        q.codes.values = <int*>(q.staged + width)
        q.scratch = <double*>(q.codes.values + most * q.codes.stride)
        for i in range(most):
            q.each[i].row = q.scratch + scratch_size(width) + i * width
        for i in range(most):
            q.each[i].nearest = <Neighbor*>(q.each[most - 1].row + width) + i * q.m
        while first < stop:
            q.count = min(stop - first, TILE)
            self.read_queries(&q, &request.rows, first)
            self.search(&q)
            for i in range(q.count):
                self.write_answer(&q.each[i], request, first + i)
                status = status or q.each[i].status
            first += TILE
        free(memory)
        if measured:
            measured[0] += q.measured
        return status

    cdef inline void read_queries(self, Queries* q, const Table* rows,
                                  Py_ssize_t first) noexcept nogil:
        cdef vf norms[VECTORS]
        cdef vf errors[VECTORS]
        cdef Query* query
        cdef Row row
        cdef int i
        memset(norms, 0, sizeof(norms))
        memset(errors, 0, sizeof(errors))
        for i in range(q.count):
            query, row = &q.each[i], fetch(rows, first + i, q.scratch)
            if self.centers.unit:
                row.factor = unit_factor(row.values, row.kind, self.d)
            widen_row(row, self.d, query.row)
            query.size, query.status, query.is_zero = 0, KMEANS_OK, row.factor == 0
            query.ceiling = -INFINITY if query.is_zero else INFINITY
            if self.tiles:
                stage(row, self.screen.units, self.d, q.staged)
                (<float*>norms)[i], (<float*>errors)[i] = code_query(
                    q.staged, self.d, self.screen.precision, q.codes.values + i * q.codes.stride)
        if self.tiles:
            q.codes.words = self.screen.centers.words
            for i in range(pieces(q.count, LANES)):
                self.screen.finish(&q.tile, i, norms[i], errors[i])

    cdef inline void search(self, Queries* q) noexcept nogil:
        cdef Py_ssize_t j, first = 0
        cdef int i, tile, count
        if not self.tiles:
            for i in range(q.count):
                for j in range(self.k):
                    if q.each[i].ceiling > -INFINITY:
                        self.offer(q, i, j)
            return
        while first < self.k:
            count = min(self.k - first, PART_TILES * TILE)
            for tile in range(pieces(count, TILE)):
                q.tile.count = min(count - tile * TILE, TILE)
                q.tile.words = self.tiles + (first // TILE + tile) * self.tile_size + HEAD * VECTORS
                q.tile.keys = <vf*>(q.keys + tile * q.count * TILE)
                score_tile(&q.tile, &q.codes, IN_ORDER, q.count, self.screen.precision,
                           &self.screen.errors)
            for i in range(q.count):
                for j in range(q.tile.count, TILE):    # no comparison passes these
                    (<float*>q.tile.keys)[i * TILE + j] = NAN
            for i in range(q.count):
                self.sift(q, i, first, count)
            first += count

    cdef inline void sift(self, Queries* q, int i, Py_ssize_t first, int count) noexcept nogil:
        """Measure those centres of a part that their keys do not rule out for row i.

        The most promising go first, since their costs lower the ceiling for the others.
        """
        cdef Query* query = &q.each[i]
        cdef const float* keys = q.keys + i * TILE
        cdef Py_ssize_t step = q.count * TILE
        cdef int tiles = pieces(count, TILE)
        cdef float bar = lowest_key(keys, step, tiles)
        if bar > query.ceiling:
            return
        if query.size + 1 < q.m:
            bar = key_of_rank(keys, step, tiles, min(q.m, count), bar)
        self.offer_between(q, i, first, tiles, -INFINITY, bar)
        self.offer_between(q, i, first, tiles, bar, INFINITY)

    cdef inline void offer_between(self, Queries* q, int i, Py_ssize_t first, int tiles, float low,
                                   float high) noexcept nogil:
        """Offer the centres whose keys are above `low`, and at most `high` and the ceiling."""
        cdef Query* query = &q.each[i]
        cdef const float* keys
        cdef uint32_t lanes
        cdef int tile, lane
        for tile in range(tiles):
            keys = q.keys + (tile * q.count + i) * TILE
            lanes = tile_at_most(keys, min(high, query.ceiling))
            while lanes:
                lane = lowest_bit(lanes)
                lanes &= lanes - 1
                if low < keys[lane] <= query.ceiling and self.offer(
                        q, i, first + tile * TILE + lane):
                    self.lower_ceiling(q, i)

    cdef bint offer(self, Queries* q, int i, int center) noexcept nogil:
        """Measure a centre. True if that has given row i a new list of m."""
        cdef Query* query = &q.each[i]
        cdef Neighbor* nearest = query.nearest
        cdef int at = query.size
        cdef double cost = reference_cost(
            fetch(&self.centers.table, center, q.scratch), query.row, self.d, self.p)
        q.measured += 1
        if unlikely(not cost >= VANISHED):
            if cost != cost:
                query.status = KMEANS_NOT_FINITE
            elif at and nearest[0].cost < VANISHED and self.differ(q, center, nearest[0].center):
                query.status = KMEANS_UNDERFLOW
            if query.status:
                query.ceiling = -INFINITY
                return False
        while at and (cost < nearest[at - 1].cost or (
                cost == nearest[at - 1].cost and center < nearest[at - 1].center)):
            if at < q.m:
                nearest[at] = nearest[at - 1]
            at -= 1
        if at == q.m:
            return False
        nearest[at] = Neighbor(cost, center)
        query.size = min(query.size + 1, q.m)
        return query.size == q.m

    cdef bint differ(self, Queries* q, int a, int b) noexcept nogil:
        cdef const Table* table = &self.centers.table
        cdef Py_ssize_t j
        cdef double factor_a = table.factors[a] if table.factors else 1
        cdef double factor_b = table.factors[b] if table.factors else 1
        cdef const char* column
        for j in range(self.d):
            column = table.base + j * table.column_stride
            if (read_value(column + a * table.row_stride, table.kind, 0) * factor_a
                    != read_value(column + b * table.row_stride, table.kind, 0) * factor_b):
                return True
        return False

    cdef inline void lower_ceiling(self, Queries* q, int i) noexcept nogil:
        """To the highest key of a centre as near as the last of the list."""
        cdef float distance = bracket_cost(
            q.each[i].nearest[q.m - 1].cost, self.p, self.resolution, self.screen.scale)[1]
        cdef vf keys = highest_key(&self.screen.errors, &q.tile, i // LANES, vf_all(distance))
        q.each[i].ceiling = (<float*>&keys)[i % LANES]

    cdef inline void write_answer(self, Query* query, const Request* request,
                                  Py_ssize_t i) noexcept nogil:
        cdef int place, m = request.m
        cdef Neighbor found
        if not (query.is_zero or query.status or query.nearest[m - 1].cost < INFINITY):
            query.status = KMEANS_NOT_FINITE
        for place in range(m):
            if query.status:
                found = Neighbor(NAN, -1)
            elif query.is_zero:
                found = Neighbor(self.zero_row_cost / self.cost_factor, place)
            else:
                found = query.nearest[place]
            request.labels[i * m + place] = found.center
            if request.distances:
                request.distances[i * m + place] = cost_to_distance(
                    found.cost * self.cost_factor, self.root)
