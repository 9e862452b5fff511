# Fast arithmetic with a proven error, which rules centres out.

include "screen/tile.pxi"
include "screen/error_bounds.pxi"
include "screen/contract.pxi"
include "screen/tile_kernel.pxi"
include "screen/peak.pxi"
include "screen/codes.pxi"
include "screen/doubles.pxi"
include "screen/dense.pxi"
include "screen/axes.pxi"
include "screen/projected.pxi"
include "screen/sparse.pxi"
