/* The vector operations that the kernels are written over. This file is the interface: what needs
 * an instruction set's own intrinsics is declared here, and defined in that set's header.
 *
 * vf, vi and vd hold floats, 32-bit integers and doubles. They are GCC/Clang vector types, so
 * + - * / & | ^ << >> work lane by lane, and they may sit at any address. */
#pragma once
#include <stdint.h>
#include <string.h>

#if defined(__AVX512VNNI__)
#define INSTRUCTIONS "avx512.h"
enum { LANES = 16 };
#elif defined(__AVX2__)
#define INSTRUCTIONS "avx2.h"
enum { LANES = 8 };
#elif defined(__SSE2__)
#define INSTRUCTIONS "sse2.h"
enum { LANES = 4 };
#elif defined(__aarch64__)
#define INSTRUCTIONS "neon.h"
enum { LANES = 4 };
#else
#error "kmeans-core needs GCC or Clang (clang-cl on Windows) on x86-64 or 64-bit Arm"
#endif
enum { DLANES = LANES / 2, TILE = 32, VECTORS = TILE / LANES };

/* The kernels are specialised by inlining with constant arguments, so `inline` must mean it. */
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline))
#define OP static CYTHON_INLINE

#define VECTOR(bytes) __attribute__((vector_size(bytes), aligned(1)))
typedef float vf VECTOR(4 * LANES);
typedef int32_t vi VECTOR(4 * LANES);
typedef double vd VECTOR(4 * LANES);
typedef uint32_t vu VECTOR(4 * LANES);
typedef int64_t vl VECTOR(4 * LANES);
typedef long long vbits VECTOR(4 * LANES);
typedef float vf_half VECTOR(2 * LANES);
typedef uint16_t vu_half VECTOR(2 * LANES);
typedef int16_t vi_half VECTOR(2 * LANES);
typedef int8_t vi_quarter VECTOR(LANES);
#define LOAD(type, p) ({ type v_; memcpy(&v_, p, sizeof v_); v_; })

/* Each header also sets STRIP, so that 2 x STRIP sums fit in its registers, and HAS_BYTE_DOT. With
 * that, ROW_BIAS is what dot_bytes wants added to each byte of x. */

OP vf vf_min(vf a, vf b); /* a < b ? a : b, so a NaN in `a` gives `b`; likewise the maxima */
OP vf vf_max(vf a, vf b);
OP vd vd_max(vd a, vd b);
OP vf vf_sqrt(vf v);
OP vd vd_sqrt(vd v);
OP vf vf_fma(vf a, vf b, vf c); /* may round once or twice, so it is for screens only */
OP vd vd_fma(vd a, vd b, vd c);
OP vi round_to_ints(vf v);
/* These sums wrap, since the unused lanes of a tile may hold anything. */
OP vi dot_pairs(vi sum, vi x, vi c); /* adds the products of x's two int16 and the broadcast c's */
OP vi dot_own_pairs(vi sum, vi x, vi c); /* the same where each lane has its own c, */
OP vi dot_bytes(vi sum, vi x, vi c);     /* and that for four bytes */
OP vi key_min(vi a, vi b); /* of floats' bits; negative floats come first, but in any order */
OP vi key_max(vi a, vi b);
OP vi with_tag(vi v, int tag);         /* puts `tag` in the bits below STRIP */
OP vf if_less(vf a, vf b, vf x, vf y); /* a < b ? x : y */
OP uint32_t at_most(vf a, vf b);       /* a bit for each lane of a <= b */
OP uint32_t differs(vi a, vi b);
OP int vd_any(vd v);    /* whether a lane is not zero; a NaN is not zero */
OP double vd_sum(vd v); /* neighbours first: (v0 + v1) + (v2 + v3), and so on */
OP float largest_lane(vf v);
OP vi zip_low(vi a, vi b); /* interleaves within each quad: four 32-bit words */
OP vi zip_high(vi a, vi b);
OP void transpose_doubles(vd *v);                     /* DLANES vectors */
OP vi load_quads(char *const *rows, intptr_t offset); /* one from rows 0, 4, 8 and so on */
OP vf singles_of_float16(const char *p);              /* LANES stored values */
OP vd read_float32(const char *p);                    /* DLANES stored values, as doubles */
OP vd read_float16(const char *p);
OP vd read_bfloat16(const char *p);
OP vd read_uint8(const char *p);
OP vd read_int8(const char *p);
OP void store_int8(char *p, vi v); /* the low byte of each lane, which is from 0 to 255 */
/* Appends first + lane to `list` for each bit of `mask`; may write LANES entries. */
OP void list_lanes(int32_t *list, int32_t first, uint32_t mask);
/* table[index] in each lane. `table` has `size` entries and is readable to a whole tile. */
OP vf look_up(const float *table, int size, const int32_t *index);

