"""The kernels. meson builds this module once per instruction set; docs/internals.md is its map.

A layer may use only those before it here, and .ci/layers holds it to that.
"""

include "runtime/layer.pxi"
include "exact/layer.pxi"
include "screen/layer.pxi"
include "search/layer.pxi"
include "update/layer.pxi"
include "methods/layer.pxi"
include "calls/layer.pxi"

CONSTANTS = {
    "tile": TILE,
    "partial_sums": CHUNK,
    "byte_dot": bool(HAS_BYTE_DOT),
    "narrowest_projected": NARROWEST_PROJECTED,
    "fewest_axes": FEWEST_AXES,
}
