# Successive shortest paths: rows pass from overfull clusters, through others, to those with room.
#
# Every row is at an option where cost + price is least. So with prices, no edge is negative, and
# Dijkstra's search finds the cheapest path. Raising the prices of the clusters that it has passed
# makes that path free, and keeps every row at a best option.
#
# Each cluster has a quota between its limits. One more node, the hub, trades in quotas at no cost:
# a cluster that is dearer than the hub is at its most, and a cheaper one at its least.

@cython.final
cdef class Router:
    cdef Arena memory
    cdef Network network
    cdef int hub
    cdef const Py_ssize_t* least
    cdef const Py_ssize_t* most
    cdef Py_ssize_t* quotas
    cdef Py_ssize_t* excess    # by node: load - quota
    cdef double* prices
    cdef double* reaches       # how much farther each price may rise against the others
    cdef double typical_cost
    cdef Signals signals

    cdef Frontier frontier
    cdef int64_t n_arrivals
    cdef int* passed           # the nodes that a search has taken from the frontier, in order
    cdef int n_passed
    cdef int* before           # by node: the one before it on its path,
    cdef double* rises         # the rise of the edge from that,
    cdef Transfer* steps       # and its top transfer
    cdef int* roots            # and the overfull node that it begins at
    cdef bint* stuck           # by node: its last search found nothing within reach
    cdef int* ends             # the nodes found that lack units, nearest first
    cdef int n_ends
    cdef double horizon        # no search goes beyond this distance

    def __init__(self, Network network):
        cdef Py_ssize_t nodes = network.k + 1
        self.memory, self.network, self.hub = Arena(), network, network.k
        self.excess = <Py_ssize_t*>self.memory.allocate("excess", 8 * nodes)
        self.reaches = <double*>self.memory.allocate("reaches", 8 * nodes)
        self.passed = <int*>self.memory.allocate("passed", 4 * nodes)
        self.before = <int*>self.memory.allocate("before", 4 * nodes)
        self.roots = <int*>self.memory.allocate("roots", 4 * nodes)
        self.stuck = <bint*>self.memory.allocate("stuck", sizeof(bint) * nodes)
        self.ends = <int*>self.memory.allocate("ends", 4 * nodes)
        self.rises = <double*>self.memory.allocate("rises", 8 * nodes)
        self.steps = <Transfer*>self.memory.allocate("steps", sizeof(Transfer) * nodes)
        self.frontier.distances = <double*>self.memory.allocate("distances", 8 * nodes)
        self.frontier.arrivals = <int64_t*>self.memory.allocate("arrivals", 8 * nodes)
        self.frontier.places = <int*>self.memory.allocate("places", 4 * nodes)
        self.frontier.heap = <int*>self.memory.allocate("heap", 4 * nodes)

    def route(self, least, most, quotas, prices, double reach, double typical_cost):
        """Bring loads and `quotas` together. `prices` has the hub's last, and each may rise by
        `reach`, beyond which unlisted options are likely to be better. False if that was too few.
        """
        cdef int node, end
        self.least, self.most = indices_in(least, self.hub), indices_in(most, self.hub)
        self.quotas, self.prices = indices_out(quotas, self.hub), doubles_out(prices, self.hub + 1)
        self.typical_cost = typical_cost
        self.excess[self.hub], self.signals = 0, Signals(now(), False)
        for node in range(self.hub):
            self.excess[node] = self.network.load_of[node] - self.quotas[node]
            self.excess[self.hub] -= self.excess[node]
        for node in range(self.hub + 1):
            self.reaches[node], self.stuck[node] = reach, False
        with nogil:
            while self.search():
                for end in range(self.n_ends):
                    while self.augment(self.ends[end]):
                        pass
                self.network.sweep()
                heed(&self.signals)
        for node in range(self.hub + 1):
            if self.excess[node]:
                return False
        return True

    cdef bint search(self) noexcept nogil:
        """Grow paths from all overfull nodes to the nearer of those that lack units, and raise the
        prices so that these paths are free. False if there was no node to begin at."""
        cdef double* distances = self.frontier.distances
        cdef int node, place, lacking = 0
        self.frontier.count = self.n_passed = self.n_ends = 0
        self.horizon = INFINITY
        for node in range(self.hub + 1):
            distances[node] = INFINITY
            lacking += self.excess[node] < 0
            if self.excess[node] > 0 and not self.stuck[node]:
                self.roots[node] = node
                self.arrive(node, node, 0, 0)
        while self.frontier.count and distances[self.frontier.heap[0]] <= self.horizon:
            node = self.passed[self.n_passed] = pop_nearest(&self.frontier)
            self.n_passed += 1
            if self.excess[node] < 0:
                self.ends[self.n_ends] = node
                self.n_ends += 1
                if 4 * self.n_ends >= lacking:    # farther ones mostly share a used-up edge
                    self.horizon = distances[node]
                    break
            self.horizon = min(self.horizon, distances[node] + self.reaches[node])
            if node == self.hub:
                self.leave_hub()
            else:
                self.leave(node)
        if self.n_ends:
            self.horizon = distances[self.ends[self.n_ends - 1]]
        else:
            for place in range(self.n_passed):
                node = self.passed[place]
                if distances[node] + self.reaches[node] <= self.horizon:
                    self.stuck[self.roots[node]] = True
        if self.n_passed:
            self.reprice()
        return self.n_passed > 0

    cdef void reprice(self) noexcept nogil:
        """Only differences count. The price at the middle distance stays, so that one very far
        cluster does not cost all the others their digits."""
        cdef double distance, middle = self.horizon
        cdef int node
        if self.n_passed > self.hub // 2:
            middle = min(self.frontier.distances[self.passed[self.hub // 2]], middle)
        for node in range(self.hub + 1):
            distance = min(self.frontier.distances[node], self.horizon)
            self.prices[node] += middle - distance
            self.reaches[node] = max(self.reaches[node] - (self.horizon - distance), 0)

    cdef inline void leave(self, int cluster) noexcept nogil:
        cdef Edge* edges = self.network.edges_of(cluster)
        cdef const double* prices = self.prices
        cdef const double* distances = self.frontier.distances
        cdef double start = distances[cluster], price = prices[cluster]
        cdef int e, to
        if self.quotas[cluster] < self.most[cluster]:
            self.relax(cluster, self.hub, 0)
        for e in range(self.network.exits[cluster].count):
            to = edges[e].to
            if start + (edges[e].rise + (prices[to] - price)) < distances[to]:
                self.relax(cluster, to, self.network.true_rise(edges + e))

    cdef inline void leave_hub(self) noexcept nogil:
        cdef int cluster
        for cluster in range(self.hub):
            if self.quotas[cluster] > self.least[cluster]:
                self.relax(self.hub, cluster, 0)

    cdef inline void relax(self, int node, int to, double rise) noexcept nogil:
        # A free edge is off zero by the rounding of the prices, either way.
        cdef double length = rise + (self.prices[to] - self.prices[node])
        cdef double noise = 2.0 ** -48 * (
            fabs(self.prices[to]) + fabs(self.prices[node]) + self.typical_cost)
        cdef double distance = self.frontier.distances[node] + (length if length > noise else 0)
        if distance < self.frontier.distances[to] and distance <= self.horizon:
            self.arrive(node, to, rise, distance)

    cdef void arrive(self, int node, int to, double rise, double distance) noexcept nogil:
        cdef Frontier* f = &self.frontier
        self.before[to], self.rises[to], self.roots[to] = node, rise, self.roots[node]
        if f.distances[to] == INFINITY:
            f.places[to] = f.count
            f.count += 1
        self.n_arrivals += 1
        f.distances[to], f.arrivals[to] = distance, self.n_arrivals
        sift_up(f, to, f.places[to])

    cdef bint is_free(self, int node, int to) noexcept nogil:
        """Whether this edge of a path still is. It notes the transfer to use."""
        cdef Edge* edge
        self.steps[to].source = self.steps[to].target = -1
        if node == self.hub or to == self.hub:
            return True
        edge = self.network.edge(node, to)
        if self.network.true_rise(edge) > self.rises[to]:
            return False
        self.steps[to] = self.network.transfer(edge.top)[0]
        return True

    cdef Py_ssize_t capacity(self, int root, int end) noexcept nogil:
        """The units that a path can take for free."""
        cdef Py_ssize_t units = min(self.excess[root], -self.excess[end])
        cdef int node, to = end
        while units and to != root:
            units, to = units * self.is_free(self.before[to], to), self.before[to]
        to = end
        while units and to != root:
            node = self.before[to]
            if to == self.hub:
                units = min(units, self.most[node] - self.quotas[node])
            elif node == self.hub:
                units = min(units, self.quotas[to] - self.least[to])
            elif node != root and self.steps[node].target == self.steps[to].source:
                # One row goes through the node, so how little of it lies there is no limit.
                self.steps[node].target, self.steps[to].source = self.steps[to].target, -1
            else:
                units = min(units, self.network.option(self.steps[to].source).units)
            to = node
        return units

    cdef int augment(self, int end) except -1 nogil:
        """Send what a path can take, and say if that was any. Equal rows reuse one path."""
        cdef int node, to = end, root = self.roots[end]
        cdef Py_ssize_t units = self.capacity(root, end)
        cdef Py_ssize_t* moves = self.network.moves_of
        if not units:
            return False
        self.excess[root] -= units
        self.excess[end] += units
        while to != root:
            node = self.before[to]
            if to == self.hub:
                self.quotas[node] += units
            elif node == self.hub:
                self.quotas[to] -= units
            elif self.steps[to].source >= 0:
                self.network.move(self.steps[to].source, self.steps[to].target, units)
                self.network.slack[self.network.option(self.steps[to].source).row] = -INFINITY
                moves[node] += 1
                moves[to] += 1
            to = node
        return True
