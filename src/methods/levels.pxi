# The optimal centres, or levels, of one column.
#
# The least cost of m clusters is convex in m. So some penalty per cluster makes k the best number,
# and the best cuts under that penalty are the best for k: neither time nor memory grows with k.

# Totals are rounded at the scale of the bound. One that proves this much too high is replaced.
cdef double LOOSE_BOUND = 1024
# Bounds stay within these, clear of underflow and overflow.
cdef double LOWEST_BOUND = 1e-290, HIGHEST_BOUND = 1e290

ctypedef struct Cuts:
    int* at
    int clusters    # 0 until some are found
    double cost, penalty


cdef void splice(const Cuts* fewer, const Cuts* more, int k, int* out) noexcept nogil:
    """Cuts for k clusters from two sets that are both best under one penalty.

    Where a cluster of `more` lies inside one of `fewer`, the two sets can trade tails. By the
    quadrangle inequality that does not raise the sum of their totals, so both results are best too.
    """
    cdef int i = 0, extra = k - fewer.clusters
    while more.at[i + extra + 1] > fewer.at[i + 1]:
        i += 1
    memcpy(out, more.at, sizeof(int) * (i + extra + 1))
    memcpy(out + i + extra + 1, fewer.at + i + 1, sizeof(int) * (fewer.clusters - i))


cdef inline double rough_cube_root(double share) noexcept nogil:
    """share ** (21 / 64). Square roots, unlike cbrt, have the same bits everywhere."""
    cdef double fourth = sqrt(sqrt(share)), sixteenth = sqrt(sqrt(fourth))
    return fourth * sixteenth * sqrt(sqrt(sixteenth))


