# An ordinary pass whose set-up is already done, for batches against a small codebook. There, a
# query's own work for each row costs more than its keys do.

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
        self.block = self.team.rows_per_task(n, cycles / n, TUNING.flat_block)
        if type(self.screen) is InPlaceScreen:    # where part of a tile takes part of the time
            self.block = min(self.block, round_up(pieces(n, self.team.threads), ROWS_AT_ONCE))
        self.team.run(self, <Task>ReadyPass.label_block, pieces(n, self.block), cycles)
        return self.exact.non_finite or self.exact.vanished

    cdef void label_block(self, Py_ssize_t block, int thread) noexcept nogil:
        cdef Py_ssize_t i, first = block * self.block, stop = min(first + self.block, self.rows.n)
        cdef double* distances = self.request.distances
        cdef Tile* t
        while first < stop:
            t = self.screen.open(first, thread)
            self.screen.load(t, IN_ORDER, min(stop - first, 4 * TILE))
            self.screen.judge(t, self.screen.all_centers, self.exact.k, NULL)
            memcpy(self.request.labels + first, t.labels, 4 * t.count)
            if distances:
                self.exact.measure(first, NULL, t.count, t.labels, 0, distances + first, thread)
                if self.root == 2:    # a constant lets the loop vectorise
                    for i in range(first, first + t.count):
                        distances[i] = cost_to_distance(distances[i], 2)
                else:
                    for i in range(first, first + t.count):
                        distances[i] = cost_to_distance(distances[i], self.root)
            first += TILE
