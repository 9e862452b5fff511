# Reading rows, and measuring them exactly.

include "exact/table.pxi"
include "exact/columns.pxi"
include "exact/reference.pxi"
include "exact/floors.pxi"
include "exact/two_sum.pxi"
include "exact/rows.pxi"
include "exact/members.pxi"
include "exact/costs.pxi"
include "exact/origin.pxi"
include "exact/transform.pxi"
