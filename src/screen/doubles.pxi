# Keys from float64 differences: the dense screen's last resort, where float32 cannot tell a row's
# neighbours apart, as in groups far from each other or beside a fill value.
#
# Nothing is coded, so a key errs only by its d + 2 roundings in float64 and one to float32.

cdef inline void stage_doubles_as(Table table, Tile* t, double* scratch, Py_ssize_t spacing,
                                  const int* upcoming, int count) noexcept nogil:
    cdef Row rows[DLANES]
    cdef vd block[DLANES]
    cdef Py_ssize_t part
    cdef int lane, v
    for v in range(2 * VECTORS):
        for lane in range(DLANES):
            rows[lane] = fetch(&table, t.first + t.offsets[v * DLANES + lane],
                               scratch + lane * spacing)
            if table.plain and v * DLANES + lane < count:
                prefetch_row(&table, t.first + upcoming[v * DLANES + lane])
        for part in range(pieces(table.d, DLANES)):
            for lane in range(DLANES):
                if table.plain:
                    rows[lane].kind = table.kind
                block[lane] = read_unmasked(rows[lane], part * DLANES)
            transpose_doubles(block)
            for lane in range(DLANES):
                (<vd*>t.scratch)[(part * DLANES + lane) * 2 * VECTORS + v] = block[lane]


cdef inline Py_ssize_t doubles_bytes(Py_ssize_t d) noexcept nogil:
    """Of a tile's scratch: its words, and then room to fetch a vector of rows."""
    return 8 * (TILE + DLANES) * round_up(d, CHUNK)


cdef void stage_doubles(const Table* table, Tile* t, const int* upcoming, int count) noexcept nogil:
    """The tile's words become [column][lane]."""
    cdef Py_ssize_t width = round_up(table.d, CHUNK)
    cdef double* scratch = <double*>t.scratch + TILE * width
    cdef int v
    if is_plain(table, FLOAT64):
        stage_doubles_as(as_plain(table, FLOAT64), t, scratch, width, upcoming, count)
    else:
        stage_doubles_as(table[0], t, scratch, width, upcoming, count)
    for v in range(VECTORS):
        set_errors(t, v, vf_all(0), vf_all(0), vf_all(0))


cdef void score_doubles(Tile* t, const double* all_centers, Py_ssize_t d, double scale,
                        const int* centers, int count) noexcept nogil:
    cdef vd totals[STRIP][2]
    cdef const double* center[STRIP]
    cdef const vd* values
    cdef vd difference
    cdef vf* key
    cdef Ranking ranking
    cdef Py_ssize_t j
    cdef int v, c, half, strip, first
    for v in range(VECTORS):
        start_ranking(&ranking)
        values = <vd*>t.scratch + 2 * v
        for strip in range(pieces(count, STRIP)):
            first, j = strip * STRIP, 0
            for c in range(STRIP):
                center[c] = all_centers + centers[min(first + c, count - 1)] * round_up(d, CHUNK)
                totals[c][0] = totals[c][1] = vd_all(0)
            while True:    # as in score_strip
                for c in range(STRIP):
                    for half in range(2):
                        difference = values[2 * VECTORS * j + half] - vd_all(center[c][j])
                        totals[c][half] = vd_fma(difference, difference, totals[c][half])
                j += 1
                if j == d:
                    break
            for c in range(STRIP):
                key = t.keys + (first + c) * VECTORS + v
                for half in range(2):
                    store_floats(<float*>key + half * DLANES,
                                 totals[c][half] * vd_all(scale * scale))
            for c in range(min(STRIP, count - first)):
                key = t.keys + (first + c) * VECTORS + v
                key[0] = vf_min(key[0], vf_all(2.0 ** 100))    # which a NaN becomes too
                rank(&ranking, key[0], c)
            end_strip(&ranking, first)
        end_ranking(&ranking, t, v)
