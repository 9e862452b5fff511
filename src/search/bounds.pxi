# Bounds that last from one iteration to the next (Hamerly 2010; Ding et al. 2015).
#
# Each row keeps an upper bound on the distance to its centre and, for each group of neighbouring
# centres, a lower bound on the distance to the group's other members. When centres move, the
# triangle inequality loosens the bounds by the length of the move. A row meets a group only if
# that group's bound is not above its upper bound.

ctypedef struct Block:
    # One thread's workspace for a block of rows, which are named by their offset in it.
    Tile* tile
    int* labels
    float* upper
    float* lower        # [tile][group][lane]
    int* active         # the rows whose label is in doubt
    int* visitors       # the rows that meet the group at hand
    float* nearest      # a lower bound on the distance to the row's best centre so far
    int* home           # the group that the row has met first
    int* ends           # by group, for sorting the active rows
    vf* group_keys      # [group][VECTORS]
    int count, actives


cdef inline void store_lanes(const Tile* t, void* by_row, const void* by_lane,
                             size_t tiles_apart) noexcept nogil:
    """Write one word for each row of the tile, into an array whose tiles are so far apart."""
    cdef uint32_t r = t.offsets[0]
    cdef int lane
    if t.count == TILE and r % TILE == 0 and <uint32_t>t.offsets[TILE - 1] < r + TILE:
        memcpy(<int*>by_row + r * tiles_apart, by_lane, 4 * TILE)
        return
    for lane in range(t.count):
        r = t.offsets[lane]
        if tiles_apart > 1:
            (<int*>by_row)[(r - r % TILE) * tiles_apart + r % TILE] = (<const int*>by_lane)[lane]
        else:
            (<int*>by_row)[r] = (<const int*>by_lane)[lane]


