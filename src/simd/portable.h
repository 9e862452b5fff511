/* Plain C, for the operations that the narrower instruction sets lack. */

OP vi with_tag(vi v, int tag) { return (v & -STRIP) | tag; }

OP void list_lanes(int32_t *list, int32_t first, uint32_t mask) {
    for (int lane = 0; lane < LANES; lane++) {
        *list = first + lane;
        list += mask >> lane & 1;
    }
}

OP vf look_up_each(const float *table, const int32_t *index) {
    vf v = {0};
    for (int lane = 0; lane < LANES; lane++) v[lane] = table[index[lane]];
    return v;
}

#ifndef __AVX2__ /* so a vector has 128 bits */
OP vf look_up(const float *table, int size, const int32_t *index) { (void)size; return look_up_each(table, index); }
OP vf if_less(vf a, vf b, vf x, vf y) { return (vf)(((a < b) & (vi)x) | (~(a < b) & (vi)y)); }
OP vi key_min(vi a, vi b) { return (vi)vf_min((vf)a, (vf)b); }
OP vi key_max(vi a, vi b) { return (vi)vf_max((vf)a, (vf)b); }
OP double vd_sum(vd v) { return v[0] + v[1]; }
OP void transpose_doubles(vd *v) { vd a = v[0], b = v[1]; v[0] = (vd){a[0], b[0]}, v[1] = (vd){a[1], b[1]}; }
OP vi load_quads(char *const *rows, intptr_t offset) { return LOAD(vi, rows[0] + offset); }
OP vd read_float32(const char *p) { return __builtin_convertvector(LOAD(vf_half, p), vd); }
OP void store_int8(char *p, vi v) { *(vi_quarter *)p = __builtin_convertvector(v, vi_quarter); }
OP vf singles_of_float16(const char *p) { return (vf){widen_half(p), widen_half(p + 2), widen_half(p + 4), widen_half(p + 6)}; }
OP vd read_float16(const char *p) { return (vd){widen_half(p), widen_half(p + 2)}; }
OP vd read_bfloat16(const char *p) { return (vd){widen_bfloat(p), widen_bfloat(p + 2)}; }
OP vd read_uint8(const char *p) { return (vd){(uint8_t)p[0], (uint8_t)p[1]}; }
OP vd read_int8(const char *p) { return (vd){(int8_t)p[0], (int8_t)p[1]}; }
#endif
