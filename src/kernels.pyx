"""The engine. meson builds this module once per instruction set; docs/internals.md is its map."""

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

# Reading rows and measuring them exactly.
include "worker.pxi"
include "rows.pxi"
include "reference.pxi"
include "ruler.pxi"
include "few_rows.pxi"

# Screens: fast arithmetic that rules centres out.
include "tile.pxi"
include "error_bounds.pxi"
include "screen.pxi"
include "tile_kernel.pxi"
include "peak.pxi"
include "frame.pxi"
include "codes.pxi"
include "dense_screen.pxi"
include "sparse_screen.pxi"

# Searches: which rows need to meet which centres.
include "search.pxi"
include "neighborhoods.pxi"
include "bounds.pxi"
include "morton.pxi"
include "boxes.pxi"

# What is built on them.
include "sums.pxi"
include "totals.pxi"
include "minimizer.pxi"
include "halves.pxi"
include "seeder.pxi"
include "transform.pxi"
include "batches.pxi"

# The search for a better optimum.
include "survey.pxi"
include "hartigan.pxi"
include "segmenter.pxi"
