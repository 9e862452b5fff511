# A search keeps `labels` at the nearest centres. Subclasses spare rows from meeting centres.

cdef class Search:
    """Every row meets every centre. It keeps no state per row, so it suits a single pass."""

    cdef Arena memory
    cdef Team team
    cdef Screen screen
    cdef ExactCosts exact
    cdef readonly cnp.ndarray labels
    cdef int* label_of
    cdef Py_ssize_t n, k, block
    cdef double passes, share    # expected: passes to come, and the share of keys in each
    cdef int* distinct           # the centres that equal no earlier one
    cdef int n_distinct
    cdef double extra_cycles     # that a subclass spends on a row
    cdef Layout layout           # in which a sweep of all the rows keeps their codes
    cdef bint fresh    # nothing is known from an earlier pass

    def __init__(self, Screen screen, ExactCosts exact, labels):
        """`labels` is the array to write to."""
        self.memory, self.team, self.screen, self.exact = Arena(), screen.team, screen, exact
        self.n, self.passes, self.share, self.layout = exact.rows.n, 1, 1, BY_TILE
        self.labels, self.label_of = labels, ints_out(labels, self.n_labels())

    cdef Py_ssize_t n_labels(self) noexcept:
        return self.n

    def label(self, cnp.ndarray centers):
        """Hand these centres to `exact` and the screen, and label the rows."""
        self.exact.set_centers(centers)
        self.fresh = self.k != self.exact.k
        self.k = 0    # so that the pass after a failed one is fresh
        self.screen.adapt()
        self.screen.set_centers(self.exact)
        self.list_distinct()
        if self.fresh:
            self.probe()
        self.sweep(self.exact.k)
        self.exact.check()
        self.k = self.exact.k

    cdef int list_distinct(self) except -1:
        """A copy of an earlier centre wins no row, but would make a close call of many."""
        cdef Py_ssize_t j, column, slot, k = self.exact.k, width = self.exact.width
        cdef const uint64_t* bits
        cdef uint64_t digest
        if self.fresh:
            self.distinct = <int*>self.memory.allocate("distinct", 4 * (3 * k + TILE))
        cdef int* seen = <int*>memset(self.distinct + k + TILE, 255, 8 * k)
        self.n_distinct = 0
        for j in range(k):
            if self.screen.takes_lists and self.n >= TUNING.rows_per_copy_check * k:
                bits, digest = <uint64_t*>self.exact.center(j), 0
                for column in range(width):
                    digest += (bits[column] ^ bits[column] >> 29) * (2 * column + 1)
                slot = (digest * 0x9e3779b97f4a7c15ULL >> 32) % (2 * k)
                while seen[slot] >= 0 and memcmp(self.exact.center(seen[slot]), bits, 8 * width):
                    slot = (slot + 1) % (2 * k)
                if seen[slot] >= 0:
                    continue
                seen[slot] = j
            self.distinct[self.n_distinct] = j
            self.n_distinct += 1
        return 0

    cdef int probe(self) except -1:
        """Try the screen on a few rows first, in case it is too coarse for this data."""
        cdef int offsets[2 * TILE]
        cdef Tile* t
        cdef int s
        while self.n >= TUNING.rows_to_probe and self.screen.can_adapt():
            t = self.screen.open(0, 0)
            for s in range(2 * TILE):
                offsets[s] = spread_row(s, 2 * TILE, min(self.n, 1 << 30))
            for s in range(2):
                self.screen.load(t, offsets + s * TILE, TILE)
                self.screen.judge(t, self.distinct, self.n_distinct, NULL)
            if not self.screen.adapt(self.passes * self.n / (2.0 * TILE), self.share):
                break
            self.screen.set_centers(self.exact)
        return 0

    cdef double row_cycles(self) noexcept:
        return (10 + self.exact.rows.stored_per_row / 4 + self.exact.k * self.screen.pair_cycles
                + self.extra_cycles)

    cdef int plan_blocks(self, Py_ssize_t most) except -1:
        # Sized for the worst case, where every pair is a close call.
        self.block = self.team.rows_per_task(
            self.n, self.exact.k * self.screen.reference_cycles() / 4 + self.extra_cycles, most)
        return 0

    cdef int sweep(self, Py_ssize_t k) except -1:
        self.plan_blocks(TUNING.flat_block)
        self.screen.loose_keys = True
        self.screen.begin_pass(self.layout)
        self.team.run(self, <Task>Search.label_block, pieces(self.n, self.block),
                      self.n * self.row_cycles())
        self.screen.end_pass()
        return 0

    cdef void label_block(self, Py_ssize_t block, int thread) noexcept nogil:
        cdef Py_ssize_t first = block * self.block, stop = min(first + self.block, self.n)
        cdef Tile* t
        while first < stop:
            t = self.screen.open(first, thread)
            self.screen.load(t, IN_ORDER, min(self.n - first, 4 * TILE))
            self.label_tile(t)
            first += TILE

    cdef void label_tile(self, Tile* t) noexcept nogil:
        self.screen.judge(t, self.distinct, self.n_distinct, NULL)
        memcpy(self.label_of + t.first, t.labels, 4 * t.count)
