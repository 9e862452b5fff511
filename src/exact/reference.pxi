# The reference distance: the one function that decides labels. It works in float64, on direct
# differences, without fused multiply-add, and in one order on every instruction set.
#
# Its value is the "cost" that the objective sums: the distance to the power p, or the distance
# itself for infinite p.

cdef enum Metric:
    EUCLIDEAN, MANHATTAN, CHEBYSHEV, MINKOWSKI


cdef inline Metric metric_of(double p) noexcept nogil:
    if p == 2:
        return EUCLIDEAN
    return MANHATTAN if p == 1 else CHEBYSHEV if p == INFINITY else MINKOWSKI


cdef inline vd vd_power(vd base, double p) noexcept nogil:
    """base ** p for base >= 0; by squaring where p is a small whole number."""
    cdef vd result = vd_all(1)
    cdef int lane, bits
    if 0 <= p <= 64 and p == <int>p:
        bits = <int>p
        while bits:
            if bits & 1:
                result = result * base
            bits >>= 1
            base = base * base
        return result
    for lane in range(DLANES):
        (<double*>&result)[lane] = pow((<double*>&base)[lane], p)
    return result


cdef inline double cost_to_distance(double cost, double p) noexcept nogil:
    if p == 2:
        return sqrt(cost)
    return cost if p == 1 or p == INFINITY else pow(cost, 1 / p)


cdef inline vd add_term(vd total, vd difference, Metric metric, double p) noexcept nogil:
    if metric == EUCLIDEAN:
        return total + difference * difference
    if metric == MANHATTAN:
        return total + vd_abs(difference)
    if metric == CHEBYSHEV:
        # The zero that is added is NaN where the maximum would have hidden one.
        return vd_max(vd_abs(difference), total) + (difference - difference)
    return total + vd_power(vd_abs(difference), p)


cdef inline uint32_t positive_lanes(vd values) noexcept nogil:
    """Bit 2 l + 1 tells whether lane l is above zero. A NaN is not."""
    values = vd_max(values, vd_all(0))
    return differs((<vi*>&values)[0], vi_all(0)) & <uint32_t>0xaaaaaaaaU


cdef inline void clear_chunk(vd* totals) noexcept nogil:
    cdef int part
    for part in range(PARTS):
        totals[part] = vd_all(0)


cdef inline double sum_chunk(const vd* totals) noexcept nogil:
    """((t0 + t1) + (t2 + t3)) + ((t4 + t5) + (t6 + t7)), whatever the width of a vector."""
    cdef double sums[4]
    cdef int part
    for part in range(PARTS):
        sums[part] = vd_sum(totals[part])
    if PARTS == 4:
        return (sums[0] + sums[1]) + (sums[2] + sums[3])
    return sums[0] + sums[1] if PARTS == 2 else sums[0]


cdef inline double sum_chunks(const double* values, Py_ssize_t chunks) noexcept nogil:
    cdef vd totals[PARTS]
    cdef Py_ssize_t chunk
    cdef int part
    clear_chunk(totals)
    for chunk in range(chunks):
        for part in range(PARTS):
            totals[part] = totals[part] + vd_at(values + chunk * CHUNK)[part]
    return sum_chunk(totals)


cdef inline double max_chunk(const vd* totals) noexcept nogil:
    cdef const double* t = <const double*>totals
    cdef double largest = 0
    cdef int lane
    for lane in range(CHUNK):
        if t[lane] > largest or t[lane] != t[lane]:
            largest = t[lane]
    return largest


cdef inline double cost_as(Row row, Kind kind, const double* center, Py_ssize_t d, Metric metric,
                           double p) noexcept nogil:
    cdef vd totals[PARTS]
    cdef Py_ssize_t chunk, j
    cdef int part
    cdef double difference, total = 0
    row.kind = kind
    if metric == EUCLIDEAN and d < CHUNK:
        for j in range(d):
            difference = read_value(row.values, kind, j) * row.factor - center[j]
            total += difference * difference
        return total
    # Column j goes to partial sum j % CHUNK.
    clear_chunk(totals)
    for chunk in range(d // CHUNK):
        for part in range(PARTS):
            j = chunk * CHUNK + part * DLANES
            totals[part] = add_term(
                totals[part], read_unmasked(row, j) - vd_at(center + j)[0], metric, p)
    if d % CHUNK:
        for part in range(PARTS):
            j = d // CHUNK * CHUNK + part * DLANES
            totals[part] = add_term(
                totals[part], read_vector(row, j, d) - vd_at(center + j)[0], metric, p)
    return max_chunk(totals) if metric == CHEBYSHEV else sum_chunk(totals)


cdef double any_cost(Row row, const double* center, Py_ssize_t d, double p) noexcept nogil:
    if p == 2:
        return cost_as(row, row.kind, center, d, EUCLIDEAN, 2)
    return cost_as(row, row.kind, center, d, metric_of(p), p)


cdef inline double reference_cost(Row row, const double* center, Py_ssize_t d,
                                  double p) noexcept nogil:
    """The cost between a row and a centre that is padded with zeros to whole chunks."""
    # The same code in every branch: constants let the compiler specialise the common cases.
    if p == 2 and row.kind == FLOAT64:
        return cost_as(row, FLOAT64, center, d, EUCLIDEAN, 2)
    if p == 2 and row.kind == FLOAT32:
        return cost_as(row, FLOAT32, center, d, EUCLIDEAN, 2)
    if p == 2:
        return cost_as(row, row.kind, center, d, EUCLIDEAN, 2)
    return any_cost(row, center, d, p)


cdef inline void widen_row(Row row, Py_ssize_t d, double* out) noexcept nogil:
    """Write a row as reference_cost wants its centre."""
    cdef Py_ssize_t part
    for part in range(PARTS * pieces(d, CHUNK)):
        vd_at(out + part * DLANES)[0] = read_vector(row, part * DLANES, d)


class CostError(ValueError):
    """A cost that float64 cannot hold. The caller finds out why, and tells the user."""


class NonFiniteError(CostError):
    """A cost came out as NaN or infinity."""


class VanishingError(CostError):
    """A row's costs at two different centres both underflowed, so neither is known to be nearer."""


cdef double VANISHED = 2.0 ** -1000
