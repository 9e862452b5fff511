# The C interface to a kmeans_core.Codebook, for Cython. kmeans_codebook.h documents it.
from libc.stdint cimport int32_t, int64_t, uintptr_t


cdef extern from "kmeans_codebook.h" nogil:
    enum:
        KMEANS_CODEBOOK_VERSION

    enum:
        KMEANS_FLOAT64, KMEANS_FLOAT32, KMEANS_FLOAT16, KMEANS_BFLOAT16, KMEANS_UINT8, KMEANS_INT8

    enum:
        KMEANS_OK, KMEANS_NOT_FINITE, KMEANS_UNDERFLOW, KMEANS_BAD_ARGUMENT, KMEANS_NO_MEMORY

    ctypedef struct kmeans_codebook:
        int64_t version, n_centers, n_columns

    const kmeans_codebook* kmeans_codebook_at(uintptr_t address)
    int32_t kmeans_assign(const kmeans_codebook* codebook, const void* rows, int32_t type,
                          int64_t n_rows, int64_t n_columns, int64_t n_nearest, int32_t* labels,
                          double* distances)
