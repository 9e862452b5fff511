# A short list of near centres for each row, and sweeps in which rows move along their lists.
#
# The centres are grouped into cells. Rows are sorted so that a tile holds neighbours, and each
# votes for a few cells: at first its nearest, and later those of the centres on its list. The tile
# meets the centres of the cells that it has voted for.
#
# A sweep moves rows by Hartigan's prices (see partition.pxi), all at once. It measures a pair only
# where an estimate says that the row might move. That is a heuristic; but the estimates come from
# reference costs by unfused arithmetic, so every build makes the same moves.

cdef enum:
    SWEEP_BLOCK = 1024
    SWEEP_BATCH = 64
    LONGEST_LIST = 16

ctypedef struct Listed:
    # The distance is in units of `scale`, as of its last measurement. The centre's drift at that
    # time is added for a rival, and taken away for the row's own centre, which stands first.
    float mark
    int center

ctypedef struct Standing:
    double drift    # the length of a centre's path, times the share of it that a row is apt to feel
    double mass


cdef inline double uniform_at(uint64_t seed, uint64_t place) noexcept nogil:
    """A draw that needs no state: a round of multiplying and folding the bits."""
    cdef uint64_t bits = (seed + place) * 0x9e3779b97f4a7c15ULL
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93ULL
    return (bits >> 11) * 2.0 ** -53


