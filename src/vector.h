/* The vector operations that the kernels are written over, for SSE2, AVX2, AVX-512 and NEON.
 *
 * vf, vi and vd hold floats, 32-bit integers and doubles. They are GCC/Clang vector types, so
 * + - * / & | ^ << >> work lane by lane, and they may sit at any address. */
#pragma once
#include <stdint.h>
#include <string.h>
#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

/* The kernels are specialised by inlining with constant arguments, so `inline` must mean it. */
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline))
#define OP static CYTHON_INLINE

/* The register tile is 2 vectors of rows by STRIP centres. */
#if defined(__AVX512VNNI__)
enum { LANES = 16, STRIP = 8, HAS_BYTE_DOT = 1 };
#define X86(name) _mm512_##name
#elif defined(__AVX2__)
enum { LANES = 8, STRIP = 4, HAS_BYTE_DOT = 0 };
#define X86(name) _mm256_##name
#elif defined(__SSE2__)
enum { LANES = 4, STRIP = 4, HAS_BYTE_DOT = 0 };
#define X86(name) _mm_##name
#elif defined(__aarch64__)
enum { LANES = 4, STRIP = 8, HAS_BYTE_DOT = 0 };
#else
#error "kmeans-core needs GCC or Clang (clang-cl on Windows) on x86-64 or 64-bit Arm"
#endif
enum { DLANES = LANES / 2, TILE = 32, VECTORS = TILE / LANES };

#define VECTOR(bytes) __attribute__((vector_size(bytes), aligned(1)))
typedef float vf VECTOR(4 * LANES);
typedef int32_t vi VECTOR(4 * LANES);
typedef double vd VECTOR(4 * LANES);
typedef uint32_t vu VECTOR(4 * LANES);
typedef int64_t vl VECTOR(4 * LANES);
typedef long long vbits VECTOR(4 * LANES);
typedef float vf_half VECTOR(2 * LANES);
#define LOAD(type, p) ({ type v_; memcpy(&v_, p, sizeof v_); v_; })

OP vf vf_all(float x) { return x - (vf){0}; }
OP vi vi_all(int32_t x) { return x - (vi){0}; }
OP vd vd_all(double x) { return x - (vd){0}; }
OP vf as_floats(vi v) { return (vf)v; }
OP vi as_ints(vf v) { return (vi)v; }
OP vf to_floats(vi v) { return __builtin_convertvector(v, vf); }
OP vi shift_left(vi v, int bits) { return (vi)((vu)v << bits); }
OP vf vf_abs(vf v) { return (vf)((vi)v & INT32_MAX); }
OP vd vd_abs(vd v) { return (vd)((vl)v & INT64_MAX); }
OP void store_floats(float *p, vd v) { *(vf_half *)p = __builtin_convertvector(v, vf_half); }
OP void prefetch(const void *p) { __builtin_prefetch(p); }
OP void prefetch_to_write(const void *p) { __builtin_prefetch(p, 1); }
OP intptr_t take_ticket(void *counter) { return __atomic_fetch_add((intptr_t *)counter, 1, __ATOMIC_RELAXED); }
OP int lowest_bit(uint64_t bits) { return __builtin_ctzll(bits); }
OP int count_bits(uint32_t bits) { return __builtin_popcount(bits); }

/* Zeroes the lanes from `count` on; -8 <= count <= 8. */
OP vd vd_first(vd v, int count) {
    static const int64_t keep[24] = {-1, -1, -1, -1, -1, -1, -1, -1};
    return (vd)((vl)v & LOAD(vl, keep + 8 - count));
}

/* The sum of the lanes, neighbours first: (v0 + v1) + (v2 + v3), and so on. */
OP double vd_sum(vd v) {
#if defined(__AVX512VNNI__)
    v += _mm512_permute_pd(v, 0x55);
    v += _mm512_permutex_pd(v, 0x4e);
    return v[0] + v[4];
#elif defined(__AVX2__)
    v += _mm256_permute_pd(v, 0x5);
    return v[0] + v[2];
#else
    return v[0] + v[1];
#endif
}

/* Whether a lane is not zero. A NaN is not zero. */
OP int vd_any(vd v) {
#if defined(__AVX512VNNI__)
    return _mm512_cmp_pd_mask(v, (vd){0}, _CMP_NEQ_UQ) != 0;
#elif defined(X86)
    return X86(movemask_pd)((vd)(v != 0)) != 0;
#else
    return vmaxvq_u32((uint32x4_t)(v != 0)) != 0;
#endif
}

