# Where a centre is wanted.

def draw_by_cluster(labels, costs, uniforms):
    """Each cluster's total cost, and one of its rows, drawn in proportion to its cost.

    `uniforms` holds one draw for each cluster. A cluster without cost gets row 0.
    """
    cdef Py_ssize_t i, n = len(labels), k = len(uniforms)
    totals, drawn = zero_array(k, cnp.NPY_DOUBLE), zero_array(k, cnp.NPY_INTP)
    cdef double* total = doubles_out(totals, k)
    cdef Py_ssize_t* row = indices_out(drawn, k)
    cdef const int* label = ints_in(labels, n)
    cdef const double* cost = doubles_in(costs, n)
    for i in range(n):
        total[label[i]] += cost[i]
    targets = totals * uniforms
    cdef double* remaining = doubles_out(targets, k)
    for i in range(n):
        if remaining[label[i]] >= 0 and cost[i] > 0:
            remaining[label[i]] -= cost[i]
            row[label[i]] = i
    return totals, drawn
