# Who holds which row under size limits, and the moves that are open to the rows near a border.
#
# Weights are whole units, so that loads are exact. A row's units may lie in several clusters.

ctypedef struct Option:
    # A centre that a row may go to.
    double cost
    Py_ssize_t units    # of the row that are there now
    int row, center
    int next            # option of the same row, or -1

ctypedef struct Edge:
    # The transfers from one cluster to another. Those of rows that have left stay in the heap
    # until a path wants them.
    double rise    # of the top; infinite without one
    int to, top

ctypedef struct Exits:
    # A cluster's stretch of the edges. Twice that stretch of the slots is its hash table.
    int first, count, room


@cython.final
cdef class Network:
    cdef Arena memory
    cdef Py_ssize_t n, k
    cdef readonly cnp.ndarray labels       # a cluster that holds some of each row
    cdef readonly cnp.ndarray loads        # by cluster, in units
    cdef readonly cnp.ndarray n_options    # by cluster: the ways out that its rows were given,
    cdef readonly cnp.ndarray n_moves      # and the rows that paths took in or out
    cdef object weights
    cdef const Py_ssize_t* units
    cdef int* label_of
    cdef Py_ssize_t* load_of
    cdef Py_ssize_t* options_of
    cdef Py_ssize_t* moves_of

    cdef Pool options, transfers, edges, slots
    cdef int* first_option    # by row, or -1
    cdef double* slack        # by row: how much dearer than its best all its unlisted centres are
    cdef Exits* exits
    cdef int spare_transfer   # a list of those that were dropped
    cdef Py_ssize_t n_kept    # transfers, by the last sweep

    def __init__(self, Py_ssize_t n, Py_ssize_t k, units):
        """`units` may be None, for one each. At first, cluster 0 holds every row."""
        self.memory, self.n, self.k, self.weights = Arena(), n, k, units
        if units is not None:
            self.units = indices_in(units, n)
        self.labels, self.loads = zero_array(n, cnp.NPY_INT32), zero_array(k, cnp.NPY_INTP)
        self.n_options, self.n_moves = zero_array(k, cnp.NPY_INTP), zero_array(k, cnp.NPY_INTP)
        self.label_of, self.load_of = ints_out(self.labels, n), indices_out(self.loads, k)
        self.options_of = indices_out(self.n_options, k)
        self.moves_of = indices_out(self.n_moves, k)
        self.load_of[0] = n if units is None else units.sum()
        self.options, self.transfers = Pool(sizeof(Option)), Pool(sizeof(Transfer))
        self.edges, self.slots = Pool(sizeof(Edge)), Pool(2 * sizeof(int))

    cdef inline Py_ssize_t units_of(self, Py_ssize_t i) noexcept nogil:
        return self.units[i] if self.units else 1

    cdef inline Option* option(self, int index) noexcept nogil:
        return <Option*>self.options.items + index

    cdef inline Transfer* transfer(self, int index) noexcept nogil:
        return <Transfer*>self.transfers.items + index

    cdef inline Edge* edges_of(self, int cluster) noexcept nogil:
        return <Edge*>self.edges.items + self.exits[cluster].first

    def follow(self, labels):
        """Take over these labels."""
        cdef const int* wanted = ints_in(labels, self.n)
        cdef Py_ssize_t i, tile
        cdef uint32_t lanes
        cdef vi new, old
        self.forget_options()
        with nogil:
            for tile in range(self.n // LANES):
                memcpy(&new, wanted + tile * LANES, sizeof(vi))
                memcpy(&old, self.label_of + tile * LANES, sizeof(vi))
                lanes = differs(new, old)
                while lanes:
                    i = tile * LANES + lowest_bit(lanes)
                    lanes &= lanes - 1
                    self.relabel(i, wanted[i])
            for i in range(self.n // LANES * LANES, self.n):
                self.relabel(i, wanted[i])

    cdef inline void relabel(self, Py_ssize_t i, int cluster) noexcept nogil:
        """For a row without options."""
        self.load_of[self.label_of[i]] -= self.units_of(i)
        self.load_of[cluster] += self.units_of(i)
        self.label_of[i] = cluster

    cdef void forget_options(self) noexcept:
        """A split row goes to its label."""
        cdef Option* option
        cdef int index
        for index in range(self.options.used):
            option = self.option(index)
            self.first_option[option.row] = -1
            self.load_of[option.center] -= option.units
            self.load_of[self.label_of[option.row]] += option.units
        self.options.used = 0

    cdef int clear(self) except -1:
        """Get ready for the options of new centres."""
        if not self.first_option:
            self.exits = <Exits*>self.memory.allocate("exits", self.k * sizeof(Exits))
            self.slack = <double*>self.memory.allocate("slack", 8 * self.n)
            self.first_option = <int*>memset(
                self.memory.allocate("first_option", 4 * self.n), 255, 4 * self.n)
        self.forget_options()
        self.forget_edges()
        memset(self.options_of, 0, 8 * self.k)
        memset(self.moves_of, 0, 8 * self.k)
        return 0

    def split_rows(self):
        """The row, cluster, units and cost of each part of a row that lies in several clusters."""
        cdef Option* option
        cdef int index
        parts = []
        for index in range(self.options.used):
            option = self.option(index)
            if 0 < option.units < self.units_of(option.row):
                parts.append((option.row, option.center, option.units, option.cost))
        return parts

    # Options

    cdef int add_option(self, int row, int center, double cost) except -1 nogil:
        """Returns its index. A row's first option must be the cluster that holds it."""
        cdef int index = self.first_option[row], first = index, holder
        while index >= 0:
            if self.option(index).center == center:
                return index
            index = self.option(index).next
        index = self.first_option[row] = self.options.take(1)
        self.option(index)[0] = Option(cost, 0 if first >= 0 else self.units_of(row), row, center,
                                       first)
        self.options_of[self.label_of[row]] += first >= 0
        holder = first
        while holder >= 0:
            if self.option(holder).units:
                self.offer(holder, index)
            holder = self.option(holder).next
        return index

    cdef int move(self, int source, int target, Py_ssize_t units) except -1 nogil:
        """Move units of a row between two of its options."""
        cdef Option* old = self.option(source)
        cdef Option* new = self.option(target)
        old.units -= units
        new.units += units
        self.load_of[old.center] -= units
        self.load_of[new.center] += units
        self.label_of[old.row] = new.center
        return self.offer_all(target) if new.units == units else 0

    cdef int gather(self, int target) except -1 nogil:
        """Move all of a row to this option."""
        cdef int source = self.first_option[self.option(target).row]
        while source >= 0:
            if source != target and self.option(source).units:
                self.move(source, target, self.option(source).units)
            source = self.option(source).next
        return 0

    # Edges

    cdef void forget_edges(self) noexcept nogil:
        memset(self.exits, 0, self.k * sizeof(Exits))
        self.transfers.used = self.edges.used = self.slots.used = self.n_kept = 0
        self.spare_transfer = -1

    cdef int sweep(self) except -1 nogil:
        """Build the edges anew once most transfers are spent, so that memory follows the options
        and not the moves. The moves since the last sweep pay for it."""
        cdef int index
        if self.transfers.used > 2 * max(self.options.used, self.n_kept):
            self.forget_edges()
            for index in range(self.options.used):
                if self.option(index).units:
                    self.offer_all(index)
            self.n_kept = self.transfers.used
        return 0

    cdef inline int offer_all(self, int source) except -1 nogil:
        cdef int target = self.first_option[self.option(source).row]
        while target >= 0:
            if target != source:
                self.offer(source, target)
            target = self.option(target).next
        return 0

    cdef inline int* slot(self, int cluster, int to) noexcept nogil:
        """Where the place of this edge among the cluster's is kept; it holds -1 for none."""
        cdef int* slots = <int*>self.slots.items + 2 * <Py_ssize_t>self.exits[cluster].first
        cdef const Edge* edges = self.edges_of(cluster)
        cdef int mask = 2 * self.exits[cluster].room - 1, at = to & mask
        while slots[at] >= 0 and edges[slots[at]].to != to:
            at = (5 * at + 1) & mask
        return slots + at

    cdef inline Edge* edge(self, int cluster, int to) noexcept nogil:
        """One that is known to be there."""
        return self.edges_of(cluster) + self.slot(cluster, to)[0]

    cdef int offer(self, int source, int target) except -1 nogil:
        cdef int cluster = self.option(source).center, to = self.option(target).center
        cdef int node = self.spare_transfer
        cdef Exits* exits = &self.exits[cluster]
        if node < 0:
            node = self.transfers.take(1)
        else:
            self.spare_transfer = self.transfer(node).sibling
        self.transfer(node)[0] = Transfer(
            self.option(target).cost - self.option(source).cost, source, target, -1, -1)
        if exits.count == exits.room:
            self.widen(cluster)
        cdef int* slot = self.slot(cluster, to)
        cdef Edge* edges = self.edges_of(cluster)
        if slot[0] < 0:
            slot[0] = exits.count
            exits.count += 1
        elif edges[slot[0]].top >= 0:
            node = meld(self.transfer(0), edges[slot[0]].top, node)
        edges[slot[0]] = Edge(self.transfer(node).rise, to, node)
        return 0

    cdef int widen(self, int cluster) except -1 nogil:
        """Move a cluster's edges to a stretch of twice the length."""
        cdef Exits* exits = &self.exits[cluster]
        cdef int e, room = max(2 * exits.room, 8), first = self.edges.take(room)
        self.slots.take(room)
        memcpy(<Edge*>self.edges.items + first, self.edges_of(cluster), exits.count * sizeof(Edge))
        memset(self.slots.items + first * self.slots.item_size, 255, room * self.slots.item_size)
        exits.first, exits.room = first, room
        for e in range(exits.count):
            self.slot(cluster, self.edges_of(cluster)[e].to)[0] = e
        return 0

    cdef inline double true_rise(self, Edge* edge) noexcept nogil:
        """Drop the transfers of rows that have left from the top of the edge."""
        cdef int spent
        while edge.top >= 0 and self.option(self.transfer(edge.top).source).units == 0:
            spent, edge.top = edge.top, without_top(self.transfer(0), edge.top)
            self.transfer(spent).sibling, self.spare_transfer = self.spare_transfer, spent
            edge.rise = self.transfer(edge.top).rise if edge.top >= 0 else INFINITY
        return edge.rise
