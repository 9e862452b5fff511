# Coding points for the tile kernel: into the screen's units, and then into integers.

cdef enum:
    # Widest rows for each precision. int8: the error stays under half of a centre's length.
    # int16: see quantize. Floats: the rounding of a sum stays under an eighth of it.
    WIDEST_INT8 = 1 << 13
    WIDEST_INT16 = 1 << 16
    WIDEST_FLOAT = 1 << 20
    SIGN_BITS = -0x7f7f7f80    # 0x80 in each byte of a word


cdef inline vi bias_bits() noexcept nogil:
    """Flipping these adds ROW_BIAS to each signed byte."""
    return vi_all(SIGN_BITS if ROW_BIAS else 0)


cdef inline Codes codes_for(Py_ssize_t d, Precision precision) noexcept:
    cdef Py_ssize_t words = pieces(d, 4 >> precision or 1)
    return Codes(NULL, words, round_up(HEAD + words, 4))


def code_bytes(Py_ssize_t d, Precision precision):
    """The size of one row's code."""
    return 4 * codes_for(d, precision).stride


cdef void store_as_centers(vi* code, Codes out, Py_ssize_t first,
                           Precision precision) noexcept nogil:
    """One vector of a tile becomes LANES packed centres, from `first` on. It is overwritten."""
    cdef char* rows[LANES]
    cdef vi start = vi_all(0)
    cdef Py_ssize_t w, lane
    for lane in range(LANES):
        rows[lane] = <char*>(out.values + (first + lane) * out.stride)
    code[STEP * VECTORS] = as_ints(as_floats(code[STEP * VECTORS]) * vf_all(-2))
    if HAS_BYTE_DOT and precision == INT8_CODES:
        # Centres are signed, and their dots start from minus what the rows' bias will add.
        for w in range(HEAD, HEAD + out.words):
            code[w * VECTORS] = code[w * VECTORS] ^ bias_bits()
            start = dot_bytes(start, bias_bits(), code[w * VECTORS])
        code[ERROR * VECTORS] = -start
    scatter_words(code, rows, out.stride // 4)


def usable_precisions(Py_ssize_t d, double p, bint byte_dot=HAS_BYTE_DOT):
    """To start with, coarsest first."""
    usable = [FLOAT_CODES] if d <= WIDEST_FLOAT and (p <= 1000 or p == INFINITY) else []
    if p == 2 and d <= WIDEST_INT16:
        usable.insert(0, INT16_CODES)
    if p == 2 and d <= WIDEST_INT8 and byte_dot:
        usable.insert(0, INT8_CODES)
    return usable


cdef inline vi pack_pair(vi low, vi high) noexcept nogil:
    return (low & vi_all(0xffff)) | shift_left(high, 16)


ctypedef struct Units:
    # A point's place in a screen is (x - origin) * scale.
    const double* origin
    double scale
    const float* single_origin    # the same values, if float32 holds them and the scale; or NULL


cdef inline void stage(Row row, Units units, Py_ssize_t d, float* out) noexcept nogil:
    """A row in the screen's units, as floats: each within 1.01 u of its true value.

    In float32, the difference rounds once and the power of two is exact; an overflow is clamped.
    """
    cdef Py_ssize_t part, done = 0
    if FLOAT32 <= row.kind <= BFLOAT16 and units.single_origin and row.factor == 1:
        for part in range(d // LANES):
            (<vf*>out)[part] = (read_singles(row, part * LANES)
                                - (<vf*>units.single_origin)[part]) * vf_all(units.scale)
        done = 2 * (d // LANES)
    for part in range(done, pieces(d, DLANES)):
        store_floats(out + part * DLANES, (read_unmasked(row, part * DLANES)
                                           - vd_at(units.origin)[part]) * vd_all(units.scale))


cdef inline vf clamp(vf value) noexcept nogil:
    """NaN becomes CLAMP too, so that its row is measured exactly, which reports it."""
    return vf_max(vf_min(value, vf_all(CLAMP)), vf_all(-CLAMP))


# Rounding to integers. Narrow points take a lane each. Wide ones would not stay in the first cache
# that way, so they are coded one at a time, along the row.

ctypedef struct Rounding:
    vf step, inverse
    vf residuals[2]


cdef inline void start_rounding(Rounding* r, vf peak, vf norm, Precision precision) noexcept nogil:
    """An int16 code is at most 45000 long before rounding, give or take the 0.2% error of `norm`,
    and rounding adds sqrt(d) / 2 <= 128. So by Cauchy-Schwarz no dot product reaches 2^31."""
    if precision == INT16_CODES:
        r.step = vf_max(peak * vf_all(1 / 32700.0), vf_sqrt(norm) * vf_all(1 / 45000.0))
    else:
        r.step = peak * vf_all(1 / 127.0)
    r.step = vf_max(r.step, vf_all(2.0 ** -52))
    r.inverse = vf_all(1) / r.step
    r.residuals[0] = r.residuals[1] = vf_all(0)


cdef inline vi rounded(Rounding* r, vf value, bint measured, int chain) noexcept nogil:
    cdef vi whole = round_to_ints(value * r.inverse)
    if measured:
        value = vf_fma(to_floats(whole), -r.step, value)
        r.residuals[chain] = vf_fma(value, value, r.residuals[chain])
    return whole


cdef inline vf coding_error(vf step, vf residual, vf norm, Py_ssize_t d,
                            bint measured) noexcept nogil:
    """A residual that was not `measured` is half a step, and 3u x 2^15 of one, in each column.
    That will do for int16, but for wide rows, whose distances differ little.

    A measured residual's length errs by under 0.2%; staging and an unfused product by u |x| each.
    """
    residual = vf_sqrt(residual) if measured else step * vf_all(0.51 * sqrt(d))
    return residual * vf_all(1.004) + vf_sqrt(norm) * vf_all(4 * UNIT)


cdef inline void quantize(vi* code, Py_ssize_t d, vf peak, vf norm, Precision precision,
                          Ahead* ahead, bint wide=False) noexcept nogil:
    """Replace one vector of float words by integer words, and fill in their head."""
    cdef bint measured = wide or precision == INT8_CODES
    cdef int part, per_word = 4 >> precision
    cdef vi whole[4]
    cdef vi squares = vi_all(0), low, high
    cdef Py_ssize_t w
    cdef Rounding r
    start_rounding(&r, peak, norm, precision)
    for w in range(pieces(d, per_word)):
        prefetch_lines(ahead, per_word // 2)
        for part in range(per_word):
            whole[part] = rounded(
                &r, as_floats(code[(HEAD + w * per_word + part) * VECTORS]), measured, part % 2)
        if precision == INT16_CODES:
            low = pack_pair(whole[0], whole[1])
            squares = square_pairs(squares, low)
        else:
            low, high = pack_pair(whole[0], whole[2]), pack_pair(whole[1], whole[3])
            squares = squares + square_pairs(square_pairs(vi_all(0), low), high)
            low = (low & vi_all(0xff00ff)) | shift_left(high & vi_all(0xff00ff), 8)
            low = low ^ bias_bits()
        code[(HEAD + w) * VECTORS] = low
    code[STEP * VECTORS] = as_ints(r.step)
    code[NORM * VECTORS] = as_ints(to_floats(squares) * r.step * r.step)
    code[ERROR * VECTORS] = as_ints(
        coding_error(r.step, r.residuals[0] + r.residuals[1], norm, d, measured))


cdef inline vf lanes_total(vf values) noexcept nogil:
    return vf_all(vd_sum(read_float32(<char*>&values) + read_float32(<char*>&values + 4 * DLANES)))


cdef inline void quantize_along(float* staged, Py_ssize_t d, float* code, Precision precision,
                                Ahead* ahead, int lines) noexcept nogil:
    """Code one staged point. Both arrays have room for whole pairs of vectors.
    Each pair asks for twice so many `lines` ahead."""
    cdef vf* values = <vf*>staged
    cdef char* words = <char*>(code + HEAD)
    cdef vf value, peak = vf_all(0)
    cdef vf norms[2]
    cdef vi whole[2]
    cdef vi squares = vi_all(0)
    cdef Py_ssize_t at, pair, pairs = pieces(d, 2 * LANES)
    cdef int half
    cdef Rounding r
    for at in range(d, 2 * LANES * pairs):
        staged[at] = 0
    norms[0] = norms[1] = vf_all(0)
    for pair in range(pairs):
        prefetch_lines(ahead, lines)
        for half in range(2):
            value = values[2 * pair + half] = clamp(values[2 * pair + half])
            peak, norms[half] = vf_max(peak, vf_abs(value)), vf_fma(value, value, norms[half])
    value = lanes_total(norms[0] + norms[1])
    start_rounding(&r, vf_all(largest_lane(peak)), value, precision)
    for pair in range(pairs):
        prefetch_lines(ahead, lines)
        for half in range(2):
            at = 2 * pair + half
            whole[half] = rounded(&r, values[at], True, half)
            if precision == INT16_CODES:
                store_int16(words + 2 * LANES * at, whole[half])
            else:
                store_int8(words + LANES * at, (whole[half] + vi_all(ROW_BIAS)) & vi_all(255))
        squares = square_pairs(squares, pack_pair(whole[0], whole[1]))
    peak = lanes_total(to_floats(squares)) * r.step * r.step
    value = coding_error(r.step, lanes_total(r.residuals[0] + r.residuals[1]), value, d, True)
    code[STEP], code[NORM], code[ERROR] = (<float*>&r.step)[0], (<float*>&peak)[0], (
        <float*>&value)[0]
