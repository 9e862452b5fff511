# Lower bounds on Euclidean costs, from the few values that swamp the rest of a row, as fill values
# do. No screen can rank the centres for such a row. A floor is the larger of two bounds.
#
# One is S, the reference cost with the terms of all other columns made zero. Rounding is
# monotonic, so the cost is never below it, to the bit. So it settles ties too.
#
# The other adds those columns: (x - c)^2 >= (1 - e) c^2 - (1 / e - 1) x^2 for any e > 0. Their c^2
# is what the swamping columns leave of |c|^2. Each sum, like the reference, errs by under
# (d + 8) 2^-53 of S or of |c|^2, and eight times that is taken off for them all.

cdef enum:
    MOST_SWAMPING = 12
    FLOOR_BATCH = 64    # centres whose values are picked in one go

ctypedef struct Swamping:
    int count
    int columns[MOST_SWAMPING]
    double rest    # the sum of the other columns' squares


cdef inline bint all_above(vd values, double limit) noexcept nogil:
    return count_bits(positive_lanes(values - vd_all(limit))) == DLANES


cdef bint find_swamping(const double* row, Py_ssize_t d, Swamping* out) noexcept nogil:
    """List the values within 32 times of the largest. False unless they are few."""
    cdef vd square, peak = vd_all(0), rest = vd_all(0)
    cdef Py_ssize_t v, j, vectors = pieces(d, DLANES)
    cdef double least = 0
    cdef uint32_t lanes
    for v in range(vectors):
        peak = vd_max(vd_abs(vd_at(row)[v]), peak)
    for j in range(DLANES):
        least = max(least, (<double*>&peak)[j] / 32)
    out.count = 0
    for v in range(vectors):
        square = vd_at(row)[v] * vd_at(row)[v]
        lanes = positive_lanes(vd_abs(vd_at(row)[v]) - vd_all(least))
        while lanes:
            if out.count >= min(MOST_SWAMPING, pieces(d, 3)):
                return False
            j = lowest_bit(lanes) // 2
            lanes &= lanes - 1
            out.columns[out.count], (<double*>&square)[j] = v * DLANES + j, 0
            out.count += 1
        rest = rest + square
    out.rest = vd_sum(rest)
    return out.count > 0


cdef inline vd in_reference_order(const vd* terms, const Swamping* big) noexcept nogil:
    """In each lane, the sum of these columns' terms as cost_as and sum_chunk take it."""
    cdef vd t[CHUNK]
    cdef int m
    for m in range(CHUNK):
        t[m] = vd_all(0)
    for m in range(big.count):
        t[big.columns[m] % CHUNK] = t[big.columns[m] % CHUNK] + terms[m]
    return ((t[0] + t[1]) + (t[2] + t[3])) + ((t[4] + t[5]) + (t[6] + t[7]))


cdef int find_floors(const double* row, Py_ssize_t d, const double* all_centers,
                     const double* squares, const int* centers, int count,
                     double* floors) noexcept nogil:
    """Set the floor of each listed centre, and return the place of the lowest; or -1 if no values
    swamp the row. `squares` holds each |c|^2."""
    cdef Swamping big
    cdef double picked[MOST_SWAMPING][FLOOR_BATCH]
    cdef double lengths[FLOOR_BATCH]
    cdef vd terms[MOST_SWAMPING]
    cdef vd value, left, floor, negated = vd_all(-INFINITY)
    cdef const double* column
    cdef const int* listed
    cdef double lowest = INFINITY, e = 2.0 ** -20, slack = (d + 8) * 2.0 ** -50
    cdef Py_ssize_t width = round_up(d, CHUNK)
    cdef int batch, v, m, place, size, vectors = pieces(count, DLANES)
    if not find_swamping(row, d, &big):
        return -1
    for batch in range(pieces(count, FLOOR_BATCH)):
        size = min(FLOOR_BATCH, count - batch * FLOOR_BATCH)
        listed = centers + batch * FLOOR_BATCH
        for place in range(size):
            picked[0][place] = all_centers[listed[place] * width + big.columns[0]]
            lengths[place] = squares[listed[place]]
        for m in range(1, big.count):
            column = all_centers + big.columns[m]
            for place in range(size):
                picked[m][place] = column[listed[place] * width]
        for place in range(size, round_up(size, DLANES)):
            lengths[place] = lengths[0]
            for m in range(big.count):
                picked[m][place] = picked[m][0]
        for v in range(pieces(size, DLANES)):
            left, floor = vd_at(lengths)[v], vd_all(0)
            for m in range(big.count):
                value = vd_at(picked[m])[v]
                left, value = left - value * value, value - vd_all(row[big.columns[m]])
                terms[m] = value * value
                floor = floor + terms[m]
            if big.count > 2 and d >= CHUNK:    # only then does the order matter
                floor = in_reference_order(terms, &big)
            left = left * vd_all(1 - e) - vd_at(lengths)[v] * vd_all(slack) - vd_all(big.rest / e)
            floor = vd_max(floor * vd_all(1 - slack) + left, floor)
            vd_at(floors + batch * FLOOR_BATCH)[v] = floor
            negated = vd_max(-floor, negated)
    for place in range(DLANES):
        lowest = min(lowest, -(<double*>&negated)[place])
    v = 0
    while v < vectors - 1 and all_above(vd_at(floors)[v], lowest):
        v += 1
    place = v * DLANES
    while place < count - 1 and floors[place] > lowest:
        place += 1
    return place
