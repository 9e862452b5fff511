# The best cuts of sorted values into any number of clusters, where each cluster pays a penalty.
#
# Cut i lies before value i, and best(i) = min over j < i of best(j) + cost(j, i) + penalty. The
# cost obeys the quadrangle inequality, so a later cut that beats an earlier one for some i beats it
# for all later i too (Wilber 1988; Grønlund et al. 2017).
#
# The cuts up to `front` are settled, and those of them that may still win are the candidates. A
# step guesses that the next few cuts all follow a candidate, and not one another. Under that guess
# the winners rise with i, so divide and conquer finds them. The step then checks the guess, and
# keeps the new cuts up to the first one that would rather follow another new cut. It settles or
# retires about as many cuts as it had candidates, so the time is O(n log n).
#
# There are no prefix sums, whose differences would cancel. Spans are only ever joined, by sums,
# products and quotients of positive numbers. So whatever the values and weights, a cost over m
# values has a relative error of O(m) roundings.

ctypedef struct Span:
    # Consecutive values, grown from a fixed end.
    double weight, cost
    double from_fixed, from_moving    # the distances from the two ends to the mean


cdef inline void extend(Span* span, double gap, double weight) noexcept nogil:
    """Add a value that lies `gap` beyond the moving end."""
    cdef double distance = span.from_moving + gap, total = span.weight + weight
    cdef double kept = span.weight / total
    span.from_fixed += distance * (weight / total)
    span.from_moving = distance * kept
    span.cost += distance * (weight * kept) * distance
    span.weight = total


cdef inline vd joining_cost(vd weight, vd other, vd distance) noexcept nogil:
    """What two spans, whose means are this far apart, cost together beyond their own costs."""
    return distance * (weight * (other / (weight + other))) * distance