@cython.final
cdef class ShortLists:
    """For fewer than 2^31 dense rows, under a metric with means."""

    cdef Arena memory
    cdef Team team
    cdef Screen screen
    cdef ExactCosts exact
    cdef Ranker ranker
    cdef readonly cnp.ndarray labels
    cdef int* label_of
    cdef object weights_array
    cdef const double* weights
    cdef Py_ssize_t n, k
    cdef int m
    cdef bint labelled
    cdef double scale
    cdef int* order           # the row at each position
    cdef Listed* lists        # [position][m]
    cdef Standing* standings

    # For the tasks of renew(),
    cdef Members cells
    cdef const int* probes
    cdef int n_probes, n_cells, most_met
    cdef int* scratch
    cdef Py_ssize_t scratch_ints, block
    # sweep(),
    cdef uint64_t seed
    cdef double share
    # and those that report by row.
    cdef int* reported
    cdef double* own_costs
    cdef double* rival_costs

    def __init__(self, Screen screen, ExactCosts exact, weights, int m, double typical_distance):
        self.memory, self.team, self.screen, self.exact = Arena(), screen.team, screen, exact
        self.n, self.m, self.scale = exact.rows.n, m, scale_for(typical_distance, 2)
        if not (1 < m <= LONGEST_LIST and self.n < 1LL << 31 and screen.takes_lists):
            raise ValueError("These rows cannot have short lists.")
        self.weights_array, self.weights = weights, doubles_in(weights, self.n, True)
        self.labels, self.ranker = new_array(self.n, cnp.NPY_INT32), Ranker(screen, m)
        self.label_of = ints_out(self.labels, self.n)
        self.order = <int*>self.memory.allocate("order", 4 * self.n)
        self.lists = <Listed*>self.memory.allocate("lists", self.n * m * sizeof(Listed))

    # Making the lists

    def renew(self, cnp.ndarray centers, cell_of, int n_cells, probes, keys, Py_ssize_t n_keys,
              int most_met):
        """List each row's nearest centres among those that it meets, and label it with the first.

        `cell_of` has each centre's cell, and `probes` the cells that each row votes for; the first
        is always met, and the others up to about `most_met` centres. Rows are sorted by `keys`.
        """
        cdef Py_ssize_t i, k = len(centers)
        self.k, self.n_probes, self.n_cells, self.most_met = k, probes.shape[1], n_cells, most_met
        self.probes = ints_in(probes, self.n * self.n_probes)
        self.cells = group_rows(self.team, ints_in(cell_of, k), NULL, k, n_cells, NULL)
        self.standings = <Standing*>self.memory.zeros("standings", k * sizeof(Standing))
        self.scratch_ints = round_up(k + n_cells + TILE * (self.n_probes + 2), TILE)
        self.scratch = <int*>self.memory.zeros("scratch", 4 * self.team.threads * self.scratch_ints)
        rows = group_rows(self.team, ints_in(keys, self.n), NULL, self.n, n_keys, NULL)
        for i in range(self.n):
            self.order[i] = rows.rows[i]
        self.exact.set_centers(centers)
        self.screen.adapt(2)
        self.screen.set_centers(self.exact)
        self.block = self.team.rows_per_task(self.n, k * self.screen.reference_cycles() / 4, 1024)
        self.screen.begin_pass(BY_ROW)
        self.team.run(self, <Task>ShortLists.list_block, pieces(self.n, self.block),
                      self.n * self.m * self.screen.reference_cycles())
        self.screen.end_pass()
        self.exact.check()
        self.labelled = True

    def listed_cells(self, cell_of):
        """For each row, the cell of each centre on its list, its own first."""
        probes = new_array(self.n * self.m, cnp.NPY_INT32)
        self.reported, self.probes = ints_out(probes, self.n * self.m), ints_in(cell_of, self.k)
        self.team.run(self, <Task>ShortLists.cells_block, pieces(self.n, SWEEP_BLOCK),
                      2 * self.n * self.m)
        return probes.reshape(self.n, self.m)

    cdef void cells_block(self, Py_ssize_t block, int thread) noexcept nogil:
        cdef Py_ssize_t at, s, m = self.m
        for at in range(block * SWEEP_BLOCK, min((block + 1) * SWEEP_BLOCK, self.n)):
            for s in range(m):
                self.reported[self.order[at] * m + s] = self.probes[self.lists[at * m + s].center]

    cdef int choose_centers(self, const Tile* t, int* out) noexcept nogil:
        """List the centres of the tile's cells: first every row's nearest, then by their votes."""
        cdef int* votes = out + self.k + TILE
        cdef int* voted = votes + self.n_cells
        cdef int lane, probe, cell, at, n_voted = 0, count = 0
        cdef Py_ssize_t member
        for lane in range(t.count):
            for probe in range(self.n_probes):
                cell = self.probes[<Py_ssize_t>t.offsets[lane] * self.n_probes + probe]
                voted[n_voted] = cell
                n_voted += votes[cell] == 0
                votes[cell] += 1 if probe else TILE * self.n_probes
        for at in range(1, n_voted):
            cell = voted[at]
            while at and (votes[voted[at - 1]] < votes[cell] or (
                    votes[voted[at - 1]] == votes[cell] and voted[at - 1] > cell)):
                voted[at] = voted[at - 1]
                at -= 1
            voted[at] = cell
        for at in range(n_voted):
            cell = voted[at]
            if count < self.most_met or votes[cell] >= TILE * self.n_probes:
                for member in range(self.cells.starts[cell], self.cells.starts[cell + 1]):
                    out[count] = self.cells.rows[member]
                    count += 1
            votes[cell] = 0
        return count

    cdef void list_block(self, Py_ssize_t block, int thread) noexcept nogil:
        cdef Py_ssize_t at = block * self.block, stop = min(at + self.block, self.n)
        cdef int* centers = self.scratch + thread * self.scratch_ints
        cdef Tile* t = self.screen.open(0, thread)
        cdef int lane, count
        while at < stop:
            self.screen.load(t, self.order + at, stop - at)
            count = self.choose_centers(t, centers)
            if count < self.m:
                self.ranker.rank(t, self.screen.all_centers, self.k)
            else:
                self.ranker.rank(t, centers, count)
            for lane in range(t.count):
                self.write_list(t, lane, self.lists + (at + lane) * self.m)
            at += TILE

    cdef inline void write_list(self, Tile* t, int lane, Listed* out) noexcept nogil:
        cdef Neighbor* found = self.ranker.nearest(t, lane)
        cdef int s, best = 0, i = t.offsets[lane], old = self.label_of[i]
        cdef bint missed = self.labelled
        for s in range(self.m):
            missed &= found[s].center != old
        if missed:    # the row must not lose its centre to a cell that it has not met
            self.ranker.offer(t, lane, Neighbor(self.exact.cost(i, old, t.thread), old))
        for s in range(self.m):
            out[s] = Listed(sqrt(found[s].cost) * self.scale, found[s].center)
            best = s if self.ranker.precedes(t, lane, found[s], found[best]) else best
        out[0], out[best] = out[best], out[0]
        self.label_of[i] = out[0].center

    # Using them. The order within a list varies with the build, so ties go by the centres' numbers.

    cdef int follow(self, cnp.ndarray centers, masses, double felt) except -1:
        cdef const double* mass = doubles_in(masses, self.k)
        cdef Py_ssize_t j
        self.exact.set_centers(centers)
        if self.exact.k != self.k:
            raise ValueError("The lists are for another number of centres.")
        for j in range(self.k):
            self.standings[j].drift += felt * self.scale * self.exact.moves[j]
            self.standings[j].mass = mass[j]
        return 0

    def sweep(self, cnp.ndarray centers, masses, uint64_t seed, double share, double felt):
        """Let a random `share` of the rows move. `felt` is the share of a centre's move that is
        taken to change a distance: at 1, no move is missed."""
        self.follow(centers, masses, felt)
        self.seed, self.share = seed, share
        self.team.run(self, <Task>ShortLists.sweep_block, pieces(self.n, SWEEP_BLOCK),
                      self.n * self.screen.reference_cycles())
        self.exact.check()

    cdef inline double leaving_price(self, int j, double weight) noexcept nogil:
        """As a multiple of the cost; 0 where the cluster cannot spare the row."""
        cdef double mass = self.standings[j].mass
        return mass / (mass - weight) if mass - weight > NEGLIGIBLE * mass else 0

    cdef void sweep_block(self, Py_ssize_t block, int thread) noexcept nogil:
        cdef int rows[SWEEP_BATCH * LONGEST_LIST]
        cdef int centers[SWEEP_BATCH * LONGEST_LIST]
        cdef double costs[SWEEP_BATCH * LONGEST_LIST]
        cdef Listed* entries[SWEEP_BATCH * LONGEST_LIST]
        cdef int ends[SWEEP_BATCH]
        cdef Py_ssize_t at = block * SWEEP_BLOCK, stop = min(at + SWEEP_BLOCK, self.n)
        cdef const Standing* standings = self.standings
        cdef Standing rival
        cdef Listed* listed
        cdef double weight, bar, near
        cdef int i, s, count, first, doubtful, m = self.m
        while at < stop:
            count = doubtful = 0
            while at < stop and doubtful < SWEEP_BATCH:
                listed, i, first = self.lists + at * m, self.order[at], count
                at += 1
                if uniform_at(self.seed, i) >= self.share:
                    continue
                weight = weight_at(self.weights, i)
                near = listed[0].mark + standings[listed[0].center].drift
                bar = near * near * self.leaving_price(listed[0].center, weight)
                entries[count] = listed
                count += 1
                for s in range(1, m):
                    rival = standings[listed[s].center]
                    near = max(listed[s].mark - rival.drift, 0)
                    entries[count] = listed + s
                    count += near * near * rival.mass < bar * (rival.mass + weight)
                count -= count == first + 1
                for s in range(first, count):
                    rows[s], centers[s] = i, entries[s].center
                ends[doubtful] = count
                doubtful += count > first
            self.exact.measure(0, rows, count, centers, 0, costs, thread)
            first = 0
            for s in range(doubtful):
                self.move_row(rows[first], entries + first, costs + first, ends[s] - first)
                first = ends[s]

    cdef inline void move_row(self, int i, Listed** entries, const double* costs,
                              int count) noexcept nogil:
        """`entries` are the row's own centre and some rivals, with their new costs."""
        cdef double mass, drift, price, weight = weight_at(self.weights, i)
        cdef double lowest = costs[0] * self.leaving_price(entries[0].center, weight)
        cdef int s, best = 0
        for s in range(1, count):
            mass = max(self.standings[entries[s].center].mass, weight)
            price = costs[s] * (mass / (mass + weight))
            if price < lowest or (
                    price == lowest and best and entries[s].center < entries[best].center):
                best, lowest = s, price
        for s in range(count):
            drift = self.standings[entries[s].center].drift
            entries[s].mark = sqrt(costs[s]) * self.scale + (-drift if s == best else drift)
        entries[0][0], entries[best][0] = entries[best][0], entries[0][0]
        self.label_of[i] = entries[0].center

    def runners_up(self):
        """Each row's reference cost; the centre that seems its next best; and its cost there."""
        rivals = new_array(self.n, cnp.NPY_INT32)
        own, costs = new_array(self.n, cnp.NPY_DOUBLE), new_array(self.n, cnp.NPY_DOUBLE)
        self.reported, self.rival_costs = ints_out(rivals, self.n), doubles_out(costs, self.n)
        self.own_costs = doubles_out(own, self.n)
        self.team.run(self, <Task>ShortLists.runners_block, pieces(self.n, SWEEP_BLOCK),
                      self.n * self.screen.reference_cycles())
        return own, rivals, costs

    cdef void runners_block(self, Py_ssize_t block, int thread) noexcept nogil:
        cdef int rows[2 * SWEEP_BLOCK]
        cdef int centers[2 * SWEEP_BLOCK]
        cdef double costs[2 * SWEEP_BLOCK]
        cdef const Listed* listed = self.lists + block * SWEEP_BLOCK * self.m
        cdef int r, s, rival, count = min(SWEEP_BLOCK, self.n - block * SWEEP_BLOCK)
        cdef double near, nearest
        for r in range(count):
            rival, nearest = self.k, INFINITY
            for s in range(1, self.m):
                near = listed[s].mark - self.standings[listed[s].center].drift
                near = near if near < 1e300 else 1e300
                if near < nearest or (near == nearest and listed[s].center < rival):
                    rival, nearest = listed[s].center, near
            rows[2 * r] = rows[2 * r + 1] = self.order[block * SWEEP_BLOCK + r]
            centers[2 * r], centers[2 * r + 1] = listed[0].center, rival
            listed += self.m
        self.exact.measure(0, rows, 2 * count, centers, 0, costs, thread)
        for r in range(0, 2 * count, 2):
            self.own_costs[rows[r]], self.rival_costs[rows[r]] = costs[r], costs[r + 1]
            self.reported[rows[r]] = centers[r + 1]