@cython.final
cdef class Bounds(Search):
    cdef CenterGroups grouping
    cdef int groups       # this and the next three are the grouping's
    cdef int* members
    cdef int* starts
    cdef int* group_of
    cdef float* upper
    cdef float* lower
    cdef float* moves     # by centre, rounded up
    cdef float* group_moves
    cdef bint every_row, left_out_copies
    cdef double break_even
    cdef Neighborhoods* neighborhoods    # or NULL
    cdef int* scratch
    cdef Py_ssize_t scratch_ints
    cdef object count_groups

    def __init__(self, Screen screen, ExactCosts exact, count_groups):
        """count_groups(k) says how many lower bounds a row is to have."""
        cdef Py_ssize_t n = exact.rows.n
        # Labels are read a vector at a time, and index the moves.
        Search.__init__(self, screen, exact, zero_array(n + TILE, cnp.NPY_INT32)[:n])
        self.count_groups = count_groups
        self.passes, self.share = TUNING.bounds_passes, TUNING.bounds_share

    cdef int regroup(self, Py_ssize_t k) except -1:
        cdef Py_ssize_t padded = round_up(self.n, TILE)
        self.groups = min(self.count_groups(k), k)
        if self.groups > 1 and not self.screen.takes_lists:
            raise ValueError("This screen cannot score a group of the centres.")
        self.upper = <float*>self.memory.allocate("bounds", 4 * padded * (1 + self.groups))
        self.lower = self.upper + padded
        # The lanes past the last row are never active, but they are read.
        memset(self.upper + padded - TILE, 0, 4 * TILE)
        memset(self.lower + (padded - TILE) * self.groups, 0, 4 * TILE * self.groups)
        self.moves = <float*>self.memory.zeros("moves", 4 * (round_up(k, TILE) + self.groups))
        self.group_moves = self.moves + round_up(k, TILE)
        self.neighborhoods = NULL
        if self.groups == 1 and k <= MOST_NEIGHBORS and (
                16 * k * k * self.exact.d <= self.n * self.exact.rows.stored_per_row):
            self.neighborhoods = <Neighborhoods*>self.memory.zeros("neighborhoods",
                                                                   sizeof(Neighborhoods))
        self.grouping = CenterGroups(self.exact, self.groups)
        self.members, self.starts = self.grouping.members, self.grouping.starts
        self.group_of = self.grouping.group_of
        return 0

    cdef int sweep(self, Py_ssize_t k) except -1:
        if self.fresh:
            self.regroup(k)
            # A group's list must be long enough to fill tiles, and its codes should stay in cache.
            self.plan_blocks(TUNING.bounds_block if self.groups == 1 or self.exact.d <= 16
                             else TUNING.group_block)
            self.scratch_ints = (4 * (self.block + TILE) + round_up(self.groups + TILE, TILE)
                                 + TILE * self.groups)
            self.scratch = <int*>self.memory.allocate("scratch",
                                                      4 * self.team.threads * self.scratch_ints)
        else:
            self.note_moves(k)
        # Only visits to groups would tighten the bounds of loose keys.
        self.screen.loose_keys = self.screen.loose_share < TUNING.loose_bounds_share and (
            self.fresh or self.groups > 1)
        self.break_even = 0 if self.groups == k else self.affordable_doubts(k)
        # The bounds say nothing of a copy that the last pass left out, and which may have moved.
        self.every_row = self.screen.begin_pass(BY_ROW) or self.fresh or self.left_out_copies
        self.left_out_copies = self.groups == 1 and self.n_distinct < k
        if self.groups > 1 and not self.every_row:
            self.screen.expect_holds(self.block)
        self.team.run(self, <Task>Bounds.update_block, pieces(self.n, self.block),
                      self.n * self.row_cycles() * (1 if self.fresh else 0.3))
        self.screen.end_pass()
        return 0

    cdef void note_moves(self, Py_ssize_t k) noexcept:
        cdef Py_ssize_t j
        cdef float move
        memset(self.group_moves, 0, 4 * self.groups)
        for j in range(k):
            move = min(self.screen.scale * (self.exact.moves[j] + self.exact.resolution), 1e38)
            move = move * (1 + 4 * UNIT) + FLOOR * UNIT
            self.moves[j] = move
            self.group_moves[self.group_of[j]] = max(self.group_moves[self.group_of[j]], move)
        if self.neighborhoods:
            map_neighborhoods(self.neighborhoods, self.exact, self.screen.scale, self.moves)

    cdef double affordable_doubts(self, Py_ssize_t k) noexcept:
        """Groups in doubt per row, beyond which it is cheaper to meet every centre at once."""
        cdef double keys = k * self.screen.pair_cycles
        cdef double visit = TUNING.visit_cycles + 8 * self.screen.pair_cycles
        cdef double at_once = keys * self.screen.loose_share if self.screen.loose_keys else keys
        cdef double visits = (visit + at_once + 2 * self.groups) / (visit + keys / self.groups)
        # The first visit tightens the upper bound, which tends to clear a third of the doubts.
        return 0.9 * min(self.groups, 1.5 * visits)

    cdef void update_block(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef Py_ssize_t first = index * self.block, room = self.block + TILE, doubts
        cdef Block b
        cdef int r
        b.count = min(self.block, self.n - first)
        b.tile = self.screen.open(first, thread)
        b.labels, b.upper = self.label_of + first, self.upper + first
        b.lower = self.lower + first * self.groups
        b.active = self.scratch + thread * self.scratch_ints
        b.visitors, b.home, b.ends = b.active + room, b.active + 2 * room, b.active + 4 * room
        b.nearest = <float*>b.active + 3 * room
        b.group_keys = <vf*>(b.active + self.scratch_ints - TILE * self.groups)
        doubts = 0 if self.every_row else self.loosen(&b)
        if not self.every_row and doubts < self.break_even * b.actives:
            self.screen.hold(b.tile, b.active, b.actives)
            self.meet_own_group(&b)
            self.meet_other_groups(&b)
            return
        # Whole tiles are cheaper by the row than a list, and renew more bounds.
        if self.every_row or b.actives > TUNING.whole_tile_share * b.count:
            b.actives = b.count
            for r in range(b.count):
                b.active[r] = r
        self.meet_all(&b)

    cdef inline float* lower_of(self, Block* b, size_t r, int g) noexcept nogil:
        return b.lower + (r // TILE * self.groups + g) * TILE + r % TILE

    cdef inline uint32_t present(self, Block* b, int r) noexcept nogil:
        return used_lanes(min(b.count - r, LANES))

    cdef Py_ssize_t loosen(self, Block* b) noexcept nogil:
        """Apply the moves and list the active rows. Returns the (row, group) pairs in doubt."""
        cdef Py_ssize_t doubts = 0
        cdef int v, r, g, actives = 0, groups = self.groups, k = self.exact.k
        cdef const float* moves = self.moves
        cdef const float* group_moves = self.group_moves
        cdef uint32_t lanes, active, present
        cdef vf upper, bound
        cdef vf* lower
        for v in range(pieces(b.count, LANES)):
            r = v * LANES
            # The factors make up for the rounding of the sums.
            upper = ((<vf*>b.upper)[v] + look_up(moves, k, b.labels + r)) * vf_all(1 + 4 * UNIT)
            (<vf*>b.upper)[v] = upper
            lower, active, present = <vf*>self.lower_of(b, r, 0), 0, self.present(b, r)
            for g in range(groups):
                bound = (lower[g * VECTORS] - vf_all(group_moves[g])) * vf_all(1 - 4 * UNIT)
                if self.neighborhoods:
                    bound = vf_max(
                        local_bound(self.neighborhoods, k, b.labels + r, lower[0], upper), bound)
                lower[g * VECTORS] = bound
                lanes = at_most(bound, upper) & present
                active |= lanes
                doubts += count_bits(lanes)
            list_lanes(b.active + actives, r, active)
            actives += count_bits(active)
        b.actives = actives
        return doubts

    cdef inline void bound_others(self, Tile* t, vf* out) noexcept nogil:
        """After judge(): a lower bound for all the centres of the list but the winner."""
        cdef int v
        for v in range(VECTORS):
            out[v] = lower_bound(&self.screen.errors, t, v, t.second[v])

    cdef void meet_all(self, Block* b) noexcept nogil:
        """Label the active rows from scratch, and renew all their bounds."""
        cdef Tile* t = b.tile
        cdef vf others[VECTORS]
        cdef vf bounds[VECTORS]
        cdef GroupKeys keys = GroupKeys(self.starts, b.group_keys, self.groups, 0)
        cdef int tile, g, v, lane
        cdef bint alone
        for tile in range(pieces(b.actives, TILE)):
            self.screen.load(t, b.active + tile * TILE, b.actives - tile * TILE)
            if self.groups == 1:
                self.screen.judge(t, self.distinct, self.n_distinct, NULL)
            else:
                t.groups = &keys
                self.screen.judge(t, self.members, self.exact.k, NULL)
                t.groups = NULL
            self.bound_others(t, others)
            store_lanes(t, b.labels, t.labels, 1)
            store_lanes(t, b.upper, t.upper, 1)
            if self.groups == 1:
                store_lanes(t, b.lower, others, 1)
                continue
            for g in range(self.groups):
                for v in range(VECTORS):
                    bounds[v] = lower_bound(&self.screen.errors, t, v, keys.lowest[g * VECTORS + v])
                self.store_bounds(b, g, bounds)
            for lane in range(t.count):
                g = self.group_of[t.labels[lane]]
                alone = self.starts[g + 1] - self.starts[g] == 1
                self.lower_of(b, t.offsets[lane], g)[0] = (
                    INFINITY if alone else (<float*>others)[lane])

    cdef inline void store_bounds(self, Block* b, int g, const vf* bounds) noexcept nogil:
        store_lanes(b.tile, b.lower + g * TILE, bounds, self.groups)

    cdef inline void sort_by_home(self, Block b) noexcept nogil:
        """List the active rows as visitors, group by group, and set where each group ends."""
        cdef const int* group_of = self.group_of
        cdef int a, g, v, count = 0
        cdef uint32_t lanes
        memset(b.home, 255, 4 * round_up(b.count, LANES))
        for a in range(b.actives):
            b.home[b.active[a]] = group_of[b.labels[b.active[a]]]
        # With few groups, each step of a counting sort would wait for the last one's count.
        if self.groups * pieces(b.count, LANES) <= 2 * b.actives:
            for g in range(self.groups):
                for v in range(pieces(b.count, LANES)):
                    lanes = ~differs((<vi*>b.home)[v], vi_all(g)) & used_lanes(LANES)
                    list_lanes(b.visitors + count, v * LANES, lanes)
                    count += count_bits(lanes)
                b.ends[g] = count
            return
        memset(b.ends, 0, 4 * (self.groups + 1))
        for a in range(b.actives):
            b.ends[b.home[b.active[a]] + 1] += 1
        for g in range(self.groups):
            b.ends[g + 1] += b.ends[g]
        for a in range(b.actives):
            g = b.home[b.active[a]]
            b.visitors[b.ends[g]] = b.active[a]
            b.ends[g] += 1

    cdef void meet_own_group(self, Block* b) noexcept nogil:
        """The winner there is usually the label, and its distance is a tight upper bound."""
        cdef Tile* t = b.tile
        cdef vf others[VECTORS]
        cdef vf nearest[VECTORS]
        cdef const int* centers
        cdef int g, v, done = 0
        self.sort_by_home(b[0])
        for g in range(self.groups):
            centers = self.members + self.starts[g]
            while done < b.ends[g]:
                self.screen.load(t, b.visitors + done, b.ends[g] - done)
                self.screen.judge(t, centers, self.starts[g + 1] - self.starts[g], NULL)
                self.bound_others(t, others)
                for v in range(VECTORS):
                    nearest[v] = lower_bound(&self.screen.errors, t, v, t.best[v])
                self.store_bounds(b, g, others)
                store_lanes(t, b.labels, t.labels, 1)
                store_lanes(t, b.upper, t.upper, 1)
                store_lanes(t, b.nearest, nearest, 1)
                done += t.count

    cdef void meet_other_groups(self, Block* b) noexcept nogil:
        cdef int g, v, r, tile, count
        cdef uint32_t lanes
        for g in range(self.groups):
            count = 0
            for v in range(pieces(b.count, LANES)):
                r = v * LANES
                lanes = (at_most((<vf*>self.lower_of(b, r, g))[0], (<vf*>b.upper)[v])
                         & differs((<vi*>b.home)[v], vi_all(g)) & self.present(b, r))
                list_lanes(b.visitors + count, r, lanes)
                count += count_bits(lanes)
            for tile in range(pieces(count, TILE)):
                self.screen.load(b.tile, b.visitors + tile * TILE, count - tile * TILE)
                self.challenge(b, g)

    cdef void challenge(self, Block* b, int g) noexcept nogil:
        """Set the best centre of group g against the label of each row in the tile."""
        cdef Tile* t = b.tile
        cdef const int* centers = self.members + self.starts[g]
        cdef vf limit[VECTORS]
        cdef vf nearest[VECTORS]
        cdef vf others[VECTORS]
        cdef float* old_group
        cdef Contest contest
        cdef uint32_t rest, lanes = 0
        cdef int v, lane, r
        for lane in range(TILE):
            (<float*>limit)[lane] = b.upper[t.offsets[lane]]
        self.screen.judge(t, centers, self.starts[g + 1] - self.starts[g], limit)
        for v in range(VECTORS):
            nearest[v] = lower_bound(&self.screen.errors, t, v, t.best[v])
            lanes |= at_most(nearest[v], limit[v]) << (v * LANES)
        self.store_bounds(b, g, nearest)
        lanes &= used_lanes(t.count)
        if lanes == 0:
            return
        self.bound_others(t, others)
        contest.count, contest.unmeasured, rest = 0, lanes, lanes
        while rest:
            lane = lowest_bit(rest)
            rest &= rest - 1
            r = t.offsets[lane]
            if not (<float*>t.upper)[lane] < b.nearest[r]:
                enter(&contest, t, lane, b.labels[r])
                enter(&contest, t, lane, t.labels[lane])
        if contest.count:
            self.screen.settle(t, &contest)
        while lanes:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            r = t.offsets[lane]
            if t.labels[lane] != b.labels[r]:
                old_group = self.lower_of(b, r, self.group_of[b.labels[r]])
                old_group[0] = min(old_group[0], b.nearest[r])
                self.lower_of(b, r, g)[0] = (<float*>others)[lane]
                b.labels[r], b.nearest[r] = t.labels[lane], (<float*>nearest)[lane]
                b.upper[r] = min(b.upper[r], (<float*>t.upper)[lane])
            if not contest.unmeasured >> lane & 1:
                # The exact cost is a much tighter bound, which spares later groups a contest.
                b.nearest[r], b.upper[r] = self.screen.bracket(contest.costs[lane])
