# The m nearest centres of each row, in the reference's order, with ties in index order.
#
# The keys are dealt into buckets. If m buckets each hold a key of at most T, then m centres are
# within upper_bound(T), and no centre whose key rules that distance out is among the nearest.
# The others are measured, and a heap keeps the best m. Those with keys up to T go first: their
# costs then bound the distance without a key's error, which spares many of the rest.

cdef enum:
    BUCKETS_PER_PLACE = 4    # about an eighth more keys pass than with the m-th lowest key itself
    HALVINGS = 12

ctypedef struct Neighbor:
    double cost
    int center

ctypedef struct Contender:
    float key
    int lane, center

ctypedef struct Podium:
    # One thread's workspace.
    vf likely[VECTORS]     # T
    vf ceiling[VECTORS]
    int sizes[TILE]
    Neighbor* heaps        # [lane][m], with the farthest on top
    vf* buckets            # [bucket][VECTORS]
    Contender* waiting
    int n_waiting
    uint32_t lanes         # the rows that have a nearest
    char padding[128]


cdef inline vf bound_mth_lowest(const vf* keys, int count, int m) noexcept nogil:
    """By lane, a value that m of the keys do not exceed. Halving their bits needs no scale."""
    cdef vf lowest = vf_all(INFINITY), highest = vf_all(0), middle, above
    cdef int b, _halving
    for b in range(count):
        lowest, highest = vf_min(keys[b * VECTORS], lowest), vf_max(keys[b * VECTORS], highest)
    lowest = vf_max(lowest, vf_all(0))
    for _halving in range(HALVINGS):
        middle = as_floats(as_ints(lowest) + ((as_ints(highest) - as_ints(lowest)) >> 1))
        above = vf_all(0)
        for b in range(count):
            above = if_less(middle, keys[b * VECTORS], above + vf_all(1), above)
        lowest = if_less(vf_all(count - m), above, middle, lowest)
        highest = if_less(vf_all(count - m), above, highest, middle)
    return highest


