# Coding one row as the point that the tile kernel broadcasts.
#
# The codes and their error bounds are those of `quantize`, which has a row in each lane. Here the
# lanes hold the columns of one row, so that a single row does not pay for LANES.

cdef inline float lane_sum(vf values) noexcept nogil:
    return vd_sum(read_float32(<char*>&values) + read_float32(<char*>&values + 4 * DLANES))


cdef inline (float, float) code_query(float* staged, Py_ssize_t d, Precision precision,
                                      int* code) noexcept nogil:
    """Returns |X|^2 and a bound on |x - X|. `staged`, which is overwritten, and the words of
    `code` have room for whole vectors."""
    cdef Py_ssize_t j, parts = pieces(d, LANES)
    cdef vf peaks = vf_all(0), norms = vf_all(0), residuals = vf_all(0), value
    cdef vf* values = <vf*>(code + HEAD) if precision == FLOAT_CODES else <vf*>staged
    for j in range(parts):
        value = if_less(to_floats((<vi*>IN_ORDER)[0]), vf_all(d - j * LANES),
                        clamp((<vf*>staged)[j]), vf_all(0))
        peaks, norms = vf_max(peaks, vf_abs(value)), vf_fma(value, value, norms)
        values[j] = value
    cdef float norm = lane_sum(norms), step = largest_lane(peaks)
    if precision == FLOAT_CODES:
        return norm, 0
    step = step / 127 if precision == INT8_CODES else max(step / 32700, sqrt(norm) / 45000)
    step = max(step, 2.0 ** -52)
    cdef vf inverse = vf_all(1 / step)
    cdef vi whole, squares = vi_all(0), start = vi_all(0)
    for j in range(parts):
        whole = round_to_ints(values[j] * inverse)
        value = vf_fma(to_floats(whole), vf_all(-step), values[j])
        residuals, squares = vf_fma(value, value, residuals), squares + whole * whole
        (<vi*>staged)[j] = whole
    if HAS_BYTE_DOT and precision == INT8_CODES:
        for j in range(parts * LANES):
            (<int8_t*>(code + HEAD))[j] = (<int*>staged)[j]
        # The dots start from minus what the offset of the tiles' bytes will add.
        for j in range(pieces(d, 4)):
            start = start + dot_bytes(vi_all(0), vi_all(SIGN_BITS), vi_all(code[HEAD + j]))
        code[ERROR] = -(<int*>&start)[0]
    else:
        for j in range(parts * LANES):
            (<int16_t*>(code + HEAD))[j] = (<int*>staged)[j]
    cdef int total = 0
    for j in range(LANES):
        total += (<int*>&squares)[j]
    (<float*>code)[STEP], (<float*>code)[NORM] = -2 * step, <float>total * step * step
    return (<float*>code)[NORM], 1.004 * sqrt(lane_sum(residuals)) + 4 * UNIT * sqrt(norm)