@cython.final
cdef class Segmenter:
    cdef Arena memory
    cdef Team team
    cdef int thread
    cdef const double* values
    cdef const double* weights
    cdef int* previous           # by cut: the cut before it on its best path
    cdef int n, oldest, front    # the candidates are oldest to front
    cdef double penalty, ceiling

    # By cut, about the span between it and `front`.
    cdef double* total     # a candidate's best() plus the cost; a new cut's cost, and then best()
    cdef double* mass
    cdef double* reach     # from the mean to the value after `front`

    def __init__(self, Py_ssize_t n, Team team, int thread):
        """For up to n values, under 2^31, within a task on this thread."""
        self.memory, self.team, self.thread = Arena(), team, thread
        # Not one block: these fit the holes that earlier work has left in the heap.
        self.total = <double*>self.memory.zeros("total", 8 * (n + CHUNK))
        self.mass = <double*>self.memory.zeros("mass", 8 * (n + CHUNK))
        self.reach = <double*>self.memory.zeros("reach", 8 * (n + CHUNK))
        self.previous = <int*>self.memory.allocate("previous", 4 * (n + 1))

    cdef inline void load(self, const double* values, const double* weights, int n) noexcept nogil:
        """Distinct, ascending values, and their positive weights."""
        self.values, self.weights, self.n = values, weights, n

    cdef int cut(self, double penalty, double ceiling, int* cuts, double* cost) noexcept nogil:
        """Write the best cuts, from 0 to n, and their cost without the penalties. Returns the
        number of clusters, or 0 after a signal.

        No cluster of the answer may cost over `ceiling`. Costlier ones are never compared, since
        the rounding of a fill value's cost would hide everything else.
        """
        cdef int j, looked = 0, count = 0, i = self.n
        self.penalty, self.ceiling = penalty, ceiling
        self.oldest = self.front = 0
        self.set_cut(0, 0, 0, 0)
        while self.front < self.n:
            self.step()
            if self.front - looked > 16 * SUM_BLOCK:
                looked = self.front
                if self.team.must_stop(self.thread):
                    return 0
        while i:
            i, count = self.previous[i], count + 1
        cuts[count], cost[0] = self.n, 0
        for j in range(count, 0, -1):
            cuts[j - 1] = self.previous[cuts[j]]
            cost[0] += self.cost(cuts[j - 1], cuts[j])
        return count

    cdef inline void set_cut(self, int i, double total, double mass, double reach) noexcept nogil:
        self.total[i], self.mass[i], self.reach[i] = total, mass, reach

    cdef double cost(self, int first, int stop) noexcept nogil:
        cdef Span span = Span(self.weights[first], 0, 0, 0)
        cdef int i
        for i in range(first + 1, stop):
            extend(&span, self.values[i] - self.values[i - 1], self.weights[i])
        return span.cost

    cdef void step(self) noexcept nogil:
        cdef int front = self.front, good, bad, middle
        # For fewer new cuts than the last cluster has values, the guess usually holds.
        cdef int wanted = front + min((front - self.oldest) // 4 * 3 + 2, self.n - front)
        cdef int last = self.open_cuts(wanted)
        self.solve(front + 1, last, self.oldest, front)
        good = last
        if self.prefers_new(last):
            good, bad = front + 1, last
            while bad - good > 1:
                middle = good + (bad - good) // 2
                if self.prefers_new(middle):
                    bad = middle
                else:
                    good = middle
        # Once a cut has preferred a new one, no later cut can follow an old candidate.
        self.oldest = self.previous[good] if good == wanted else front + 1
        self.front = good
        if good < self.n:
            self.make_candidates(front)

    cdef int open_cuts(self, int wanted) noexcept nogil:
        """Measure the spans of new cuts, as far as the ceiling allows. Returns the last."""
        cdef int i = self.front
        cdef Span span = Span(self.weights[i], 0, 0, 0)
        while span.cost <= self.ceiling:
            i += 1
            self.set_cut(i, span.cost, span.weight, span.from_fixed)
            if i == wanted:
                break
            extend(&span, self.values[i] - self.values[i - 1], self.weights[i])
        return i

    cdef inline vd offers(self, int i, int j) noexcept nogil:
        """What the candidates from j on offer the new cut i, without its own cost."""
        return vd_at(self.total + j)[0] + joining_cost(
            vd_all(self.mass[i]), vd_at(self.mass + j)[0],
            vd_at(self.reach + j)[0] + vd_all(self.reach[i]))

    cdef inline int choose(self, int i, int oldest, int newest) noexcept nogil:
        """Give cut i the best of these candidates: the newest among equals, in any lane."""
        cdef vd offers, savings = vd_all(-INFINITY)
        cdef double offer, bar = INFINITY, lowest = INFINITY
        cdef int j, v, lane, winner = newest, vectors = (newest - oldest) // DLANES
        # In a long range, a first pass finds an offer to beat, so that few vectors are opened.
        if vectors > 2:
            for v in range(vectors):
                savings = vd_max(vd_all(0) - self.offers(i, oldest + v * DLANES), savings)
            for lane in range(DLANES):
                bar = min(bar, -(<double*>&savings)[lane])
        for v in range(vectors + 1):
            j = oldest + v * DLANES
            offers = self.offers(i, j)
            if vectors > 2 and count_bits(positive_lanes(offers - vd_all(bar))) == DLANES:
                continue
            for lane in range(min(DLANES, newest - j + 1)):
                offer = (<double*>&offers)[lane]
                winner = j + lane if offer <= lowest else winner
                lowest = offer if offer <= lowest else lowest
        self.total[i], self.previous[i] = lowest + self.total[i] + self.penalty, winner
        return winner

    cdef void solve(self, int first, int last, int oldest, int newest) noexcept nogil:
        """Find best() for the new cuts first to last, among the candidates oldest to newest."""
        cdef int i, winner
        while first <= last:
            i = first + (last - first) // 2
            winner = self.choose(i, oldest, newest)
            if first < i:
                self.solve(first, i - 1, oldest, winner)
            first, oldest = i + 1, winner

    cdef bint prefers_new(self, int i) noexcept nogil:
        """Whether a new cut before i beats the candidate that i has."""
        cdef Span span = Span(self.weights[i - 1], 0, 0, 0)
        cdef int j
        for j in range(i - 1, self.front, -1):
            if self.total[j] + span.cost + self.penalty < self.total[i]:
                return True
            extend(&span, self.values[j] - self.values[j - 1], self.weights[j - 1])
        return False

    cdef void make_candidates(self, int old_front) noexcept nogil:
        """Stretch the spans of the candidates to the new front."""
        cdef int j, front = self.front
        cdef Span span = Span(self.weights[front - 1], 0, 0, 0), joined
        cdef double gap = self.values[front] - self.values[front - 1]
        self.set_cut(front, self.total[front], 0, 0)
        for j in range(front - 1, old_front, -1):
            self.set_cut(j, self.total[j] + span.cost, span.weight, gap + span.from_fixed)
            extend(&span, self.values[j] - self.values[j - 1], self.weights[j - 1])
        for j in range(self.oldest, old_front + 1):
            joined = span
            extend(&joined, self.reach[j], self.mass[j])
            self.set_cut(j, self.total[j] + joined.cost, joined.weight, gap + joined.from_fixed)
