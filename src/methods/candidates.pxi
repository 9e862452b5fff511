# One pass of the screen over the rows, for a few candidate centres. It marks the rows whose cost
# each candidate may lower, and brackets the candidate's gain: the fall in the total cost.

cdef enum:
    TRIALS = 16     # candidates per pass

ctypedef struct Hit:
    int tile        # within the task
    uint32_t lanes

ctypedef struct Findings:
    # What one task has learnt about each candidate.
    double least[TRIALS]
    double most[TRIALS]
    int hits[TRIALS]
    Py_ssize_t marked[TRIALS]
    Py_ssize_t tiles

ctypedef struct Brackets:
    vf least[TRIALS]
    vf most[TRIALS]


@cython.final
cdef class CandidateScan:
    cdef Arena memory
    cdef Team team
    cdef Screen screen
    cdef Boxes boxes
    cdef Masses masses
    cdef Py_ssize_t n, n_tiles, task_tiles, n_tasks, trials
    cdef int count
    cdef double cost_scale, heaviest, cycles

    # By position: the boxes' order if there are boxes, else the rows'.
    cdef float* rough_costs    # in the screen's units
    cdef float* rough_weights  # as shares of the heaviest
    cdef float* leaf_keys      # no key above this can improve a row of the leaf,
    cdef float* branch_keys    # or of the branch

    cdef Hit* hits             # [task][candidate][task_tiles]
    cdef Findings* findings

    def __init__(self, Screen screen, Boxes boxes, Masses masses, Py_ssize_t trials):
        """`boxes` may be None. `trials` is the most candidates that a pass will have."""
        cdef Py_ssize_t n = screen.rows.n, padded = round_up(n, TILE), i
        self.memory, self.team, self.n = Arena(), screen.team, n
        self.screen, self.boxes, self.masses = screen, boxes, masses
        self.cost_scale, self.heaviest = pow(screen.scale, screen.errors.p), 1
        self.n_tiles, self.trials, self.task_tiles = pieces(n, TILE), trials, FAN * FAN
        if boxes is None:
            self.task_tiles = self.team.rows_per_task(
                n, TRIALS * screen.reference_cycles(),
                min(FAN * FAN * TILE, (1 << 20) // screen.rows.stored_per_row)) // TILE
            if self.task_tiles * TILE > SPAN * SPAN:
                self.task_tiles -= self.task_tiles % (SPAN * SPAN // TILE)
        self.n_tasks = pieces(self.n_tiles, self.task_tiles)
        self.rough_costs = <float*>self.memory.allocate("rough_costs", 4 * padded)
        for i in range(n, padded):
            self.rough_costs[i] = 0
        if masses.weights:
            self.heaviest = masses.weights_array.max()
            self.rough_weights = <float*>self.memory.zeros("rough_weights", 4 * padded)
        self.hits = <Hit*>self.memory.allocate(
            "hits", self.n_tasks * self.trials * self.task_tiles * sizeof(Hit))
        self.findings = <Findings*>self.memory.allocate("findings", self.n_tasks * sizeof(Findings))
        if boxes is not None:
            self.leaf_keys = <float*>self.memory.allocate(
                "box_keys", 4 * FAN * (boxes.n_branches + boxes.n_tasks))
            self.branch_keys = self.leaf_keys + FAN * boxes.n_branches

    cdef int start(self) except -1:
        """Take over the costs of the masses."""
        cdef Py_ssize_t i
        self.cycles = INFINITY
        if self.boxes is not None:
            for i in range(FAN * (self.boxes.n_branches + self.boxes.n_tasks)):
                self.leaf_keys[i] = INFINITY
        return self.team.run(self, <Task>CandidateScan.roughen_task, self.n_tasks, self.n)

    cdef void roughen_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t tile, i, first = task * self.task_tiles
        cdef const int* rows = IN_ORDER
        cdef const double* costs = self.masses.costs
        cdef float* rough_costs = self.rough_costs
        cdef double cost_scale = self.cost_scale
        cdef int lane
        for tile in range(first, min(first + self.task_tiles, self.n_tiles)):
            if self.leaf_keys:
                rows = self.boxes.leaves[tile].rows
            for lane in range(min(TILE, self.n - tile * TILE)):
                i = rows[lane] if self.leaf_keys else tile * TILE + lane
                rough_costs[tile * TILE + lane] = costs[i] * cost_scale
                if self.rough_weights:
                    self.rough_weights[tile * TILE + lane] = self.masses.weights[i] / self.heaviest

    cdef int scan(self, ExactCosts candidates) except -1:
        cdef Py_ssize_t task, tiles = 0
        self.count = candidates.k
        cdef double per_row = (
            1 + self.screen.rows.stored_per_row / 8 + self.count * self.screen.pair_cycles)
        self.screen.adapt()
        self.screen.set_centers(candidates)
        self.screen.begin_scan()
        self.team.run(self, <Task>CandidateScan.scan_task, self.n_tasks,
                      min(self.cycles, self.n * per_row))
        self.screen.end_pass()
        for task in range(self.n_tasks):
            tiles += self.findings[task].tiles
        self.cycles = tiles * TILE * per_row
        return 0

    cdef void scan_task(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Findings* found = &self.findings[task]
        cdef Brackets brackets
        cdef Py_ssize_t tile, first = task * self.task_tiles
        cdef int c, lane, count = self.count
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
        cdef int c, b, count = self.count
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
        cdef const vf* weights = <vf*>self.rough_weights + tile * VECTORS if (
            self.rough_weights) else NULL
        cdef const vf* keys = t.keys
        cdef uint32_t lanes = 0, present = used_lanes(t.count)
        cdef int v, place, c
        cdef Hit* hits = self.hits_of(task, 0)
        cdef Py_ssize_t room = self.task_tiles
        t.pairs += t.count * count
        found.tiles += 1
        for v in range(VECTORS):
            cost = vf_min(costs[v], vf_all(2.0 ** 100))
            high[v] = highest_key(
                e, t, v, key_to_distance(e, cost + vf_all(2.0 ** -98)) * vf_all(1 + e.relative))
            low[v] = (cost + cost) - high[v]
            highest = vf_max(high[v], highest)
        self.screen.score_within(t, candidates, count, high)
        for v in range(VECTORS):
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

    cdef Py_ssize_t marked(self, uint32_t candidates) noexcept:
        cdef Py_ssize_t task, total = 0
        while candidates:
            for task in range(self.n_tasks):
                total += self.findings[task].marked[lowest_bit(candidates)]
            candidates &= candidates - 1
        return total

    cdef (double, double) bracket(self, int c) noexcept:
        """Bounds on a candidate's gain, in the units of the rough costs and weights.

        Each float32 sum has at most 2^11 terms, and each row may underflow.
        """
        cdef double least = 0, most = 0
        cdef Py_ssize_t task
        for task in range(self.n_tasks):
            least += self.findings[task].least[c]
            most += self.findings[task].most[c]
        return least * (1 - 2.0 ** -11) - self.n * 2.0 ** -100, most
