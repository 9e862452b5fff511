# The screen for float32 rows and a few float32 centres. Coding such a row would take longer
# than its keys do, so the rows are read where they lie, with a column in each lane.

cdef enum:
    ROWS_AT_ONCE = 4
    CENTERS_AT_ONCE = STRIP >> 1    # which makes as many sums as the tile kernel holds


cdef inline Py_ssize_t padded_width(Py_ssize_t d) noexcept nogil:
    """Of a centre: whole vectors, and at least the two that add_squares reads."""
    return max(round_up(d, LANES), 2 * LANES)


cdef inline void add_squares(char** rows, const float* centers, Py_ssize_t d, int width,
                             vf* sums) noexcept nogil:
    """Set sums[c * LANES + r] to the partial sums of row r at centre c. `width` is a constant."""
    cdef vf totals[CENTERS_AT_ONCE][ROWS_AT_ONCE]
    cdef vf values[ROWS_AT_ONCE]
    cdef vf center, difference
    cdef Py_ssize_t stride = padded_width(d), j = d - LANES
    cdef int c, r
    # The last vector goes first: it ends with the row, and omits what the others will add.
    for c in range(width):
        for r in range(ROWS_AT_ONCE):
            difference = if_less(
                to_floats((<vi*>IN_ORDER)[0]), vf_all(stride - d), vf_all(0),
                (<vf*>(rows[r] + 4 * j))[0] - (<vf*>(centers + c * stride + j))[0])
            totals[c][r] = difference * difference
    j = 0
    while True:    # as in score_strip
        for r in range(ROWS_AT_ONCE):
            values[r] = (<vf*>(rows[r] + 4 * j))[0]
        for c in range(width):
            center = (<vf*>(centers + c * stride + j))[0]
            for r in range(ROWS_AT_ONCE):
                difference = values[r] - center
                totals[c][r] = vf_fma(difference, difference, totals[c][r])
        j += LANES
        if j == stride - LANES:
            break
    for c in range(width):
        for r in range(ROWS_AT_ONCE):
            sums[c * LANES + r] = totals[c][r]


cdef inline vf total_of_each(const vf* vectors) noexcept nogil:
    """Lane r gets the total of vectors[r]."""
    cdef char* rows[LANES]
    cdef vi quad[4]
    cdef vf total = vf_all(0)
    cdef int r, q
    for r in range(LANES):
        rows[r] = <char*>(vectors + r)
    for q in range(LANES // 4):
        gather_quads(quad, rows, 16 * q)
        total = total + ((as_floats(quad[0]) + as_floats(quad[1]))
                         + (as_floats(quad[2]) + as_floats(quad[3])))
    return total


cdef inline bint lies_in_place(const Table* table) noexcept:
    return table.kind == FLOAT32 and table.column_stride == 4 and table.d >= LANES


@cython.final
cdef class InPlaceScreen(Screen):
    """Euclidean, for rows that `lies_in_place` passes, and centres that float32 holds exactly.

    Every point is its own code, so only the key errs: a term passes through under d + 2 roundings.
    """

    cdef float* centers    # padded to whole vectors, and with zeros to a whole tile

    def __init__(self, Rows rows, Team team):
        Screen.__init__(self, rows, 2, team)
        self.takes_lists = False
        self.errors.relative = (64 + 2 * rows.d) * UNIT    # as for FLOAT_CODES

    cdef int reserve(self, Py_ssize_t k) except -1:
        self.centers = <float*>self.memory.zeros("centers", 4 * k * padded_width(self.rows.d))
        return 0

    cdef int pack_centers(self) except -1:
        cdef Py_ssize_t c, j, d = self.rows.d
        for c in range(self.exact.k):
            for j in range(d):
                self.centers[c * padded_width(d) + j] = self.exact.center(c)[j]
        return 0

    cdef void read_rows(self, Tile* t, const int* upcoming, int count) noexcept nogil:
        cdef int v
        for v in range(VECTORS):
            set_errors(t, v, vf_all(0), vf_all(0), vf_all(0))

    cdef void score(self, Tile* t, const int* centers, int count) noexcept nogil:
        cdef Ranking ranking
        cdef int v, place
        for v in range(VECTORS):
            start_ranking(&ranking)
            if v * LANES < t.count:
                self.write_keys(t, v, centers[0], count)
                for place in range(count):
                    rank(&ranking, t.keys[place * VECTORS + v], 0)
                    end_strip(&ranking, place)
            end_ranking(&ranking, t, v)

    cdef void write_keys(self, Tile* t, int v, int first, int count) noexcept nogil:
        """For one vector of the tile. NaN and overflow give a key that is not trusted."""
        cdef const Table* table = &self.rows.table
        cdef char* rows[LANES]
        cdef vf sums[CENTERS_AT_ONCE * LANES]
        cdef const float* centers
        cdef int r, c, left, place = 0, used = min(t.count - v * LANES, LANES)
        if used < LANES:
            memset(sums, 0, sizeof(sums))
        for r in range(LANES):
            rows[r] = table.base + (t.first + t.offsets[v * LANES + r]) * table.row_stride
        while place < count:
            centers = self.centers + (first + place) * padded_width(table.d)
            left, r = min(count - place, CENTERS_AT_ONCE), 0
            while r < used:
                if left > CENTERS_AT_ONCE // 2:
                    add_squares(rows + r, centers, table.d, CENTERS_AT_ONCE, sums + r)
                else:
                    add_squares(rows + r, centers, table.d, CENTERS_AT_ONCE // 2, sums + r)
                r += ROWS_AT_ONCE
            for c in range(left):
                t.keys[(place + c) * VECTORS + v] = vf_min(
                    total_of_each(sums + c * LANES), vf_all(self.errors.trusted_key))
            place += left
