# Sums in two parts, high + low, carry about 106 bits.

cdef inline double two_sum(double* total, double value) noexcept nogil:
    """Knuth's: add to the total, and return exactly what the addition rounded away."""
    cdef double before = total[0], after = before + value, taken = after - before
    total[0] = after
    return (before - (after - taken)) + (value - taken)


cdef inline vd vd_two_sum(vd* total, vd value) noexcept nogil:
    cdef vd before = total[0], after = before + value, taken = after - before
    total[0] = after
    return (before - (after - taken)) + (value - taken)


cdef inline void add_exactly(double* high, double* low, double value) noexcept nogil:
    cdef double rest = two_sum(high, value)
    low[0] += rest


cdef inline void vd_add_exactly(vd* high, vd* low, vd value) noexcept nogil:
    cdef vd rest = vd_two_sum(high, value)
    low[0] = low[0] + rest


cdef inline vd product_error(vd a, vd b, vd product, bint narrow=False) noexcept nogil:
    """Dekker's a * b - product, exact without a fused operation. A `narrow` a has at most 26
    bits, and so no low half."""
    cdef vd a_high = a * vd_all(134217729), b_high = b * vd_all(134217729)
    a_high, b_high = a_high - (a_high - a), b_high - (b_high - b)
    if narrow:
        return (a * b_high - product) + a * (b - b_high)
    cdef vd a_low = a - a_high, b_low = b - b_high
    return (((a_high * b_high - product) + a_high * b_low) + a_low * b_high) + a_low * b_low


cdef inline vd quotient(vd high, vd low, double weight, double weight_low) noexcept nogil:
    """Of two sums in two parts: a guess, and a correction from its exact remainder."""
    cdef vd inverse = vd_all(1 / weight), guess = high * inverse, product = guess * vd_all(weight)
    low = ((high - product) + low) - product_error(guess, vd_all(weight), product)
    return guess + (low - guess * vd_all(weight_low)) * inverse
