# Random swaps of centres, each judged by Hartigan's moves around it (after Fränti 2018). This is a
# heuristic, which only proposes centres: Lloyd's loop has the last word.

cdef enum:
    # The first lanes of a neighbourhood, which nearly always share a border with its cluster.
    ADJACENT = 7
    # A swap takes the best of this many random clusters for each of its ends.
    TOURNAMENT = 3


def search_locally(Rows rows, weights, labels, int k, uint64_t seed, double passes):
    """The means of a partition at least as good as the labels.

    The search may do about as much work as `passes` visits to every row.
    """
    cdef Partition parts = Partition(rows, weights, k)
    cdef Swaps swaps = Swaps(parts, seed)
    cdef const int* label_of = ints_in(labels, rows.n)
    means = new_array(parts.width * k, cnp.NPY_DOUBLE)
    swaps.improve(label_of, passes)
    memcpy(doubles_out(means, parts.width * k), parts.means, 8 * parts.width * k)
    return means.reshape(k, parts.width)[:, :rows.d]


@cython.final
cdef class Swaps:
    cdef Partition parts
    cdef RowMoves moves
    cdef uint64_t random_state

    def __init__(self, Partition parts, uint64_t seed):
        self.parts, self.moves, self.random_state = parts, RowMoves(parts), seed

    cdef int improve(self, const int* labels, double passes) except -1:
        cdef Partition parts = self.parts
        cdef double objective
        with nogil:
            parts.gather(labels)
            objective = parts.change
            parts.commit()
            parts.budget = parts.work + passes * self.moves.visit_work(parts.rows.n)
            self.moves.settle(INFINITY)
            parts.commit()
            while parts.may_go_on():
                self.try_swap(-NEGLIGIBLE * objective / parts.k)
        return -1 if parts.signals.interrupted else 0

    cdef inline double uniform(self) noexcept nogil:
        """The high bits of Knuth's 64-bit congruential generator."""
        self.random_state = self.random_state * 6364136223846793005ULL + 1442695040888963407ULL
        return (self.random_state >> 11) * 2.0 ** -53

    cdef int draw_cheap(self) noexcept nogil:
        cdef int j, _round, best = <int>(self.uniform() * self.parts.k)
        for _round in range(1, TOURNAMENT):
            j = <int>(self.uniform() * self.parts.k)
            best = j if self.parts.places[j].price < self.parts.places[best].price else best
        return best

    cdef int draw_costly(self) noexcept nogil:
        cdef int j, _round, best = <int>(self.uniform() * self.parts.k)
        for _round in range(1, TOURNAMENT):
            j = <int>(self.uniform() * self.parts.k)
            best = j if self.parts.clusters[j].error > self.parts.clusters[best].error else best
        return best

    cdef int* draw_row(self, int j) noexcept nogil:
        """The link to a row of cluster j, drawn in proportion to its cost; NULL if it is empty."""
        cdef int* link = &self.parts.places[j].first
        cdef int* drawn = NULL
        cdef double remaining = self.uniform() * self.parts.clusters[j].error
        while link[0] >= 0 and remaining >= 0:
            remaining -= self.parts.weight_of(link[0]) * reference_cost(
                self.parts.row(link[0]), self.parts.mean(j), self.parts.d, 2)
            drawn, link = link, &self.parts.following[link[0]]
        return drawn

    cdef bint swap(self, int freed, int split) noexcept nogil:
        """Dissolve one cluster, and start it again from a row of another, if that has one spare."""
        cdef int* link
        cdef int i, j, lane, filled = 1
        self.moves.guest = -1
        self.parts.touch(freed)
        self.moves.visit(freed, True)
        self.parts.change -= self.parts.clusters[freed].error
        self.parts.clusters[freed] = Cluster(0, 0)
        link = self.draw_row(split)
        if not (link and self.parts.can_spare(split, self.parts.weight_of(link[0]))):
            return False
        i, self.moves.guest = link[0], freed
        self.parts.relink(link, freed)
        self.parts.join(i, freed)
        self.parts.add(self.parts.row(i), split, -self.parts.weight_of(i),
                       reference_cost(self.parts.row(i), self.parts.mean(split), self.parts.d, 2))
        for lane in range(self.parts.neighbourhood):
            j = self.parts.places[split].near[lane]
            if j != freed and filled < self.parts.neighbourhood:
                self.parts.places[freed].near[filled] = j
                filled += 1
            if lane <= ADJACENT:
                self.parts.wake(j)
        return True

    cdef void try_swap(self, double bar) noexcept nogil:
        """Keep one random swap if it changes the objective by less than `bar`."""
        cdef int split, freed = self.draw_cheap()
        cdef int near[NEAR]
        memcpy(near, self.parts.places[freed].near, sizeof(near))
        self.parts.work += 300
        # Far swaps mend the share of centres between regions; near ones rearrange a region.
        if self.uniform() < 0.5:
            split = self.draw_costly()
        else:
            split = near[1 + <int>(self.uniform() * min(self.parts.neighbourhood - 1, ADJACENT))]
        if split == freed:
            return
        if self.swap(freed, split):
            self.moves.settle(bar)
            if self.parts.change < bar:
                self.parts.commit()
                return
        self.parts.undo()
        memcpy(self.parts.places[freed].near, near, sizeof(near))
