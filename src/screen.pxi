# A screen turns a tile of rows and a list of centres into "keys": rough float32 costs with a
# proven error. It drops a centre only if that cannot be the nearest; the ruler decides the rest.
#
# Screens work in their own units: (x - origin) * scale, where a typical row has length near 1.
# They round row x and centre c to points X and C, and the key is a rounded cost between those.
# By the triangle inequality the true distance is within |x - X| + |c - C| of |X - C|.

# Coordinates are clamped to +-CLAMP, which keeps keys finite and never lengthens a distance, so
# lower bounds hold. Upper bounds hold for rows and distances under TRUSTED, which cannot involve
# a clamped point.
cdef float CLAMP = 2.0 ** 40
cdef float TRUSTED = 2.0 ** 37
# Added to every margin: covers float32 underflow here and float64 underflow in the reference.
cdef float FLOOR = 2.0 ** -40
cdef float UNIT = 2.0 ** -24    # float32 rounding, "u" in the derivations

cdef enum Layout:
    # How a screen keeps the codes of the rows: whole tiles suit passes over all the rows.
    ABSENT, BY_ROW, BY_TILE

cdef int IN_ORDER[4 * TILE]
for _lane in range(4 * TILE):
    IN_ORDER[_lane] = _lane

ctypedef struct Tile:
    # One thread's workspace. Lane r stands for row first + offsets[r]; lanes from `count` on
    # repeat the last row.
    vf error[VECTORS]       # bounds |x - X|
    vf size[VECTORS]        # bounds |x| and |X|
    vf slack[VECTORS]       # bounds the part of a key's rounding that is not relative to the key
    vf best[VECTORS]        # the lowest key,
    vf second[VECTORS]      # the next lowest (after judge(): the lowest of the losers),
    vi place[VECTORS]       # and where the lowest stands in the list of centres
    vf upper[VECTORS]       # bounds the distance to the winner
    int offsets[TILE]
    int labels[TILE]
    Py_ssize_t first
    int count, thread
    vf* keys                # [centre in the list][VECTORS]
    vi* words               # the rows as the kernel reads them: [word][VECTORS]
    char* scratch
    char* store             # where the codes of row `first` are kept, or NULL
    Layout layout           # and how they lie there now
    double pairs, references    # work done, for Screen.adapt
    char padding[128]

ctypedef struct Errors:
    Metric metric
    float p
    float relative          # bounds a key's relative rounding, and that of the bounds below
    float center_error      # |c - C| is at most this,
    float center_ratio      # and at most this times (size + distance)
    float trusted_key


cdef inline vf rough_power(vf base, float p) noexcept nogil:
    """base ** p, as exp2(p log2 base); 0 below 2^-120, and at most about 2^100.

    With base = m 2^e and m in [0.707, 1.415], z = (m - 1) / (m + 1) is under 0.172, so three
    terms of 2 atanh z give log2 m to 2.2e-6. Rounding the product adds 2^-16, and six terms of
    the exponential 4e-6. In all, the relative error is under 2e-6 p + 2e-5.
    """
    cdef vi exponent = (as_ints(base) - vi_all(0x3f3504f3)) >> 23
    cdef vf m = as_floats(as_ints(base) - shift_left(exponent, 23))
    cdef vf z = (m - vf_all(1)) / (m + vf_all(1))
    cdef vf series = vf_fma(z * z, vf_all(0.57707802), vf_all(0.96179669))
    cdef vf log = vf_fma(vf_fma(z * z, series, vf_all(2.88539008)), z, to_floats(exponent))
    cdef vf raised = vf_min(vf_max(log * vf_all(p), vf_all(-121)), vf_all(100))
    cdef vi whole = round_to_ints(raised)
    cdef vf f = (raised - to_floats(whole)) * vf_all(0.69314718)
    series = vf_fma(vf_fma(f, vf_all(1 / 120.0), vf_all(1 / 24.0)), f, vf_all(1 / 6.0))
    series = vf_fma(vf_fma(vf_fma(series, f, vf_all(0.5)), f, vf_all(1)), f, vf_all(1))
    series = as_floats(as_ints(series) + shift_left(whole, 23))
    return if_less(vf_min(raised, log), vf_all(-120), vf_all(0), series)


cdef inline vf key_to_distance(const Errors* e, vf key) noexcept nogil:
    if e.metric == EUCLIDEAN:
        return vf_sqrt(key)
    return rough_power(key, 1 / e.p) if e.metric == MINKOWSKI else key


cdef inline vf distance_to_key(const Errors* e, vf distance) noexcept nogil:
    if e.metric == EUCLIDEAN:
        return distance * distance
    return rough_power(distance, e.p) if e.metric == MINKOWSKI else distance


cdef inline vf margin(const Errors* e, const Tile* t, int v, vf distance) noexcept nogil:
    """Bounds |x - X| + |c - C| for a centre at this distance, be it the true or the rounded one.

    A far centre has a large error, but only a far row feels it: |C| <= |X| + |X - C|.
    """
    return t.error[v] + vf_min(
        vf_all(e.center_ratio) * (t.size[v] + distance), vf_all(e.center_error))


