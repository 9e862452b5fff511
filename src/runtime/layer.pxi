# Memory, threads and Ctrl-C. Nothing here knows about k-means.

cimport cython
cimport numpy as cnp
from cython.parallel cimport prange
from libc.math cimport INFINITY, NAN, fabs, frexp, ldexp, pow, sqrt
from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
)
from libc.string cimport memcmp, memcpy, memset
from vector cimport *

cnp.import_array()

include "runtime/tuning.pxi"
include "runtime/arena.pxi"
include "runtime/pointers.pxi"
include "runtime/signals.pxi"
include "runtime/handover.pxi"
include "runtime/team.pxi"
