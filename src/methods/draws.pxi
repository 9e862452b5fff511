# Drawing rows in proportion to their mass, which is weight x cost, while the costs fall.

cdef enum:
    SPAN = 64    # the masses are summed by span, and the spans' sums by block, SPAN at a time


cdef inline Py_ssize_t spend(const double* masses, Py_ssize_t count, double* budget) noexcept nogil:
    """The first positive mass at which the running sum reaches the budget, or else the last."""
    cdef Py_ssize_t i, last = 0
    cdef double left = budget[0]
    for i in range(count):
        if masses[i] > 0:
            last, budget[0] = i, left
            if left <= masses[i]:
                break
            left -= masses[i]
    return last


@cython.final
cdef class Masses:
    cdef Arena memory
    cdef Team team
    cdef object weights_array
    cdef const double* weights
    cdef double* costs         # by row: to the nearest centre so far
    cdef double* masses
    cdef double* span_sums
    cdef double* block_sums
    cdef double total
    cdef uint8_t* stale        # by span; one set per thread where threads share spans
    cdef Py_ssize_t n, n_blocks, stale_sets
    cdef ExactCosts first      # during start()

    def __init__(self, Py_ssize_t n, weights, Team team, bint scattered):
        """`scattered` says that threads lower the costs of rows all over the data."""
        cdef Py_ssize_t i, padded = round_up(n, SPAN)
        self.memory, self.team, self.n, self.n_blocks = Arena(), team, n, pieces(n, SPAN * SPAN)
        self.weights_array, self.weights = weights, doubles_in(weights, n, True)
        self.costs = self.masses = <double*>self.memory.allocate("costs", 8 * padded)
        if self.weights:
            self.masses = <double*>self.memory.allocate("masses", 8 * padded)
        for i in range(n, padded):
            self.masses[i] = 0
        self.stale_sets = team.threads if scattered else 1
        self.span_sums = <double*>self.memory.zeros(
            "sums", ((8 + self.stale_sets) * SPAN + 8) * self.n_blocks)
        self.stale = <uint8_t*>(self.span_sums + SPAN * self.n_blocks)
        self.block_sums = <double*>(self.stale + self.stale_sets * SPAN * self.n_blocks)

    cdef int start(self, ExactCosts first, double cycles) except -1:
        """Set the costs to those at one centre."""
        self.first = first
        self.team.run(self, <Task>Masses.measure_block, self.n_blocks, cycles)
        return self.add_up(0)

    cdef void measure_block(self, Py_ssize_t block, int thread) noexcept nogil:
        cdef Py_ssize_t i, first = block * SPAN * SPAN, count = min(SPAN * SPAN, self.n - first)
        self.first.measure(first, NULL, count, NULL, 0, self.costs + first, thread)
        if self.weights:
            for i in range(first, first + count):
                self.masses[i] = self.costs[i] * self.weights[i]
        memset(self.stale + block * SPAN, 1, pieces(count, SPAN))
        self.add_up_block(block)

    cdef inline uint8_t* stale_of(self, int thread) noexcept nogil:
        return self.stale + thread % self.stale_sets * SPAN * self.n_blocks

    cdef inline void lower(self, size_t i, double cost, uint8_t* stale) noexcept nogil:
        """Give row i a lower cost. add_up() must follow before the next draw."""
        self.costs[i], stale[i // SPAN] = cost, 1
        if self.weights:
            self.masses[i] = cost * self.weights[i]

    cdef Py_ssize_t draw(self, double uniform) noexcept:
        cdef double budget = uniform * self.total
        cdef Py_ssize_t at = spend(self.block_sums, self.n_blocks, &budget)
        at = at * SPAN + spend(self.span_sums + at * SPAN, SPAN, &budget)
        return at * SPAN + spend(self.masses + at * SPAN, SPAN, &budget)

    cdef int add_up(self, Py_ssize_t lowered) except -1:
        cdef Py_ssize_t block
        if lowered:
            self.team.run(self, <Task>Masses.add_up_blocks, pieces(self.n_blocks, 4),
                          30 * min(lowered, self.n // SPAN))
        self.total = 0
        for block in range(self.n_blocks):
            self.total += self.block_sums[block]
        if not self.total < INFINITY:
            raise NonFiniteError
        return 0

    cdef void add_up_blocks(self, Py_ssize_t task, int thread) noexcept nogil:
        self.add_up_blocks_from(4 * task, 4)

    cdef void add_up_blocks_from(self, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t block
        for block in range(first, min(first + count, self.n_blocks)):
            self.add_up_block(block)

    cdef inline void add_up_block(self, Py_ssize_t block) noexcept nogil:
        cdef uint64_t* stale = <uint64_t*>(self.stale + block * SPAN)
        cdef Py_ssize_t span, word, copy, at
        cdef uint64_t flags
        cdef bint changed = False
        for word in range(SPAN // 8):
            flags = 0
            for copy in range(self.stale_sets):
                at = copy * self.n_blocks * (SPAN // 8) + word
                if stale[at]:
                    flags, stale[at], changed = flags | stale[at], 0, True
            while flags:
                span = block * SPAN + 8 * word + lowest_bit(flags) // 8
                flags &= flags - 1
                self.span_sums[span] = sum_chunks(self.masses + span * SPAN, SPAN // CHUNK)
        if changed:
            self.block_sums[block] = sum_chunks(self.span_sums + block * SPAN, SPAN // CHUNK)
