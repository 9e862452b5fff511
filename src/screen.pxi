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

cdef int IN_ORDER[TILE]
for _lane in range(TILE):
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
    bint stored             # whether they are there already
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


cdef inline void rank(vf key, int place, vf* best, vf* second, vi* winner) noexcept nogil:
    winner[0] = as_ints(if_less(key, best[0], as_floats(vi_all(place)), as_floats(winner[0])))
    second[0] = vf_min(vf_max(key, best[0]), second[0])
    best[0] = vf_min(key, best[0])


cdef inline float largest_lane(vf values) noexcept nogil:
    cdef float* lanes = <float*>&values
    cdef int lane, width = LANES // 2
    while width:
        for lane in range(width):
            lanes[lane] = lanes[lane] if lanes[lane] > lanes[lane + width] else lanes[lane + width]
        width //= 2
    return lanes[0]


cdef inline uint32_t used_lanes(int count) noexcept nogil:
    return <uint32_t>((<uint64_t>1 << count) - 1)


cdef class Screen(Worker):
    """The contract of a screen. This one rules out nothing, so the ruler decides every label."""

    cdef Ruler ruler
    cdef Rows rows
    cdef Errors errors
    cdef double scale
    cdef Tile* tiles
    cdef int* all_centers
    cdef Py_ssize_t capacity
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

    cdef bint adapt(self, double weight=1) except -1:
        """Judge `weight` times the work counted so far. True if a new aim() is needed."""
        return False

    cdef bint can_adapt(self) noexcept:
        return False

    cdef void saw_all_rows(self) noexcept:
        """Called after a pass that has loaded every row."""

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
        self.read_rows(t, offsets + TILE, min(remaining - TILE, TILE))

    cdef void read_rows(self, Tile* t, const int* upcoming, int count) noexcept nogil:
        """Set the tile's words and errors. `upcoming` lists rows that are worth a prefetch."""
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

        With a `limit`, a label means nothing unless that centre is within it.
        """
        cdef vf ceiling[VECTORS]
        cdef vf reach
        cdef uint32_t close = 0
        cdef int v, lane
        self.score(t, centers, count)
        t.pairs += <double>t.count * count
        for v in range(VECTORS):
            reach = t.upper[v] = upper_bound(&self.errors, t, v, t.best[v])
            if limit:
                reach = vf_min(reach, limit[v])
            ceiling[v] = highest_key(&self.errors, t, v, reach)
            close |= at_most(t.second[v], ceiling[v]) << (v * LANES)
        for lane in range(TILE):
            t.labels[lane] = centers[(<int*>t.place)[lane]]
        close &= used_lanes(t.count)
        if close:
            self.decide(t, centers, count, ceiling, close)

    @cython.final
    cdef void decide(self, Tile* t, const int* centers, int count, const vf* ceiling,
                     uint32_t close) noexcept nogil:
        """Measure the rows in `close` at every centre whose key is not above their ceiling."""
        cdef double costs[TILE]
        cdef double cost
        cdef uint32_t lanes = close, unmeasured = close
        cdef int place, v, lane
        cdef Py_ssize_t i, references = 0
        while lanes:
            prefetch_row(self.ruler.table, t.first + t.offsets[lowest_bit(lanes)])
            lanes &= lanes - 1
        for place in range(count):
            for v in range(VECTORS):
                lanes |= at_most(t.keys[<size_t>place * VECTORS + v], ceiling[v]) << (v * LANES)
            lanes &= close
            while lanes:
                lane = lowest_bit(lanes)
                lanes &= lanes - 1
                i = t.first + t.offsets[lane]
                cost = self.ruler.cost(i, centers[place], t.thread)
                references += 1
                if unmeasured >> lane & 1 or self.ruler.nearer(
                        i, centers[place], cost, t.labels[lane], costs[lane], t.thread):
                    t.labels[lane], costs[lane] = centers[place], cost
                    unmeasured &= ~(<uint32_t>1 << lane)
        t.references += references
        close &= ~unmeasured
        while close:
            lane = lowest_bit(close)
            if not costs[lane] < INFINITY:
                self.ruler.non_finite = True
            if t.labels[lane] != centers[(<int*>t.place)[lane]]:
                (<float*>t.second)[lane] = (<float*>t.best)[lane]
            close &= close - 1
