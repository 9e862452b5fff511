# The rounds of greedy k-means++ (Arthur and Vassilvitskii 2007).
#
# A round draws candidates by their mass, and keeps the one that gains most. The screen brackets
# each gain. Then the winner's rows are measured, and the other candidates' only where their
# brackets leave the winner in doubt.

@cython.final
cdef class Seeder:
    cdef Arena memory
    cdef Team team
    cdef ExactCosts exact      # its centres are the candidates
    cdef Masses masses
    cdef CandidateScan scan
    cdef Py_ssize_t chosen[TRIALS]
    cdef int64_t* gains        # [task][candidate]
    cdef double gain_scale
    cdef uint32_t contenders
    cdef int winner
    cdef Py_ssize_t own_blocks    # of the masses that each task has to itself, and adds up; or 0

    def __init__(self, Screen screen, Boxes boxes, double p, weights, Py_ssize_t trials):
        """`boxes` may be None. `trials` is the most candidates that a round will have."""
        self.memory, self.team = Arena(), screen.team
        self.exact = ExactCosts(screen.rows, p, self.team)
        self.masses = Masses(screen.rows.n, weights, self.team, boxes is not None)
        self.scan = CandidateScan(screen, boxes, self.masses, min(trials, TRIALS))
        self.gains = <int64_t*>self.memory.zeros("gains", 8 * TRIALS * self.scan.n_tasks)
        if boxes is None and self.scan.task_tiles * TILE % (SPAN * SPAN) == 0:
            self.own_blocks = self.scan.task_tiles * TILE // (SPAN * SPAN)

    def start(self, Py_ssize_t row):
        """Make this row the only centre."""
        self.chosen[0] = row
        self.set_candidates(1)
        self.start_at_candidate()

    def start_at(self, centers):
        """Make these points the only centres."""
        self.exact.set_centers(centers[:1])
        self.start_at_candidate()
        for j in range(1, len(centers)):
            self.exact.set_centers(centers[j:j + 1])
            self.scan.scan(self.exact)
            self.winner = 0
            self.commit()

    cdef int start_at_candidate(self) except -1:
        self.masses.start(self.exact, self.masses.n * self.scan.screen.reference_cycles() / 4)
        return self.scan.start()

    def add(self, uniforms, bint last=False):
        """Draw a candidate with each number in [0, 1), keep the best, and return its row.

        Returns -1 once every row of positive weight lies on a centre. The `last` round
        spares the costs their update.
        """
        cdef Py_ssize_t c, first, count = len(uniforms), best_row = 0
        cdef const double* draws = doubles_in(uniforms, count)
        cdef int64_t gain, best_gain = -1
        if self.masses.total == 0:
            return -1
        # Gains are added as integers, in 2^-62 of the total, so that their order is immaterial.
        self.gain_scale = min(2.0 ** 62 / self.masses.total, 1e300)
        for first in range(0, count, TRIALS):
            for c in range(min(TRIALS, count - first)):
                self.chosen[c] = self.masses.draw(draws[first + c])
            self.set_candidates(min(TRIALS, count - first))
            self.scan.scan(self.exact)
            gain = self.pick(count > TRIALS)
            if gain > best_gain:
                best_gain, best_row = gain, self.chosen[self.winner]
        if last:
            return best_row
        if count > TRIALS:
            self.chosen[0], self.winner = best_row, 0
            self.set_candidates(1)
            self.scan.scan(self.exact)
        self.commit()
        return best_row

    cdef int commit(self) except -1:
        """Make the winner of the last scan a centre."""
        self.contenders = 0
        self.measure(1 << self.winner)
        return self.masses.add_up(0 if self.own_blocks else self.scan.marked(1 << self.winner))

    cdef int set_candidates(self, Py_ssize_t count) except -1:
        cdef Table table = self.exact.table[0]
        cdef Py_ssize_t stored[TRIALS]
        cdef Py_ssize_t c
        for c in range(count):
            stored[c] = stored_row(&table, self.chosen[c])
        table.subset, table.n = stored, count
        return self.exact.set_table(table, False)

    cdef int64_t pick(self, bint need_gain) except -1:
        """Set `winner` to the first candidate with the largest gain; return that if needed."""
        cdef CandidateScan scan = self.scan
        cdef double most[TRIALS]
        cdef double least, bar = -INFINITY
        cdef int64_t gain, best = -1
        cdef Py_ssize_t task
        cdef int c
        for c in range(scan.count):
            least, most[c] = scan.bracket(c)
            bar = max(bar, least)
        # Each row's gain may also lose an integer unit.
        bar -= 2 * scan.n * scan.cost_scale / (self.gain_scale * scan.heaviest)
        self.contenders = 0
        for c in range(scan.count - 1, -1, -1):
            if not most[c] < bar:
                self.contenders |= 1 << c
                self.winner = c
        if count_bits(self.contenders) == 1 and not need_gain:
            return 0
        self.measure(self.contenders)
        for c in range(scan.count):
            gain = 0
            for task in range(scan.n_tasks):
                gain += self.gains[task * TRIALS + c]
            if self.contenders >> c & 1 and gain > best:
                best, self.winner = gain, c
        return best

    cdef int measure(self, uint32_t candidates) except -1:
        """Sum the gains of the contenders; or, if there are none, make the winner a centre."""
        return self.team.run(self, <Task>Seeder.measure_task, self.scan.n_tasks,
                             self.scan.marked(candidates) * self.scan.screen.reference_cycles())

    cdef void measure_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef uint32_t candidates = self.contenders
        if candidates == 0 and self.scan.findings[task].hits[self.winner]:
            self.measure_hits(task, self.winner, True, thread)
            self.masses.add_up_blocks_from(task * self.own_blocks, self.own_blocks)
        while candidates:
            self.measure_hits(task, lowest_bit(candidates), False, thread)
            candidates &= candidates - 1

    cdef inline void measure_hits(self, Py_ssize_t task, int c, bint commit,
                                  int thread) noexcept nogil:
        cdef Tile* t = &self.scan.screen.tiles[thread]
        cdef int positions[MOVE_BATCH + TILE]
        cdef int rows[MOVE_BATCH + TILE]
        cdef double costs[MOVE_BATCH + TILE]
        cdef const Hit* hit = self.scan.hits_of(task, c)
        cdef const Hit* end = hit + self.scan.findings[task].hits[c]
        cdef Py_ssize_t i, wasted = 0, start = task * self.scan.task_tiles * TILE
        cdef Py_ssize_t first = 0 if self.scan.leaf_keys else start
        cdef const int* offsets = &rows[0] if self.scan.leaf_keys else &positions[0]
        cdef const double* weights = self.masses.weights
        cdef double* known = self.masses.costs
        cdef float* rough_costs = self.scan.rough_costs + start
        cdef uint8_t* stale = self.masses.stale_of(thread)
        cdef double cost_scale = self.scan.cost_scale
        cdef int64_t gain = 0
        cdef uint32_t lanes
        cdef int v, m, count
        while hit < end:
            count = 0
            while hit < end and count < MOVE_BATCH:
                for v in range(VECTORS):
                    lanes = hit.lanes >> (v * LANES) & used_lanes(LANES)
                    list_lanes(positions + count, hit.tile * TILE + v * LANES, lanes)
                    count += count_bits(lanes)
                hit += 1
            if self.scan.leaf_keys:
                for m in range(count):
                    i = start + positions[m]
                    rows[m] = self.scan.boxes.leaves[<size_t>i // TILE].rows[<size_t>i % TILE]
                    prefetch_to_write(known + rows[m])
            self.exact.measure(first, offsets, count, NULL, c, costs, thread)
            for m in range(count):
                i = first + offsets[m]
                if not costs[m] < known[i]:
                    wasted += 1
                elif commit:
                    self.masses.lower(i, costs[m], stale)
                    rough_costs[positions[m]] = costs[m] * cost_scale
                else:
                    gain += <int64_t>(
                        (known[i] - costs[m]) * weight_at(weights, i) * self.gain_scale)
        self.gains[task * TRIALS + c] = gain
        t.references += wasted
