# Units for fast arithmetic: an origin inside the bulk of the rows, and a scale that makes a typical
# row about 1 long. Any units are correct; good ones make close calls rare.

cdef enum:
    ORIGIN_SAMPLE = 64


cdef inline Py_ssize_t spread_row(Py_ssize_t s, Py_ssize_t count, Py_ssize_t n) noexcept nogil:
    """Row s of a sample: one from each stretch of the data, jittered against periodic rows."""
    return s * (n // count) + <Py_ssize_t>((<uint64_t>s * 2654435761u) % <uint64_t>(n // count))


cdef inline Py_ssize_t sampled_row(Py_ssize_t s, Py_ssize_t count, Py_ssize_t n) noexcept nogil:
    """The same for a sample that may be larger than the data."""
    return spread_row(s % n, min(count, n), n)


cdef double median_positive(const double* values, int count) noexcept nogil:
    """The median of the values that are positive and finite, or 0."""
    cdef double ordered[ORIGIN_SAMPLE]
    cdef int s, at, used = 0
    for s in range(count):
        if 0 < values[s] < INFINITY:
            at = used
            while at and ordered[at - 1] > values[s]:
                ordered[at] = ordered[at - 1]
                at -= 1
            ordered[at] = values[s]
            used += 1
    return ordered[used // 2] if used else 0


cdef double scale_for(double length, double p) noexcept nogil:
    """The power of two near 1 / length, within a range where trusted costs fit in float64."""
    cdef int exponent, most = <int>min(400, 800 / p)
    frexp(length, &exponent)
    return ldexp(1, max(-most, min(-exponent, most)))


cdef int sample_rows(const Table* table, int count, bint avoid_fills, Py_ssize_t* rows,
                     double* widened, double* scratch) noexcept nogil:
    """List up to `count` rows, and return how many. Fill values can be in most rows, and beat any
    median: so rows that a few values swamp may be left out, if enough others remain."""
    cdef Swamping big
    cdef int s, kept = 0
    for s in range(count if avoid_fills and count == ORIGIN_SAMPLE else 0):
        rows[kept] = spread_row(s, count, table.n)
        widen_row(fetch(table, rows[kept], scratch), table.d, widened)
        kept += not (find_swamping(widened, table.d, &big)
                     and 0 < sqrt(big.rest) < 2.0 ** -20 * fabs(widened[big.columns[0]]))
    if kept >= ORIGIN_SAMPLE // 16:
        return kept
    for s in range(count):
        rows[s] = spread_row(s, count, table.n)
    return count


cdef double find_origin(const Table* table, Py_ssize_t most, double* origin, double* scratch,
                        bint avoid_fills=False) noexcept nogil:
    """Set `origin` to a trimmed mean of at most so many rows; return a typical distance to it."""
    cdef double costs[ORIGIN_SAMPLE]
    cdef Py_ssize_t rows[ORIGIN_SAMPLE]
    cdef int s, used, attempt
    cdef int count = sample_rows(table, max(1, min(ORIGIN_SAMPLE, most)), avoid_fills, rows, origin,
                                 scratch)
    cdef Py_ssize_t part, d = table.d, parts = pieces(d, DLANES)
    cdef double typical = 0
    cdef Row row
    memset(costs, 0, sizeof(costs))
    # Outliers drag the first mean; each later one is of the half of the rows nearest the last.
    for attempt in range(3):
        memset(origin, 0, 8 * round_up(d, CHUNK))
        used = 0
        for s in range(count):
            if costs[s] <= (4 * typical if attempt == 2 else typical):
                row = fetch(table, rows[s], scratch)
                used += 1
                for part in range(parts):
                    vd_at(origin)[part] = vd_at(origin)[part] + read_vector(row, part * DLANES, d)
        for part in range(parts):
            vd_at(origin)[part] = vd_at(origin)[part] * vd_all(1.0 / max(used, 1))
        for s in range(count):
            row = fetch(table, rows[s], scratch)
            costs[s] = any_cost(row, origin, d, 2)
        typical = median_positive(costs, count)
    return sqrt(typical)
