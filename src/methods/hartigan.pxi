# Hartigan's single-row moves. By the prices in partition.pxi, a move can pay even where the row is
# nearest its own mean, which is where Lloyd's loop stops.
#
# Rows meet only the neighbours of their cluster, and only clusters that changed, or border on one
# that did, are visited. Each lane holds one neighbour and no operation is fused, so the moves are
# the same on every instruction set.

cdef enum:
    NEAR_VECTORS = NEAR // DLANES

# A neighbour borders on a cluster if one row would move to it at 1 / BORDER of the price.
cdef double BORDER = 2
# A trial is given up when this many times the gain of its last round would not save it.
cdef double HOPE = 2


cdef inline uint32_t lane_bit(int lane) noexcept nogil:
    return <uint32_t>2 << (2 * lane)


@cython.final
cdef class RowMoves:
    cdef Partition parts
    cdef double* panel    # a visit's [column][lane] of means, and then the lanes' weights
    cdef int guest        # a centre on trial, which every visit meets too; or -1

    def __init__(self, Partition parts):
        self.parts, self.guest = parts, -1
        self.panel = <double*>parts.memory.zeros("panel", 8 * NEAR * (parts.d + 1))

    cdef inline double visit_work(self, double rows) noexcept nogil:
        return rows * (8 + 2 * self.parts.d)

    cdef inline void pack(self, int lane, int j) noexcept nogil:
        cdef Py_ssize_t column, d = self.parts.d
        cdef const double* mean = self.parts.mean(j)
        cdef double* panel = self.panel + lane
        for column in range(d):
            panel[column * NEAR] = mean[column]
        panel[d * NEAR] = self.parts.clusters[j].weight

    cdef inline uint32_t pack_neighbourhood(self, int a) noexcept nogil:
        """Returns the lanes that rows may move to."""
        cdef int* near = self.parts.places[a].near
        cdef bint has_guest = self.guest >= 0
        cdef uint32_t lanes = 0
        cdef int lane
        for lane in range(self.parts.neighbourhood):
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
        for column in range(self.parts.d):
            value = vd_all(read_value(row.values, kind, column) * row.factor)
            for v in range(NEAR_VECTORS):
                difference = value - panel[column * NEAR_VECTORS + v]
                costs[v] += difference * difference

    cdef void move(self, int* link, Row row, int a, uint32_t lanes, const double* costs,
                   bint evict) noexcept nogil:
        """Move a row of cluster a to the lane where it adds least."""
        cdef const double* masses = self.panel + self.parts.d * NEAR
        cdef double weight = self.parts.weight_of(link[0]), rise, lowest = INFINITY
        cdef int lane, target, best = lowest_bit(lanes) // 2
        while lanes:
            lane = lowest_bit(lanes) // 2
            lanes &= lanes - 1
            rise = costs[lane] * (masses[lane] / (masses[lane] + weight))
            if rise < lowest:
                best, lowest = lane, rise
        target = self.parts.places[a].near[best]
        self.parts.relink(link, target)
        self.parts.add(row, target, weight, costs[best])
        self.pack(best, target)
        if not evict:
            self.parts.add(row, a, -weight, costs[0])
            self.pack(0, a)

    cdef uint32_t visit(self, int a, bint evict) noexcept nogil:
        """Move the rows of cluster a that gain by it, or all. Returns the bordering lanes."""
        cdef uint32_t better, bordering = 0, usable = self.pack_neighbourhood(a)
        cdef const vd* masses = vd_at(self.panel + self.parts.d * NEAR)
        cdef int* link = &self.parts.places[a].first
        cdef vd costs[NEAR_VECTORS]
        cdef vd closest[NEAR_VECTORS]
        cdef vd gain, rise
        cdef double weight, saving, total
        cdef int v, count = 0
        cdef Row row
        for v in range(NEAR_VECTORS):
            closest[v] = vd_all(0)
        while link[0] >= 0:
            row, weight = self.parts.row(link[0]), self.parts.weight_of(link[0])
            total = self.parts.clusters[a].weight
            if self.parts.following[link[0]] >= 0:
                prefetch_row(&self.parts.rows.table, self.parts.following[link[0]])
            # The same code in every branch: constants let the compiler specialise.
            if row.kind == FLOAT64:
                self.measure(row, FLOAT64, costs)
            elif row.kind == FLOAT32:
                self.measure(row, FLOAT32, costs)
            else:
                self.measure(row, row.kind, costs)
            saving = 0
            if self.parts.can_spare(a, weight):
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
                link = &self.parts.following[link[0]]
            count += 1
        for v in range(NEAR_VECTORS):
            bordering |= positive_lanes(closest[v]) << (v * LANES)
        self.parts.work += self.visit_work(count + 6)
        return bordering & usable

    cdef void settle(self, double bar) noexcept nogil:
        """Visit clusters until no row moves, or the change has no hope of falling below `bar`."""
        cdef double before
        cdef uint32_t bordering
        cdef bint changed
        cdef int a, _visit
        while self.parts.n_queued:
            before = self.parts.change
            for _visit in range(self.parts.n_queued):
                if not self.parts.may_go_on():
                    return
                a = self.parts.pop()
                changed, self.parts.places[a].changed = self.parts.places[a].changed, False
                bordering = self.visit(a, False)
                while changed and bordering:
                    self.parts.wake(self.parts.places[a].near[lowest_bit(bordering) // 2])
                    bordering &= bordering - 1
            if not self.parts.change - HOPE * (before - self.parts.change) < bar:
                return
