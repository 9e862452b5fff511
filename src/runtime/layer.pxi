# Memory, threads and Ctrl-C. Nothing here knows about k-means.

include "runtime/tuning.pxi"
include "runtime/arena.pxi"
include "runtime/pointers.pxi"
include "runtime/signals.pxi"
include "runtime/team.pxi"