/* a < b ? x : y */
OP vf if_less(vf a, vf b, vf x, vf y) {
#if defined(__AVX512VNNI__)
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), y, x);
#elif defined(__AVX2__)
    return _mm256_blendv_ps(y, x, (vf)(a < b));
#else
    return (vf)(((a < b) & (vi)x) | (~(a < b) & (vi)y));
#endif
}

/* vf_min(a, b) is a < b ? a : b, so a NaN in `a` gives `b`; likewise the maxima.
 * dot_pairs adds to each lane the products of the two int16 in x and in the broadcast c.
 * at_most gives one bit per lane of a <= b. vf_fma may round once or twice: screens only. */
#ifdef X86
OP vf vf_min(vf a, vf b) { return X86(min_ps)(a, b); }
OP vf vf_max(vf a, vf b) { return X86(max_ps)(a, b); }
OP vd vd_max(vd a, vd b) { return X86(max_pd)(a, b); }
OP vf vf_sqrt(vf v) { return X86(sqrt_ps)(v); }
OP vd vd_sqrt(vd v) { return X86(sqrt_pd)(v); }
OP vi round_to_ints(vf v) { return (vi)X86(cvtps_epi32)(v); }
OP vi zip_low(vi a, vi b) { return (vi)X86(unpacklo_epi32)((vbits)a, (vbits)b); }
OP vi zip_high(vi a, vi b) { return (vi)X86(unpackhi_epi32)((vbits)a, (vbits)b); }
#else
OP vf vf_min(vf a, vf b) { return vminnmq_f32(a, b); }
OP vf vf_max(vf a, vf b) { return vmaxnmq_f32(a, b); }
OP vd vd_max(vd a, vd b) { return vbslq_f64(vcgtq_f64(a, b), a, b); }
OP vf vf_sqrt(vf v) { return vsqrtq_f32(v); }
OP vd vd_sqrt(vd v) { return vsqrtq_f64(v); }
OP vi round_to_ints(vf v) { return vcvtnq_s32_f32(v); }
OP vi zip_low(vi a, vi b) { return vzip1q_s32(a, b); }
OP vi zip_high(vi a, vi b) { return vzip2q_s32(a, b); }
#endif

#if defined(__AVX512VNNI__)
OP vi dot_pairs(vi sum, vi x, vi c) { __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(x), "v"(c)); return sum; }
/* Likewise for the four uint8 in x and the four int8 in c. (In assembly, because GCC before 14
 * copies the accumulator around each of these intrinsics.) */
OP vi dot_bytes(vi sum, vi x, vi c) { __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(x), "v"(c)); return sum; }
OP uint32_t at_most(vf a, vf b) { return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ); }
OP uint32_t differs(vi a, vi b) { return _mm512_cmpneq_epi32_mask((vbits)a, (vbits)b); }
#else
OP vi dot_bytes(vi sum, vi x, vi c) { (void)sum, (void)x, (void)c; __builtin_trap(); }
#ifdef X86
OP vi dot_pairs(vi sum, vi x, vi c) { return sum + (vi)X86(madd_epi16)((vbits)x, (vbits)c); }
OP uint32_t lane_bits(vi mask) { return X86(movemask_ps)((vf)mask); }
#else
OP vi dot_pairs(vi sum, vi x, vi c) {
    sum = vmlal_laneq_s16(sum, vmovn_s32(x), (int16x8_t)c, 0);
    return vmlal_laneq_s16(sum, vshrn_n_s32(x, 16), (int16x8_t)c, 1);
}
OP uint32_t lane_bits(vi mask) { return vaddvq_s32(mask & (vi){1, 2, 4, 8}); }
#endif
OP uint32_t at_most(vf a, vf b) { return lane_bits(a <= b); }
OP uint32_t differs(vi a, vi b) { return lane_bits(a != b); }
#endif

OP float largest_lane(vf v) {
#if defined(__AVX512VNNI__)
    return _mm512_reduce_max_ps(v);
#elif defined(X86)
    v = vf_max((vf)zip_low((vi)v, (vi)v), (vf)zip_high((vi)v, (vi)v));
    v = vf_max((vf)zip_low((vi)v, (vi)v), (vf)zip_high((vi)v, (vi)v));
    return v[0] > v[LANES - 1] ? v[0] : v[LANES - 1];
#else
    return vmaxnmvq_f32(v);
#endif
}

