# The inner kernel: one row per lane, centres broadcast, 2 x STRIP sums held in registers.
#
# A point is coded as HEAD floats and then 32-bit words. A word is four int8, two int16 or one
# float. Integer words stand for multiples of the point's own step, and go through dot products;
# float words go through direct differences, which serve every metric.

cpdef enum Precision:
    INT8_CODES, INT16_CODES, FLOAT_CODES, DOUBLE_CODES    # for the last, see doubles.pxi

cdef enum:
    STEP = 0     # what one integer unit is worth
    NORM = 1     # |X|^2
    ERROR = 2    # rows: bounds |x - X|. Packed centres: the integer that each dot starts from.
    HEAD = 3

ctypedef struct Codes:
    int* values
    Py_ssize_t words, stride    # per point; the stride counts HEAD too, and is whole quads


cdef inline vi advance(vi total, vi x, vi c, Precision precision, Metric metric,
                       float p) noexcept nogil:
    if precision == INT8_CODES:
        return dot_bytes(total, x, c)
    if precision == INT16_CODES:
        return dot_pairs(total, x, c)
    cdef vf difference = as_floats(x) - as_floats(c)
    if metric == EUCLIDEAN:
        return as_ints(vf_fma(difference, difference, as_floats(total)))
    if metric == MANHATTAN:
        return as_ints(as_floats(total) + vf_abs(difference))
    if metric == CHEBYSHEV:
        return as_ints(vf_max(as_floats(total), vf_abs(difference)))
    return as_ints(as_floats(total) + rough_power(vf_abs(difference), p))


cdef inline void score_strip(const vi* words, vf* keys, const Codes* codes, const int* centers,
                             int width, int used, Ranking* ranks, Precision precision,
                             Metric metric, float p, bint stream) noexcept nogil:
    """Two vectors of a tile against `used` centres. `width` is a constant, at least `used`."""
    cdef vi totals[STRIP][2]
    cdef const int* center[STRIP]
    cdef const vf* head = <const vf*>words - HEAD * VECTORS
    cdef vi word
    cdef vf key, step, norm
    cdef vf steps[2]
    cdef vf norms[2]
    cdef Py_ssize_t w = 0
    cdef int c, half
    for c in range(width):
        center[c] = codes.values + centers[c if c < used else 0] * codes.stride
        totals[c][0] = totals[c][1] = vi_all(center[c][ERROR] if precision == INT8_CODES else 0)
    while True:    # a loop that cannot be skipped lets the compiler keep `totals` in registers
        if stream:
            prefetch(<const char*>(words + w * VECTORS) + IN_FLIGHT)
            prefetch(<const char*>(words + w * VECTORS + 1) + IN_FLIGHT)
        for c in range(width):
            word = vi_all(center[c][HEAD + w])
            for half in range(2):
                totals[c][half] = advance(
                    totals[c][half], words[w * VECTORS + half], word, precision, metric, p)
        w += 1
        if w == codes.words:
            break
    # The heads are read first, or they would be read again after each store of a key. A tile of
    # floats may have none.
    for half in range(0 if precision == FLOAT_CODES else 2):
        steps[half], norms[half] = head[STEP * VECTORS + half], head[NORM * VECTORS + half]
    for c in range(width):
        step, norm = vf_all((<float*>center[c])[STEP]), vf_all((<float*>center[c])[NORM])
        for half in range(2):
            if precision == FLOAT_CODES:
                key = as_floats(totals[c][half])
            else:
                # |X|^2 + |C|^2 - 2 X.C; a packed centre's step holds the -2.
                key = vf_fma(to_floats(totals[c][half]) * steps[half], step, norms[half] + norm)
            keys[c * VECTORS + half] = key
            if c < used:
                rank(&ranks[half], key, c)


