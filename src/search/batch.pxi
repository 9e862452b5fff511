# The search of a mini-batch step.

@cython.final
cdef class BatchSearch(Search):
    """Labels any batch of the rows with one screen. `labels` has a place for each of a batch."""

    cdef const Py_ssize_t* batch
    cdef double* costs
    cdef Py_ssize_t size

    cdef Py_ssize_t n_labels(self) noexcept:
        return self.size

    def __init__(self, Screen screen, ExactCosts exact, Py_ssize_t size):
        self.size = size
        Search.__init__(self, screen, exact, new_array(size, cnp.NPY_INT32))

    def label_batch(self, cnp.ndarray centers, batch, costs):
        """Label the rows at these ascending indices. Returns the sum of their `costs`."""
        cdef Py_ssize_t s
        cdef double total = 0
        self.batch, self.costs = indices_in(batch, self.size), doubles_out(costs, self.size)
        self.label(centers)
        for s in range(self.size):
            total += self.costs[s]
        if not total < INFINITY:
            raise NonFiniteError
        return total

    cdef int sweep(self, Py_ssize_t k) except -1:
        self.block = self.team.rows_per_task(
            self.size, k * self.screen.reference_cycles() / 4, TUNING.flat_block)
        return self.team.run(self, <Task>BatchSearch.label_part, pieces(self.size, self.block),
                             self.size * (self.row_cycles() + self.screen.reference_cycles()))

    cdef void label_part(self, Py_ssize_t block, int thread) noexcept nogil:
        cdef Py_ssize_t at = block * self.block, stop = min(at + self.block, self.size)
        cdef int offsets[2 * TILE]    # a tile, and the next one to prefetch
        cdef int count, lane
        cdef Tile* t
        while at < stop:
            count = 0
            while count < min(2 * TILE, stop - at) and (
                    self.batch[at + count] - self.batch[at] < 1 << 30):
                offsets[count] = self.batch[at + count] - self.batch[at]
                count += 1
            t = self.screen.open(self.batch[at], thread)
            self.screen.load(t, offsets, count)
            self.screen.judge(t, self.screen.all_centers, self.exact.k, NULL)
            for lane in range(t.count):
                self.label_of[at] = t.labels[lane]
                self.costs[at] = self.exact.cost(self.batch[at], t.labels[lane], thread)
                at += 1
