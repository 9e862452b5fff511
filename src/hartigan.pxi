# Hartigan's single-row moves, and swaps that are judged by them (after Fränti 2018).
#
# A row of weight w at squared distance c from the mean of a cluster of weight W adds
# w c W / (W + w) to the objective by joining it, and takes w c W / (W - w) off by leaving it. So a
# move can pay even where the row is nearest its own mean, which is where Lloyd's loop stops.
#
# All work is local. Rows meet only the neighbours of their cluster, and only clusters that changed,
# or border on one that did, are visited. That makes this a heuristic, which just proposes centres:
# Lloyd's loop has the last word. Each lane holds one centre and no operation is fused, so the
# proposal is the same on every instruction set.

cdef enum:
    # A visit's lanes: the cluster itself, its nearest neighbours, and the centre on trial.
    NEAR = 16
    GUEST = NEAR - 1
    NEAR_VECTORS = NEAR // DLANES
    # The first lanes of a neighbourhood, which nearly always share a border with its cluster.
    ADJACENT = 7
    # A swap takes the best of this many random clusters for each of its ends.
    TOURNAMENT = 3
    WORK_BETWEEN_SIGNALS = 100000000

# A gain or a remaining weight below this share may be rounding.
cdef double NEGLIGIBLE = 2.0 ** -30
# A neighbour borders on a cluster if one row would move to it at 1 / BORDER of the price.
cdef double BORDER = 2
# A trial is given up when this many times the gain of its last round would not save it.
cdef double HOPE = 2

ctypedef struct Cluster:
    double weight, error

ctypedef struct Place:
    int near[NEAR]
    int first        # of its rows, which are a linked list; -1 ends it
    double price     # of merging it with a neighbour
    bint queued
    bint changed     # since its last visit
    bint saved       # for undo()


cdef inline uint32_t positive_lanes(vd values) noexcept nogil:
    """Bit 2 l + 1 tells whether lane l is above zero. A NaN is not."""
    values = vd_max(values, vd_all(0))
    return differs((<vi*>&values)[0], vi_all(0)) & <uint32_t>0xaaaaaaaaU


cdef inline uint32_t lane_bit(int lane) noexcept nogil:
    return <uint32_t>2 << (2 * lane)


