# The projection screen, for wide rows that vary in few directions. Each integer code also gets a
# short one: its coordinates along the leading axes. A key between short codes is never above the
# squared distance between the whole ones, so only the pairs that it leaves in doubt need theirs.
#
# Let A be the axes as coded, scaled so that |Av|^2 <= (1 - s) |v|^2 for a small s, and let a short
# code Y be within e of AX. Then |Y - Y'| <= |A (X - X')| + e + e'. Since (a + b)^2 is at most
# a^2 / (1 - s) + b^2 / s,
#     |Y - Y'|^2 - 2 e^2 / s - 2 e'^2 / s  <=  |X - X'|^2.
# Each code takes its own term off its NORM, so the tile kernel's key is the left side.

cdef enum:
    FEWEST_AXES = 16
    MOST_AXES = 256
    NARROWEST_PROJECTED = 64    # a whole code fills a vector
    LONGEST_REST = 32

ctypedef struct Shortened:
    # What one thread knows of its tile, beyond the whole codes.
    vi* code             # the short codes, as a tile; NULL until they are needed
    vi* scratch
    char* rows[TILE]     # the whole codes, by row
    char* row_scratch
    double whole_keys    # computed pair by pair, or that would have been
    int rest, next_rest  # lists to score without short keys: now, and if those fail again
    char padding[128]


