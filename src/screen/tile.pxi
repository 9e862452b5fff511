# The unit of a screen's work: TILE rows, one per vector lane, and the ranking of their keys.

cdef enum Layout:
    # How a screen keeps the codes of the rows: whole tiles suit passes over all the rows.
    ABSENT, BY_ROW, BY_TILE

cdef int IN_ORDER[8 * TILE]
for _lane in range(8 * TILE):
    IN_ORDER[_lane] = _lane

ctypedef struct GroupKeys:
    # The lowest keys in each run of a list of centres.
    const int* starts    # of each run, and then the end of the list
    vf* lowest           # [run][VECTORS]
    int count, next

ctypedef struct Tile:
    # One thread's workspace. Lane r stands for row first + offsets[r]; lanes from `count` on
    # repeat the last row.
    vf error[VECTORS]       # bounds |x - X|
    vf size[VECTORS]        # bounds |x| and |X|
    vf slack[VECTORS]       # bounds the part of a key's rounding that is not relative to the key
    vf best[VECTORS]        # the lowest key,
    vf second[VECTORS]      # the next lowest (after judge(): the lowest of the losers),
    vi place[VECTORS]       # and where the lowest stands in the list of centres
    vf upper[VECTORS]       # bounds the distance to the winner
    int offsets[TILE]
    int labels[TILE]
    Py_ssize_t first
    int count, thread
    uint32_t exact_lanes    # see Screen.exact_centers
    vf* keys                # [centre in the part of the list that was scored last][VECTORS]
    GroupKeys* groups       # what judge() is to fill in, or NULL
    vi* words               # the rows as the kernel reads them: [word][VECTORS]
    char* scratch
    char* store             # where the codes of row `first` are kept, or NULL
    Layout layout           # and how they lie there now
    double pairs, references    # work done, for Screen.adapt
    char padding[128]       # keeps the next thread's tile off these cache lines


cdef inline uint32_t used_lanes(int count) noexcept nogil:
    return <uint32_t>((<uint64_t>1 << count) - 1)


cdef inline bint is_a_run(const Tile* t) noexcept nogil:
    """Whether the tile is full, of consecutive rows."""
    cdef uint32_t others = 0
    cdef int v
    for v in range(VECTORS):
        others |= differs((<vi*>t.offsets)[v], (<vi*>IN_ORDER)[v] + vi_all(t.offsets[0]))
    return not others


ctypedef struct Ranking:
    # The two lowest keys of each lane, taken a strip of centres at a time. A key's lowest bits
    # are traded for its place in the strip, which costs it at most 16u.
    vi best, second, strip, best_before


cdef inline void start_ranking(Ranking* r) noexcept nogil:
    r.best = r.second = r.best_before = as_ints(vf_all(INFINITY))
    r.strip = vi_all(0)


cdef inline void rank(Ranking* r, vf key, int place_in_strip) noexcept nogil:
    cdef vi tagged = with_tag(as_ints(key), place_in_strip)
    r.second = key_min(key_max(tagged, r.best), r.second)
    r.best = key_min(tagged, r.best)


cdef inline void end_strip(Ranking* r, int first_place) noexcept nogil:
    r.strip = if_equal(r.best, r.best_before, r.strip, vi_all(first_place))
    r.best_before = r.best


cdef inline void end_ranking(const Ranking* r, Tile* t, int v) noexcept nogil:
    t.best[v] = as_floats(r.best & vi_all(-STRIP))
    t.second[v] = as_floats(r.second & vi_all(-STRIP))
    t.place[v] = r.strip + (r.best & vi_all(STRIP - 1))


cdef inline void note_group_keys(GroupKeys* groups, const vf* keys, int first,
                                 int count) noexcept nogil:
    """Take in the keys of `count` centres from place `first` on. A run may span two parts."""
    cdef vf lowest[VECTORS]
    cdef const int* starts = groups.starts
    cdef int v, place, g = groups.next if first else 0
    while g < groups.count and starts[g] < first + count:
        for v in range(VECTORS):
            lowest[v] = groups.lowest[g * VECTORS + v] if starts[g] < first else vf_all(INFINITY)
        for place in range(max(starts[g] - first, 0), min(starts[g + 1] - first, count)):
            for v in range(VECTORS):
                lowest[v] = vf_min(keys[place * VECTORS + v], lowest[v])
        for v in range(VECTORS):
            groups.lowest[g * VECTORS + v] = lowest[v]
        groups.next = g
        g += 1