/* Order floats by their bits where that is quicker. Negative ones then come first in any order. */
#ifdef __AVX2__
OP vi key_min(vi a, vi b) { return (vi)X86(min_epi32)((vbits)a, (vbits)b); }
OP vi key_max(vi a, vi b) { return (vi)X86(max_epi32)((vbits)a, (vbits)b); }
#else
OP vi key_min(vi a, vi b) { return (vi)vf_min((vf)a, (vf)b); }
OP vi key_max(vi a, vi b) { return (vi)vf_max((vf)a, (vf)b); }
#endif

/* Puts `tag` in the bits of v below STRIP. */
OP vi with_tag(vi v, int tag) {
#if defined(__AVX512VNNI__)
    return (vi)_mm512_ternarylogic_epi32((vbits)v, (vbits)vi_all(-STRIP), (vbits)vi_all(tag), 0xea);
#else
    return (v & -STRIP) | tag;
#endif
}

/* a == b ? x : y */
OP vi if_equal(vi a, vi b, vi x, vi y) { return ((a == b) & x) | (~(a == b) & y); }

/* Adds the squares of the two int16 in each lane. */
OP vi square_pairs(vi sum, vi x) {
#ifdef X86
    return dot_pairs(sum, x, x);
#else
    return vmlal_s16(vmlal_s16(sum, vmovn_s32(x), vmovn_s32(x)), vshrn_n_s32(x, 16), vshrn_n_s32(x, 16));
#endif
}

/* Appends first + lane to `list` for each bit of `mask`; may write LANES entries. */
OP void list_lanes(int32_t *list, int32_t first, uint32_t mask) {
#if defined(__AVX512VNNI__)
    vi lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    *(vi *)list = (vi)_mm512_maskz_compress_epi32(mask, (vbits)(lanes + first));
#else
    for (int lane = 0; lane < LANES; lane++) {
        *list = first + lane;
        list += mask >> lane & 1;
    }
#endif
}

/* table[index] in each lane. `table` has `size` entries and is readable to a whole tile. */
OP vf look_up(const float *table, int size, const int32_t *index) {
#if defined(__AVX512VNNI__)
    if (size <= 4 * TILE) {
        vf v = {0};
        for (int first = 0; first < size; first += TILE) {
            vf part = _mm512_permutex2var_ps(LOAD(vf, table + first), LOAD(vbits, index), LOAD(vf, table + first + LANES));
            v = _mm512_mask_mov_ps(v, _mm512_cmpge_epi32_mask(LOAD(vbits, index), (vbits)vi_all(first)), part);
        }
        return v;
    }
    return _mm512_i32gather_ps(LOAD(vbits, index), table, 4);
#else
#ifdef __AVX2__
    if (size <= LANES) return _mm256_permutevar8x32_ps(LOAD(vf, table), LOAD(vbits, index));
#endif
    vf v = {0};
    for (int lane = 0; lane < LANES; lane++) v[lane] = table[index[lane]];
    return v;
#endif
}

/* One IEEE half: its exponent and fraction move into a double, whose bias is 1008 larger. */
OP double widen_half(const char *p) {
    uint64_t half = LOAD(uint16_t, p), bits = (half & 0x8000) << 48 | (half & 0x7fff) << 42;
    if ((half & 0x7c00) == 0x7c00) bits |= 0x7ffull << 52;
    return LOAD(double, &bits) * 0x1p1008;
}

/* A bfloat16 is the high half of a float. */
OP double widen_bfloat(const char *p) {
    uint32_t bits = (uint32_t)LOAD(uint16_t, p) << 16;
    return LOAD(float, &bits);
}

