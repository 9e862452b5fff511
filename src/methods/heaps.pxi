# Containers that grow without the GIL: a pool of items, and the two heaps of a shortest path.

@cython.final
cdef class Pool:
    """Items of one size. They move when the pool grows, so they are known by their index."""

    cdef cnp.ndarray buffer
    cdef char* items
    cdef Py_ssize_t item_size, used, room

    def __init__(self, Py_ssize_t item_size):
        self.item_size = item_size

    cdef inline int take(self, int count) except -1 nogil:
        """The first of `count` new items."""
        if self.used + count > self.room:
            self.grow(self.used + count)
        self.used += count
        return self.used - count

    cdef int grow(self, Py_ssize_t least) except -1 with gil:
        cdef Py_ssize_t room = least + least // 2 + 256
        if room >= 2 ** 31:
            raise MemoryError("Too many rows lie near the borders between clusters.")
        cdef cnp.ndarray buffer = new_array(room * self.item_size, cnp.NPY_UINT8)
        if self.used:
            memcpy(cnp.PyArray_DATA(buffer), self.items, self.used * self.item_size)
        self.buffer, self.items, self.room = buffer, <char*>cnp.PyArray_DATA(buffer), room
        return 0


ctypedef struct Transfer:
    # A row's move between two of its options, as a node of a pairing heap. -1 is no node.
    double rise    # in the row's cost
    int source, target
    int child, sibling


cdef inline int meld(Transfer* nodes, int a, int b) noexcept nogil:
    """Join two heaps, and return the top."""
    if nodes[b].rise < nodes[a].rise:
        a, b = b, a
    nodes[b].sibling, nodes[a].child = nodes[a].child, b
    return a


cdef int without_top(Transfer* nodes, int top) noexcept nogil:
    """Meld the top's children in pairs, and then the pairs from last to first."""
    cdef int pair, other, pairs = -1, rest = nodes[top].child
    while rest >= 0:
        pair, other, rest = rest, nodes[rest].sibling, -1
        if other >= 0:
            rest = nodes[other].sibling
            pair = meld(nodes, pair, other)
        nodes[pair].sibling, pairs = pairs, pair
    top = -1
    while pairs >= 0:
        pair, pairs = pairs, nodes[pairs].sibling
        top = pair if top < 0 else meld(nodes, top, pair)
    return top


ctypedef struct Frontier:
    # A binary heap of the clusters that a search has reached, by their distance. Equally far ones
    # leave in the order they came, so that free paths are short and cannot take turns for ever.
    double* distances    # by cluster
    int64_t* arrivals    # by cluster
    int* places          # by cluster: where it stands in `heap`
    int* heap
    int count


cdef inline bint is_nearer(const Frontier* f, int a, int b) noexcept nogil:
    return (f.distances[a] < f.distances[b]) | (
        (f.distances[a] == f.distances[b]) & (f.arrivals[a] < f.arrivals[b]))


cdef inline void sift_up(Frontier* f, int cluster, int place) noexcept nogil:
    while place and is_nearer(f, cluster, f.heap[(place - 1) >> 1]):
        f.heap[place] = f.heap[(place - 1) >> 1]
        f.places[f.heap[place]] = place
        place = (place - 1) >> 1
    f.heap[place], f.places[cluster] = cluster, place


cdef inline int pop_nearest(Frontier* f) noexcept nogil:
    cdef int nearest = f.heap[0], place = 0, child = 1
    f.count -= 1
    while child < f.count:
        child += is_nearer(f, f.heap[child + 1], f.heap[child])
        f.heap[place] = f.heap[child]
        f.places[f.heap[place]] = place
        place, child = child, 2 * child + 1
    if place < f.count:
        sift_up(f, f.heap[f.count], place)
    return nearest
