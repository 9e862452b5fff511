# The screen for CSR rows: |x|^2 + |c|^2 - 2 x.c in float32, over the stored values alone.

cdef enum:
    PANEL = 4 * LANES    # centres whose sums stay in registers while a row is read


def takes_sparse_screen(Py_ssize_t longest_row):
    """Whether the relative error of a key, below, stays under 2%."""
    return longest_row <= 1 << 16


@cython.final
cdef class SparseScreen(Screen):
    cdef float* packed   # -2 c, as [column][centre]
    cdef float* norms
    cdef Py_ssize_t width, scratch_bytes
    cdef float* values   # the rows, in the screen's units
    cdef Py_ssize_t* starts
    cdef float* row_norms

    def __init__(self, Rows rows, Team team):
        cdef double lengths[ORIGIN_SAMPLE]
        cdef int s, count = min(ORIGIN_SAMPLE, rows.n)
        cdef Py_ssize_t i
        cdef SparseRow row
        Screen.__init__(self, rows, 2, team)
        self.takes_lists = False    # neighbouring centres share a vector
        for s in range(count):
            row = fetch_sparse(&rows.table, spread_row(s, count, rows.n))
            lengths[s] = row.factor / unit_factor(
                row.values, rows.table.kind, row.count, row.columns)
        self.scale = scale_for(median_positive(lengths, count), 2)
        self.pair_cycles = (2.0 * rows.stored_per_row + 4) / LANES
        # Over m stored values a key rounds by at most (m + 4) u (|X|^2 + |C|^2), and
        # |C|^2 <= 2 |X|^2 + 2 |X - C|^2. Twice that covers the terms in u^2.
        self.errors.relative = (4 * rows.longest_row + 64) * UNIT
        self.errors.center_ratio, self.errors.center_error = 4 * UNIT, INFINITY
        self.starts = <Py_ssize_t*>self.memory.allocate("starts", 8 * (rows.n + 1))
        self.starts[0] = 0
        for i in range(rows.n):
            self.starts[i + 1] = self.starts[i] + fetch_sparse(&rows.table, i).count
        self.values = <float*>self.memory.allocate("values", 4 * (self.starts[rows.n] + rows.n))
        self.row_norms = self.values + self.starts[rows.n]
        self.team.run(self, <Task>SparseScreen.convert_rows, pieces(rows.n, 1024),
                      3 * self.starts[rows.n])

    cdef void convert_rows(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Table table = self.rows.table
        cdef Py_ssize_t i, s
        cdef SparseRow row
        cdef float* values
        cdef double value, norm, scale = self.scale
        for i in range(1024 * task, min(1024 * task + 1024, table.n)):
            row, values, norm = fetch_sparse(&table, i), self.values + self.starts[i], 0
            for s in range(row.count):
                value = sparse_value(&table, row, s) * scale
                values[s] = value
                norm += value * value
            if not norm < <double>CLAMP * CLAMP:    # not to be trusted, so keep its keys finite
                norm = <double>CLAMP * CLAMP
                memset(values, 0, 4 * row.count)
            self.row_norms[i] = norm

    cdef int reserve(self, Py_ssize_t k) except -1:
        cdef int thread
        cdef char* scratch
        self.packed = <float*>self.memory.allocate("packed", 4 * k * round_up(self.rows.d, CHUNK))
        self.norms = <float*>self.memory.allocate("norms", 4 * k)
        self.scratch_bytes = 4 * LANES * (min(k, self.part) + 64)
        scratch = <char*>self.memory.allocate("scratch", self.team.threads * self.scratch_bytes)
        for thread in range(self.team.threads):
            self.tiles[thread].scratch = scratch + thread * self.scratch_bytes
        return 0

    cdef int pack_centers(self) except -1:
        cdef Py_ssize_t j, k = self.exact.k
        self.width = round_up(k, LANES)
        self.team.run(self, <Task>SparseScreen.pack_columns, pieces(self.exact.width, 1024),
                      self.width * self.rows.d)
        for j in range(self.width):
            # A centre with a clamped value is beyond every trusted key, from every trusted row.
            self.norms[j] = min(self.exact.lengths[2 * min(j, k - 1)] * self.scale * self.scale,
                                2.0 ** 120)
        return 0

    cdef void pack_columns(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef float* staged = <float*>self.tiles[thread].scratch
        cdef char* rows[LANES]
        cdef vi quad[4]
        cdef const double* center
        cdef Py_ssize_t panel, lane, part, q, w, count, first = 1024 * task
        cdef Py_ssize_t stop = min(first + 1024, self.exact.width)
        while first < stop:
            count = min(64, stop - first)
            for panel in range(self.width // LANES):
                for lane in range(LANES):
                    center = self.exact.center(min(panel * LANES + lane, self.exact.k - 1)) + first
                    rows[lane] = <char*>(staged + 64 * lane)
                    for part in range(count // DLANES):
                        store_floats(staged + 64 * lane + part * DLANES,
                                     vd_at(center)[part] * vd_all(self.scale))
                for q in range(count // 4):
                    gather_quads(quad, rows, 16 * q)
                    for w in range(4):
                        (<vf*>(self.packed + (first + 4 * q + w) * self.width))[panel] = (
                            clamp(as_floats(quad[w])) * vf_all(-2))
            first += count

    cdef void read_rows(self, Tile* t, const int* upcoming, int count) noexcept nogil:
        cdef float norms[TILE]
        cdef float terms[TILE]
        cdef Py_ssize_t i
        cdef vf size
        cdef int v, lane
        for lane in range(TILE):
            i = t.first + t.offsets[lane]
            norms[lane], terms[lane] = self.row_norms[i], self.starts[i + 1] - self.starts[i] + 4
        for v in range(VECTORS):
            size = vf_sqrt((<vf*>norms)[v]) * vf_all(1.001)
            set_errors(t, v, size, size * vf_all(2 * UNIT),
                       (<vf*>norms)[v] * (<vf*>terms)[v] * vf_all(6 * UNIT))

    cdef inline void score_row(self, SparseRow row, const float* values, float norm,
                               Py_ssize_t first, int vectors, float* keys) noexcept nogil:
        cdef vf even[4]
        cdef vf odd[4]    # two chains of sums, for the sake of latency
        cdef const float* packed = self.packed + first
        cdef Py_ssize_t pair, s, width = self.width
        cdef int v
        for v in range(vectors):
            even[v], odd[v] = vf_all(0), vf_all(0)
            if row.count % 2:
                s = row.count - 1
                odd[v] = vf_all(values[s]) * (<vf*>(packed + row.columns[s] * width))[v]
        for pair in range(row.count // 2):
            s = 2 * pair
            for v in range(vectors):
                even[v] = vf_fma(
                    vf_all(values[s]), (<vf*>(packed + row.columns[s] * width))[v], even[v])
                odd[v] = vf_fma(
                    vf_all(values[s + 1]), (<vf*>(packed + row.columns[s + 1] * width))[v], odd[v])
        for v in range(vectors):
            (<vf*>keys)[v] = (even[v] + odd[v]) + ((<vf*>(self.norms + first))[v] + vf_all(norm))

    cdef void score(self, Tile* t, const int* centers, int count) noexcept nogil:
        cdef const float* values
        cdef char* keys[LANES]
        cdef SparseRow row
        cdef Py_ssize_t i, at, first = centers[0], width = round_up(count, LANES)
        cdef float norm
        cdef Ranking ranking
        cdef int v, lane, place
        for v in range(VECTORS):
            for lane in range(LANES):
                i = t.first + t.offsets[v * LANES + lane]
                row = fetch_sparse(&self.rows.table, i)
                values, norm = self.values + self.starts[i], self.row_norms[i]
                keys[lane] = t.scratch + 4 * lane * width
                at = 0
                while at + PANEL <= width:
                    self.score_row(row, values, norm, first + at, 4, <float*>keys[lane] + at)
                    at += PANEL
                if at + 2 * LANES <= width:
                    self.score_row(row, values, norm, first + at, 2, <float*>keys[lane] + at)
                    at += 2 * LANES
                if at < width:
                    self.score_row(row, values, norm, first + at, 1, <float*>keys[lane] + at)
            gather_words(<vi*>t.keys + v, keys, pieces(count, 4), &NOTHING_AHEAD)
            start_ranking(&ranking)
            for place in range(count):
                rank(&ranking, t.keys[<size_t>place * VECTORS + v], place % STRIP)
                end_strip(&ranking, place - place % STRIP)
            end_ranking(&ranking, t, v)
