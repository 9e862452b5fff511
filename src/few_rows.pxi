# Labels for a handful of rows, where setting up a screen would take longer than the work.

cdef inline bint surely_farther(const float* x, const float* c, Py_ssize_t d,
                                double cost) noexcept nogil:
    """Whether a float32 sum proves a higher cost; d is a whole number of pairs of vectors.

    The sum has under d + 2 roundings of 2^-24, and underflow is negligible above 1e-20.
    """
    cdef vf even = vf_all(0), odd = vf_all(0), difference
    cdef Py_ssize_t pair
    for pair in range(d // (2 * LANES)):
        difference = (<vf*>x)[2 * pair] - (<vf*>c)[2 * pair]
        even = vf_fma(difference, difference, even)
        difference = (<vf*>x)[2 * pair + 1] - (<vf*>c)[2 * pair + 1]
        odd = vf_fma(difference, difference, odd)
    difference = even + odd
    cdef double total = vd_sum(
        read_float32(<char*>&difference) + read_float32(<char*>&difference + 4 * DLANES))
    return 1e-20 < total < INFINITY and total * (1 - (d + 16) * 2.0 ** -23) > cost


def nearest_directly(Rows rows, Rows centers, double p, cnp.ndarray labels, costs):
    """Label a few dense rows, against centres that are read in place.

    Gives up, and returns False, where costs are not finite or vanish.
    """
    cdef Py_ssize_t i, j, d = rows.d
    cdef cnp.ndarray buffer = new_array(3 * scratch_size(d), cnp.NPY_DOUBLE)
    cdef double* widened = <double*>data_or_null(buffer)
    cdef double cost, best
    cdef Row row, center
    cdef bint screened = (p == 2 and d % (2 * LANES) == 0
                          and rows.table.kind == FLOAT32 and centers.table.kind == FLOAT32)
    for i in range(rows.n):
        row = fetch(&rows.table, i, widened + scratch_size(d))
        widen_row(row, d, widened)
        best = INFINITY
        for j in range(centers.n):
            center = fetch(&centers.table, j, widened + 2 * scratch_size(d))
            if screened and surely_farther(<float*>row.values, <float*>center.values, d, best):
                continue
            # The cost is symmetric to the bit, so the centre can be the side read in place.
            cost = reference_cost(center, widened, d, p)
            if not cost < INFINITY or max(cost, best) < VANISHED:
                return False
            if cost < best:
                best = cost
                (<int*>data_or_null(labels))[i] = j
        if costs is not None:
            (<double*>data_or_null(costs))[i] = best
    return True
