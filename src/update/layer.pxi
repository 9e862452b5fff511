# From labels to centres.

include "update/sums.pxi"
include "update/totals.pxi"
include "update/minimizer.pxi"
include "update/blend.pxi"