cdef inline float pair_key(const int* row, const int* center, Py_ssize_t words, vi last_lanes,
                           Precision precision) noexcept nogil:
    """The key of score_strip for one pair. The last vector overlaps, but for `last_lanes`."""
    cdef const vi* x = <const vi*>(row + HEAD)
    cdef const vi* c = <const vi*>(center + HEAD)
    cdef vi total = vi_all(0)
    cdef Py_ssize_t part, last = HEAD + words - LANES
    for part in range((words - 1) // LANES):
        total = dot_lanes(total, x[part], c[part], precision)
    total = dot_lanes(
        total, (<vi*>(row + last))[0] & last_lanes, (<vi*>(center + last))[0], precision)
    cdef float dot = vi_sum(total) + (center[ERROR] if precision == INT8_CODES else 0)
    return dot * (<float*>row)[STEP] * (<float*>center)[STEP] + (
        (<float*>row)[NORM] + (<float*>center)[NORM])


cdef inline vi dot_lanes(vi total, vi x, vi c, Precision precision) noexcept nogil:
    return dot_bytes(total, x, c) if precision == INT8_CODES else dot_own_pairs(total, x, c)


@cython.final
cdef class ProjectedScreen(DenseScreen):
    cdef readonly int n_axes    # 0 where the projection does not pay
    cdef Axes axes
    cdef bint chosen, scans_pay, axes_coded, scanning, kept_ready
    cdef Codes axis_codes, short_centers
    cdef Shortened* shortened
    cdef vi* kept     # for scans, by tile: the heads of the whole codes, and the short codes
    cdef Py_ssize_t kept_size

    def project(self, int most, Py_ssize_t k):
        """Choose the number of axes, a power of two up to `most`, by the work that a few rows take
        against k others. Only the first call counts."""
        cdef double short_key, doubtful, work, least = INFINITY
        cdef int thread, best = 0, count = min(most, MOST_AXES)
        if self.chosen or self.precision >= FLOAT_CODES or self.d < NARROWEST_PROJECTED:
            return
        self.chosen, self.axes = True, Axes()
        self.axes.find(self, count)
        self.shortened = <Shortened*>self.memory.zeros(
            "shortened", self.team.threads * sizeof(Shortened))
        cdef Py_ssize_t size = TILE * (HEAD + count + round_up(HEAD + pieces(self.d, 2), 4))
        cdef int* scratch = <int*>self.memory.zeros("short_scratch", 4 * size * self.team.threads)
        for thread in range(self.team.threads):
            self.shortened[thread].scratch = <vi*>(scratch + thread * size)
            self.shortened[thread].row_scratch = <char*>(
                scratch + thread * size + TILE * (HEAD + count))
        stand_ins = self.stand_ins(min(k, 4 * self.part))
        while count >= FEWEST_AXES:
            doubtful = self.trial(count, stand_ins)
            short_key = (self.short_centers.words + 12.0) / (self.centers.words + 6)
            work = short_key + <double>count / k + doubtful * self.keys_per_pair()
            if work >= least:
                break
            least, best, count = work, count, count // 2
            # Seeding has fewer centres for most of its rounds, and fetches each row in doubt.
            self.scans_pay = short_key + 1.5 * doubtful * (
                self.keys_per_pair() + TUNING.row_fetch_cycles / self.pair_cycles) < 1
        self.use_axes(best if least < TUNING.projected_share else 0)
        self.loose_share = least if self.n_axes else 1

    cdef ExactCosts stand_ins(self, Py_ssize_t k):
        cdef ExactCosts exact = ExactCosts(self.rows, 2, self.team)
        cdef Table table = self.rows.table
        cdef Py_ssize_t j
        cdef Py_ssize_t* stored = <Py_ssize_t*>self.memory.allocate("stand_ins", 8 * k)
        for j in range(k):
            stored[j] = stored_row(&table, sampled_row(j, k, table.n))
        table.subset, table.n = stored, k
        exact.set_table(table, False)
        return exact

    cdef double trial(self, int n_axes, ExactCosts centers) except -1:
        """The share of a tile's pairs that so many axes leave in doubt."""
        cdef int offsets[TILE]
        cdef vf ceiling[VECTORS]
        cdef Tile* t = self.open(0, 0)
        cdef int v, lane, first = 0, k = centers.k, n = min(self.rows.n, 1 << 30)
        self.use_axes(n_axes)
        self.set_centers(centers)
        for lane in range(TILE):
            offsets[lane] = n - 1 - sampled_row(lane, TILE, n)
        self.load(t, offsets, TILE)
        self.shortened[0].whole_keys = 0
        for v in range(VECTORS):
            ceiling[v] = vf_all(INFINITY)
        while first < k:
            self.shortened[0].next_rest = self.shortened[0].rest = 0
            self.score_nearest(t, self.all_centers + first, min(k - first, self.part), ceiling)
            for v in range(VECTORS):
                ceiling[v] = vf_min(self.ceiling_of(t, v, t.best[v]), ceiling[v])
            first += self.part
        return self.shortened[0].whole_keys / TILE / k

    cdef inline double keys_per_pair(self) noexcept nogil:
        """What a key costs alone, in keys of a whole tile."""
        return TUNING.pair_key_factor + TUNING.pair_key_cycles / self.pair_cycles

    cdef void use_axes(self, int n_axes) noexcept:
        self.n_axes, self.axes_coded, self.capacity = n_axes, False, 0

    cdef int use(self, Precision precision) except -1:
        self.use_axes(self.n_axes if precision < FLOAT_CODES else 0)
        self.loose_share = self.loose_share if self.n_axes else 1
        self.drop_kept()
        return DenseScreen.use(self, precision)

    def whole_keys(self):
        """How many pairs the short codes have left in doubt."""
        cdef int threads = self.team.threads if self.chosen else 0
        return sum([self.shortened[thread].whole_keys for thread in range(threads)])

    # Axes and centres

    cdef int reserve(self, Py_ssize_t k) except -1:
        self.short_centers = codes_for(self.n_axes, self.precision)
        self.short_centers.values = <int*>self.memory.allocate(
            "short_centers", 4 * k * self.short_centers.stride)
        return DenseScreen.reserve(self, k)

    cdef inline float spared(self) noexcept nogil:
        """The s above: near the coding error over the distance to a near centre."""
        return 1 / 16.0 if self.precision == INT8_CODES else 1 / 512.0

    cdef int pack_centers(self) except -1:
        if self.n_axes and not self.axes_coded:
            self.code_axes()
        return DenseScreen.pack_centers(self)

    cdef int code_axes(self) except -1:
        """Code the axes as centres, whose key is then |X|^2 + a.X, and scale them.

        |A|^2 is the largest eigenvalue of A A', which no row's sum of absolute values is below
        (Gershgorin). Its entries, products of vectors of length about 1, each err by under 8u.
        """
        cdef const vf* axes = self.axes.evenly_mixed(self.n_axes)
        cdef Tile* t = &self.tiles[0]
        cdef vi* code = <vi*>t.scratch
        cdef vi* products = self.shortened[0].scratch
        cdef vf total, largest = vf_all(0)
        cdef float* head
        cdef int a, lane, first, sweep
        cdef Ahead nothing
        nothing_ahead(&nothing)
        self.axis_codes = self.centers
        self.axis_codes.values = <int*>self.memory.allocate(
            "axis_codes", 4 * self.n_axes * self.centers.stride)
        for sweep in range(2):
            for first in range(0, self.n_axes, LANES):
                for lane in range(LANES):
                    memcpy(self.staged(t, lane), axes + (first + lane) * self.axes.parts,
                           4 * self.d)
                self.encode(t, code, &nothing, False)
                if sweep == 0:
                    store_as_centers(code, self.axis_codes, first, self.precision)
                    for a in range(first, first + LANES):
                        head = <float*>self.axis_codes.values + a * self.axis_codes.stride
                        head[STEP], head[NORM] = head[STEP] / -2, 0
                    continue
                self.score_axes(t, code, LANES, products)
                total = vf_all(8 * UNIT * self.n_axes)
                for a in range(self.n_axes):
                    total = total + vf_abs(as_floats(products[(HEAD + a) * VECTORS]))
                largest = vf_max(total, largest)
        cdef float factor = sqrt((1 - self.spared()) / (1.001 * max(largest_lane(largest), 0.5)))
        for a in range(self.n_axes):
            (<float*>self.axis_codes.values)[a * self.axis_codes.stride + STEP] *= factor
        self.axes_coded = True
        return 0

    cdef void pack_extra(self, Tile* t, vi* code, Py_ssize_t first) noexcept nogil:
        cdef vi* short_code
        if self.n_axes:
            short_code = self.shortened[t.thread].scratch
            self.shorten(t, code, LANES, short_code)
            store_as_centers(short_code, self.short_centers, first, self.precision)

    # Rows

    cdef void score_axes(self, Tile* t, vi* code, int count, vi* out) noexcept nogil:
        """The coordinates of `count` points become the words of `out`. They are keys without
        |X|^2, whose rounding would swamp those of a far point."""
        cdef vi norms[VECTORS]
        cdef vi* words = t.words
        cdef vf* keys = t.keys
        t.words, t.keys = code + HEAD * VECTORS, <vf*>out + HEAD * VECTORS
        t.count, count = count, t.count
        memcpy(norms, code + NORM * VECTORS, sizeof(norms))
        memset(code + NORM * VECTORS, 0, sizeof(norms))
        score_tile(t, &self.axis_codes, IN_ORDER, self.n_axes, self.precision, &self.errors)
        memcpy(code + NORM * VECTORS, norms, sizeof(norms))
        t.words, t.keys, t.count = words, keys, count

    cdef void shorten(self, Tile* t, vi* code, int count, vi* out) noexcept nogil:
        """Write the short codes of a tile's first `count` points.

        A coordinate y errs by at most 4u |y|, and |AX| <= |X|. Clamping lengthens no distance.
        A key of short codes rounds by at most 10u (|Y|^2 + |Y'|^2).
        """
        cdef vf value, peak, norm, whole_norm, error
        cdef int v, a, n_axes = self.n_axes
        cdef Ahead nothing
        nothing_ahead(&nothing)
        self.score_axes(t, code, count, out)
        for v in range(pieces(count, LANES)):
            whole_norm, peak, norm = as_floats(code[NORM * VECTORS + v]), vf_all(0), vf_all(0)
            for a in range(n_axes):
                value = clamp(as_floats(out[(HEAD + a) * VECTORS + v]))
                peak, norm = vf_max(peak, vf_abs(value)), vf_fma(value, value, norm)
                out[(HEAD + a) * VECTORS + v] = as_ints(value)
            if HAS_BYTE_DOT and self.precision == INT8_CODES:
                quantize(out + v, n_axes, peak, norm, INT8_CODES, &nothing)
            else:
                quantize(out + v, n_axes, peak, norm, INT16_CODES, &nothing)
            error = as_floats(out[ERROR * VECTORS + v]) + vf_all(FLOOR) + (
                vf_all(6 * UNIT) * vf_sqrt(whole_norm))
            out[NORM * VECTORS + v] = as_ints(
                as_floats(out[NORM * VECTORS + v]) * vf_all(1 - 32 * UNIT)
                - error * error * vf_all(2.01 / self.spared()))

    # Scans for seeding keep the short codes, and read the whole ones only of rows in doubt.

    def limit(self, Py_ssize_t room):
        self.drop_kept()
        DenseScreen.limit(self, room)

    cdef int drop_kept(self) except -1:
        self.kept, self.kept_ready = NULL, False
        return self.memory.free("kept")

    cdef bint begin_pass(self, Layout layout) except -1:
        self.scanning = False
        return DenseScreen.begin_pass(self, layout)

    cdef int begin_scan(self) except -1:
        self.kept_size = VECTORS * (2 * HEAD + self.short_centers.words)
        cdef Py_ssize_t size = sizeof(vi) * self.kept_size * pieces(self.rows.n, TILE)
        if not (self.n_axes and self.scans_pay) or self.raw_bytes or (
                self.cache_bytes() + size > self.room):
            return DenseScreen.begin_scan(self)
        if self.begin_pass(BY_ROW) or not self.kept_ready:
            self.kept, self.kept_ready = <vi*>self.memory.allocate("kept", size), False
        self.scanning = True
        return 0

    cdef void end_pass(self) noexcept:
        self.kept_ready |= self.scanning
        self.scanning = False
        DenseScreen.end_pass(self)

    cdef void read_rows(self, Tile* t, const int* upcoming, int count) noexcept nogil:
        if not self.n_axes:
            DenseScreen.read_rows(self, t, upcoming, count)
            return
        cdef Shortened* s = &self.shortened[t.thread]
        cdef vi* kept = self.kept + t.first // TILE * self.kept_size if self.scanning else NULL
        cdef int v
        if kept and self.kept_ready:
            t.words, s.code = NULL, kept + HEAD * VECTORS
            for v in range(VECTORS):
                self.finish(t, v, as_floats(kept[NORM * VECTORS + v]),
                            as_floats(kept[ERROR * VECTORS + v]))
            return
        DenseScreen.read_rows(self, t, upcoming, count)
        s.code = NULL
        if kept:
            self.prepare(t, s)
            memcpy(kept, t.words - HEAD * VECTORS, 4 * TILE * HEAD)
            memcpy(kept + HEAD * VECTORS, s.code, sizeof(vi) * (self.kept_size - HEAD * VECTORS))

    # Keys

    cdef inline void prepare(self, Tile* t, Shortened* s) noexcept nogil:
        """Make the short codes, and find the whole ones by row."""
        cdef Py_ssize_t stride = 4 * self.centers.stride
        cdef bint at_home = t.store and self.after != BY_TILE
        cdef int v, lane
        for lane in range(TILE):
            s.rows[lane] = (
                t.store + t.offsets[lane] * stride if at_home else s.row_scratch + lane * stride)
        if s.code:
            return
        s.code = s.scratch
        self.shorten(t, t.words - HEAD * VECTORS, t.count, s.code)
        for v in range(0 if at_home else pieces(t.count, LANES)):
            scatter_words(t.words - HEAD * VECTORS + v, s.rows + v * LANES, stride // 16)

    cdef inline void score_short(self, Tile* t, const int* centers, int count) noexcept nogil:
        cdef Shortened* s = &self.shortened[t.thread]
        cdef vi* words = t.words
        self.prepare(t, s)
        t.words = s.code + HEAD * VECTORS
        score_tile(t, &self.short_centers, centers, count, self.precision, &self.errors)
        t.words = words

    cdef inline float whole_key(self, const char* row, int center) noexcept nogil:
        cdef Py_ssize_t words = self.centers.words
        cdef const int* code = self.centers.values + center * self.centers.stride
        cdef vi last_lanes = (vi_all(-words & LANES - 1) - (<vi*>IN_ORDER)[0] - vi_all(1)) >> 31
        if HAS_BYTE_DOT and self.precision == INT8_CODES:
            return pair_key(<const int*>row, code, words, last_lanes, INT8_CODES)
        return pair_key(<const int*>row, code, words, last_lanes, INT16_CODES)

    cdef inline vf ceiling_of(self, Tile* t, int v, vf key) noexcept nogil:
        return highest_key(&self.errors, t, v, upper_bound(&self.errors, t, v, key))

    cdef bint resolve(self, Tile* t, const int* centers, int count,
                      const vf* ceiling) noexcept nogil:
        """Give their whole keys to the pairs whose short ones are not above the ceiling, and rank
        them into the tile's. False, with nothing done, if scoring the whole tile is quicker."""
        cdef int places[PLACES]
        cdef uint32_t masks[PLACES]
        cdef Shortened* s = &self.shortened[t.thread]
        cdef float* best = <float*>t.best
        cdef float* second = <float*>t.second
        cdef int* place = <int*>t.place
        cdef uint32_t lanes = 0
        cdef float key
        cdef int f, lane, pairs = 0
        cdef int found = list_passing(t.keys, 0, count, ceiling, used_lanes(t.count), places, masks)
        for f in range(found):
            pairs += count_bits(masks[f])
            lanes |= masks[f]
        s.whole_keys += pairs
        if pairs * self.keys_per_pair() > count * TILE:
            return False
        while lanes and not t.words:
            prefetch_bytes(s.rows[lowest_bit(lanes)], 4 * self.centers.stride)
            lanes &= lanes - 1
        for f in range(found):
            lanes = masks[f]
            while lanes:
                lane = lowest_bit(lanes)
                lanes &= lanes - 1
                key = self.whole_key(s.rows[lane], centers[places[f]])
                (<float*>t.keys)[places[f] * TILE + lane] = key
                second[lane] = min(second[lane], max(key, best[lane]))
                place[lane] = places[f] if key < best[lane] else place[lane]
                best[lane] = min(key, best[lane])
        return True

    cdef void score_within(self, Tile* t, const int* centers, int count,
                           const vf* ceiling) noexcept nogil:
        if self.scanning:
            self.score_short(t, centers, count)
            if self.resolve(t, centers, count, ceiling):
                return
            if not t.words:
                DenseScreen.read_rows(self, t, IN_ORDER + TILE, 0)
        self.score(t, centers, count)

    cdef void score_nearest(self, Tile* t, const int* centers, int count,
                            const vf* ceiling) noexcept nogil:
        """The centre with the lowest short key gets its whole one first, which sets a ceiling.

        The axes were tried with rows for centres. Other centres may defeat them, tile after tile,
        so each failure in a row earns a longer rest.
        """
        cdef vf bar[VECTORS]
        cdef vf whole[VECTORS]
        cdef float* leaders[TILE]
        cdef uint32_t lanes = 0, rest
        cdef int v, lane
        if not 0 < 2 * self.n_axes <= count <= PLACES:
            self.score(t, centers, count)
            return
        cdef Shortened* s = &self.shortened[t.thread]
        if s.rest:
            s.rest -= 1
            self.score(t, centers, count)
            return
        self.score_short(t, centers, count)
        for v in range(VECTORS):
            bar[v], whole[v] = ceiling[v] if ceiling else vf_all(INFINITY), vf_all(INFINITY)
            lanes |= at_most(t.best[v], bar[v]) << (v * LANES)
        rest = lanes = lanes & used_lanes(t.count)
        while rest:
            lane = lowest_bit(rest)
            rest &= rest - 1
            (<float*>whole)[lane] = self.whole_key(s.rows[lane], centers[(<int*>t.place)[lane]])
            leaders[lane] = <float*>t.keys + (<int*>t.place)[lane] * TILE + lane
            leaders[lane][0] = NAN    # so that it is not listed again
        for v in range(VECTORS):
            # All the short keys that stay are above the bar, and so is no close call.
            bar[v] = vf_min(bar[v], self.ceiling_of(t, v, whole[v])) * vf_all(1.001)
            t.best[v], t.second[v] = vf_min(whole[v], bar[v]), bar[v]
        if not self.resolve(t, centers, count, bar):
            s.rest, s.next_rest = s.next_rest, min(2 * s.next_rest + 1, LONGEST_REST)
            self.score(t, centers, count)
            return
        s.next_rest = 0
        while lanes:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            leaders[lane][0] = (<float*>whole)[lane]
