# vector.h, as Cython sees it. The vector types pose as scalars, so that operators pass through.
from libc.stdint cimport uint32_t, uint64_t


cdef extern from "simd/vector.h" nogil:
    enum:
        LANES
        DLANES
        STRIP
        TILE
        VECTORS
        HAS_BYTE_DOT
        ROW_BIAS

    ctypedef float vf
    ctypedef int vi
    ctypedef double vd

    vf vf_all(float x)
    vi vi_all(int x)
    vd vd_all(double x)
    vf as_floats(vi v)
    vi as_ints(vf v)
    vf to_floats(vi v)
    vi round_to_ints(vf v)
    vi shift_left(vi v, int bits)

    vf vf_abs(vf v)
    vf vf_min(vf a, vf b)
    vf vf_max(vf a, vf b)
    float largest_lane(vf v)
    vf vf_sqrt(vf v)
    vf vf_fma(vf a, vf b, vf c)
    vd vd_abs(vd v)
    vd vd_max(vd a, vd b)
    vd vd_sqrt(vd v)
    vd vd_fma(vd a, vd b, vd c)
    double vd_sum(vd v)
    bint vd_any(vd v)
    vd vd_first(vd v, int count)
    vi dot_pairs(vi total, vi x, vi c)
    vi dot_bytes(vi total, vi x, vi c)
    vi dot_own_pairs(vi total, vi x, vi c)
    vi square_pairs(vi total, vi x)
    int vi_sum(vi v)

    vi key_min(vi a, vi b)
    vi key_max(vi a, vi b)
    vi with_tag(vi v, int tag)
    vi if_equal(vi a, vi b, vi x, vi y)
    vf if_less(vf a, vf b, vf x, vf y)
    uint32_t at_most(vf a, vf b)
    uint32_t differs(vi a, vi b)
    int lowest_bit(uint64_t bits)
    int count_bits(uint32_t bits)
    void list_lanes(int* out, int first, uint32_t mask)
    vf look_up(const float* table, int size, const int* index)

    double widen_half(const char* p)
    double widen_bfloat(const char* p)
    vf singles_of_float16(const char* p)
    vf singles_of_bfloat16(const char* p)
    vd read_bfloat16(const char* p)
    vd read_float32(const char* p)
    vd read_float16(const char* p)
    vd read_uint8(const char* p)
    vd read_int8(const char* p)
    vd read_spaced(const char* p, Py_ssize_t step, Py_ssize_t count, bint doubles)
    void store_int16(char* p, vi v)
    void store_int8(char* p, vi v)
    void store_floats(float* p, vd v)
    void transpose_doubles(vd* v)
    void gather_quads(vi* words, char** rows, Py_ssize_t offset)
    void scatter_quads(vi* words, char** rows, Py_ssize_t offset)
    void prefetch(const void* p)
    void prefetch_far(const void* p)
    void prefetch_to_write(const void* p)
    Py_ssize_t take_ticket(Py_ssize_t* counter)
    Py_ssize_t peek_ticket(Py_ssize_t* counter)
