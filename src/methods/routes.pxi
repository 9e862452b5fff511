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
    cdef double* ceilings      # of the prices
    cdef Signals signals

    cdef Frontier frontier
    cdef int* reached
    cdef int n_reached
    cdef int* before           # by node: the one before it on its path,
    cdef double* rises         # the rise of the edge from that,
    cdef Transfer* steps       # and its top transfer
    cdef double horizon        # the distance of the nearest end so far,
    cdef int end               # which is this node, or -1 for a ceiling

    def __init__(self, Network network):
        cdef Py_ssize_t node, nodes = network.k + 1
        self.memory, self.network, self.hub = Arena(), network, network.k
        self.excess = <Py_ssize_t*>self.memory.allocate("excess", 8 * nodes)
        self.ceilings = <double*>self.memory.allocate("ceilings", 8 * nodes)
        self.reached = <int*>self.memory.allocate("reached", 4 * nodes)
        self.before = <int*>self.memory.allocate("before", 4 * nodes)
        self.rises = <double*>self.memory.allocate("rises", 8 * nodes)
        self.steps = <Transfer*>self.memory.allocate("steps", sizeof(Transfer) * nodes)
        self.frontier.distances = <double*>self.memory.allocate("distances", 8 * nodes)
        self.frontier.places = <int*>self.memory.allocate("places", 4 * nodes)
        self.frontier.heap = <int*>self.memory.allocate("heap", 4 * nodes)
        for node in range(nodes):
            self.frontier.distances[node] = INFINITY

    def route(self, least, most, quotas, prices, double reach):
        """Bring loads and `quotas` together. `prices` has the hub's last, and each may rise by
        `reach`, beyond which unlisted options are likely to be better. False if that was too few.
        """
        cdef int node, searches = 0
        cdef bint done = True
        self.least, self.most = indices_in(least, self.hub), indices_in(most, self.hub)
        self.quotas, self.prices = indices_out(quotas, self.hub), doubles_out(prices, self.hub + 1)
        self.excess[self.hub], self.signals = 0, Signals(now(), False)
        for node in range(self.hub):
            self.excess[node] = self.network.load_of[node] - self.quotas[node]
            self.excess[self.hub] -= self.excess[node]
        for node in range(self.hub + 1):
            self.ceilings[node] = self.prices[node] + reach
        with nogil:
            for node in range(self.hub + 1):
                while self.excess[node] > 0:
                    searches += 1
                    if searches % 64 == 0:
                        self.check_signals()
                    self.search(node)
                    if self.end < 0:
                        done = False
                        break
                    while self.augment(node):
                        pass
        return done

    cdef int check_signals(self) except -1 nogil:
        poll(&self.signals)
        return -1 if self.signals.interrupted else 0

    cdef void search(self, int source) noexcept nogil:
        """Find the nearest node that lacks units, and raise the prices of those nearer still."""
        cdef double* distances = self.frontier.distances
        cdef int node, place
        self.frontier.count = self.n_reached = 0
        self.horizon, self.end = INFINITY, -1
        self.arrive(source, source, 0, 0)
        while self.frontier.count and distances[self.frontier.heap[0]] < self.horizon:
            node = pop_nearest(&self.frontier)
            if distances[node] + (self.ceilings[node] - self.prices[node]) < self.horizon:
                self.horizon = distances[node] + max(self.ceilings[node] - self.prices[node], 0)
                self.end = -1
            if node == self.hub:
                self.leave_hub()
            else:
                self.leave(node)
        for place in range(self.n_reached):
            node = self.reached[place]
            self.prices[node] += max(self.horizon - distances[node], 0)
            distances[node] = INFINITY

    cdef inline void leave(self, int cluster) noexcept nogil:
        cdef const Edge* edges = self.network.edges_of(cluster)
        cdef int e
        if self.quotas[cluster] < self.most[cluster]:
            self.relax(cluster, self.hub, 0)
        for e in range(self.network.exits[cluster].count):
            self.relax(cluster, edges[e].to, edges[e].rise)

    cdef inline void leave_hub(self) noexcept nogil:
        cdef int cluster
        for cluster in range(self.hub):
            if self.quotas[cluster] > self.least[cluster]:
                self.relax(self.hub, cluster, 0)

    cdef inline void relax(self, int node, int to, double rise) noexcept nogil:
        # Only rounding can make the length of an edge negative.
        cdef double distance = self.frontier.distances[node] + max(
            rise + (self.prices[to] - self.prices[node]), 0)
        if distance < min(self.frontier.distances[to], self.horizon):
            self.arrive(node, to, rise, distance)

    cdef void arrive(self, int node, int to, double rise, double distance) noexcept nogil:
        cdef Frontier* f = &self.frontier
        self.before[to], self.rises[to] = node, rise
        if self.excess[to] < 0:
            self.horizon, self.end = distance, to
            return
        if f.distances[to] == INFINITY:
            self.reached[self.n_reached], f.places[to] = to, f.count
            self.n_reached += 1
            f.count += 1
        f.distances[to] = distance
        sift_up(f, to, f.places[to])

    cdef Py_ssize_t capacity(self, int node, int to) noexcept nogil:
        """The units that one step of the path can take, for as long as it is free."""
        cdef Edge* edge
        if to == self.hub:
            return self.most[node] - self.quotas[node]
        if node == self.hub:
            return self.quotas[to] - self.least[to]
        edge = self.network.find_edge(node, to)
        if not edge or edge.rise > self.rises[to]:
            return 0
        self.steps[to] = self.network.transfer(edge.top)[0]
        return self.network.option(self.steps[to].source).units

    cdef int augment(self, int source) except -1 nogil:
        """Send what the path can take, and say if that was any. Equal rows reuse one path."""
        cdef Py_ssize_t units = min(self.excess[source], -self.excess[self.end])
        cdef Py_ssize_t* moves = self.network.moves_of
        cdef int node, to = self.end
        while units and to != source:
            units, to = min(units, self.capacity(self.before[to], to)), self.before[to]
        if not units:
            return False
        self.excess[source] -= units
        self.excess[self.end] += units
        to = self.end
        while to != source:
            node = self.before[to]
            if to == self.hub:
                self.quotas[node] += units
            elif node == self.hub:
                self.quotas[to] -= units
            else:
                self.network.move(self.steps[to].source, self.steps[to].target, units)
                self.network.slack[self.network.option(self.steps[to].source).row] = -INFINITY
                moves[node] += 1
            to = node
        return True
