/* AVX-512 F, DQ, BW, VL and VNNI. */
enum { STRIP = 8, HAS_BYTE_DOT = 1, ROW_BIAS = 128 };
#define X86(name) _mm512_##name
#include "x86.h"

/* In assembly, because GCC before 14 copies the accumulator around each of these intrinsics. */
OP vi dot_pairs(vi sum, vi x, vi c) { __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(x), "v"(c)); return sum; }
OP vi dot_bytes(vi sum, vi x, vi c) { __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(x), "v"(c)); return sum; }

/* In assembly, because GCC 12 may store the 16 bits of a widened mask, and then load 32. */
OP uint32_t mask_bits(__mmask16 mask) { uint32_t bits; __asm__("kmovw %1, %0" : "=r"(bits) : "k"(mask)); return bits; }

OP vi with_tag(vi v, int tag) { return (vi)_mm512_ternarylogic_epi32((vbits)v, (vbits)vi_all(-STRIP), (vbits)vi_all(tag), 0xea); }
OP vf if_less(vf a, vf b, vf x, vf y) { return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), y, x); }
OP uint32_t at_most(vf a, vf b) { return mask_bits(_mm512_cmp_ps_mask(a, b, _CMP_LE_OQ)); }
OP uint32_t differs(vi a, vi b) { return mask_bits(_mm512_cmpneq_epi32_mask((vbits)a, (vbits)b)); }
OP int vd_any(vd v) { return _mm512_cmp_pd_mask(v, (vd){0}, _CMP_NEQ_UQ) != 0; }
OP float largest_lane(vf v) { return _mm512_reduce_max_ps(v); }

OP double vd_sum(vd v) {
    v += _mm512_permute_pd(v, 0x55);
    v += _mm512_permutex_pd(v, 0x4e);
    return v[0] + v[4];
}

OP void list_lanes(int32_t *list, int32_t first, uint32_t mask) {
    vi lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    *(vi *)list = (vi)_mm512_maskz_compress_epi32(mask, (vbits)(lanes + first));
}

OP vf look_up(const float *table, int size, const int32_t *index) {
    if (size > 4 * TILE) return _mm512_i32gather_ps(LOAD(vbits, index), table, 4);
    vf v = {0};
    for (int first = 0; first < size; first += TILE) {
        vf part = _mm512_permutex2var_ps(LOAD(vf, table + first), LOAD(vbits, index), LOAD(vf, table + first + LANES));
        v = _mm512_mask_mov_ps(v, _mm512_cmpge_epi32_mask(LOAD(vbits, index), (vbits)vi_all(first)), part);
    }
    return v;
}

OP vi load_quads(char *const *rows, intptr_t offset) {
    __m512i v = _mm512_castsi128_si512(LOAD(__m128i, rows[0] + offset));
    v = _mm512_mask_broadcast_i32x4(v, 0x00f0, LOAD(__m128i, rows[4] + offset));
    v = _mm512_mask_broadcast_i32x4(v, 0x0f00, LOAD(__m128i, rows[8] + offset));
    return (vi)_mm512_mask_broadcast_i32x4(v, 0xf000, LOAD(__m128i, rows[12] + offset));
}

OP void transpose_doubles(vd *v) {
    vd a[8], b[8];
    for (int r = 0; r < 4; r++) a[r] = _mm512_unpacklo_pd(v[2 * r], v[2 * r + 1]), a[r + 4] = _mm512_unpackhi_pd(v[2 * r], v[2 * r + 1]);
    for (int r = 0; r < 4; r++) b[r] = _mm512_shuffle_f64x2(a[2 * r], a[2 * r + 1], 0x88), b[r + 4] = _mm512_shuffle_f64x2(a[2 * r], a[2 * r + 1], 0xdd);
    for (int r = 0; r < 4; r++) v[r] = _mm512_shuffle_f64x2(b[2 * r], b[2 * r + 1], 0x88), v[r + 4] = _mm512_shuffle_f64x2(b[2 * r], b[2 * r + 1], 0xdd);
}

OP void store_int8(char *p, vi v) { *(vi_quarter *)p = (vi_quarter)_mm512_cvtepi32_epi8((vbits)v); }
OP vf singles_of_float16(const char *p) { return _mm512_cvtph_ps(LOAD(__m256i, p)); }
OP vd read_float16(const char *p) { return _mm512_cvtps_pd(_mm256_cvtph_ps(LOAD(__m128i, p))); }
OP vd read_bfloat16(const char *p) { return _mm512_cvtps_pd((__m256)_mm256_slli_epi32(_mm256_cvtepu16_epi32(LOAD(__m128i, p)), 16)); }
OP vd read_uint8(const char *p) { return _mm512_cvtepi32_pd(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)p))); }
OP vd read_int8(const char *p) { return _mm512_cvtepi32_pd(_mm256_cvtepi8_epi32(_mm_loadl_epi64((const void *)p))); }
