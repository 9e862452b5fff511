# A screen turns a tile of rows and a list of centres into "keys": rough float32 costs with a
# proven error. It drops a centre only if that cannot be the nearest. The reference distance decides
# among the rest, which are the "close calls".

cdef enum:
    PLACES = 1024
    ENTRIES = 256

ctypedef struct Contest:
    # Close calls on their way to be measured: pairs of a lane of the tile and a centre.
    int count
    int lanes[ENTRIES]
    int offsets[ENTRIES]
    int centers[ENTRIES]
    double costs[TILE]      # by lane: the lowest so far,
    uint32_t unmeasured     # but for these lanes


cdef inline void enter(Contest* contest, const Tile* t, int lane, int center) noexcept nogil:
    cdef int e = contest.count
    contest.lanes[e], contest.offsets[e], contest.centers[e] = lane, t.offsets[lane], center
    contest.count = e + 1


cdef inline int list_passing(const vf* keys, int first, int stop, const vf* ceiling,
                             uint32_t wanted, int* places, uint32_t* masks) noexcept nogil:
    """Of up to PLACES centres, list those with a wanted lane whose key is not above its ceiling.

    Few keys pass, at random: so there is no branch.
    """
    cdef uint32_t lanes
    cdef int place, v, found = 0
    for place in range(first, min(first + PLACES, stop)):
        lanes = 0
        for v in range(VECTORS):
            lanes |= at_most(keys[place * VECTORS + v], ceiling[v]) << (v * LANES)
        places[found], masks[found] = place, lanes & wanted
        found += (lanes & wanted) != 0
    return found


