# Coding one row as the point that the tile kernel broadcasts.
#
# The codes and their error bounds are those of `quantize`, which has a row in each lane. Here the
# lanes hold the columns of one row, so that a single row does not pay for LANES.

cdef inline (float, float) code_query(float* staged, Py_ssize_t d, Precision precision,
                                      int* code) noexcept nogil:
    """Returns |X|^2 and a bound on |x - X|. `staged`, which is overwritten, and the words of
    `code` have room for whole pairs of vectors."""
    cdef float* head = <float*>code
    cdef vi* words = <vi*>(code + HEAD)
    cdef vf value, norms = vf_all(0)
    cdef vi start = vi_all(0)
    cdef Py_ssize_t j
    cdef Ahead nothing
    if precision == FLOAT_CODES:
        for j in range(pieces(d, LANES)):
            value = if_less(to_floats((<vi*>IN_ORDER)[0]), vf_all(d - j * LANES),
                            clamp((<vf*>staged)[j]), vf_all(0))
            words[j], norms = as_ints(value), vf_fma(value, value, norms)
        return largest_lane(lanes_total(norms)), 0
    nothing_ahead(&nothing)
    quantize_along(staged, d, head, precision, &nothing, 0)
    cdef float error = head[ERROR]
    head[STEP] *= -2
    if HAS_BYTE_DOT and precision == INT8_CODES:    # as store_as_centers does
        for j in range(pieces(d, 4 * LANES)):
            words[j] = words[j] ^ bias_bits()
        for j in range(pieces(d, 4)):
            start = start + dot_bytes(vi_all(0), bias_bits(), vi_all(code[HEAD + j]))
        code[ERROR] = -(<int*>&start)[0]
    return head[NORM], error
