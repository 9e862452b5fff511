/* NEON, which every 64-bit Arm CPU has, and with its dot product in a build of its own. */
enum { STRIP = 8, ROW_BIAS = 0 };
#include <arm_neon.h>
#include "portable.h"

OP vf vf_min(vf a, vf b) { return vminnmq_f32(a, b); }
OP vf vf_max(vf a, vf b) { return vmaxnmq_f32(a, b); }
OP vd vd_max(vd a, vd b) { return vbslq_f64(vcgtq_f64(a, b), a, b); }
OP vf vf_sqrt(vf v) { return vsqrtq_f32(v); }
OP vd vd_sqrt(vd v) { return vsqrtq_f64(v); }
OP vf vf_fma(vf a, vf b, vf c) { return vfmaq_f32(c, a, b); }
OP vd vd_fma(vd a, vd b, vd c) { return vfmaq_f64(c, a, b); }
OP vi round_to_ints(vf v) { return vcvtnq_s32_f32(v); }
OP vi zip_low(vi a, vi b) { return vzip1q_s32(a, b); }
OP vi zip_high(vi a, vi b) { return vzip2q_s32(a, b); }
OP uint32_t at_most(vf a, vf b) { return vaddvq_s32((a <= b) & (vi){1, 2, 4, 8}); }
OP uint32_t differs(vi a, vi b) { return vaddvq_s32((a != b) & (vi){1, 2, 4, 8}); }
OP int vd_any(vd v) { return vmaxvq_u32((uint32x4_t)(v != 0)) != 0; }
OP float largest_lane(vf v) { return vmaxnmvq_f32(v); }

#ifdef __ARM_FEATURE_DOTPROD
enum { HAS_BYTE_DOT = 1 };
/* In assembly, because GCC copies and spills the accumulators around the intrinsic. */
OP vi dot_bytes(vi sum, vi x, vi c) { __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(x), "w"(c)); return sum; }
#else
enum { HAS_BYTE_DOT = 0 };
OP vi dot_bytes(vi sum, vi x, vi c) { (void)sum, (void)x, (void)c; __builtin_trap(); }
#endif

OP vi dot_pairs(vi sum, vi x, vi c) {
    sum = vmlal_laneq_s16(sum, vmovn_s32(x), (int16x8_t)c, 0);
    return vmlal_laneq_s16(sum, vshrn_n_s32(x, 16), (int16x8_t)c, 1);
}

OP vi dot_own_pairs(vi sum, vi x, vi c) {
    int16x8_t a = (int16x8_t)x, b = (int16x8_t)c;
    return sum + vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b));
}
