/* AVX2 with FMA and F16C. */
enum { STRIP = 4, HAS_BYTE_DOT = 0 };
#define X86(name) _mm256_##name
#include "portable.h"
#include "x86.h"

OP vi dot_pairs(vi sum, vi x, vi c) { return sum + (vi)_mm256_madd_epi16((vbits)x, (vbits)c); }
OP vi dot_bytes(vi sum, vi x, vi c) { (void)sum, (void)x, (void)c; __builtin_trap(); }
OP vf if_less(vf a, vf b, vf x, vf y) { return _mm256_blendv_ps(y, x, (vf)(a < b)); }

OP double vd_sum(vd v) {
    v += _mm256_permute_pd(v, 0x5);
    return v[0] + v[2];
}

OP vf look_up(const float *table, int size, const int32_t *index) {
    if (size > LANES) return look_up_each(table, index);
    return _mm256_permutevar8x32_ps(LOAD(vf, table), LOAD(vbits, index));
}

OP vi load_quads(char *const *rows, intptr_t offset) {
    return (vi)_mm256_set_m128i(LOAD(__m128i, rows[4] + offset), LOAD(__m128i, rows[0] + offset));
}

OP vd read_float16(const char *p) { return _mm256_cvtps_pd(_mm_cvtph_ps(_mm_loadl_epi64((const void *)p))); }
OP vd read_bfloat16(const char *p) { return _mm256_cvtps_pd((__m128)_mm_unpacklo_epi16(_mm_setzero_si128(), _mm_loadl_epi64((const void *)p))); }
OP vd read_uint8(const char *p) { return _mm256_cvtepi32_pd(_mm_cvtepu8_epi32(_mm_cvtsi32_si128(LOAD(int, p)))); }
OP vd read_int8(const char *p) { return _mm256_cvtepi32_pd(_mm_cvtepi8_epi32(_mm_cvtsi32_si128(LOAD(int, p)))); }
