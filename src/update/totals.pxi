# Cluster sums that leave a process with all their digits, so that the sums of chunks of rows add
# up to the centres that one Sums over all the rows would give.
#
# Totals are a C-ordered float64 array [high, low][cluster][d sums, then the weight].

def read_totals(Sums sums):
    """The totals of each cluster, over all stripes."""
    cdef Py_ssize_t j, part, count, k = sums.k, d = sums.d
    cdef cnp.ndarray totals = cnp.PyArray_ZEROS(3, [2, k, d + 1], cnp.NPY_DOUBLE, 0)
    cdef double* high = doubles_out(totals, 2 * k * (d + 1))
    cdef double* low = high + k * (d + 1)
    cdef Tally tally
    cdef vd parts[2]
    # Writing means is what recounts a collapsed sum, and clears that of an empty cluster.
    sums.write_means(new_array(k * d, cnp.NPY_DOUBLE).reshape(k, d))
    for j in range(k):
        for part in range(pieces(d, DLANES)):
            sums.total_sum(j, part, &parts[0], &parts[1])
            count = min(DLANES, d - part * DLANES)
            memcpy(high + part * DLANES, &parts[0], 8 * count)
            memcpy(low + part * DLANES, &parts[1], 8 * count)
        tally = sums.total_tally(j)
        high[d], low[d] = tally.weight, tally.weight_low
        high, low = high + d + 1, low + d + 1
    return totals


def write_means_of_totals(cnp.ndarray totals, cnp.ndarray centers, bint unit):
    """As Sums.write_means does for all clusters."""
    cdef Py_ssize_t j, k = len(centers), d = cnp.PyArray_DIM(centers, 1)
    cdef const double* high = doubles_in(totals, 2 * k * (d + 1))
    cdef const double* low = high + k * (d + 1)
    # Weighted sums of one row have a single stripe. The row is never counted.
    cdef Sums sums = Sums(Rows(centers[:1]), new_array(1, cnp.NPY_DOUBLE), k, Team(1))
    sums.unit = unit
    for j in range(k):
        memset(sums.sum_of(0, j), 0, 16 * sums.width)
        memcpy(sums.sum_of(0, j), high, 8 * d)
        memcpy(sums.sum_of(0, j) + sums.width, low, 8 * d)
        sums.tally_of(0, j).weight, sums.tally_of(0, j).weight_low = high[d], low[d]
        sums.tally_of(0, j).size = high[d] + low[d] > 0
        high, low = high + d + 1, low + d + 1
    sums.write_means(centers, True)
