# A partition of the rows that changes one row at a time, with running means, and can be undone.
#
# A row of weight w at squared distance c from the mean of a cluster of weight W adds
# w c W / (W + w) to the objective by joining it, and takes w c W / (W - w) off by leaving it.

cdef enum:
    # A cluster lists itself and its nearest neighbours, and keeps a place for the centre on trial.
    NEAR = 16
    GUEST = NEAR - 1

# A gain or a remaining weight below this share may be rounding.
cdef double NEGLIGIBLE = 2.0 ** -30

ctypedef struct Cluster:
    double weight, error

ctypedef struct Place:
    int near[NEAR]
    int first        # of its rows, which are a linked list; -1 ends it
    double price     # of merging it with a neighbour
    bint queued
    bint changed     # since its last visit
    bint saved       # for undo()


@cython.final
cdef class Partition:
    """Of fewer than 2^31 rows, into two or more clusters."""

    cdef Arena memory
    cdef Rows rows
    cdef object weights_array
    cdef const double* weights
    cdef Py_ssize_t d, width
    cdef int k, neighbourhood
    cdef double* means
    cdef Cluster* clusters
    cdef Place* places
    cdef int* following      # by row: the next in its cluster
    cdef int* queue          # a ring of the clusters to visit
    cdef int queue_head, n_queued
    cdef double* scratch

    # What has changed since the last commit(), and how things were.
    cdef int n_touched
    cdef double change
    cdef int* touched
    cdef int* home           # by row
    cdef double* saved_means
    cdef Cluster* saved_clusters

    # Work is counted, in roughly two cycles a unit, so that no clock decides the result.
    cdef double work, budget, work_at_poll
    cdef Signals signals

    def __init__(self, Rows rows, weights, int k):
        self.memory, self.rows, self.k, self.d = Arena(), rows, k, rows.d
        self.weights_array, self.weights = weights, doubles_in(weights, rows.n, True)
        self.width, self.neighbourhood = round_up(rows.d, CHUNK), min(k, GUEST)
        self.budget = INFINITY
        self.means = <double*>self.memory.zeros("means", 16 * self.width * k)
        self.saved_means = self.means + self.width * k
        self.clusters = <Cluster*>self.memory.zeros("clusters", 2 * sizeof(Cluster) * k)
        self.saved_clusters = self.clusters + k
        self.places = <Place*>self.memory.zeros("places", sizeof(Place) * k)
        self.following = <int*>self.memory.allocate("following", 8 * rows.n)
        self.home = self.following + rows.n
        self.queue = <int*>self.memory.allocate("queue", 8 * k)
        self.touched = self.queue + k
        self.scratch = <double*>self.memory.zeros("scratch", 8 * scratch_size(self.d))

    cdef inline bint may_go_on(self) noexcept nogil:
        if self.work > self.work_at_poll + TUNING.short_job:
            self.work_at_poll = self.work
            poll(&self.signals)
        return self.work < self.budget and not self.signals.interrupted

    cdef inline double weight_of(self, int i) noexcept nogil:
        return weight_at(self.weights, i)

    cdef inline Row row(self, int i) noexcept nogil:
        return fetch(&self.rows.table, i, self.scratch)

    cdef inline double* mean(self, int j) noexcept nogil:
        return self.means + j * self.width

    cdef inline bint can_spare(self, int j, double weight) noexcept nogil:
        return self.clusters[j].weight - weight > NEGLIGIBLE * self.clusters[j].weight

    cdef inline void link(self, int i, int j) noexcept nogil:
        self.following[i], self.places[j].first = self.places[j].first, i

    cdef inline void relink(self, int* link, int j) noexcept nogil:
        """Move the row that `link` points at to the list of cluster j."""
        cdef int i = link[0]
        link[0] = self.following[i]
        self.link(i, j)

    cdef inline void add(self, Row row, int j, double weight, double cost) noexcept nogil:
        """Count a row, at this cost from the mean, in cluster j. A negative weight takes it out."""
        cdef Cluster* cluster = &self.clusters[j]
        cdef double share = weight / (cluster.weight + weight)
        cdef double rise = cost * (cluster.weight * share)
        cdef vd* mean = vd_at(self.mean(j))
        cdef Py_ssize_t part
        self.touch(j)
        for part in range(self.width // DLANES):
            mean[part] += (read_vector(row, part * DLANES, self.d) - mean[part]) * vd_all(share)
        cluster.weight += weight
        cluster.error += rise
        self.change += rise
        self.work += 30 + 2 * self.d

    cdef inline void join(self, int i, int j) noexcept nogil:
        cdef Row row = self.row(i)
        self.touch(j)
        if self.clusters[j].weight == 0:
            widen_row(row, self.d, self.mean(j))
        self.add(row, j, self.weight_of(i), reference_cost(row, self.mean(j), self.d, 2))

    cdef void gather(self, const int* labels) noexcept nogil:
        cdef int i, j
        for j in range(self.k):
            self.places[j].first = -1
            self.touch(j)
        for i in range(self.rows.n - 1, -1, -1):
            if self.weight_of(i) > 0 and self.may_go_on():
                self.link(i, labels[i])
                self.join(i, labels[i])

    cdef void find_neighbours(self, int a) noexcept nogil:
        cdef double gaps[NEAR]
        cdef int* near = self.places[a].near
        cdef Row mean = Row(<char*>self.mean(a), FLOAT64, 1)
        cdef int j, lane, count = 1
        cdef double gap, price = INFINITY, weight = self.clusters[a].weight, other
        near[0], gaps[0] = a, -1
        for j in range(self.k):
            gap = reference_cost(mean, self.mean(j), self.d, 2)
            if j == a or (count == GUEST and not gap < gaps[GUEST - 1]):
                continue
            lane = count
            while gap < gaps[lane - 1]:
                near[lane], gaps[lane] = near[lane - 1], gaps[lane - 1]
                lane -= 1
            near[lane], gaps[lane] = j, gap
            count = min(count + 1, GUEST)
        for lane in range(1, count):
            other = self.clusters[near[lane]].weight
            price = min(price, gaps[lane] * weight * (other / (weight + other)))
        self.places[a].price = price
        self.work += 500 + self.k * (6 + self.d / 4.0)

    # The clusters to visit

    cdef inline void wake(self, int j) noexcept nogil:
        cdef int at = self.queue_head + self.n_queued
        if not self.places[j].queued:
            self.places[j].queued = True
            self.queue[at if at < self.k else at - self.k] = j
            self.n_queued += 1

    cdef inline int pop(self) noexcept nogil:
        cdef int j = self.queue[self.queue_head]
        self.queue_head = self.queue_head + 1 if self.queue_head + 1 < self.k else 0
        self.n_queued -= 1
        self.places[j].queued = False
        return j

    # Trials

    cdef inline void touch(self, int j) noexcept nogil:
        """Call it before cluster j changes."""
        if not self.places[j].saved:
            self.places[j].saved, self.saved_clusters[j] = True, self.clusters[j]
            memcpy(self.saved_means + j * self.width, self.mean(j), 8 * self.width)
            self.touched[self.n_touched] = j
            self.n_touched += 1
        self.places[j].changed = True
        self.wake(j)

    cdef void commit(self) noexcept nogil:
        cdef int t, i, j
        for t in range(self.n_touched):
            if not self.may_go_on():
                return
            j = self.touched[t]
            self.places[j].saved, i = False, self.places[j].first
            while i >= 0:
                self.home[i], i = j, self.following[i]
            self.find_neighbours(j)
        self.n_touched, self.change = 0, 0

    cdef void undo(self) noexcept nogil:
        cdef int t, j
        cdef int* link
        for t in range(self.n_touched):
            j = self.touched[t]
            self.places[j].saved = self.places[j].changed = False
            self.clusters[j] = self.saved_clusters[j]
            memcpy(self.mean(j), self.saved_means + j * self.width, 8 * self.width)
            link = &self.places[j].first
            while link[0] >= 0:
                if self.home[link[0]] == j:
                    link = &self.following[link[0]]
                else:
                    self.relink(link, self.home[link[0]])
        while self.n_queued:
            self.pop()
        self.n_touched, self.change = 0, 0
