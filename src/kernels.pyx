"""The kernels. meson builds this module once per instruction set; docs/internals.md is its map.

A layer may use only those before it here, and .ci/layers holds it to that.
"""

cimport cython
cimport numpy as cnp
from cython.parallel cimport prange
from libc.math cimport INFINITY, fabs, frexp, ldexp, pow, sqrt
from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
)
from libc.string cimport memcmp, memcpy, memset
from vector cimport *

cnp.import_array()

include "runtime/layer.pxi"
include "exact/layer.pxi"
include "screen/layer.pxi"
include "search/layer.pxi"
include "update/layer.pxi"
include "methods/layer.pxi"

CONSTANTS = {"tile": TILE, "strip": STRIP, "partial_sums": CHUNK, "byte_dot": bool(HAS_BYTE_DOT)}