@cython.final
cdef class Ranker:
    """Finds the m nearest of a list of centres, for the rows of a loaded tile."""

    cdef Arena memory
    cdef Screen screen
    cdef Podium* podiums
    cdef int m, room

    def __init__(self, Screen screen, int m):
        cdef int thread, threads = screen.team.threads
        self.memory, self.screen, self.m, self.room = Arena(), screen, m, TILE * (3 * m + 64)
        cdef size_t heaps = TILE * m * sizeof(Neighbor), buckets = 4 * TILE * BUCKETS_PER_PLACE * m
        cdef size_t size = heaps + buckets + self.room * sizeof(Contender)
        cdef char* scratch = <char*>self.memory.allocate("scratch", threads * size)
        self.podiums = <Podium*>self.memory.zeros("podiums", threads * sizeof(Podium))
        for thread in range(threads):
            self.podiums[thread].heaps = <Neighbor*>(scratch + thread * size)
            self.podiums[thread].buckets = <vf*>(scratch + thread * size + heaps)
            self.podiums[thread].waiting = <Contender*>(scratch + thread * size + heaps + buckets)

    cdef void rank(self, Tile* t, const int* centers, int count) noexcept nogil:
        """The list has at least m centres. sorted() then gives each lane's nearest."""
        cdef Podium* p = &self.podiums[t.thread]
        cdef const Errors* e = &self.screen.errors
        cdef int v, place, size, first = 0, bucket = 0
        cdef uint32_t zeros
        cdef int buckets = min(BUCKETS_PER_PLACE * self.m, count)
        memset(p.sizes, 0, sizeof(p.sizes))
        p.lanes = used_lanes(t.count)
        zeros = self.screen.zero_lanes(t, p.lanes) if self.screen.rows.unit else 0
        p.lanes ^= zeros
        while zeros:    # they tie with every centre
            for place in range(self.m):
                self.offer(t, lowest_bit(zeros), Neighbor(1, centers[place]))
            zeros &= zeros - 1
        for v in range(buckets * VECTORS):
            p.buckets[v] = vf_all(INFINITY)
        for v in range(VECTORS):
            p.ceiling[v] = vf_all(INFINITY)
        while first < count:
            size = self.screen.score_part(t, centers, first, count)
            for place in range(size):
                for v in range(VECTORS):
                    p.buckets[bucket * VECTORS + v] = vf_min(
                        t.keys[place * VECTORS + v], p.buckets[bucket * VECTORS + v])
                if first + place < t.count:    # every row is about to be measured
                    prefetch_row(self.screen.exact.table, t.first + t.offsets[first + place])
                bucket = bucket + 1 if bucket + 1 < buckets else 0
            for v in range(VECTORS):
                p.likely[v] = bound_mth_lowest(p.buckets + v, buckets, self.m)
                self.lower_ceiling(t, p, v, upper_bound(e, t, v, p.likely[v]))
            self.list_contenders(t, p, centers + first, size)
            first += size
        self.measure_waiting(t, p)
        t.references -= <double>t.count * self.m    # which no screen could have spared

    cdef inline void list_contenders(self, Tile* t, Podium* p, const int* centers,
                                     int count) noexcept nogil:
        cdef int places[PLACES]
        cdef uint32_t masks[PLACES]
        cdef uint32_t lanes
        cdef int batch, f, lane
        for batch in range(pieces(count, PLACES)):
            for f in range(list_passing(t.keys, batch * PLACES, count, p.ceiling,
                                        p.lanes, places, masks)):
                if p.n_waiting > self.room - TILE:
                    self.measure_waiting(t, p)
                lanes = masks[f]
                while lanes:
                    lane = lowest_bit(lanes)
                    lanes &= lanes - 1
                    p.waiting[p.n_waiting] = Contender(
                        (<float*>t.keys)[places[f] * TILE + lane], lane, centers[places[f]])
                    p.n_waiting += 1

    cdef inline void lower_ceiling(self, Tile* t, Podium* p, int v, vf distance) noexcept nogil:
        p.ceiling[v] = vf_min(highest_key(&self.screen.errors, t, v, distance), p.ceiling[v])

    cdef inline void measure_waiting(self, Tile* t, Podium* p) noexcept nogil:
        cdef vf reach[VECTORS]
        cdef int v, lane
        self.measure_up_to(t, p, <float*>p.likely)
        if not p.n_waiting:
            return
        for lane in range(TILE):
            (<float*>reach)[lane] = INFINITY if p.sizes[lane] < self.m else self.screen.bracket(
                p.heaps[lane * self.m].cost)[1]
        for v in range(VECTORS):
            self.lower_ceiling(t, p, v, reach[v])
        self.measure_up_to(t, p, <float*>p.ceiling)

    cdef void measure_up_to(self, Tile* t, Podium* p, const float* limits) noexcept nogil:
        """Contenders above their lane's limit wait on, unless they have been ruled out."""
        cdef Contest contest
        cdef double costs[ENTRIES]
        cdef Contender contender
        cdef int e, at = 0, stop = p.n_waiting, kept = 0
        cdef bint ruled_out, later
        while at < stop:
            contest.count = 0
            while at < stop and contest.count < ENTRIES:
                contender = p.waiting[kept] = p.waiting[at]
                ruled_out = contender.key > (<float*>p.ceiling)[contender.lane]
                later = contender.key > limits[contender.lane]
                enter(&contest, t, contender.lane, contender.center)
                contest.count -= ruled_out | later
                kept += later & (not ruled_out)
                at += 1
            self.screen.exact.measure(
                t.first, contest.offsets, contest.count, contest.centers, 0, costs, t.thread, True)
            t.references += contest.count
            for e in range(contest.count):
                self.offer(t, contest.lanes[e], Neighbor(costs[e], contest.centers[e]))
        p.n_waiting = kept

    cdef inline bint precedes(self, Tile* t, int lane, Neighbor a, Neighbor b) noexcept nogil:
        return self.screen.exact.nearer(
            t.first + t.offsets[lane], a.center, a.cost, b.center, b.cost, t.thread)

    cdef inline void offer(self, Tile* t, int lane, Neighbor new) noexcept nogil:
        cdef Podium* p = &self.podiums[t.thread]
        cdef Neighbor* heap = p.heaps + lane * self.m
        cdef int at = p.sizes[lane]
        if at < self.m:
            p.sizes[lane] = at + 1
            while at and self.precedes(t, lane, heap[(at - 1) // 2], new):
                heap[at], at = heap[(at - 1) // 2], (at - 1) // 2
            heap[at] = new
        elif self.precedes(t, lane, new, heap[0]):
            self.replace_top(t, lane, heap, at, new)

    cdef inline void replace_top(self, Tile* t, int lane, Neighbor* heap, int size,
                                 Neighbor new) noexcept nogil:
        cdef int at = 0, child = 1
        while child < size:
            child += child + 1 < size and self.precedes(t, lane, heap[child], heap[child + 1])
            if not self.precedes(t, lane, new, heap[child]):
                break
            heap[at], at, child = heap[child], child, 2 * child + 1
        heap[at] = new

    cdef inline Neighbor* nearest(self, Tile* t, int lane) noexcept nogil:
        """A lane's m centres, the farthest first and the others in an order of no meaning."""
        cdef Neighbor* heap = self.podiums[t.thread].heaps + lane * self.m
        if not heap[0].cost < INFINITY:
            self.screen.exact.non_finite = True
        return heap

    cdef Neighbor* sorted(self, Tile* t, int lane) noexcept nogil:
        """A lane's m centres, nearest first. Call it once."""
        cdef Neighbor* heap = self.nearest(t, lane)
        cdef Neighbor last
        cdef int size
        for size in range(self.m - 1, 0, -1):
            last, heap[size] = heap[size], heap[0]
            self.replace_top(t, lane, heap, size, last)
        return heap


@cython.final
cdef class NearestFew(Search):
    """Every row meets every centre, and `labels` has m places for each."""

    cdef Ranker ranker
    cdef object costs_array
    cdef double* costs

    def __init__(self, Screen screen, ExactCosts exact, int m, labels, costs):
        """`costs` is None, or gets the reference cost at each label."""
        self.ranker = Ranker(screen, m)
        Search.__init__(self, screen, exact, labels)
        self.costs_array, self.costs = costs, doubles_out(costs, self.n_labels(), True)
        self.extra_cycles = m * (screen.reference_cycles() + 80 * sqrt(sqrt(m)))
        self.layout = BY_ROW    # for the short lists, which follow it

    cdef Py_ssize_t n_labels(self) noexcept:
        return self.n * self.ranker.m

    cdef int sweep(self, Py_ssize_t k) except -1:
        if k < self.ranker.m:
            raise ValueError(f"There are no {self.ranker.m} nearest of {k} centres.")
        return Search.sweep(self, k)

    cdef void label_tile(self, Tile* t) noexcept nogil:
        cdef Py_ssize_t at = t.first * self.ranker.m
        cdef const Neighbor* found
        cdef int lane, place
        self.ranker.rank(t, self.screen.all_centers, self.exact.k)
        for lane in range(t.count):
            found = self.ranker.sorted(t, lane)
            for place in range(self.ranker.m):
                self.label_of[at] = found[place].center
                if self.costs:
                    self.costs[at] = found[place].cost
                at += 1
