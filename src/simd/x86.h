/* What the x86 instruction sets spell alike. X86(name) adds the prefix of the vector width. */
#include <immintrin.h>

OP vf vf_min(vf a, vf b) { return X86(min_ps)(a, b); }
OP vf vf_max(vf a, vf b) { return X86(max_ps)(a, b); }
OP vd vd_max(vd a, vd b) { return X86(max_pd)(a, b); }
OP vf vf_sqrt(vf v) { return X86(sqrt_ps)(v); }
OP vd vd_sqrt(vd v) { return X86(sqrt_pd)(v); }
OP vi round_to_ints(vf v) { return (vi)X86(cvtps_epi32)(v); }
OP vi zip_low(vi a, vi b) { return (vi)X86(unpacklo_epi32)((vbits)a, (vbits)b); }
OP vi zip_high(vi a, vi b) { return (vi)X86(unpackhi_epi32)((vbits)a, (vbits)b); }
OP vi dot_own_pairs(vi sum, vi x, vi c) { return dot_pairs(sum, x, c); }

#ifdef __AVX2__
OP vf vf_fma(vf a, vf b, vf c) { return X86(fmadd_ps)(a, b, c); }
OP vd vd_fma(vd a, vd b, vd c) { return X86(fmadd_pd)(a, b, c); }
OP vi key_min(vi a, vi b) { return (vi)X86(min_epi32)((vbits)a, (vbits)b); }
OP vi key_max(vi a, vi b) { return (vi)X86(max_epi32)((vbits)a, (vbits)b); }
OP vd read_float32(const char *p) { return X86(cvtps_pd)(LOAD(vf_half, p)); }
#endif

#ifndef __AVX512VNNI__ /* which has mask registers */
OP uint32_t at_most(vf a, vf b) { return X86(movemask_ps)((vf)(a <= b)); }
OP uint32_t differs(vi a, vi b) { return X86(movemask_ps)((vf)(a != b)); }
OP int vd_any(vd v) { return X86(movemask_pd)((vd)(v != 0)) != 0; }

OP float largest_lane(vf v) {
    v = vf_max((vf)zip_low((vi)v, (vi)v), (vf)zip_high((vi)v, (vi)v));
    v = vf_max((vf)zip_low((vi)v, (vi)v), (vf)zip_high((vi)v, (vi)v));
    return v[0] > v[LANES - 1] ? v[0] : v[LANES - 1];
}
#endif