@cython.final
cdef class Hartigan(Worker):
    """A partition of fewer than 2^31 rows into two or more clusters, with its running means."""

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
    cdef double* panel       # a visit's [column][lane] of means, and then the lanes' weights
    cdef double* scratch
    cdef uint64_t random_state

    # The trial: what it has changed since the last commit(), and how things were.
    cdef int guest, n_touched
    cdef double change
    cdef int* touched
    cdef int* home           # by row
    cdef double* saved_means
    cdef Cluster* saved_clusters

    # Work is counted, in roughly two cycles a unit, so that no clock decides the result.
    cdef double work, budget, next_signal
    cdef bint interrupted

    def __init__(self, Rows rows, weights, int k, uint64_t seed):
        """`weights` is None or a contiguous float64 array."""
        self.rows, self.k, self.d, self.width = rows, k, rows.d, round_up(rows.d, CHUNK)
        self.weights_array, self.weights = weights, <double*>data_or_null(weights)
        self.random_state, self.neighbourhood, self.guest = seed, min(k, GUEST), -1
        self.means = <double*>self.zeros("means", 16 * self.width * k)
        self.saved_means = self.means + self.width * k
        self.clusters = <Cluster*>self.zeros("clusters", 2 * sizeof(Cluster) * k)
        self.saved_clusters = self.clusters + k
        self.places = <Place*>self.zeros("places", sizeof(Place) * k)
        self.following = <int*>self.allocate("following", 8 * rows.n)
        self.home = self.following + rows.n
        self.queue = <int*>self.allocate("queue", 8 * k)
        self.touched = self.queue + k
        self.panel = <double*>self.zeros("panel", 8 * NEAR * (self.d + 1))
        self.scratch = <double*>self.zeros("scratch", 8 * scratch_size(self.d))

    def search(self, cnp.ndarray labels, double passes):
        """The means of a partition at least as good as the int32 labels. Call it once.

        The search may do about as much work as `passes` visits to every row.
        """
        cdef cnp.ndarray means = new_array(self.width * self.k, cnp.NPY_DOUBLE)
        self.improve(<int*>data_or_null(labels), passes)
        memcpy(data_or_null(means), self.means, 8 * self.width * self.k)
        return means.reshape(self.k, self.width)[:, :self.d]

    cdef int improve(self, const int* labels, double passes) except -1:
        cdef double objective
        self.budget = INFINITY
        with nogil:
            self.gather(labels)
            objective = self.change
            self.commit()
            self.budget = self.work + passes * self.visit_work(self.rows.n)
            self.settle(INFINITY)
            self.commit()
            while self.may_go_on():
                self.try_swap(-NEGLIGIBLE * objective / self.k)
        return -1 if self.interrupted else 0

    cdef inline bint may_go_on(self) noexcept nogil:
        if self.work > self.next_signal + WORK_BETWEEN_SIGNALS and not self.interrupted:
            self.next_signal, self.interrupted = self.work, signal_raised()
        return self.work < self.budget and not self.interrupted

    cdef inline double visit_work(self, double rows) noexcept nogil:
        return rows * (8 + 2 * self.d)

    cdef inline double uniform(self) noexcept nogil:
        """The high bits of Knuth's 64-bit congruential generator."""
        self.random_state = self.random_state * 6364136223846793005ULL + 1442695040888963407ULL
        return (self.random_state >> 11) * 2.0 ** -53

    # Rows and clusters

    cdef inline double weight_of(self, int i) noexcept nogil:
        return self.weights[i] if self.weights else 1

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

    # Moves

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

    cdef inline void pack(self, int lane, int j) noexcept nogil:
        cdef Py_ssize_t column, d = self.d
        cdef const double* mean = self.mean(j)
        cdef double* panel = self.panel + lane
        for column in range(d):
            panel[column * NEAR] = mean[column]
        panel[d * NEAR] = self.clusters[j].weight

    cdef inline uint32_t pack_neighbourhood(self, int a) noexcept nogil:
        """Returns the lanes that rows may move to."""
        cdef int* near = self.places[a].near
        cdef bint has_guest = self.guest >= 0
        cdef uint32_t lanes = 0
        cdef int lane
        for lane in range(self.neighbourhood):
            self.pack(lane, near[lane])
            has_guest &= near[lane] != self.guest
            lanes |= lane_bit(lane)
        if has_guest:
            near[GUEST] = self.guest
            self.pack(GUEST, self.guest)
            lanes |= lane_bit(GUEST)
        return lanes & ~lane_bit(0)

    cdef inline void measure(self, Row row, Kind kind, vd* costs) noexcept nogil:
        cdef const vd* panel = vd_at(self.panel)
        cdef vd value, difference
        cdef Py_ssize_t column
        cdef int v
        for v in range(NEAR_VECTORS):
            costs[v] = vd_all(0)
        for column in range(self.d):
            value = vd_all(read_value(row.values, kind, column) * row.factor)
            for v in range(NEAR_VECTORS):
                difference = value - panel[column * NEAR_VECTORS + v]
                costs[v] += difference * difference

    cdef void move(self, int* link, Row row, int a, uint32_t lanes, const double* costs,
                   bint evict) noexcept nogil:
        """Move a row of cluster a to the lane where it adds least."""
        cdef const double* masses = self.panel + self.d * NEAR
        cdef double weight = self.weight_of(link[0]), rise, lowest = INFINITY
        cdef int lane, target, best = lowest_bit(lanes) // 2
        while lanes:
            lane = lowest_bit(lanes) // 2
            lanes &= lanes - 1
            rise = costs[lane] * (masses[lane] / (masses[lane] + weight))
            if rise < lowest:
                best, lowest = lane, rise
        target = self.places[a].near[best]
        self.relink(link, target)
        self.add(row, target, weight, costs[best])
        self.pack(best, target)
        if not evict:
            self.add(row, a, -weight, costs[0])
            self.pack(0, a)

    cdef uint32_t visit(self, int a, bint evict) noexcept nogil:
        """Move the rows of cluster a that gain by it, or all. Returns the bordering lanes."""
        cdef uint32_t better, bordering = 0, usable = self.pack_neighbourhood(a)
        cdef const vd* masses = vd_at(self.panel + self.d * NEAR)
        cdef int* link = &self.places[a].first
        cdef vd costs[NEAR_VECTORS]
        cdef vd closest[NEAR_VECTORS]
        cdef vd gain, rise
        cdef double weight, saving, total
        cdef int v, count = 0
        cdef Row row
        for v in range(NEAR_VECTORS):
            closest[v] = vd_all(0)
        while link[0] >= 0:
            row, weight, total = self.row(link[0]), self.weight_of(link[0]), self.clusters[a].weight
            if self.following[link[0]] >= 0:
                prefetch_row(&self.rows.table, self.following[link[0]])
            # The same code in every branch: constants let the compiler specialise.
            if row.kind == FLOAT64:
                self.measure(row, FLOAT64, costs)
            elif row.kind == FLOAT32:
                self.measure(row, FLOAT32, costs)
            else:
                self.measure(row, row.kind, costs)
            saving = 0
            if self.can_spare(a, weight):
                saving = (<double*>costs)[0] * (total / (total - weight) * (1 - NEGLIGIBLE))
            better = 0
            for v in range(NEAR_VECTORS):
                # Both sides are multiplied by W + w, which spares a division in each lane.
                gain, rise = vd_all(saving) * (masses[v] + vd_all(weight)), costs[v] * masses[v]
                better |= positive_lanes(gain - rise) << (v * LANES)
                closest[v] = vd_max(gain * vd_all(BORDER) - rise, closest[v])
            better = usable if evict else better & usable
            if better:
                self.move(link, row, a, better, <double*>costs, evict)
            else:
                link = &self.following[link[0]]
            count += 1
        for v in range(NEAR_VECTORS):
            bordering |= positive_lanes(closest[v]) << (v * LANES)
        self.work += self.visit_work(count + 6)
        return bordering & usable

    cdef void settle(self, double bar) noexcept nogil:
        """Visit clusters until no row moves, or the change has no hope of falling below `bar`."""
        cdef double before
        cdef uint32_t bordering
        cdef bint changed
        cdef int a, _visit
        while self.n_queued:
            before = self.change
            for _visit in range(self.n_queued):
                if not self.may_go_on():
                    return
                a = self.pop()
                changed, self.places[a].changed = self.places[a].changed, False
                bordering = self.visit(a, False)
                while changed and bordering:
                    self.wake(self.places[a].near[lowest_bit(bordering) // 2])
                    bordering &= bordering - 1
            if not self.change - HOPE * (before - self.change) < bar:
                return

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

    cdef int draw_cheap(self) noexcept nogil:
        cdef int j, _round, best = <int>(self.uniform() * self.k)
        for _round in range(1, TOURNAMENT):
            j = <int>(self.uniform() * self.k)
            best = j if self.places[j].price < self.places[best].price else best
        return best

    cdef int draw_costly(self) noexcept nogil:
        cdef int j, _round, best = <int>(self.uniform() * self.k)
        for _round in range(1, TOURNAMENT):
            j = <int>(self.uniform() * self.k)
            best = j if self.clusters[j].error > self.clusters[best].error else best
        return best

    cdef int* draw_row(self, int j) noexcept nogil:
        """The link to a row of cluster j, drawn in proportion to its cost; NULL if it is empty."""
        cdef int* link = &self.places[j].first
        cdef int* drawn = NULL
        cdef double remaining = self.uniform() * self.clusters[j].error
        while link[0] >= 0 and remaining >= 0:
            remaining -= self.weight_of(link[0]) * reference_cost(
                self.row(link[0]), self.mean(j), self.d, 2)
            drawn, link = link, &self.following[link[0]]
        return drawn

    cdef bint swap(self, int freed, int split) noexcept nogil:
        """Dissolve one cluster, and start it again from a row of another, if that has one spare."""
        cdef int* link
        cdef int i, j, lane, filled = 1
        self.guest = -1
        self.touch(freed)
        self.visit(freed, True)
        self.change -= self.clusters[freed].error
        self.clusters[freed] = Cluster(0, 0)
        link = self.draw_row(split)
        if not (link and self.can_spare(split, self.weight_of(link[0]))):
            return False
        i, self.guest = link[0], freed
        self.relink(link, freed)
        self.join(i, freed)
        self.add(self.row(i), split, -self.weight_of(i),
                 reference_cost(self.row(i), self.mean(split), self.d, 2))
        for lane in range(self.neighbourhood):
            j = self.places[split].near[lane]
            if j != freed and filled < self.neighbourhood:
                self.places[freed].near[filled] = j
                filled += 1
            if lane <= ADJACENT:
                self.wake(j)
        return True

    cdef void try_swap(self, double bar) noexcept nogil:
        """Keep one random swap if it changes the objective by less than `bar`."""
        cdef int split, freed = self.draw_cheap()
        cdef int near[NEAR]
        memcpy(near, self.places[freed].near, sizeof(near))
        self.work += 300
        # Far swaps mend the share of centres between regions; near ones rearrange a region.
        if self.uniform() < 0.5:
            split = self.draw_costly()
        else:
            split = near[1 + <int>(self.uniform() * min(self.neighbourhood - 1, ADJACENT))]
        if split == freed:
            return
        if self.swap(freed, split):
            self.settle(bar)
            if self.change < bar:
                self.commit()
                return
        self.undo()
        memcpy(self.places[freed].near, near, sizeof(near))
