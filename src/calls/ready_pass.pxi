# An ordinary pass whose set-up is already done, for batches against a small codebook. There, a
# query's own work for each row costs more than its keys do.

cdef enum:
    MEASURED_AT_ONCE = 128    # rows, which stay in the first cache from centre to centre


@cython.final
cdef class ReadyPass:
    """It serves one call at a time, and finds one centre for each row. It lacks cosine."""

    cdef Team team
    cdef Rows rows    # whose table is that of the present call
    cdef ExactCosts exact
    cdef Screen screen
    cdef Request request
    cdef Py_ssize_t block
    cdef double root
    cdef bint unscreened

    def __init__(self, CodedCenters coded, precision, int threads):
        """With None for `precision`, it reads the rows in place."""
        centers = coded.centers.dense()
        self.team, self.rows, self.root = Team(threads), Rows(centers), coded.root
        self.exact = ExactCosts(self.rows, coded.p, self.team)
        self.exact.set_centers(centers)
        if precision is None:
            self.screen = InPlaceScreen(self.rows, self.team)
        else:
            self.screen = DenseScreen(self.rows, coded.p, self.team, precision, 0, False)
        self.screen.set_centers(self.exact)

    cdef int run(self, const Request* request, double cycles) except -1:
        """Returns 1 if a row cannot be measured."""
        cdef Py_ssize_t n = request.rows.n
        self.request, self.rows.table, self.rows.n = request[0], request.rows, n
        self.exact.non_finite = self.exact.vanished = False
        # A distance needs one cost in any case, and a second short one takes less time than keys.
        self.unscreened = request.distances and self.exact.p == 2 and self.exact.k <= (
            2 if self.exact.d <= TUNING.unscreened_pair_up_to_columns else 1)
        self.block = self.team.rows_per_task(n, cycles / n, TUNING.flat_block)
        if type(self.screen) is InPlaceScreen:    # where part of a tile takes part of the time
            self.block = min(self.block, round_up(pieces(n, self.team.threads), ROWS_AT_ONCE))
        self.team.run(self, <Task>ReadyPass.label_block, pieces(n, self.block), cycles)
        return self.exact.non_finite or self.exact.vanished

    cdef void label_block(self, Py_ssize_t block, int thread) noexcept nogil:
        cdef Py_ssize_t i, first = block * self.block, stop = min(first + self.block, self.rows.n)
        cdef double* distances = self.request.distances
        if self.unscreened:
            self.measure_all(first, stop, thread)
        else:
            self.screen_all(first, stop, thread)
        if distances and self.root == 2:    # a constant lets the loop vectorise
            for i in range(first, stop):
                distances[i] = cost_to_distance(distances[i], 2)
        elif distances:
            for i in range(first, stop):
                distances[i] = cost_to_distance(distances[i], self.root)

    cdef void screen_all(self, Py_ssize_t first, Py_ssize_t stop, int thread) noexcept nogil:
        cdef double* costs = self.request.distances
        cdef Tile* t
        while first < stop:
            t = self.screen.open(first, thread)
            self.screen.load(t, IN_ORDER, min(stop - first, 4 * TILE))
            self.screen.judge(t, self.screen.all_centers, self.exact.k, NULL)
            memcpy(self.request.labels + first, t.labels, 4 * t.count)
            if costs:
                self.exact.measure(first, NULL, t.count, t.labels, 0, costs + first, thread)
            first += TILE

    cdef void measure_all(self, Py_ssize_t first, Py_ssize_t stop, int thread) noexcept nogil:
        """It gives up on a row that lies on two centres, even equal ones."""
        cdef double costs[MEASURED_AT_ONCE]
        cdef double* lowest
        cdef int* labels
        cdef int64_t vanished = False, non_finite = False
        cdef int j, r, count
        while first < stop:
            count = min(stop - first, MEASURED_AT_ONCE)
            labels, lowest = self.request.labels + first, self.request.distances + first
            memset(labels, 0, 4 * count)
            self.exact.measure(first, NULL, count, NULL, 0, lowest, thread)
            for j in range(1, self.exact.k):
                self.exact.measure(first, NULL, count, NULL, j, costs, thread)
                for r in range(count):
                    vanished |= max(costs[r], lowest[r]) < VANISHED
                    labels[r] = j if costs[r] < lowest[r] else labels[r]
                    lowest[r] = costs[r] if costs[r] < lowest[r] else lowest[r]
            for r in range(count):
                non_finite |= not lowest[r] < INFINITY
            first += count
        if vanished:
            self.exact.vanished = True
        if non_finite:
            self.exact.non_finite = True
