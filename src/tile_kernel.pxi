# The inner kernel: one row per lane, centres broadcast, 2 x STRIP sums held in registers.
#
# A point is coded as HEAD floats and then 32-bit words. A word is four int8, two int16 or one
# float. Integer words stand for multiples of the point's own step, and go through dot products;
# float words go through direct differences, which serve every metric.

cpdef enum Precision:
    BYTES, PAIRS, FLOATS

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
    if precision == BYTES:
        return dot_bytes(total, x, c)
    if precision == PAIRS:
        return dot_pairs(total, x, c)
    cdef vf difference = as_floats(x) - as_floats(c)
    if metric == EUCLIDEAN:
        return as_ints(vf_fma(difference, difference, as_floats(total)))
    if metric == MANHATTAN:
        return as_ints(as_floats(total) + vf_abs(difference))
    if metric == CHEBYSHEV:
        return as_ints(vf_max(as_floats(total), vf_abs(difference)))
    return as_ints(as_floats(total) + rough_power(vf_abs(difference), p))


cdef inline void score_strip(Tile* t, int v, const Codes* codes, const int* centers, int place,
                             int width, vf* best, vf* second, vi* winner, Precision precision,
                             Metric metric, float p) noexcept nogil:
    """Vectors v and v + 1 of the tile against `width` centres of the list, from `place` on."""
    cdef vi totals[STRIP][2]
    cdef const int* center[STRIP]
    cdef const vi* words = t.words + v
    cdef const vf* head = <const vf*>words - HEAD * VECTORS
    cdef vf* keys = t.keys + <size_t>place * VECTORS + v
    cdef vi word
    cdef vf key
    cdef Py_ssize_t w
    cdef int c, half
    for c in range(width):
        center[c] = codes.values + centers[place + c] * codes.stride
        totals[c][0] = totals[c][1] = vi_all(center[c][ERROR] if precision == BYTES else 0)
    for w in range(codes.words):
        for c in range(width):
            word = vi_all(center[c][HEAD + w])
            for half in range(2):
                totals[c][half] = advance(
                    totals[c][half], words[w * VECTORS + half], word, precision, metric, p)
    for c in range(width):
        for half in range(2):
            if precision == FLOATS:
                key = as_floats(totals[c][half])
            else:
                # |X|^2 + |C|^2 - 2 X.C; a packed centre's step holds the -2.
                key = vf_fma(
                    to_floats(totals[c][half]) * head[STEP * VECTORS + half],
                    vf_all((<const float*>center[c])[STEP]),
                    head[NORM * VECTORS + half] + vf_all((<const float*>center[c])[NORM]))
            keys[c * VECTORS + half] = key
            rank(key, place + c, &best[half], &second[half], &winner[half])


cdef inline void score_as(Tile* t, Codes codes, const int* centers, int count, int strip,
                          Precision precision, Metric metric, float p) noexcept nogil:
    cdef vf best[2]
    cdef vf second[2]
    cdef vi winner[2]
    cdef int pair, v, half, place
    for pair in range(VECTORS // 2):
        v = 2 * pair
        for half in range(2):
            best[half] = second[half] = vf_all(INFINITY)
            winner[half] = vi_all(0)
        place = 0 if v * LANES < t.count else count
        while count - place >= strip:
            score_strip(t, v, &codes, centers, place, strip, best, second, winner,
                        precision, metric, p)
            place += strip
        if strip > 4 and count - place >= 4:
            score_strip(t, v, &codes, centers, place, 4, best, second, winner,
                        precision, metric, p)
            place += 4
        if strip > 2 and count - place >= 2:
            score_strip(t, v, &codes, centers, place, 2, best, second, winner,
                        precision, metric, p)
            place += 2
        if strip > 1 and count - place:
            score_strip(t, v, &codes, centers, place, 1, best, second, winner,
                        precision, metric, p)
        for half in range(2):
            t.best[v + half], t.second[v + half] = best[half], second[half]
            t.place[v + half] = winner[half]


cdef void score_tile(Tile* t, const Codes* codes, const int* centers, int count,
                     Precision precision, const Errors* e) noexcept nogil:
    """Each branch compiles to its own kernel."""
    if HAS_BYTE_DOT and precision == BYTES:
        score_as(t, codes[0], centers, count, STRIP, BYTES, EUCLIDEAN, 2)
    elif precision == PAIRS:
        score_as(t, codes[0], centers, count, STRIP, PAIRS, EUCLIDEAN, 2)
    elif e.metric == EUCLIDEAN:
        score_as(t, codes[0], centers, count, STRIP, FLOATS, EUCLIDEAN, 2)
    elif e.metric == MANHATTAN:
        score_as(t, codes[0], centers, count, 4, FLOATS, MANHATTAN, 1)
    elif e.metric == CHEBYSHEV:
        score_as(t, codes[0], centers, count, 4, FLOATS, CHEBYSHEV, 1)
    else:
        score_as(t, codes[0], centers, count, 1, FLOATS, MINKOWSKI, e.p)


cdef inline void gather_words(vi* words, char** rows, Py_ssize_t quads) noexcept nogil:
    """Turn LANES rows into one vector per word, spaced as in a tile."""
    cdef vi quad[4]
    cdef Py_ssize_t q
    cdef int w
    for q in range(quads):
        gather_quads(quad, rows, 16 * q)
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
