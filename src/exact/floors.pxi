# Lower bounds on Euclidean costs, from the one or two values that swamp the rest of a row, as a
# fill value does. No screen can rank the centres for such a row.
#
# A floor is the reference cost with all other terms made zero. Rounding is monotonic, so the cost
# is never below it, to the bit. So a floor settles ties too.

cdef inline bint all_above(vd values, double limit) noexcept nogil:
    return count_bits(positive_lanes(values - vd_all(limit))) == DLANES


cdef int find_floors(const double* row, Py_ssize_t d, const double* all_centers,
                     const int* centers, int count, double* floors) noexcept nogil:
    """Set the floor of each listed centre, and return the place of the lowest. Or return -1, if
    the row's two largest values make up less than half of its squared length."""
    cdef double square, gap, total = 0, largest = -1, second = -1, lowest = INFINITY
    cdef Py_ssize_t j, top = 0, other = 0, width = round_up(d, CHUNK)
    cdef vd negated = vd_all(-INFINITY)
    cdef int v, place, vectors = pieces(count, DLANES)
    for j in range(d):
        square = row[j] * row[j]
        total += square
        if square > largest:
            top, other, largest, second = j, top, square, largest
        elif square > second:
            other, second = j, square
    if top == other or not 2 * (largest + second) >= total:
        return -1
    vd_at(floors)[vectors - 1] = vd_all(INFINITY)
    for place in range(count):
        gap = all_centers[centers[place] * width + top] - row[top]
        floors[place] = gap * gap
    # A far smaller value would not raise the floors enough to repay its pass.
    for place in range(count if 1024 * second > largest else 0):
        gap = all_centers[centers[place] * width + other] - row[other]
        floors[place] += gap * gap
    for v in range(vectors):
        negated = vd_max(-vd_at(floors)[v], negated)
    for place in range(DLANES):
        lowest = min(lowest, -(<double*>&negated)[place])
    v = 0
    while v < vectors - 1 and all_above(vd_at(floors)[v], lowest):
        v += 1
    place = v * DLANES
    while place < count - 1 and floors[place] > lowest:
        place += 1
    return place
