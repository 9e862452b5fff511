# Which rows need to meet which centres.

include "search/flat.pxi"
include "search/few_rows.pxi"
include "search/nearest_few.pxi"
include "search/batch.pxi"
include "search/neighborhoods.pxi"
include "search/center_groups.pxi"
include "search/bounds.pxi"
include "search/morton.pxi"
include "search/boxes.pxi"