OP vf vf_all(float x) { return x - (vf){0}; }
OP vi vi_all(int32_t x) { return x - (vi){0}; }
OP vd vd_all(double x) { return x - (vd){0}; }
OP vf as_floats(vi v) { return (vf)v; }
OP vi as_ints(vf v) { return (vi)v; }
OP vf to_floats(vi v) { return __builtin_convertvector(v, vf); }
OP vi shift_left(vi v, int bits) { return (vi)((vu)v << bits); }
OP vi square_pairs(vi sum, vi x) { return dot_own_pairs(sum, x, x); }
OP vf vf_abs(vf v) { return (vf)((vi)v & INT32_MAX); }
OP vd vd_abs(vd v) { return (vd)((vl)v & INT64_MAX); }
OP vi if_equal(vi a, vi b, vi x, vi y) { return ((a == b) & x) | (~(a == b) & y); }
OP void store_int16(char *p, vi v) { *(vi_half *)p = __builtin_convertvector(v, vi_half); }
OP void store_floats(float *p, vd v) { *(vf_half *)p = __builtin_convertvector(v, vf_half); }
OP vf singles_of_bfloat16(const char *p) { return (vf)(__builtin_convertvector(LOAD(vu_half, p), vu) << 16); }
OP void prefetch(const void *p) { __builtin_prefetch(p); }
OP void prefetch_far(const void *p) { __builtin_prefetch(p, 0, 2); } /* into the second cache */
OP void prefetch_to_write(const void *p) { __builtin_prefetch(p, 1); }
OP intptr_t take_ticket(void *counter) { return __atomic_fetch_add((intptr_t *)counter, 1, __ATOMIC_RELAXED); }
OP intptr_t peek_ticket(void *counter) { return __atomic_load_n((intptr_t *)counter, __ATOMIC_RELAXED); }
OP int lowest_bit(uint64_t bits) { return __builtin_ctzll(bits); }
OP int count_bits(uint32_t bits) { return __builtin_popcount(bits); }

/* Zeroes the lanes from `count` on; -8 <= count <= 8. */
OP vd vd_first(vd v, int count) {
    static const int64_t keep[24] = {-1, -1, -1, -1, -1, -1, -1, -1};
    return (vd)((vl)v & LOAD(vl, keep + 8 - count));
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

/* `count` doubles or floats, `step` bytes apart; spare lanes repeat the last. */
OP vd read_spaced(const char *p, intptr_t step, intptr_t count, int doubles) {
    vd v = {0};
    vf_half singles = {0};
#pragma GCC unroll 8
    for (int lane = 0; lane < DLANES; lane++) {
        const char *at = p + (lane < count ? lane : count - 1) * step;
        if (doubles) v[lane] = LOAD(double, at);
        else singles[lane] = LOAD(float, at);
    }
    return doubles ? v : read_float32((const char *)&singles);
}

OP int32_t vi_sum(vi v) {
    typedef int32_t quad VECTOR(16);
    quad total = {0};
    for (int q = 0; q < LANES / 4; q++) total += ((const quad *)&v)[q];
    return (total[0] + total[2]) + (total[1] + total[3]);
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

#include INSTRUCTIONS
