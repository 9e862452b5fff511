# With one lower bound per row, a single far centre that jumps would undo every bound. So each
# centre notes the longest move among the centres near it, and how far away the others are.

cdef enum:
    MOST_NEIGHBORS = 3 * TILE

ctypedef struct Neighborhoods:
    # By centre, in the screen's units.
    float nearest_gap[MOST_NEIGHBORS]
    float near_move[MOST_NEIGHBORS]    # among the centres within three times that gap
    float far_gap[MOST_NEIGHBORS]      # to the nearest of the rest


cdef void map_neighborhoods(Neighborhoods* out, ExactCosts exact, double scale,
                            const float* moves) noexcept:
    cdef float gaps[MOST_NEIGHBORS * MOST_NEIGHBORS]
    cdef Py_ssize_t a, j, k = exact.k
    cdef float gap, nearest, far, move
    for a in range(k):
        gaps[a * k + a] = INFINITY
        for j in range(a):
            gap = min(scale * exact.gap(a, j), 1e38)
            gaps[a * k + j] = gaps[j * k + a] = gap * (1 - 4 * UNIT) - FLOOR
    for a in range(k):
        nearest, far, move = 1e38, 1e38, 0
        for j in range(k):
            nearest = min(nearest, gaps[a * k + j])
        for j in range(k):
            if gaps[a * k + j] <= 3 * fabs(nearest):
                move = max(move, moves[j])
            else:
                far = min(far, gaps[a * k + j])
        out.nearest_gap[a], out.near_move[a], out.far_gap[a] = nearest, move, far


cdef inline vf local_bound(const Neighborhoods* around, int k, const int* labels, vf lower,
                           vf upper) noexcept nogil:
    """The lower bound after the moves. A centre at a gap from a row's own is gap - upper away."""
    cdef vf bound = vf_min(lower - look_up(around.near_move, k, labels),
                           look_up(around.far_gap, k, labels) - upper)
    return vf_max(bound, look_up(around.nearest_gap, k, labels) - upper) * vf_all(1 - 4 * UNIT)
