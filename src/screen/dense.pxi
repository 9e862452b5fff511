# The screen for dense rows: codes them in int8, int16 or float32, keeps the codes if there is
# room, and moves to a finer precision when close calls cost more than that would.

cdef class DenseScreen(Screen):
    cdef readonly Precision precision
    cdef Precision finest   # that it may move to
    cdef double share_before    # of close calls, while float64 is on trial
    cdef int wait, failures
    cdef bint wide          # rows are coded one at a time
    cdef Py_ssize_t d, room, scratch_bytes, staged_width
    cdef double* origin
    cdef Units units
    cdef Codes centers
    cdef float* code_errors    # by centre
    cdef char* cache        # every row's code, if there is room
    cdef Layout layout      # of the cache between passes,
    cdef Layout before, after    # and on either side of the present one
    cdef char* spill        # otherwise, the codes of each thread's held rows
    cdef Py_ssize_t held_rows
    cdef bint raw_bytes     # the rows are int8 or uint8, and so are their own codes
    cdef float norm_factor  # the metric's norm is at most this times the Euclidean one

    def __init__(self, Rows rows, double p, Team team, Precision precision, Py_ssize_t room,
                 bint adaptive=True):
        """`room` is the number of bytes that the codes of the rows may take."""
        cdef Py_ssize_t j, d = rows.d, threads = team.threads
        cdef float* single
        Screen.__init__(self, rows, p, team)
        self.d, self.room = d, room
        self.finest = precision if not adaptive else DOUBLE_CODES if p == 2 else FLOAT_CODES
        self.norm_factor = sqrt(d) if p < 2 else 1
        # An odd number of cache lines keeps staged rows out of each other's cache sets.
        self.staged_width = 16 * (2 * pieces(d, 32) + 1)
        self.origin = <double*>self.memory.allocate("origin", 8 * (1 + threads) * scratch_size(d))
        if rows.are_bytes and precision < FLOAT_CODES:
            memset(self.origin, 0, 8 * scratch_size(d))
            for j in range(d):
                self.origin[j] = 128 if rows.table.kind == UINT8 else 0
            self.scale, self.raw_bytes = 1 / 128.0, True
        else:
            self.scale = scale_for(find_origin(
                &rows.table, rows.n // 16, self.origin, self.row_scratch(0), True), self.errors.p)
        self.units = Units(self.origin, self.scale, NULL)
        if FLOAT32 <= rows.table.kind <= BFLOAT16 and not rows.unit and 1e-30 < self.scale < 1e30:
            self.units.single_origin = single = <float*>self.memory.allocate("single", 4 * d)
            for j in range(d):
                single[j] = self.origin[j]
                self.origin[j] = single[j]
        self.use(precision)

    @cython.final
    cdef inline double* row_scratch(self, int thread) noexcept nogil:
        return self.origin + (1 + thread) * scratch_size(self.d)

    @cython.final
    cdef double cycles_at(self, Precision precision) noexcept:
        cdef double per_word = 8 if self.errors.metric == MINKOWSKI else 0.5
        if precision == DOUBLE_CODES:
            # Its rows are staged anew in every pass.
            return (self.d + 3.0) / DLANES + 2.0 * self.d / (self.exact.k if self.exact else 1)
        if precision == FLOAT_CODES or not HAS_BYTE_DOT:
            per_word *= 1.6
        return (pieces(self.d, 4 >> precision) * per_word + 3) / LANES

    cdef int use(self, Precision precision) except -1:
        cdef Py_ssize_t thread, d = self.d, words = HEAD + 1 + round_up(d, 16)
        cdef Py_ssize_t size = 4 * TILE * words + 4 * LANES * self.staged_width
        cdef char* scratch
        size = max(size, doubles_bytes(d) if precision == DOUBLE_CODES else 0)
        if size > self.scratch_bytes:
            scratch, self.scratch_bytes = <char*>self.memory.allocate(
                "scratch", self.team.threads * size), size
            for thread in range(self.team.threads):
                self.tiles[thread].scratch = scratch + thread * size
        self.precision, self.pair_cycles = precision, self.cycles_at(precision)
        self.centers = codes_for(d, precision)
        self.raw_bytes &= precision < FLOAT_CODES
        self.wide = d >= TUNING.wide_from_columns and precision < FLOAT_CODES
        self.capacity = 0
        self.drop_cache()
        # Floats: d + 2 roundings in a key. Integers: see finish(). Then the ranking and bounds.
        self.errors.relative = (64 + (2 * self.d if precision == FLOAT_CODES else 0)) * UNIT
        if self.errors.metric == MINKOWSKI:
            self.errors.relative += 1e-4    # rough_power, in the key and in its root
        return 0

    cdef bint can_adapt(self) noexcept:
        return self.precision < self.finest or self.share_before > 0

    cdef bint adapt(self, double repeats=8, double share=1) except -1:
        cdef double pairs = 0, references = 0
        cdef int thread
        if not self.can_adapt():
            return False
        for thread in range(self.team.threads):
            pairs += self.tiles[thread].pairs
            references += self.tiles[thread].references
            self.tiles[thread].pairs = self.tiles[thread].references = 0
        self.counted_pairs += pairs
        self.counted_references += references
        if self.share_before:
            return pairs and self.end_trial(references / pairs)
        if self.wait:
            self.wait -= 1
            return False
        cdef Precision finer = <Precision>(<int>self.precision + 1)
        cdef double gain = (references * self.reference_cycles()
                            - 1.5 * share * pairs * (self.cycles_at(finer) - self.pair_cycles))
        # Finer codes take longer to write, and those that are kept must be made anew.
        if gain * repeats <= (2 if self.layout else 0.1) * self.rows.n * (self.d + 10):
            return False
        self.share_before = references / pairs if finer == DOUBLE_CODES else 0
        self.use(finer)
        return True

    @cython.final
    cdef bint end_trial(self, double share) except -1:
        """If float64 has not halved the close calls, they are ties, which no precision breaks.
        Other centres may not tie, so it gets another trial after ever longer waits."""
        cdef bint failed = 2 * share > self.share_before
        self.share_before = 0
        if failed:
            self.wait, self.failures = (1 << min(2 * self.failures, 20)) - 1, self.failures + 1
            self.use(FLOAT_CODES)
        return failed

    def at_least(self, Precision precision):
        if self.precision < precision:
            self.use(precision)

    def limit(self, Py_ssize_t room):
        self.room = room
        if self.cache_bytes() > room:
            self.drop_cache()

    @cython.final
    cdef inline Py_ssize_t cache_bytes(self) noexcept:
        return 4 * self.centers.stride * round_up(self.rows.n, TILE)

    @cython.final
    cdef int drop_cache(self) except -1:
        self.cache = self.spill = NULL
        self.layout = ABSENT
        return self.memory.free("cache")

    cdef bint begin_pass(self, Layout layout) except -1:
        if self.cache_bytes() > self.room or self.precision == DOUBLE_CODES or (
                self.raw_bytes and layout == BY_ROW):
            layout = ABSENT
            if self.cache:
                self.drop_cache()
        elif not self.cache:
            self.spill, self.cache = NULL, <char*>self.memory.allocate("cache", self.cache_bytes())
        self.before, self.after, self.layout = self.layout, layout, ABSENT
        return self.before != self.after

    cdef void end_pass(self) noexcept:
        self.layout, self.before, self.after = self.after, ABSENT, ABSENT

    # Centres

    cdef int reserve(self, Py_ssize_t k) except -1:
        self.centers.values = <int*>self.memory.allocate("centers", 4 * k * self.centers.stride)
        self.code_errors = <float*>self.memory.zeros("code_errors", 4 * k)
        return 0

    cdef int pack_centers(self) except -1:
        cdef Py_ssize_t k = self.exact.k
        self.center_errors = self.code_errors if self.precision == INT8_CODES else NULL
        if self.precision == DOUBLE_CODES:
            self.errors.center_ratio = self.errors.center_error = 0
            return 0
        self.team.run(self, <Task>DenseScreen.pack_vector, pieces(k, LANES), k * (self.d + 10))
        self.bound_center_errors(
            self.code_errors, <float*>self.centers.values + NORM, self.centers.stride, k)
        return 0

    @cython.final
    cdef void bound_center_errors(self, const float* errors, const float* norms,
                                  Py_ssize_t norm_stride, Py_ssize_t k) noexcept:
        cdef Py_ssize_t j
        cdef float error, length, ratio = 4 * UNIT, largest = 0
        if self.precision == FLOAT_CODES:
            largest = INFINITY
        else:
            for j in range(k):
                error, length = errors[j], sqrt(norms[j * norm_stride])
                largest = max(largest, error)
                if error - FLOOR / 4 > ratio * length:
                    ratio = (error - FLOOR / 4) / length
        # With r = |c - C| / |C|, a true distance D gives |C| <= |x| + D + r |C|.
        self.errors.center_ratio = 1.001 * ratio / (1 - ratio)
        self.errors.center_error = largest

    @cython.final
    cdef void pack_vector(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Tile* t = &self.tiles[thread]
        cdef vi* code = <vi*>t.scratch
        cdef Row row
        cdef Py_ssize_t lane
        cdef Ahead nothing
        nothing_ahead(&nothing)
        row.kind, row.factor = FLOAT64, 1
        for lane in range(LANES):
            row.values = <char*>self.exact.center(min(task * LANES + lane, self.exact.k - 1))
            stage(row, self.units, self.d, self.staged(t, lane))
        self.encode(t, code, &nothing, False)
        (<vi*>self.code_errors)[task] = code[ERROR * VECTORS]
        self.pack_extra(t, code, task * LANES)
        store_as_centers(code, self.centers, task * LANES, self.precision)

    cdef void pack_extra(self, Tile* t, vi* code, Py_ssize_t first) noexcept nogil:
        """For a subclass: `code` holds LANES centres from `first` on, coded as rows are."""

    # Rows

    @cython.final
    cdef inline float* staged(self, Tile* t, int lane) noexcept nogil:
        return <float*>(t.scratch + self.scratch_bytes) - (LANES - lane) * self.staged_width

    @cython.final
    cdef void encode(self, Tile* t, vi* code, Ahead* ahead, bint by_column) noexcept nogil:
        """Code LANES points into one vector of the tile: the staged ones, or those in it."""
        cdef Ahead cursor = ahead[0]    # a copy can stay in registers
        cdef char* rows[LANES]
        cdef vi quad[4]
        cdef vf peak = vf_all(0), value
        cdef vf norms[4]
        cdef Py_ssize_t q, d = self.d
        # A quad has four lines of float32 to ask for. Rounding to integers takes on two of them.
        cdef int lane, w, _more, extra = self.rows.table.item_size // 2 - 1 - (
            self.precision != FLOAT_CODES)
        for lane in range(LANES):
            rows[lane] = <char*>self.staged(t, lane)
        for w in range(4):
            norms[w] = vf_all(0)
        for q in range(pieces(d, 4)):
            if by_column:
                for w in range(4):
                    quad[w] = code[(HEAD + 4 * q + w) * VECTORS]
            else:
                gather_quads(quad, rows, 16 * q)
                prefetch_lines(&cursor, 2)
                for _more in range(extra):
                    prefetch_lines(&cursor, 2)
            for w in range(4):
                value = clamp(as_floats(quad[w])) if 4 * q + w < d else vf_all(0)
                peak = vf_max(peak, vf_abs(value))
                norms[w] = vf_fma(value, value, norms[w])
                code[(HEAD + 4 * q + w) * VECTORS] = as_ints(value)
        value = (norms[0] + norms[1]) + (norms[2] + norms[3])
        if HAS_BYTE_DOT and self.precision == INT8_CODES:
            quantize(code, d, peak, value, INT8_CODES, &cursor)
        elif self.precision == INT16_CODES and self.wide:
            quantize(code, d, peak, value, INT16_CODES, &cursor, True)
        elif self.precision == INT16_CODES:
            quantize(code, d, peak, value, INT16_CODES, &cursor)
        else:
            code[STEP * VECTORS] = code[ERROR * VECTORS] = vi_all(0)
            code[NORM * VECTORS] = as_ints(value)

    @cython.final
    cdef void read_bytes(self, Tile* t, int v, vi* code, Ahead* ahead) noexcept nogil:
        """Code one vector of int8 or uint8 rows exactly, straight from the caller's array."""
        cdef char* rows[LANES]
        cdef vi quad[4]
        cdef vi flip = vi_all(SIGN_BITS if self.rows.table.kind == UINT8 else 0)
        cdef vi squares = vi_all(0), sums = vi_all(0), word, low, high
        cdef Py_ssize_t q, w, d = self.d
        cdef int lane
        cdef bint as_bytes = HAS_BYTE_DOT and self.precision == INT8_CODES
        for lane in range(LANES):
            rows[lane] = fetch(&self.rows.table, t.first + t.offsets[v * LANES + lane],
                               <double*>self.staged(t, lane)).values
        for q in range(pieces(d, 16)):
            gather_quads(quad, rows, 16 * q)
            prefetch_lines(ahead, 4)
            for lane in range(4):
                w = 4 * q + lane
                word = quad[lane] ^ flip
                if 4 * w + 4 > d:
                    word = word & vi_all(used_lanes(8 * max(d - 4 * w, 0)))
                if as_bytes:
                    high = code[(HEAD + w) * VECTORS] = word ^ bias_bits()
                    squares = squares + dot_bytes(vi_all(0), high, word)
                    sums = sums + dot_bytes(vi_all(0), bias_bits(), word)
                else:
                    low = pack_pair(shift_left(word, 24) >> 24, shift_left(word, 16) >> 24)
                    high = pack_pair(shift_left(word, 8) >> 24, word >> 24)
                    code[(HEAD + 2 * w) * VECTORS], code[(HEAD + 2 * w + 1) * VECTORS] = low, high
                    squares = squares + square_pairs(square_pairs(vi_all(0), low), high)
        code[STEP * VECTORS] = as_ints(vf_all(self.scale))
        code[NORM * VECTORS] = as_ints(to_floats(squares - sums) * vf_all(self.scale * self.scale))
        code[ERROR * VECTORS] = vi_all(0)

    @cython.final
    cdef inline void finish(self, Tile* t, int v, vf norm, vf error) noexcept nogil:
        """Set one vector's errors from its head.

        An integer key rounds by at most 10u (|X|^2 + |C|^2), and |C|^2 <= 2 |X|^2 + 2 |X - C|^2:
        that is 30u |X|^2 of slack, and 20u relative.
        """
        cdef vf size = vf_sqrt(norm) * vf_all(1.04 * self.norm_factor)
        if self.precision == FLOAT_CODES:
            set_errors(t, v, size, size * vf_all(2 * UNIT), vf_all(0))
        else:
            set_errors(t, v, size, error, norm * vf_all(32 * UNIT))

    cdef Tile* open(self, Py_ssize_t first, int thread) noexcept nogil:
        cdef Tile* t = &self.tiles[thread]
        t.first, t.layout = first, self.before
        t.store = self.cache + 4 * self.centers.stride * first if self.after else NULL
        return t

    cdef void hold(self, Tile* t, const int* offsets, int count) noexcept nogil:
        cdef int tile
        if self.spill:
            t.store = self.spill + 4 * self.centers.stride * self.held_rows * t.thread
            for tile in range(pieces(count, TILE)):
                self.load(t, offsets + tile * TILE, count - tile * TILE)
            t.layout = BY_ROW

    cdef int expect_holds(self, Py_ssize_t rows) except -1:
        if not (self.cache or self.raw_bytes or self.precision == DOUBLE_CODES
                or (self.spill and rows <= self.held_rows)):
            self.spill = <char*>self.memory.allocate(
                "spill", 4 * self.centers.stride * rows * self.team.threads)
            self.held_rows = rows
        return 0

    @cython.final
    cdef inline void stage_rows(self, Table table, Tile* t, int v) noexcept nogil:
        cdef Units units = self.units
        cdef double* scratch = self.row_scratch(t.thread)
        cdef float* staged = self.staged(t, 0)
        cdef Py_ssize_t width = self.staged_width, first = t.first
        cdef int lane
        if table.d <= DLANES:    # as a constant, the width leaves no loop and no test in stage()
            for lane in range(LANES):
                stage(fetch(&table, first + t.offsets[v * LANES + lane], scratch),
                      units, DLANES, staged + lane * width)
            return
        for lane in range(LANES):
            stage(fetch(&table, first + t.offsets[v * LANES + lane], scratch),
                  units, table.d, staged + lane * width)

    @cython.final
    cdef inline void code_wide(self, Table table, Tile* t, int v, char** homes,
                               Ahead ahead) noexcept nogil:
        cdef Units units = self.units
        cdef float* staged = <float*>t.scratch + TILE * self.centers.stride
        cdef float* code = self.staged(t, 0)
        cdef int lane, lines = max(table.item_size // 4, 1)
        cdef bint kept = homes[0] != NULL
        for lane in range(LANES):
            stage(fetch(&table, t.first + t.offsets[v * LANES + lane], self.row_scratch(t.thread)),
                  units, table.d, staged)
            if self.precision == INT16_CODES:
                quantize_along(staged, table.d, code, INT16_CODES, &ahead, lines)
            elif HAS_BYTE_DOT:
                quantize_along(staged, table.d, code, INT8_CODES, &ahead, lines)
            if kept:
                memcpy(homes[lane], code, 4 * self.centers.stride)
            else:
                homes[lane] = <char*>code
                code += self.centers.stride
        gather_words(<vi*>t.scratch + v, homes, self.centers.stride // 4, NULL)

    @cython.final
    cdef inline void stage_columns(self, Table table, Py_ssize_t first, vi* code) noexcept nogil:
        """A tile of consecutive rows of a table that is stored by column needs no transposing."""
        cdef const double* origin = self.origin
        cdef const float* singles = self.units.single_origin
        cdef vd values, scale = vd_all(self.scale)
        cdef vf single_scale = vf_all(self.scale)
        cdef Py_ssize_t j
        cdef Row column
        cdef int part
        for j in range(table.d):
            column = column_of(&table, j, first)
            prefetch_bytes(column.values + 4 * TILE * table.item_size, TILE * table.item_size)
            if FLOAT32 <= table.kind <= BFLOAT16 and singles:    # as in stage()
                for part in range(VECTORS):
                    (<vf*>code)[(HEAD + j) * VECTORS + part] = (
                        read_singles(column, part * LANES) - vf_all(singles[j])) * single_scale
                continue
            for part in range(2 * VECTORS):
                values = read_unmasked(column, part * DLANES)
                if table.factors:
                    values = values * vd_at(table.factors + first)[part]
                store_floats(<float*>(code + (HEAD + j) * VECTORS) + part * DLANES,
                             (values - vd_all(origin[j])) * scale)

    @cython.final
    cdef bint code_rows(self, Tile* t, int vectors, char** homes, const int* upcoming,
                        int count) noexcept nogil:
        """Code the tile from the caller's rows. True if the codes went to their `homes` too."""
        cdef const Table* table = &self.rows.table
        cdef vi* code = <vi*>t.scratch
        cdef Ahead ahead
        cdef int v
        cdef bint by_column = is_by_column(table) and not self.raw_bytes and is_a_run(t)
        if by_column and table.kind == FLOAT64:
            self.stage_columns(as_plain(table, FLOAT64), t.first + t.offsets[0], code)
        elif by_column and table.kind == FLOAT32:
            self.stage_columns(as_plain(table, FLOAT32), t.first + t.offsets[0], code)
        elif by_column:
            self.stage_columns(table[0], t.first + t.offsets[0], code)
        for v in range(vectors):
            nothing_ahead(&ahead)
            if count > 0 and table.last_direct and not table.subset:
                look_ahead(&ahead, table.base + t.first * table.row_stride, table.row_stride,
                           table.d * table.item_size, upcoming, count, v)
            if self.raw_bytes:
                self.read_bytes(t, v, code + v, &ahead)
                continue
            if self.wide and not by_column:
                if is_plain(table, FLOAT32):
                    self.code_wide(as_plain(table, FLOAT32), t, v, homes + v * LANES, ahead)
                else:
                    self.code_wide(table[0], t, v, homes + v * LANES, ahead)
                continue
            if is_plain(table, FLOAT64):
                self.stage_rows(as_plain(table, FLOAT64), t, v)
            elif is_plain(table, FLOAT32):
                self.stage_rows(as_plain(table, FLOAT32), t, v)
            elif is_plain(table, FLOAT16):
                self.stage_rows(as_plain(table, FLOAT16), t, v)
            elif is_plain(table, BFLOAT16):
                self.stage_rows(as_plain(table, BFLOAT16), t, v)
            elif not by_column:
                self.stage_rows(table[0], t, v)
            self.encode(t, code + v, &ahead, by_column)
        return self.wide and not (by_column or self.raw_bytes)

    cdef void read_rows(self, Tile* t, const int* upcoming, int count) noexcept nogil:
        cdef char* rows[TILE]
        cdef Py_ssize_t stride = 4 * self.centers.stride
        cdef vi* code = <vi*>t.scratch
        cdef vi* kept = NULL
        cdef Ahead ahead
        cdef int v, lane, vectors = round_up(t.count, 2 * LANES) // LANES
        cdef Layout wanted = ABSENT if not t.store else BY_TILE if self.after == BY_TILE else BY_ROW
        cdef bint home = t.layout == BY_ROW
        if self.precision == DOUBLE_CODES:
            stage_doubles(&self.rows.table, t, upcoming, count)
            return
        if t.store:
            kept = <vi*>(t.store + t.offsets[0] * stride)
        if t.layout == BY_ROW or wanted == BY_ROW:
            for lane in range(TILE):
                rows[lane] = <char*>(<size_t>t.store + t.offsets[lane] * stride)
        elif self.wide:
            memset(rows, 0, sizeof(rows))
        if t.layout == BY_TILE and wanted == BY_TILE:
            code = kept
        elif t.layout == BY_TILE:
            memcpy(code, kept, TILE * stride)
        elif t.layout == BY_ROW:
            for v in range(vectors):
                look_ahead(&ahead, t.store, stride, stride, upcoming, count, v)
                gather_words(code + v, rows + v * LANES, stride // 16, &ahead)
        else:
            home = self.code_rows(t, vectors, rows, upcoming, count)
        if wanted == BY_TILE and t.layout != BY_TILE:
            memcpy(kept, code, TILE * stride)
        elif wanted == BY_ROW and not home:
            for v in range(vectors):
                scatter_words(code + v, rows + v * LANES, stride // 16)
        t.words = code + HEAD * VECTORS
        for v in range(vectors):
            self.finish(t, v, (<vf*>code)[NORM * VECTORS + v], (<vf*>code)[ERROR * VECTORS + v])

    cdef void score(self, Tile* t, const int* centers, int count) noexcept nogil:
        if self.precision == DOUBLE_CODES:
            score_doubles(t, self.exact.centers, self.d, self.scale, centers, count)
        else:
            score_tile(t, &self.centers, centers, count, self.precision, &self.errors)