cdef inline vf lower_bound(const Errors* e, const Tile* t, int v, vf key) noexcept nogil:
    """No centre with this key or a higher one is nearer than the result."""
    key = vf_max(vf_min(key, vf_all(e.trusted_key)) - t.slack[v], vf_all(0))
    cdef vf distance = key_to_distance(e, key) * vf_all(1 - e.relative)
    return distance - margin(e, t, v, distance)


cdef inline vf upper_bound(const Errors* e, const Tile* t, int v, vf key) noexcept nogil:
    """A centre with this key is no farther than the result."""
    key = vf_max(key, vf_all(0)) + t.slack[v]
    cdef vf distance = key_to_distance(e, key) * vf_all(1 + e.relative)
    distance = distance + margin(e, t, v, distance)
    return if_less(key, vf_all(e.trusted_key), distance, vf_all(INFINITY))


cdef inline vf highest_key(const Errors* e, const Tile* t, int v, vf distance) noexcept nogil:
    """No centre within this distance has a higher key than the result."""
    distance = (distance + margin(e, t, v, distance)) * vf_all(1 + e.relative)
    cdef vf key = distance_to_key(e, distance) + t.slack[v]
    return if_less(key, vf_all(e.trusted_key), key, vf_all(INFINITY))


cdef inline void set_errors(Tile* t, int v, vf size, vf error, vf slack) noexcept nogil:
    t.size[v] = size + error
    t.error[v] = if_less(size, vf_all(TRUSTED), error + vf_all(FLOOR), vf_all(INFINITY))
    t.slack[v] = slack + vf_all(2.0 ** -98)    # 2^20 terms that rough_power may drop


ctypedef struct Ranking:
    # The two lowest keys of each lane, taken a strip of centres at a time. A key's lowest bits
    # are traded for its place in the strip, which costs it at most 16u.
    vi best, second, strip, best_before


cdef inline void start_ranking(Ranking* r) noexcept nogil:
    r.best = r.second = r.best_before = as_ints(vf_all(INFINITY))
    r.strip = vi_all(0)


cdef inline void rank(Ranking* r, vf key, int place_in_strip) noexcept nogil:
    cdef vi tagged = (as_ints(key) & vi_all(-STRIP)) | vi_all(place_in_strip)
    r.second = key_min(key_max(tagged, r.best), r.second)
    r.best = key_min(tagged, r.best)


cdef inline void end_strip(Ranking* r, int first_place) noexcept nogil:
    r.strip = if_equal(r.best, r.best_before, r.strip, vi_all(first_place))
    r.best_before = r.best


cdef inline void end_ranking(const Ranking* r, Tile* t, int v) noexcept nogil:
    t.best[v] = as_floats(r.best & vi_all(-STRIP))
    t.second[v] = as_floats(r.second & vi_all(-STRIP))
    t.place[v] = r.strip + (r.best & vi_all(STRIP - 1))


cdef inline uint32_t used_lanes(int count) noexcept nogil:
    return <uint32_t>((<uint64_t>1 << count) - 1)


cdef enum:
    PLACES = 256
    ENTRIES = 256

ctypedef struct Contest:
    # Close calls on their way to the ruler: pairs of a lane of the tile and a centre.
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


