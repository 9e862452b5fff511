# The passes of greedy k-means++ (Arthur and Vassilvitskii 2007).
#
# A round draws candidates in proportion to weight x cost, and keeps the one that gains most: that
# lowers the total cost most. One pass of the screen marks the rows that each candidate may
# improve, and brackets its gain. The ruler then measures the winner's rows, and the other
# candidates' only where their brackets leave the winner in doubt.

cdef enum:
    TRIALS = 16     # candidates per pass
    SPAN = 64       # the sums behind the draws have two levels, each over SPAN entries

ctypedef struct Hit:
    int tile        # within the task
    uint32_t lanes

ctypedef struct Findings:
    # What one task has learnt about each candidate.
    double least[TRIALS]
    double most[TRIALS]
    int64_t gain[TRIALS]
    int hits[TRIALS]
    Py_ssize_t marked[TRIALS]
    Py_ssize_t tiles

ctypedef struct Brackets:
    vf least[TRIALS]
    vf most[TRIALS]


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
cdef class Seeder(Worker):
    cdef Screen screen
    cdef Boxes boxes
    cdef Ruler ruler
    cdef object weights_array
    cdef const double* weights
    cdef Py_ssize_t n, n_tiles, task_tiles, n_tasks, n_blocks, trials
    cdef double cost_scale, heaviest, total, gain_scale

    # By row.
    cdef double* costs         # to the nearest centre so far
    cdef double* masses        # weight x cost
    cdef double* span_sums
    cdef double* block_sums
    cdef uint8_t* stale        # by span; one set per thread where threads share spans
    cdef Py_ssize_t stale_sets

    # By position: the boxes' order if there are boxes, else the rows'.
    cdef float* rough_costs    # in the screen's units
    cdef float* rough_weights  # as shares of the heaviest
    cdef float* leaf_keys      # no key above this can improve a row of the leaf,
    cdef float* branch_keys    # or of the branch

    cdef Py_ssize_t chosen[TRIALS]
    cdef Hit* hits             # [task][candidate][task_tiles]
    cdef Findings* findings
    cdef uint32_t contenders
    cdef int winner
    cdef double screen_cycles

    def __init__(self, Screen screen, Boxes boxes, double p, weights, Py_ssize_t trials):
        """`boxes` may be None. `trials` is the most candidates that a round will have."""
        cdef Py_ssize_t n = screen.rows.n, padded = round_up(n, SPAN), i
        self.screen, self.boxes, self.threads, self.n = screen, boxes, screen.threads, n
        self.ruler = Ruler(screen.rows, p, self.threads)
        self.weights_array, self.weights = weights, <double*>data_or_null(weights)
        self.cost_scale = pow(screen.scale, screen.errors.p)
        self.n_tiles, self.n_blocks = pieces(n, TILE), pieces(n, SPAN * SPAN)
        self.trials = min(trials, TRIALS)
        self.task_tiles = FAN * FAN
        if boxes is None:
            self.task_tiles = self.rows_per_task(
                n, TRIALS * screen.reference_cycles(),
                min(FAN * FAN * TILE, (1 << 20) // screen.rows.stored_per_row)) // TILE
        self.n_tasks = pieces(self.n_tiles, self.task_tiles)
        self.costs = self.masses = <double*>self.allocate("costs", 8 * padded)
        self.rough_costs = <float*>self.allocate("rough_costs", 4 * padded)
        if self.weights:
            self.heaviest = weights.max()
            self.masses = <double*>self.allocate("masses", 8 * padded)
            self.rough_weights = <float*>self.zeros("rough_weights", 4 * padded)
        for i in range(n, padded):
            self.masses[i] = self.rough_costs[i] = 0
        self.stale_sets = 1 if boxes is None else self.threads
        self.span_sums = <double*>self.zeros(
            "sums", ((8 + self.stale_sets) * SPAN + 8) * self.n_blocks)
        self.stale = <uint8_t*>(self.span_sums + SPAN * self.n_blocks)
        self.block_sums = <double*>(self.stale + self.stale_sets * SPAN * self.n_blocks)
        self.hits = <Hit*>self.allocate(
            "hits", self.n_tasks * self.trials * self.task_tiles * sizeof(Hit))
        self.findings = <Findings*>self.allocate("findings", self.n_tasks * sizeof(Findings))
        if boxes is not None:
            self.leaf_keys = <float*>self.allocate(
                "box_keys", 4 * FAN * (boxes.n_branches + boxes.n_tasks))
            self.branch_keys = self.leaf_keys + FAN * boxes.n_branches

    def start(self, Py_ssize_t row):
        """Make this row the only centre."""
        cdef Py_ssize_t i
        self.chosen[0] = row
        self.aim(1)
        self.run(<Task>Seeder.measure_block, self.n_blocks,
                 self.n * self.screen.reference_cycles() / 4)
        self.add_up()
        self.run(<Task>Seeder.roughen_task, self.n_tasks, self.n)
        if self.boxes is not None:
            for i in range(FAN * (self.boxes.n_branches + self.boxes.n_tasks)):
                self.leaf_keys[i] = INFINITY
        self.screen_cycles = INFINITY

    def add(self, cnp.ndarray uniforms, bint last=False):
        """Draw a candidate with each float64 in [0, 1), keep the best, and return its row.

        Returns -1 once every row of positive weight lies on a centre. The `last` round
        spares the costs their update.
        """
        cdef const double* draws = <double*>data_or_null(uniforms)
        cdef Py_ssize_t c, first, count = len(uniforms), best_row = 0
        cdef int64_t gain, best_gain = -1
        if self.total == 0:
            return -1
        # Gains are added as integers, in 2^-62 of the total, so that their order is immaterial.
        self.gain_scale = min(2.0 ** 62 / self.total, 1e300)
        for first in range(0, count, TRIALS):
            for c in range(min(TRIALS, count - first)):
                self.chosen[c] = self.draw(draws[first + c])
            self.scan(min(TRIALS, count - first))
            gain = self.pick(count > TRIALS)
            if gain > best_gain:
                best_gain, best_row = gain, self.chosen[self.winner]
        if last:
            return best_row
        if count > TRIALS:
            self.chosen[0], self.winner = best_row, 0
            self.scan(1)
        self.contenders = 0
        self.measure(1 << self.winner)
        self.run(<Task>Seeder.add_up_blocks, pieces(self.n_blocks, 4),
                 30 * min(self.marked(1 << self.winner), self.n // SPAN))
        self.add_up()
        return best_row

    # Drawing

    cdef Py_ssize_t draw(self, double uniform) noexcept:
        cdef double budget = uniform * self.total
        cdef Py_ssize_t at = spend(self.block_sums, self.n_blocks, &budget)
        at = at * SPAN + spend(self.span_sums + at * SPAN, SPAN, &budget)
        return at * SPAN + spend(self.masses + at * SPAN, SPAN, &budget)

    cdef int add_up(self) except -1:
        cdef Py_ssize_t block
        self.total = 0
        for block in range(self.n_blocks):
            self.total += self.block_sums[block]
        if not self.total < INFINITY:
            raise NonFiniteError
        return 0

    cdef void add_up_blocks(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t block
        for block in range(4 * task, min(4 * task + 4, self.n_blocks)):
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

    cdef void measure_block(self, Py_ssize_t block, int thread) noexcept nogil:
        cdef Py_ssize_t i, first = block * SPAN * SPAN, count = min(SPAN * SPAN, self.n - first)
        self.ruler.measure(first, NULL, count, NULL, 0, self.costs + first, thread)
        if self.weights:
            for i in range(first, first + count):
                self.masses[i] = self.costs[i] * self.weights[i]
        memset(self.stale + block * SPAN, 1, pieces(count, SPAN))
        self.add_up_block(block)

    cdef void roughen_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t tile, i, first = task * self.task_tiles
        cdef const int* rows = IN_ORDER
        cdef const double* costs = self.costs
        cdef float* rough_costs = self.rough_costs
        cdef double cost_scale = self.cost_scale
        cdef int lane
        for tile in range(first, min(first + self.task_tiles, self.n_tiles)):
            if self.leaf_keys:
                rows = self.boxes.leaves[tile].rows
            for lane in range(min(TILE, self.n - tile * TILE)):
                i = rows[lane] if self.leaf_keys else tile * TILE + lane
                rough_costs[tile * TILE + lane] = costs[i] * cost_scale
                if self.weights:
                    self.rough_weights[tile * TILE + lane] = self.weights[i] / self.heaviest

    # The screen's pass

    cdef int aim(self, Py_ssize_t count) except -1:
        cdef Table table = self.screen.rows.table
        cdef Py_ssize_t stored[TRIALS]
        cdef Py_ssize_t c
        for c in range(count):
            stored[c] = stored_row(&table, self.chosen[c])
        table.subset, table.n = stored, count
        return self.ruler.aim_at_table(table, False)

    cdef int scan(self, Py_ssize_t count) except -1:
        cdef Py_ssize_t task, tiles = 0
        cdef double per_row = (
            1 + self.screen.rows.stored_per_row / 8 + count * self.screen.pair_cycles)
        self.aim(count)
        self.screen.adapt()
        self.screen.aim(self.ruler)
        self.screen.begin_pass(BY_TILE)
        self.run(<Task>Seeder.scan_task, self.n_tasks, min(self.screen_cycles, self.n * per_row))
        self.screen.end_pass()
        for task in range(self.n_tasks):
            tiles += self.findings[task].tiles
        self.screen_cycles = tiles * TILE * per_row
        return 0

    cdef void scan_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Findings* found = &self.findings[task]
        cdef Brackets brackets
        cdef Py_ssize_t tile, first = task * self.task_tiles
        cdef int c, lane, count = self.ruler.k
        cdef Tile* t
        memset(found, 0, sizeof(Findings))
        for c in range(count):
            brackets.least[c] = brackets.most[c] = vf_all(0)
        if self.leaf_keys:
            self.scan_boxes(task, &brackets, thread)
        else:
            for tile in range(first, min(first + self.task_tiles, self.n_tiles)):
                t = self.screen.open(tile * TILE, thread)
                self.screen.load(t, IN_ORDER, min(4 * TILE, self.n - tile * TILE))
                self.scan_tile(t, task, tile, self.screen.all_centers, count, &brackets)
        for c in range(count):
            if found.hits[c]:
                for lane in range(LANES):
                    found.least[c] += (<float*>&brackets.least[c])[lane]
                    found.most[c] += (<float*>&brackets.most[c])[lane]

    cdef void scan_boxes(self, Py_ssize_t task, Brackets* brackets, int thread) noexcept nogil:
        cdef uint16_t by_branch[TRIALS]
        cdef uint16_t by_leaf[TRIALS]
        cdef int in_leaf[TRIALS]
        cdef uint32_t branches = 0, leaves
        cdef Py_ssize_t branch, leaf
        cdef int c, b, count = self.ruler.k
        cdef float highest
        for c in range(count):
            by_branch[c] = self.boxes.within(
                &self.boxes.branch_boxes[task], c, self.branch_keys + task * FAN)
            branches |= by_branch[c]
        branches &= used_lanes(self.boxes.branches_in(task))
        while branches:
            b = lowest_bit(branches)
            branches &= branches - 1
            branch, leaves = task * FAN + b, 0
            for c in range(count):
                by_leaf[c] = 0
                if by_branch[c] >> b & 1:
                    by_leaf[c] = self.boxes.within(
                        &self.boxes.leaf_boxes[branch], c, self.leaf_keys + branch * FAN)
                leaves |= by_leaf[c]
            leaves &= used_lanes(self.boxes.leaves_in(branch))
            while leaves:
                leaf = branch * FAN + lowest_bit(leaves)
                c = select(self.screen.all_centers, by_leaf, count, leaves & -leaves, in_leaf)
                leaves &= leaves - 1
                # Costs only fall, so these keys stay valid until the next visit lowers them.
                self.leaf_keys[leaf] = largest_lane(
                    self.scan_tile(self.boxes.load(leaf, thread), task, leaf, in_leaf, c, brackets))
            highest = 0
            for leaf in range(branch * FAN, branch * FAN + self.boxes.leaves_in(branch)):
                highest = max(highest, self.leaf_keys[leaf])
            self.branch_keys[branch] = highest

    cdef inline vf scan_tile(self, Tile* t, Py_ssize_t task, Py_ssize_t tile,
                             const int* candidates, int count, Brackets* brackets) noexcept nogil:
        """Mark and bracket one tile. Returns, by lane, the highest key that could improve it.

        A candidate that improves a row of cost D has a key of at most D + M = highest_key. Since
        the cost is convex in the distance, its key is then within M of its cost, and the row
        gains between D - M - key and D + M - key.
        """
        cdef Findings* found = &self.findings[task]
        cdef const vf* costs = <vf*>(self.rough_costs + tile * TILE)
        cdef vf high[VECTORS]
        cdef vf low[VECTORS]
        cdef vf highest = vf_all(0), cost, key, least, most, weight
        cdef Errors* e = &self.screen.errors
        cdef const vf* weights = <vf*>(self.rough_weights + tile * TILE) if self.weights else NULL
        cdef const vf* keys = t.keys
        cdef uint32_t lanes = 0, present = used_lanes(t.count)
        cdef int v, place, c
        cdef Hit* hits = self.hits_of(task, 0)
        cdef Py_ssize_t room = self.task_tiles
        self.screen.score(t, candidates, count)
        t.pairs += t.count * count
        found.tiles += 1
        for v in range(VECTORS):
            cost = vf_min(costs[v], vf_all(2.0 ** 100))
            high[v] = highest_key(
                e, t, v, key_to_distance(e, cost + vf_all(2.0 ** -98)) * vf_all(1 + e.relative))
            low[v] = (cost + cost) - high[v]
            highest = vf_max(high[v], highest)
            lanes |= at_most(t.best[v], high[v]) << (v * LANES)
        if lanes & present == 0:
            return highest
        for place in range(count):
            lanes, c = 0, candidates[place]
            least, most = brackets.least[c], brackets.most[c]
            for v in range(VECTORS):
                if v * LANES < t.count:
                    key = keys[place * VECTORS + v]
                    lanes |= at_most(key, high[v]) << (v * LANES)
                    # Lanes past the last row have a cost of zero, which caps both ends.
                    weight = weights[v] if weights else vf_all(1)
                    least = vf_fma(vf_max(low[v] - vf_max(key, vf_all(0)), vf_all(0)),
                                   weight, least)
                    most = vf_fma(vf_min(vf_max(high[v] - key, vf_all(0)), costs[v]),
                                  vf_max(weight, vf_all(2.0 ** -100)), most)
            brackets.least[c], brackets.most[c] = least, most
            lanes &= present
            hits[c * room + found.hits[c]] = Hit(tile - task * room, lanes)
            found.hits[c] += lanes != 0
            found.marked[c] += count_bits(lanes)
        return highest

    cdef inline Hit* hits_of(self, Py_ssize_t task, int c) noexcept nogil:
        return self.hits + (task * self.trials + c) * self.task_tiles

    # The ruler's passes

    cdef int64_t pick(self, bint need_gain) except -1:
        """Set `winner` to the first candidate with the largest gain; return that if needed."""
        cdef double most[TRIALS]
        cdef double least, bar = 0
        cdef int64_t gain, best = -1
        cdef Py_ssize_t task
        cdef int c
        for c in range(self.ruler.k):
            least = most[c] = 0
            for task in range(self.n_tasks):
                least += self.findings[task].least[c]
                most[c] += self.findings[task].most[c]
            bar = max(bar, least)
        # Each float32 sum has at most 2^11 terms; each row may underflow, or lose an integer unit.
        bar = bar * (1 - 2.0 ** -11) - self.n * (
            2.0 ** -100 + 2 * self.cost_scale / (self.gain_scale * (self.heaviest or 1)))
        self.contenders = 0
        for c in range(self.ruler.k - 1, -1, -1):
            if not most[c] < bar:
                self.contenders |= 1 << c
                self.winner = c
        if count_bits(self.contenders) == 1 and not need_gain:
            return 0
        self.measure(self.contenders)
        for c in range(self.ruler.k):
            gain = 0
            for task in range(self.n_tasks):
                gain += self.findings[task].gain[c]
            if self.contenders >> c & 1 and gain > best:
                best, self.winner = gain, c
        return best

    cdef Py_ssize_t marked(self, uint32_t candidates) noexcept:
        cdef Py_ssize_t task, total = 0
        while candidates:
            for task in range(self.n_tasks):
                total += self.findings[task].marked[lowest_bit(candidates)]
            candidates &= candidates - 1
        return total

    cdef int measure(self, uint32_t candidates) except -1:
        """Sum the gains of the contenders; or, if there are none, make the winner a centre."""
        return self.run(<Task>Seeder.measure_task, self.n_tasks,
                        self.marked(candidates) * self.screen.reference_cycles())

    cdef void measure_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef uint32_t candidates = self.contenders
        if candidates == 0:
            self.measure_hits(task, self.winner, True, thread)
        while candidates:
            self.measure_hits(task, lowest_bit(candidates), False, thread)
            candidates &= candidates - 1

    cdef inline void measure_hits(self, Py_ssize_t task, int c, bint commit,
                                  int thread) noexcept nogil:
        cdef Tile* t = &self.screen.tiles[thread]
        cdef int positions[MOVE_BATCH + TILE]
        cdef int rows[MOVE_BATCH + TILE]
        cdef double costs[MOVE_BATCH + TILE]
        cdef const Hit* hit = self.hits_of(task, c)
        cdef const Hit* end = hit + self.findings[task].hits[c]
        cdef Py_ssize_t i, wasted = 0, start = task * self.task_tiles * TILE
        cdef Py_ssize_t first = 0 if self.leaf_keys else start
        cdef const int* offsets = &rows[0] if self.leaf_keys else &positions[0]
        cdef const double* weights = self.weights
        cdef double* known = self.costs
        cdef float* rough_costs = self.rough_costs + start
        cdef uint8_t* stale = self.stale + thread % self.stale_sets * SPAN * self.n_blocks
        cdef double cost_scale = self.cost_scale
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
            if self.leaf_keys:
                for m in range(count):
                    i = start + positions[m]
                    rows[m] = self.boxes.leaves[<size_t>i // TILE].rows[<size_t>i % TILE]
                    prefetch_to_write(known + rows[m])
            self.ruler.measure(first, offsets, count, NULL, c, costs, thread)
            for m in range(count):
                i = first + offsets[m]
                if not costs[m] < known[i]:
                    wasted += 1
                elif commit:
                    known[i], rough_costs[positions[m]] = costs[m], costs[m] * cost_scale
                    if weights:
                        self.masses[i] = costs[m] * weights[i]
                    stale[<size_t>i // SPAN] = 1
                else:
                    gain += <int64_t>(
                        (known[i] - costs[m]) * (weights[i] if weights else 1) * self.gain_scale)
        self.findings[task].gain[c] = gain
        t.references += wasted
