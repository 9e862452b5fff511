/* SSE2, which every x86-64 CPU has. */
enum { STRIP = 4, HAS_BYTE_DOT = 0, ROW_BIAS = 0 };
#define X86(name) _mm_##name
#include "portable.h"
#include "x86.h"

OP vf vf_fma(vf a, vf b, vf c) { return a * b + c; }
OP vd vd_fma(vd a, vd b, vd c) { return a * b + c; }
OP vi dot_pairs(vi sum, vi x, vi c) { return (vi)_mm_add_epi32((vbits)sum, _mm_madd_epi16((vbits)x, (vbits)c)); }
OP vi dot_bytes(vi sum, vi x, vi c) { (void)sum, (void)x, (void)c; __builtin_trap(); }
