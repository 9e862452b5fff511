/* The C interface to a kmeans_core.Codebook. It needs no GIL, no Python.h and no library to link.
 *
 * A later version only appends to the struct and the enums, so compiled code keeps working. */
#ifndef KMEANS_CODEBOOK_H
#define KMEANS_CODEBOOK_H
#include <stddef.h>
#include <stdint.h>

enum { KMEANS_CODEBOOK_VERSION = 1 };

/* The types of values. */
enum { KMEANS_FLOAT64 = 0, KMEANS_FLOAT32 = 1, KMEANS_FLOAT16 = 2, KMEANS_BFLOAT16 = 3, KMEANS_UINT8 = 4, KMEANS_INT8 = 5 };

/* The statuses. */
enum {
    KMEANS_OK = 0,
    KMEANS_NOT_FINITE = 1,   /* a row holds NaN or infinity, or its cost overflows float64 */
    KMEANS_UNDERFLOW = 2,    /* a row's costs at two different centres underflow float64 */
    KMEANS_BAD_ARGUMENT = 3, /* nothing was written */
    KMEANS_NO_MEMORY = 4     /* likewise */
};

typedef struct kmeans_codebook kmeans_codebook;
struct kmeans_codebook {
    int64_t version, n_centers, n_columns;
    int32_t (*assign)(const kmeans_codebook *codebook, const void *rows, int32_t type, int64_t n_rows,
                      int64_t n_columns, int64_t n_nearest, int32_t *labels, double *distances);
};

/* The codebook at Codebook.address, which is valid while that object lives.
 * NULL if the installed package is older than this header. */
static inline const kmeans_codebook *kmeans_codebook_at(uintptr_t address) {
    const kmeans_codebook *codebook = (const kmeans_codebook *)address;
    return codebook && codebook->version >= KMEANS_CODEBOOK_VERSION ? codebook : NULL;
}

/* Writes the n_nearest nearest centres of each C-ordered row to `labels`, nearest first, and their
 * distances to `distances` unless that is NULL. It runs on the calling thread, and any number of
 * threads may call it at once. A row that cannot be measured gets -1 and NaN, and the status is
 * that of the first such row. */
static inline int32_t kmeans_assign(const kmeans_codebook *codebook, const void *rows, int32_t type, int64_t n_rows,
                                    int64_t n_columns, int64_t n_nearest, int32_t *labels, double *distances) {
    if (!codebook) return KMEANS_BAD_ARGUMENT;
    return codebook->assign(codebook, rows, type, n_rows, n_columns, n_nearest, labels, distances);
}

#endif
