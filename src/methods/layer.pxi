# The heavy parts of seeding, refining and splitting.

include "methods/draws.pxi"
include "methods/candidates.pxi"
include "methods/seeder.pxi"
include "methods/bisect.pxi"
include "methods/cluster_costs.pxi"
include "methods/mergers.pxi"
include "methods/partition.pxi"
include "methods/hartigan.pxi"
include "methods/swaps.pxi"
include "methods/segmenter.pxi"
