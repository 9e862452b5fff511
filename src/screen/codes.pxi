# Coding points for the tile kernel: into the screen's units, and then into integers.

cdef enum:
    # Widest rows for each precision. int8: the error stays under half of a centre's length.
    # int16: see quantize. Floats: the rounding of a sum stays under an eighth of it.
    WIDEST_INT8 = 1 << 13
    WIDEST_INT16 = 1 << 16
    WIDEST_FLOAT = 1 << 20
    SIGN_BITS = -0x7f7f7f80    # 0x80 in each byte of a word


def code_bytes(Py_ssize_t d, Precision precision):
    """The size of one row's code."""
    return 4 * round_up(HEAD + pieces(d, 4 >> precision), 4)


def usable_precisions(Py_ssize_t d, double p, bint byte_dot=HAS_BYTE_DOT):
    """Coarsest first."""
    usable = [FLOAT_CODES] if d <= WIDEST_FLOAT and (p <= 1000 or p == INFINITY) else []
    if p == 2 and d <= WIDEST_INT16:
        usable.insert(0, INT16_CODES)
    if p == 2 and d <= WIDEST_INT8 and byte_dot:
        usable.insert(0, INT8_CODES)
    return usable


cdef inline vi pack_pair(vi low, vi high) noexcept nogil:
    return (low & vi_all(0xffff)) | shift_left(high, 16)


cdef inline void stage(Row row, const double* origin, double scale, Py_ssize_t d,
                       float* out) noexcept nogil:
    """A row in the screen's units, as floats: each within 1.01 u of its true value."""
    cdef Py_ssize_t part
    for part in range(pieces(d, DLANES)):
        store_floats(out + part * DLANES,
                     (read_unmasked(row, part * DLANES) - vd_at(origin)[part]) * vd_all(scale))


cdef inline vf clamp(vf value) noexcept nogil:
    """NaN becomes CLAMP too, so that its row is measured exactly, which reports it."""
    return vf_max(vf_min(value, vf_all(CLAMP)), vf_all(-CLAMP))


cdef inline void quantize(vi* code, Py_ssize_t d, vf peak, vf norm,
                          Precision precision) noexcept nogil:
    """Replace one vector of float words by integer words, and fill in their head.

    An int16 code is at most 45000 long before rounding, give or take the 0.2% error of `norm`,
    and rounding adds sqrt(d) / 2 <= 128. So by Cauchy-Schwarz no dot product reaches 2^31.
    """
    cdef int part, per_word = 4 >> precision
    cdef vf step = peak * vf_all(1 / 127.0)
    if precision == INT16_CODES:
        step = vf_max(peak * vf_all(1 / 32700.0), vf_sqrt(norm) * vf_all(1 / 45000.0))
    step = vf_max(step, vf_all(2.0 ** -52))
    cdef vf inverse = vf_all(1) / step, value
    cdef vf residuals[4]
    cdef vi whole[4]
    cdef vi squares = vi_all(0), low, high
    cdef Py_ssize_t w
    for part in range(4):
        residuals[part] = vf_all(0)
    for w in range(pieces(d, per_word)):
        for part in range(per_word):
            value = as_floats(code[(HEAD + w * per_word + part) * VECTORS])
            whole[part] = round_to_ints(value * inverse)
            value = vf_fma(to_floats(whole[part]), -step, value)
            residuals[part] = vf_fma(value, value, residuals[part])
        if precision == INT16_CODES:
            low = pack_pair(whole[0], whole[1])
            squares = square_pairs(squares, low)
        else:
            low, high = pack_pair(whole[0], whole[2]), pack_pair(whole[1], whole[3])
            squares = squares + square_pairs(square_pairs(vi_all(0), low), high)
            # Rows are unsigned for dot_bytes: each byte is 128 above its value.
            low = (low & vi_all(0xff00ff)) | shift_left(high & vi_all(0xff00ff), 8)
            low = low ^ vi_all(SIGN_BITS)
        code[(HEAD + w) * VECTORS] = low
    code[STEP * VECTORS] = as_ints(step)
    code[NORM * VECTORS] = as_ints(to_floats(squares) * step * step)
    # The residual's length errs by under 0.2%; staging, and an unfused product, by u |x| each.
    value = vf_sqrt((residuals[0] + residuals[1]) + (residuals[2] + residuals[3]))
    code[ERROR * VECTORS] = as_ints(value * vf_all(1.004) + vf_sqrt(norm) * vf_all(4 * UNIT))