cdef inline void score_as(Tile* t, Codes codes, const int* centers, int count, int strip,
                          Precision precision, Metric metric, float p) noexcept nogil:
    cdef Ranking ranks[2]
    cdef const vi* words
    cdef vf* keys
    cdef int pair, half, place, left
    for pair in range(VECTORS // 2):
        for half in range(2):
            start_ranking(&ranks[half])
        words, keys = t.words + 2 * pair, t.keys + 2 * pair
        place = 0 if 2 * pair * LANES < t.count else count
        while place < count:
            left = count - place
            if left >= strip and count > strip:
                score_strip(words, keys, &codes, centers + place, strip, strip, ranks,
                            precision, metric, p, False)
            elif left > strip // 2:
                score_strip(words, keys, &codes, centers + place, strip, left, ranks,
                            precision, metric, p, True)
            else:
                # A still narrower strip would wait on its sums, and be no quicker.
                score_strip(words, keys, &codes, centers + place, strip // 2, left, ranks,
                            precision, metric, p, True)
            for half in range(2):
                end_strip(&ranks[half], place)
            place += strip
            keys += strip * VECTORS
        for half in range(2):
            end_ranking(&ranks[half], t, 2 * pair + half)


cdef void score_tile(Tile* t, const Codes* codes, const int* centers, int count,
                     Precision precision, const Errors* e) noexcept nogil:
    """Each branch compiles to its own kernel."""
    if HAS_BYTE_DOT and precision == INT8_CODES:
        score_as(t, codes[0], centers, count, STRIP, INT8_CODES, EUCLIDEAN, 2)
    elif precision == INT16_CODES:
        score_as(t, codes[0], centers, count, STRIP, INT16_CODES, EUCLIDEAN, 2)
    elif e.metric == EUCLIDEAN:
        score_as(t, codes[0], centers, count, STRIP, FLOAT_CODES, EUCLIDEAN, 2)
    elif e.metric == MANHATTAN:
        score_as(t, codes[0], centers, count, 4, FLOAT_CODES, MANHATTAN, 1)
    elif e.metric == CHEBYSHEV:
        score_as(t, codes[0], centers, count, 4, FLOAT_CODES, CHEBYSHEV, 1)
    else:
        score_as(t, codes[0], centers, count, 2, FLOAT_CODES, MINKOWSKI, e.p)


ctypedef struct Ahead:
    # Rows that are fetched from memory, a few lines at a time, while others are worked on.
    const char* rows[LANES]
    const char* next
    const char* end
    Py_ssize_t size
    int left    # rows not yet begun


cdef inline void nothing_ahead(Ahead* ahead) noexcept nogil:
    ahead.next, ahead.end, ahead.left = NULL, NULL, 0


cdef inline void look_ahead(Ahead* ahead, const char* base, Py_ssize_t stride, Py_ssize_t size,
                            const int* upcoming, int count, int v) noexcept nogil:
    """Choose vector v of a coming tile. Short rows are asked for at once, and farther ahead."""
    cdef bint short = size <= 2 * CACHE_LINE
    cdef int lane, first = v * LANES + (2 * TILE if short else 0)
    cdef const char* row
    nothing_ahead(ahead)
    if count <= first:
        return
    if size == stride and count >= first + LANES and (
            upcoming[first + LANES - 1] - upcoming[first] == LANES - 1):
        row = base + upcoming[first] * stride
        if short:
            prefetch_bytes(row, LANES * size)
        else:
            ahead.next, ahead.end = row, row + LANES * size
        return
    ahead.size, ahead.left = size, 0 if short else LANES
    for lane in range(LANES):
        row = ahead.rows[lane] = base + upcoming[min(first + lane, count - 1)] * stride
        prefetch(row + size - 1)
        if short:
            prefetch(row)


cdef inline void prefetch_lines(Ahead* ahead, int count) noexcept nogil:
    cdef int _line
    if ahead.next >= ahead.end:
        if not ahead.left:
            return
        ahead.next = ahead.rows[LANES - ahead.left]
        ahead.end, ahead.left = ahead.next + ahead.size, ahead.left - 1
    for _line in range(max(count * LANES // 16, 1)):
        prefetch_far(ahead.next)
        ahead.next += CACHE_LINE


cdef inline void gather_words(vi* words, char** rows, Py_ssize_t quads,
                              Ahead* ahead) noexcept nogil:
    """Turn LANES rows into one vector per word, spaced as in a tile. `ahead` may be NULL."""
    cdef vi quad[4]
    cdef Py_ssize_t q
    cdef int w
    for q in range(quads):
        gather_quads(quad, rows, 16 * q)
        if ahead:
            prefetch_lines(ahead, 4)
        for w in range(4):
            words[(4 * q + w) * VECTORS] = quad[w]


cdef inline void scatter_words(const vi* words, char** rows, Py_ssize_t quads) noexcept nogil:
    cdef vi quad[4]
    cdef Py_ssize_t q
    cdef int w
    for q in range(quads):
        for w in range(4):
            quad[w] = words[(4 * q + w) * VECTORS]
        scatter_quads(quad, rows, 16 * q)
