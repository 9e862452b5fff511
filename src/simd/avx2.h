/* AVX2 with FMA and F16C, and with AVX-VNNI in a build of its own. */
enum { STRIP = 4, ROW_BIAS = 128 };
#define X86(name) _mm256_##name
#include "portable.h"
#include "x86.h"

#ifdef __AVXVNNI__
enum { HAS_BYTE_DOT = 1 };
/* In assembly, because GCC before 14 copies the accumulator around each of these intrinsics. */
OP vi dot_pairs(vi sum, vi x, vi c) { __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum) : "x"(x), "x"(c)); return sum; }
OP vi dot_bytes(vi sum, vi x, vi c) { __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(x), "x"(c)); return sum; }
#else
enum { HAS_BYTE_DOT = 0 }; /* 7-bit codes through maddubs are no quicker than int16 */
OP vi dot_pairs(vi sum, vi x, vi c) { return (vi)_mm256_add_epi32((vbits)sum, _mm256_madd_epi16((vbits)x, (vbits)c)); }
OP vi dot_bytes(vi sum, vi x, vi c) { (void)sum, (void)x, (void)c; __builtin_trap(); }
#endif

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

OP void transpose_doubles(vd *v) {
    vd a[4];
    for (int r = 0; r < 2; r++) a[r] = _mm256_unpacklo_pd(v[2 * r], v[2 * r + 1]), a[r + 2] = _mm256_unpackhi_pd(v[2 * r], v[2 * r + 1]);
    for (int r = 0; r < 2; r++) v[r] = _mm256_permute2f128_pd(a[2 * r], a[2 * r + 1], 0x20), v[r + 2] = _mm256_permute2f128_pd(a[2 * r], a[2 * r + 1], 0x31);
}

OP void store_int8(char *p, vi v) {
    __m128i words = _mm_packs_epi32(_mm256_castsi256_si128((vbits)v), _mm256_extracti128_si256((vbits)v, 1));
    _mm_storel_epi64((void *)p, _mm_packus_epi16(words, words));
}

OP vf singles_of_float16(const char *p) { return _mm256_cvtph_ps(LOAD(__m128i, p)); }
OP vd read_float16(const char *p) { return _mm256_cvtps_pd(_mm_cvtph_ps(_mm_loadl_epi64((const void *)p))); }
OP vd read_bfloat16(const char *p) { return _mm256_cvtps_pd((__m128)_mm_unpacklo_epi16(_mm_setzero_si128(), _mm_loadl_epi64((const void *)p))); }
OP vd read_uint8(const char *p) { return _mm256_cvtepi32_pd(_mm_cvtepu8_epi32(_mm_cvtsi32_si128(LOAD(int, p)))); }
OP vd read_int8(const char *p) { return _mm256_cvtepi32_pd(_mm_cvtepi8_epi32(_mm_cvtsi32_si128(LOAD(int, p)))); }
