# The yardstick for the tile kernel, which bench/engine.py reads.

def multiply_adds(Py_ssize_t rounds):
    """Run independent float32 multiply-adds on one thread. Returns the operations and a sum."""
    cdef vf totals[12]
    cdef vf factor = vf_all(1 / <float>(rounds + 2))
    cdef Py_ssize_t _round
    cdef int chain
    for chain in range(12):
        totals[chain] = vf_all(chain)
    for _round in range(rounds):
        for chain in range(12):
            totals[chain] = vf_fma(totals[chain], factor, factor)
    for chain in range(1, 12):
        totals[0] = totals[0] + totals[chain]
    return 2 * 12 * LANES * rounds, largest_lane(totals[0])
