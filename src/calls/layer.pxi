# Whole calls that need no GIL: queries of a codebook, and its C interface.

from libc.stdlib cimport free, malloc

include "calls/query_codes.pxi"
include "calls/codebook.pxi"
include "calls/in_place.pxi"
include "calls/ready_pass.pxi"
include "calls/interface.pxi"