/* read_*: DLANES stored values, widened to doubles. */
#ifdef __AVX2__
OP vf vf_fma(vf a, vf b, vf c) { return X86(fmadd_ps)(a, b, c); }
OP vd vd_fma(vd a, vd b, vd c) { return X86(fmadd_pd)(a, b, c); }
OP vd read_float32(const char *p) { return X86(cvtps_pd)(LOAD(vf_half, p)); }
#ifdef __AVX512VNNI__
OP vd read_float16(const char *p) { return _mm512_cvtps_pd(_mm256_cvtph_ps(LOAD(__m128i, p))); }
OP vd read_bfloat16(const char *p) { return _mm512_cvtps_pd((__m256)_mm256_slli_epi32(_mm256_cvtepu16_epi32(LOAD(__m128i, p)), 16)); }
OP vd read_uint8(const char *p) { return _mm512_cvtepi32_pd(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)p))); }
OP vd read_int8(const char *p) { return _mm512_cvtepi32_pd(_mm256_cvtepi8_epi32(_mm_loadl_epi64((const void *)p))); }
#else
OP vd read_float16(const char *p) { return _mm256_cvtps_pd(_mm_cvtph_ps(_mm_loadl_epi64((const void *)p))); }
OP vd read_bfloat16(const char *p) { return _mm256_cvtps_pd((__m128)_mm_unpacklo_epi16(_mm_setzero_si128(), _mm_loadl_epi64((const void *)p))); }
OP vd read_uint8(const char *p) { return _mm256_cvtepi32_pd(_mm_cvtepu8_epi32(_mm_cvtsi32_si128(LOAD(int, p)))); }
OP vd read_int8(const char *p) { return _mm256_cvtepi32_pd(_mm_cvtepi8_epi32(_mm_cvtsi32_si128(LOAD(int, p)))); }
#endif
#else
#ifdef X86
OP vf vf_fma(vf a, vf b, vf c) { return a * b + c; }
OP vd vd_fma(vd a, vd b, vd c) { return a * b + c; }
#else
OP vf vf_fma(vf a, vf b, vf c) { return vfmaq_f32(c, a, b); }
OP vd vd_fma(vd a, vd b, vd c) { return vfmaq_f64(c, a, b); }
#endif
OP vd read_float32(const char *p) { return __builtin_convertvector(LOAD(vf_half, p), vd); }
OP vd read_float16(const char *p) { return (vd){widen_half(p), widen_half(p + 2)}; }
OP vd read_bfloat16(const char *p) { return (vd){widen_bfloat(p), widen_bfloat(p + 2)}; }
OP vd read_uint8(const char *p) { return (vd){(uint8_t)p[0], (uint8_t)p[1]}; }
OP vd read_int8(const char *p) { return (vd){(int8_t)p[0], (int8_t)p[1]}; }
#endif

/* `count` doubles or floats, `step` bytes apart; spare lanes repeat the last. */
OP vd read_spaced(const char *p, intptr_t step, intptr_t count, int doubles) {
#define AT(lane) (doubles ? LOAD(double, p + (lane < count ? lane : count - 1) * step) \
                          : LOAD(float, p + (lane < count ? lane : count - 1) * step))
#if defined(__AVX512VNNI__)
    return (vd){AT(0), AT(1), AT(2), AT(3), AT(4), AT(5), AT(6), AT(7)};
#elif defined(__AVX2__)
    return (vd){AT(0), AT(1), AT(2), AT(3)};
#else
    return (vd){AT(0), AT(1)};
#endif
}

/* A quad is four 32-bit words. Row r of LANES rows travels in vector r % 4, as its quad r / 4. */
OP vi load_quads(char *const *rows, intptr_t offset) {
#if defined(__AVX512VNNI__)
    __m512i v = _mm512_castsi128_si512(LOAD(__m128i, rows[0] + offset));
    v = _mm512_mask_broadcast_i32x4(v, 0x00f0, LOAD(__m128i, rows[4] + offset));
    v = _mm512_mask_broadcast_i32x4(v, 0x0f00, LOAD(__m128i, rows[8] + offset));
    return (vi)_mm512_mask_broadcast_i32x4(v, 0xf000, LOAD(__m128i, rows[12] + offset));
#elif defined(__AVX2__)
    return (vi)_mm256_set_m128i(LOAD(__m128i, rows[4] + offset), LOAD(__m128i, rows[0] + offset));
#else
    return LOAD(vi, rows[0] + offset);
#endif
}

OP void transpose_quads(vi *v) {
    vi a = zip_low(v[0], v[2]), b = zip_low(v[1], v[3]), c = zip_high(v[0], v[2]), d = zip_high(v[1], v[3]);
    v[0] = zip_low(a, b), v[1] = zip_high(a, b), v[2] = zip_low(c, d), v[3] = zip_high(c, d);
}

/* words[w] gets word w of the quad at `offset` in each of LANES rows. */
OP void gather_quads(vi *words, char *const *rows, intptr_t offset) {
    for (int r = 0; r < 4; r++) words[r] = load_quads(rows + r, offset);
    transpose_quads(words);
}

/* The reverse of gather_quads; overwrites `words`. */
OP void scatter_quads(vi *words, char *const *rows, intptr_t offset) {
    transpose_quads(words);
    for (int r = 0; r < LANES; r++) memcpy(rows[r] + offset, (char *)&words[r % 4] + r / 4 * 16, 16);
}