cdef class Screen(Worker):
    """The contract of a screen. This one rules out nothing, so the ruler decides every label."""

    cdef Ruler ruler
    cdef Rows rows
    cdef Errors errors
    cdef double scale
    cdef Tile* tiles
    cdef int* all_centers
    cdef Py_ssize_t capacity
    cdef double counted_pairs, counted_references    # taken from the tiles by adapt()
    cdef double pair_cycles    # the estimated price of one key

    def __init__(self, Rows rows, double p, int threads):
        cdef int thread
        self.rows, self.threads, self.scale = rows, threads, 1
        self.pair_cycles = self.reference_cycles()
        self.errors.metric = metric_of(p)
        self.errors.p = 1 if p == INFINITY else min(p, 1e30)
        self.errors.trusted_key = 2.0 ** min(37 * self.errors.p, 98)
        self.errors.center_ratio = UNIT
        self.tiles = <Tile*>self.zeros("tiles", threads * sizeof(Tile))
        for thread in range(threads):
            self.tiles[thread].thread = thread

    cdef double reference_cycles(self) noexcept:
        return 40 + self.rows.stored_per_row * (4 if self.rows.sparse else 0.5)

    cdef int aim(self, Ruler ruler) except -1:
        """Take the ruler's centres."""
        cdef int j
        cdef vf* keys
        self.ruler = ruler
        if ruler.k > self.capacity:
            self.capacity = 0
            self.reserve(round_up(ruler.k, TILE))
            self.all_centers = <int*>self.allocate("all_centers", 4 * round_up(ruler.k, TILE))
            for j in range(round_up(ruler.k, TILE)):
                self.all_centers[j] = j
            keys = <vf*>self.allocate("keys", 4 * TILE * self.threads * round_up(ruler.k, TILE))
            self.capacity = round_up(ruler.k, TILE)
            for j in range(self.threads):
                self.tiles[j].keys = keys + j * self.capacity * VECTORS
        return self.pack_centers()

    cdef int reserve(self, Py_ssize_t k) except -1:
        """Make room for k centres."""
        return 0

    cdef int pack_centers(self) except -1:
        return 0

    cdef bint adapt(self, double repeats=8, double share=1) except -1:
        """Judge the recent work, which will come again so many times with this share of its keys.

        True if the screen has changed, and needs a new aim().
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

    cdef void end_pass(self) noexcept:
        pass

    def work(self):
        """The number of keys computed so far, and of costs left to the ruler."""
        cdef double pairs = self.counted_pairs, references = self.counted_references
        cdef int thread
        for thread in range(self.threads):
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
        """Set the tile's keys, best, second and place for a list of centres."""
        memset(t.keys, 0, 4 * TILE * <size_t>count)
        memset(t.best, 0, 4 * TILE)
        memset(t.second, 0, 4 * TILE)
        memset(t.place, 0, 4 * TILE)

    @cython.final
    cdef void judge(self, Tile* t, const int* centers, int count, const vf* limit) noexcept nogil:
        """Label each row with the nearest centre of the list, and bound the distance to it.

        The list must be readable to a whole tile. With a `limit`, a label means nothing
        unless that centre is within it.
        """
        cdef vf ceiling[VECTORS]
        cdef vf reach
        cdef uint32_t close = 0
        cdef int v
        self.score(t, centers, count)
        t.pairs += <double>t.count * count
        for v in range(VECTORS):
            reach = t.upper[v] = upper_bound(&self.errors, t, v, t.best[v])
            if limit:
                reach = vf_min(reach, limit[v])
            ceiling[v] = highest_key(&self.errors, t, v, reach)
            close |= at_most(t.second[v], ceiling[v]) << (v * LANES)
            (<vf*>t.labels)[v] = look_up(<const float*>centers, count, <int*>&t.place[v])
        close &= used_lanes(t.count)
        if close:
            self.decide(t, centers, count, ceiling, close)

    @cython.final
    cdef void decide(self, Tile* t, const int* centers, int count, const vf* ceiling,
                     uint32_t close) noexcept nogil:
        """Measure the rows in `close` at every centre whose key is not above their ceiling."""
        cdef Contest contest
        cdef int places[PLACES]
        cdef uint32_t masks[PLACES]
        cdef const vf* keys = t.keys
        cdef uint32_t lanes
        cdef int part, place, v, lane, found, f
        contest.count, contest.unmeasured = 0, close
        for part in range(pieces(count, PLACES)):
            # Few keys pass, at random: so list them without a branch.
            found = 0
            for place in range(part * PLACES, min(part * PLACES + PLACES, count)):
                lanes = 0
                for v in range(VECTORS):
                    lanes |= at_most(keys[<size_t>place * VECTORS + v], ceiling[v]) << (v * LANES)
                places[found], masks[found] = place, lanes & close
                found += (lanes & close) != 0
            for f in range(found):
                if contest.count > ENTRIES - TILE:
                    self.settle(t, &contest)
                lanes = masks[f]
                while lanes:
                    enter(&contest, t, lowest_bit(lanes), centers[places[f]])
                    lanes &= lanes - 1
        self.settle(t, &contest)
        lanes = close & ~contest.unmeasured
        while lanes:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            if not contest.costs[lane] < INFINITY:
                self.ruler.non_finite = True
            if t.labels[lane] != centers[(<int*>t.place)[lane]]:
                (<float*>t.second)[lane] = (<float*>t.best)[lane]

    @cython.final
    cdef inline (float, float) bracket(self, double cost) noexcept nogil:
        """Bounds, in the screen's units, on the distance whose cost the ruler gave."""
        cdef double distance = self.scale * cost_to_distance(cost, self.ruler.p)
        cdef double doubt = 4 * UNIT * distance + FLOOR + self.scale * self.ruler.resolution
        return min(distance - doubt, TRUSTED), distance + doubt

    @cython.final
    cdef void settle(self, Tile* t, Contest* contest) noexcept nogil:
        """Measure the entries, and leave each lane's nearest so far in the tile's labels."""
        cdef double costs[ENTRIES]
        cdef int e, lane, center
        cdef bint better
        self.ruler.measure(t.first, contest.offsets, contest.count, contest.centers, 0, costs,
                           t.thread)
        for e in range(contest.count):
            lane, center = contest.lanes[e], contest.centers[e]
            if contest.unmeasured >> lane & 1:
                contest.unmeasured ^= <uint32_t>1 << lane
                t.labels[lane], contest.costs[lane] = center, costs[e]
                continue
            better = self.ruler.nearer(t.first + contest.offsets[e], center, costs[e],
                                       t.labels[lane], contest.costs[lane], t.thread)
            t.labels[lane] = center if better else t.labels[lane]
            contest.costs[lane] = costs[e] if better else contest.costs[lane]
        t.references += contest.count
        contest.count = 0