@cython.final
cdef class Leveler:
    """One thread's workspace, for columns of up to n values."""

    cdef Arena memory
    cdef Segmenter segmenter
    cdef double* masses    # of the distinct values
    cdef Cuts found, fewer, more
    cdef int k

    def __init__(self, Py_ssize_t n, int k, Team team, int thread):
        self.memory, self.segmenter, self.k = Arena(), Segmenter(n, team, thread), k
        self.masses = <double*>self.memory.allocate("masses", 8 * n)
        self.found.at = <int*>self.memory.allocate("found", 4 * (n + 1))
        self.fewer.at = <int*>self.memory.allocate("fewer", 4 * (n + 1))
        self.more.at = <int*>self.memory.allocate("more", 4 * (n + 1))

    cdef int find(self, double* values, const double* weights, int n, double bound,
                  double* levels) noexcept nogil:
        """From ascending values, which are overwritten, and any bound on their optimum.

        Returns how many of the levels differ: the last one is repeated to make k. Returns 0 if
        float64 cannot hold the costs, or after a signal.
        """
        cdef int j, k = self.k
        cdef double penalty
        if not (fabs(values[0]) < INFINITY and fabs(values[n - 1]) < INFINITY):
            return 0
        n = self.keep_distinct(values, weights, n)
        if n <= k:
            for j in range(k):
                levels[j] = values[min(j, n - 1)]
            return n
        self.segmenter.load(values, self.masses, n)
        bound, penalty = self.first_guess(bound)
        if not (bound < HIGHEST_BOUND and self.search(bound, self.second_guess(bound, penalty))):
            return 0
        for j in range(k):
            levels[j] = self.mean(self.found.at[j], self.found.at[j + 1])
        return k

    cdef inline int keep_distinct(self, double* values, const double* weights,
                                  int n) noexcept nogil:
        """Keep the distinct values that have weight, and set their masses."""
        cdef int i, kept = 0
        cdef double weight
        for i in range(n):
            weight = weight_at(weights, i)
            if kept and values[i] == values[kept - 1]:
                self.masses[kept - 1] += weight
            elif weight > 0:
                # A sort may leave -0.0 and 0.0 in any order.
                values[kept], self.masses[kept] = values[i] + 0.0, weight
                kept += 1
        return kept

    cdef inline (double, double) first_guess(self, double bound) noexcept nogil:
        """A bound and a penalty, from k runs of equally many values.

        If a run is smooth, m clusters in it cost 1 / m^2 of one. Sharing out k in the best way
        then leaves a cost of (sum of the runs' cube roots)^3 / k^2, whose slope is the penalty.
        """
        cdef double* costs = self.segmenter.total
        cdef double total = 0, roots = 0
        cdef int64_t j, k = self.k, n = self.segmenter.n
        for j in range(k):
            costs[j] = self.segmenter.cost(j * n // k, (j + 1) * n // k)
            total += costs[j]
        if not LOWEST_BOUND < total <= bound:
            bound = LOWEST_BOUND if total <= LOWEST_BOUND else bound
            return max(bound, LOWEST_BOUND), 2 * max(bound, LOWEST_BOUND) / k
        for j in range(k):
            roots += rough_cube_root(costs[j] / total) / k
        return total, 2 * total * roots * roots * roots

    cdef double second_guess(self, double bound, double penalty) noexcept nogil:
        """For a long column, the penalty that suits a histogram. It usually suits the values."""
        cdef const double* values = self.segmenter.values
        cdef int i, n = self.segmenter.n, bins = 0
        # The histogram is short, so it fits in the half of the workspace that it leaves unused.
        cdef double* starts = self.segmenter.total + n // 2
        cdef double* masses = self.segmenter.mass + n // 2
        cdef double weight = 0
        if n < 512 * <int64_t>self.k:
            return penalty
        for i in range(n):
            weight += self.masses[i]
        # Bins of 1/64 of the clusters' radius hardly change the penalty.
        cdef double width = sqrt(penalty * self.k / 2) / (64 * sqrt(weight))
        for i in range(n):
            if not bins or values[i] - starts[bins - 1] > width:
                if bins == n // 4:
                    return penalty
                starts[bins], masses[bins] = values[i], 0
                bins += 1
            masses[bins - 1] += self.masses[i]
        self.segmenter.load(starts, masses, bins)
        if bins > self.k and self.search(bound, penalty):
            penalty = min(max(self.found.penalty, LOWEST_BOUND), 2 * bound)
        self.segmenter.load(values, self.masses, n)
        return penalty

    cdef bint search(self, double bound, double penalty) noexcept nogil:
        """Set `found` to the best k clusters. Twice `bound` is above the optimum, and so enough."""
        cdef Cuts* found = &self.found
        cdef Cuts* fewer = &self.fewer
        cdef Cuts* more = &self.more
        cdef bint is_new, on_chord = False
        cdef int m, k = self.k
        cdef double ratio
        fewer.clusters = more.clusters = 0
        while True:
            m = self.segmenter.cut(penalty, 2 * bound + k * penalty, found.at, &found.cost)
            found.clusters, found.penalty = m, penalty
            if m == 0:
                return False
            if m <= k and LOOSE_BOUND * max(found.cost, LOWEST_BOUND) < bound:
                bound = max(found.cost, LOWEST_BOUND)
                return self.search(bound, 2 * bound / k)
            if m == k:
                return True
            is_new = fewer.clusters < m and (m < more.clusters or not more.clusters)
            if on_chord and not is_new:
                splice(fewer, more, k, found.at)
                return True
            if m < k:
                fewer[0], found[0] = found[0], fewer[0]
            else:
                more[0], found[0] = found[0], more[0]
                bound = max(bound, penalty)    # the optimum is at least that, whatever was rounded
            ratio = <double>m / k
            penalty *= ratio * ratio * ratio    # as for smooth data
            if fewer.clusters and more.clusters:
                # The chord's slope finds a number in between, or shows that all of them tie.
                on_chord = not (more.clusters - fewer.clusters > 12 and is_new
                                and more.penalty < penalty < fewer.penalty)
                if on_chord:
                    penalty = (fewer.cost - more.cost) / (more.clusters - fewer.clusters)
            elif not is_new:
                penalty *= 16 if more.clusters else 1 / 16.0
            penalty = min(penalty, 2 * bound)

    cdef inline double mean(self, int first, int stop) noexcept nogil:
        """From sums in two parts, as `Sums` has them."""
        cdef vd value, mass, high = vd_all(0), low = vd_all(0)
        cdef double weight = 0, weight_low = 0
        cdef int i
        for i in range(first, stop):
            value, mass = vd_all(self.segmenter.values[i]), vd_all(self.masses[i])
            add_exactly(&weight, &weight_low, self.masses[i])
            vd_add_exactly(&high, &low, value * mass)
            if self.masses[i] != 1:
                low = low + product_error(value, mass, value * mass)
        value = quotient(high, low, weight, weight_low)
        return (<double*>&value)[0]


cdef inline int nearest_level(const double* levels, int count, double value,
                              double* cost) noexcept nogil:
    """Of ascending levels. Costs fall up to the value and rise after it, even when rounded."""
    cdef int half, j = 0, left = count
    while left > 1:
        half = left // 2
        j += half if levels[j + half - 1] < value else 0
        left -= half
    cdef Row row = Row(<char*>&value, FLOAT64, 1)
    cdef double below = reference_cost(row, levels + j - (j > 0), 1, 2)
    cost[0] = reference_cost(row, levels + j, 1, 2)
    j -= (j > 0) & (below <= cost[0])
    cost[0] = min(below, cost[0])
    while j and reference_cost(row, levels + j - 1, 1, 2) == cost[0]:
        j -= 1
    return j


@cython.final
cdef class Levels:
    """The optimal k levels for each of many columns of n values, which are the rows of a table."""

    cdef Arena memory
    cdef Team team
    cdef list levelers
    cdef void** leveler_of    # by thread
    cdef double* scratch
    cdef int n, k

    # The arguments, for the tasks.
    cdef double* ordered
    cdef const double* weights
    cdef double bound
    cdef Results out
    cdef int* distinct
    cdef Table columns, levels
    cdef int* labels
    cdef double* inertia

    def __init__(self, int n, int k, Team team):
        self.memory, self.team, self.n, self.k = Arena(), team, n, k
        self.levelers = [Leveler(n, k, team, thread) for thread in range(team.threads)]
        self.leveler_of = <void**>self.memory.allocate("levelers", sizeof(void*) * team.threads)
        for thread in range(team.threads):
            self.leveler_of[thread] = <void*>self.levelers[thread]
        self.scratch = <double*>self.memory.allocate("levels", 8 * team.threads * scratch_size(k))

    def find(self, ordered, weights, cnp.ndarray levels, double bound=INFINITY):
        """Fill each row of `levels` from that of `ordered`, which ascends and is overwritten.

        Returns the number of distinct levels in each, or 0 where float64 cannot hold the costs.
        """
        cdef Py_ssize_t count = len(levels)
        distinct = new_array(count, cnp.NPY_INT32)
        self.ordered, self.bound = doubles_out(ordered, count * self.n), bound
        self.weights = doubles_in(weights, count * self.n, True)
        self.out, self.distinct = results_out(levels, count, self.k), ints_out(distinct, count)
        self.team.run(self, <Task>Levels.find_one, count, 300.0 * count * self.n)
        return distinct

    cdef void find_one(self, Py_ssize_t i, int thread) noexcept nogil:
        cdef double* levels = self.scratch + thread * scratch_size(self.k)
        cdef int j, distinct = (<Leveler>self.leveler_of[thread]).find(
            self.ordered + i * self.n, self.weights + i * self.n if self.weights else NULL, self.n,
            self.bound, levels)
        for j in range(distinct):
            if not fabs(levels[j]) < INFINITY or (
                    j and (levels[j] - levels[j - 1]) * (levels[j] - levels[j - 1]) < 4 * VANISHED):
                distinct = 0
        if not distinct:
            memset(levels, 0, 8 * self.k)
        write_results(self.out, i, 0, levels, self.k)
        self.distinct[i] = distinct

    def label(self, cnp.ndarray columns, weights, cnp.ndarray levels, labels, inertia):
        """What a pass over each column gives, to the bit. An inertia may not be finite."""
        cdef Py_ssize_t count = len(columns)
        self.columns, self.levels = dense_table(columns), dense_table(levels)
        if (self.columns.d, self.levels.n, self.levels.d) != (self.n, count, self.k):
            raise ValueError("The columns or their levels have another shape than was declared.")
        self.weights = doubles_in(weights, count * self.n, True)
        self.labels, self.inertia = ints_out(labels, count * self.n), doubles_out(inertia, count)
        self.team.run(self, <Task>Levels.label_one, count, 20.0 * count * self.n)

    cdef void label_one(self, Py_ssize_t i, int thread) noexcept nogil:
        cdef double* levels = self.scratch + thread * scratch_size(self.k)
        cdef double* values = (<Leveler>self.leveler_of[thread]).masses
        cdef double costs[SUM_BLOCK]
        cdef double high = 0, low = 0
        cdef Py_ssize_t j, count, at, first = 0
        copy_as_doubles(&self.levels, i, levels)
        copy_as_doubles(&self.columns, i, values)
        while first < self.n:
            count, at = min(SUM_BLOCK, self.n - first), i * self.n + first
            for j in range(count):
                self.labels[at + j] = nearest_level(levels, self.k, values[first + j], costs + j)
            add_exactly(
                &high, &low, block_total(costs, self.weights + at if self.weights else NULL, count))
            first += count
        self.inertia[i] = high + low


cdef inline void copy_as_doubles(const Table* table, Py_ssize_t i, double* out) noexcept nogil:
    cdef const char* values = table.base + i * table.row_stride
    cdef Py_ssize_t j
    for j in range(table.d):
        out[j] = read_value(values + j * table.column_stride, table.kind, 0)
