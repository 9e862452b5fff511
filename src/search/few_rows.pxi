# The search for a handful of rows, where copying the centres for a screen would take longer than
# the work. It reads the centres in place.
#
# Its screen keeps the part of the contract that one pass needs: a key with a proven error rules a
# centre out, and the reference distance decides among the rest. It lacks tiles and bounds.

cdef inline bint are_own_codes(Row row) noexcept nogil:
    """Whether a fetched row is float32 values as they stand, so that its coding error is zero."""
    return row.kind == FLOAT32 and row.factor == 1


cdef inline bint surely_farther(Row row, Row center, Py_ssize_t d, double cost) noexcept nogil:
    """Whether a key proves a higher cost. d is a whole number of pairs of vectors.

    The key has under d + 2 roundings of u, and underflow is negligible above 1e-20.
    """
    if not (are_own_codes(row) and are_own_codes(center)):
        return False
    cdef vf even = vf_all(0), odd = vf_all(0), difference
    cdef Py_ssize_t pair
    for pair in range(d // (2 * LANES)):
        difference = (<vf*>row.values)[2 * pair] - (<vf*>center.values)[2 * pair]
        even = vf_fma(difference, difference, even)
        difference = (<vf*>row.values)[2 * pair + 1] - (<vf*>center.values)[2 * pair + 1]
        odd = vf_fma(difference, difference, odd)
    difference = even + odd
    cdef double key = vd_sum(
        read_float32(<char*>&difference) + read_float32(<char*>&difference + 4 * DLANES))
    return 1e-20 < key < INFINITY and key * (1 - (d + 16) * 2.0 ** -23) > cost


def nearest_directly(Rows rows, Rows centers, double p, labels, costs):
    """Label the rows, and give their reference costs if `costs` is not None.

    Returns how many costs it measured; or 0, having given up, if one is not finite or vanishes.
    """
    cdef Py_ssize_t i, j, measured = 0, d = rows.d
    cdef Arena memory = Arena()
    cdef double* widened = <double*>memory.allocate("rows", 24 * scratch_size(d))
    cdef int* label_of = ints_out(labels, rows.n)
    cdef double* cost_of = doubles_out(costs, rows.n, True)
    cdef double cost, best
    cdef Row row, center
    cdef bint screened = p == 2 and d % (2 * LANES) == 0
    check_width(centers.d, d)
    for i in range(rows.n):
        row = fetch(&rows.table, i, widened + scratch_size(d))
        widen_row(row, d, widened)
        best = INFINITY
        for j in range(centers.n):
            center = fetch(&centers.table, j, widened + 2 * scratch_size(d))
            if screened and surely_farther(row, center, d, best):
                continue
            # The cost is symmetric to the bit, so the centre can be the side read in place.
            cost = reference_cost(center, widened, d, p)
            measured += 1
            if not cost < INFINITY or max(cost, best) < VANISHED:
                return 0
            if cost < best:
                best, label_of[i] = cost, j
        if cost_of:
            cost_of[i] = best
    return measured