cdef class Screen:
    """The contract of a screen. This one rules out nothing.

    A subclass implements pack_centers, read_rows and score; the other methods are optional.
    """

    cdef Arena memory
    cdef Team team
    cdef ExactCosts exact
    cdef readonly bint takes_lists    # of any centres. If not, it scores only all, in order.
    cdef bint loose_keys              # judge() may use score_nearest,
    cdef double loose_share           # which takes this share of the time of score()
    cdef Rows rows
    cdef Errors errors
    cdef double scale
    cdef Tile* tiles
    cdef int* all_centers
    # NULL; or each centre's Euclidean |c - C|, readable to a whole tile.
    cdef float* center_errors
    # NULL; or by centre, whether its keys are exact for the rows in a tile's exact_lanes.
    cdef uint8_t* exact_centers
    cdef Py_ssize_t capacity
    cdef int part              # a longer list of centres is scored in parts
    cdef double counted_pairs, counted_references    # taken from the tiles by adapt()
    cdef double pair_cycles    # the estimated price of one key

    def __init__(self, Rows rows, double p, Team team):
        cdef int thread, threads = team.threads
        self.memory, self.team, self.rows, self.takes_lists = Arena(), team, rows, True
        self.scale, self.part = 1, round_up(TUNING.longest_part, TILE)
        self.pair_cycles, self.loose_share = self.reference_cycles(), 1
        self.errors.metric = metric_of(p)
        self.errors.p = 1 if p == INFINITY else min(p, 1e30)
        self.errors.trusted_key = 2.0 ** min(37 * self.errors.p, 98)
        self.errors.center_ratio = UNIT
        self.tiles = <Tile*>self.memory.zeros("tiles", threads * sizeof(Tile))
        for thread in range(threads):
            self.tiles[thread].thread = thread

    @cython.final
    cdef inline double reference_cycles(self) noexcept nogil:
        cdef double spread = TUNING.by_column_factor if is_by_column(&self.rows.table) else 1
        return TUNING.measure_cycles + self.rows.stored_per_row * spread * (
            TUNING.measure_sparse_cycles if self.rows.sparse else TUNING.measure_value_cycles)

    cdef int set_centers(self, ExactCosts exact) except -1:
        cdef int j, part = min(round_up(exact.k, TILE), self.part)
        cdef vf* keys
        self.exact = exact
        if exact.k > self.capacity:
            self.capacity = 0
            self.reserve(round_up(exact.k, TILE))
            self.all_centers = <int*>self.memory.allocate("all_centers",
                                                          4 * round_up(exact.k, TILE))
            for j in range(round_up(exact.k, TILE)):
                self.all_centers[j] = j
            keys = <vf*>self.memory.allocate("keys", 4 * TILE * self.team.threads * part)
            self.capacity = round_up(exact.k, TILE)
            for j in range(self.team.threads):
                self.tiles[j].keys = keys + j * part * VECTORS
        return self.pack_centers()

    cdef int reserve(self, Py_ssize_t k) except -1:
        """Make room for k centres."""
        return 0

    cdef int pack_centers(self) except -1:
        return 0

    cdef bint adapt(self, double repeats=8, double share=1) except -1:
        """Judge the recent work, which will come again so many times with this share of its keys.

        True if the screen has changed, and needs a new set_centers().
        """
        return False

    cdef bint can_adapt(self) noexcept:
        return False

    def limit(self, Py_ssize_t room):
        """Keep at most this many bytes of codes from now on."""

    cdef bint begin_pass(self, Layout layout) except -1:
        """Keep the codes of the coming pass in this layout. True if the pass must therefore load
        every row, a whole tile at a time."""
        return False

    cdef int begin_scan(self) except -1:
        """Begin a pass that loads every tile, and calls only score_within."""
        return self.begin_pass(BY_TILE)

    cdef void end_pass(self) noexcept:
        pass

    def work(self):
        """The number of keys computed so far, and of close calls measured."""
        cdef double pairs = self.counted_pairs, references = self.counted_references
        cdef int thread
        for thread in range(self.team.threads):
            pairs += self.tiles[thread].pairs
            references += self.tiles[thread].references
        return pairs, references

    cdef Tile* open(self, Py_ssize_t first, int thread) noexcept nogil:
        """The thread's tile, for rows at offsets from `first`."""
        self.tiles[thread].first = first
        return &self.tiles[thread]

    cdef int expect_holds(self, Py_ssize_t rows) except -1:
        """Make room for hold() with offsets below `rows`."""
        return 0

    cdef void hold(self, Tile* t, const int* offsets, int count) noexcept nogil:
        """A hint: until the next open(), these rows, and no others, are loaded repeatedly."""

    @cython.final
    cdef inline void load(self, Tile* t, const int* offsets, int remaining) noexcept nogil:
        """Put the first rows of a list in the tile."""
        cdef int lane
        t.count = min(remaining, TILE)
        if remaining >= TILE:
            memcpy(t.offsets, offsets, sizeof(t.offsets))
        else:
            for lane in range(TILE):
                t.offsets[lane] = offsets[min(lane, remaining - 1)]
        self.read_rows(t, offsets + TILE, remaining - TILE)

    cdef void read_rows(self, Tile* t, const int* upcoming, int count) noexcept nogil:
        """Set the tile's words and errors. `upcoming` lists the rows that come next."""
        cdef int v
        for v in range(VECTORS):
            set_errors(t, v, vf_all(INFINITY), vf_all(0), vf_all(0))

    cdef void score(self, Tile* t, const int* centers, int count) noexcept nogil:
        """Set the tile's keys, best, second and place for at most `part` centres."""
        memset(t.keys, 0, 4 * TILE * <size_t>count)
        memset(t.best, 0, 4 * TILE)
        memset(t.second, 0, 4 * TILE)
        memset(t.place, 0, 4 * TILE)

    cdef void score_within(self, Tile* t, const int* centers, int count,
                           const vf* ceiling) noexcept nogil:
        """As score(); but a key above the ceiling may be too low, and so may `best`."""
        self.score(t, centers, count)

    cdef void score_nearest(self, Tile* t, const int* centers, int count,
                            const vf* ceiling) noexcept nogil:
        """As score(); but a key may be too low if it is above the ceiling, which may be NULL, or
        above the highest that the nearest of these centres can have."""
        self.score(t, centers, count)

    @cython.final
    cdef void judge(self, Tile* t, const int* centers, int count, const vf* limit) noexcept nogil:
        """Label each row with the nearest centre of the list, and bound the distance to it.

        The list must be readable to a whole tile. With a `limit`, a label means nothing
        unless that centre is within it.
        """
        cdef vf ceiling[VECTORS]
        cdef int v, size = self.score_part(t, centers, 0, count, self.loose_keys and not limit)
        cdef uint32_t close = self.close_calls(t, limit, ceiling)
        for v in range(VECTORS):
            (<vf*>t.labels)[v] = look_up(<const float*>centers, size, <int*>&t.place[v])
        if close or size < count:
            self.decide(t, centers, count, limit, ceiling, close)

    @cython.final
    cdef inline int score_part(self, Tile* t, const int* centers, int first, int count,
                               bint loose=False, const vf* ceiling=NULL) noexcept nogil:
        """Score the part of the list that begins at `first`, and return its length."""
        cdef int size = min(count - first, self.part)
        if loose:
            self.score_nearest(t, centers + first, size, ceiling)
        else:
            self.score(t, centers + first, size)
        t.pairs += <double>t.count * size
        if t.groups:
            note_group_keys(t.groups, t.keys, first, size)
        return size

    @cython.final
    cdef inline uint32_t close_calls(self, Tile* t, const vf* limit, vf* ceiling) noexcept nogil:
        """Set the highest key that the nearest centre can have. Returns the lanes with two."""
        cdef vf reach
        cdef uint32_t close = 0
        cdef int v
        for v in range(VECTORS):
            reach = t.upper[v] = upper_bound(&self.errors, t, v, t.best[v])
            if limit:
                reach = vf_min(reach, limit[v])
            ceiling[v] = highest_key(&self.errors, t, v, reach)
            close |= at_most(t.second[v], ceiling[v]) << (v * LANES)
        close &= used_lanes(t.count)
        return close & ~self.zero_lanes(t, close) if close and self.rows.unit else close

    @cython.final
    cdef uint32_t zero_lanes(self, Tile* t, uint32_t lanes) noexcept nogil:
        """A row that cannot be scaled to length 1 ties with every centre. The caller labels it."""
        cdef const Table* table = &self.rows.table
        cdef uint32_t zeros = 0
        cdef int lane
        while lanes:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            zeros |= <uint32_t>(
                table.factors[stored_row(table, t.first + t.offsets[lane])] == 0) << lane
        return zeros

    @cython.final
    cdef void decide(self, Tile* t, const int* centers, int count, const vf* limit, vf* ceiling,
                     uint32_t close) noexcept nogil:
        """Settle the close calls of the first part, and go through the others.

        After each part, a lane's label is its nearest centre so far.
        """
        cdef Contest contest
        cdef int leaders[TILE]    # the centres with the lowest keys
        cdef uint32_t lanes
        cdef int lane, first = 0
        memcpy(leaders, t.labels, sizeof(leaders))
        contest.count, contest.unmeasured = 0, used_lanes(TILE)
        while first < count:
            if first:
                close = self.join_part(t, &contest, centers, first, count, limit, ceiling, leaders)
            if close:
                self.measure_close(
                    t, &contest, centers + first, min(count - first, self.part), ceiling, close,
                    limit, leaders, first == 0)
            first += self.part
        lanes = ~contest.unmeasured
        while lanes:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            if not contest.costs[lane] < INFINITY:
                self.exact.non_finite = True
            if t.labels[lane] != leaders[lane]:
                (<float*>t.second)[lane] = (<float*>t.best)[lane]

    @cython.final
    cdef uint32_t join_part(self, Tile* t, Contest* contest, const int* centers, int first,
                            int count, const vf* limit, vf* ceiling, int* leaders) noexcept nogil:
        """Score a later part, and merge its ranking into the tile's. Returns its close calls."""
        cdef vf best[VECTORS]
        cdef vf second[VECTORS]
        cdef vf newcomer[VECTORS]
        cdef uint32_t lanes, close, ahead = 0, within = 0
        cdef int v, lane
        memcpy(best, t.best, sizeof(best))
        memcpy(second, t.second, sizeof(second))
        self.score_part(t, centers, first, count, self.loose_keys and not limit, ceiling)
        for v in range(VECTORS):
            newcomer[v] = t.best[v]
            ahead |= at_most(newcomer[v], best[v]) << (v * LANES)
            t.second[v] = vf_min(vf_min(t.second[v], second[v]), vf_max(newcomer[v], best[v]))
            t.best[v] = vf_min(newcomer[v], best[v])
        close = self.close_calls(t, limit, ceiling)
        for v in range(VECTORS):
            within |= at_most(newcomer[v], ceiling[v]) << (v * LANES)
        close &= within
        lanes = (ahead | close) & used_lanes(t.count)
        while lanes:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            if ahead >> lane & 1:
                leaders[lane] = centers[first + (<int*>t.place)[lane]]
            if not close >> lane & 1:
                t.labels[lane] = leaders[lane]
                contest.unmeasured |= <uint32_t>1 << lane
            elif contest.unmeasured >> lane & 1:
                enter(contest, t, lane, t.labels[lane])
        return close

    @cython.final
    cdef inline void measure_close(self, Tile* t, Contest* contest, const int* centers, int count,
                                   const vf* ceiling, uint32_t close, const vf* limit,
                                   const int* leaders, bint first_part) noexcept nogil:
        """Measure the rows in `close` at every centre whose key is not above their ceiling."""
        cdef int places[PLACES]
        cdef uint32_t masks[PLACES]
        cdef uint32_t lanes
        cdef int batch, f, found, pairs
        for batch in range(pieces(count, PLACES)):
            found = list_passing(t.keys, batch * PLACES, count, ceiling, close, places, masks)
            if self.center_errors:
                found = self.drop_by_own_errors(t, centers, places, masks, found, limit, leaders,
                                                first_part and count <= PLACES)
            if self.exact_centers:
                found = self.drop_later_ties(t, centers, places, masks, found)
            pairs = 0
            for f in range(found):
                pairs += count_bits(masks[f])
            if pairs > TUNING.crowd * count_bits(close) and not self.rows.sparse and (
                    self.rows.d <= TUNING.crowd_up_to_columns):
                self.enter_winners(t, contest, centers, places, masks, found, close)
                continue
            for f in range(found):
                if contest.count > ENTRIES - TILE:
                    self.settle(t, contest)
                lanes = masks[f]
                while lanes:
                    enter(contest, t, lowest_bit(lanes), centers[places[f]])
                    lanes &= lanes - 1
        self.settle(t, contest)

    @cython.final
    cdef void enter_winners(self, Tile* t, Contest* contest, const int* centers, int* places,
                            const uint32_t* masks, int found, uint32_t close) noexcept nogil:
        """Where rows have many close calls each, a row meets all of its own in one go."""
        cdef int rivals[PLACES]
        cdef double floors[PLACES]
        cdef double measured = 0
        cdef uint32_t with_all = close    # the lanes that every centre is a rival for
        cdef int f, lane, count
        if contest.count > ENTRIES - TILE:
            self.settle(t, contest)
        for f in range(found):
            places[f] = centers[places[f]]
            with_all &= masks[f]
        while close:
            lane = lowest_bit(close)
            close &= close - 1
            count = found if with_all >> lane & 1 else 0
            for f in range(found - count):
                rivals[count] = places[f]
                count += masks[f] >> lane & 1
            if count:
                enter(contest, t, lane, self.exact.nearest_of(
                    t.first + t.offsets[lane], places if count == found else &rivals[0], count,
                    floors, &measured, t.thread))
        t.references += measured / 2

    @cython.final
    cdef int drop_by_own_errors(self, Tile* t, const int* centers, int* places, uint32_t* masks,
                                int found, const vf* limit, const int* leaders,
                                bint whole) noexcept nogil:
        """The ceiling allowed for the worst centre's error. Most centres' own is far smaller.

        If these are the `whole` contest so far, a lane with only its leader left is settled.
        """
        cdef Errors own = self.errors
        cdef vf reach[VECTORS]
        cdef uint32_t lanes, others, contested = 0 if whole else used_lanes(TILE)
        cdef int f, v, center, kept = 0
        own.metric = EUCLIDEAN
        for v in range(VECTORS):
            reach[v] = t.upper[v] = vf_min(t.upper[v], upper_bound_at(
                &own, t, v, t.best[v],
                look_up(self.center_errors, self.exact.k, leaders + v * LANES)))
            if limit:
                reach[v] = vf_min(reach[v], limit[v])
        for f in range(found):
            center, lanes, others = centers[places[f]], 0, 0
            own.center_error = self.center_errors[center]
            for v in range(VECTORS):
                lanes |= at_most(t.keys[places[f] * VECTORS + v],
                                 highest_key(&own, t, v, reach[v])) << (v * LANES)
                others |= differs((<vi*>leaders)[v], vi_all(center)) << (v * LANES)
            masks[f] &= lanes
            contested |= masks[f] & others
        for f in range(found):
            places[kept], masks[kept] = places[f], masks[f] & contested
            kept += masks[kept] != 0
        return kept

    @cython.final
    cdef int drop_later_ties(self, Tile* t, const int* centers, int* places, uint32_t* masks,
                             int found) noexcept nogil:
        """Where two keys are the very costs, the later centre needs a lower one. Such a screen
        scores its centres in order."""
        cdef vf lowest[VECTORS]
        cdef vf key
        cdef uint32_t beaten
        cdef int f, v, kept = 0
        for v in range(VECTORS):
            lowest[v] = vf_all(INFINITY)
        for f in range(found):
            beaten = 0
            for v in range(VECTORS if self.exact_centers[centers[places[f]]] else 0):
                key = t.keys[places[f] * VECTORS + v]
                beaten |= at_most(lowest[v], key) << (v * LANES)
                lowest[v] = vf_min(key, lowest[v])
            places[kept], masks[kept] = places[f], masks[f] & ~(beaten & t.exact_lanes)
            kept += masks[kept] != 0
        return kept

    @cython.final
    cdef inline (float, float) bracket(self, double cost) noexcept nogil:
        return bracket_cost(cost, self.exact.p, self.exact.resolution, self.scale)

    @cython.final
    cdef void settle(self, Tile* t, Contest* contest) noexcept nogil:
        """Measure the entries, and leave each lane's nearest so far in the tile's labels."""
        cdef double costs[ENTRIES]
        cdef int e, lane, center
        cdef bint better
        self.exact.measure(t.first, contest.offsets, contest.count, contest.centers, 0, costs,
                           t.thread)
        for e in range(contest.count):
            lane, center = contest.lanes[e], contest.centers[e]
            if contest.unmeasured >> lane & 1:
                contest.unmeasured ^= <uint32_t>1 << lane
                t.labels[lane], contest.costs[lane] = center, costs[e]
                continue
            better = self.exact.nearer(t.first + contest.offsets[e], center, costs[e],
                                       t.labels[lane], contest.costs[lane], t.thread)
            t.labels[lane] = center if better else t.labels[lane]
            contest.costs[lane] = costs[e] if better else contest.costs[lane]
        t.references += contest.count
        contest.count = 0
