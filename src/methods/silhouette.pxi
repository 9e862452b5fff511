# The two mean distances of a silhouette: to a row's own cluster, and to the nearest other.
#
# A block of rows lies across the vector lanes, and a cluster's members pass by in row order. So
# each total has one order of operations, whatever the lanes, the threads and the bounds.

cdef enum:
    ABREAST = 2 * DLANES    # rows that are measured together,
    PASSING = 4           # against so many members at once
    MOST_ASKING = 512     # rows in a block

ctypedef struct Asking:
    # Rows that want their total distance to one cluster.
    Py_ssize_t count
    Py_ssize_t* rows
    double* totals
    double* lengths    # squared, of sparse rows
    double* panels     # the rows' values: panel by panel, column by column
    double* passing


def mean_distances(ExactCosts exact, labels, weights, bint prune=True):
    """Each row's weighted total distance to its own cluster, its least mean distance to another,
    and the number of pairs that were measured.

    `exact` holds the means of the clusters, all of which have weight.
    """
    cdef MeanDistances job = MeanDistances()
    cdef Arena memory = Arena()
    cdef Py_ssize_t n = exact.rows.n, threads = exact.team.threads
    own, other = zero_array(n, cnp.NPY_DOUBLE), zero_array(n, cnp.NPY_DOUBLE)
    job.exact, job.labels, job.weights = exact, ints_in(labels, n), doubles_in(weights, n, True)
    job.own, job.other, job.prune = doubles_out(own, n), doubles_out(other, n), prune
    job.members = group_rows(exact.team, job.labels, job.weights, n, exact.k, NULL)
    job.askers = group_rows(exact.team, job.labels, NULL, n, exact.k, NULL)
    job.minus_one = -1
    job.bounds = MeanDistanceBounds()
    job.bounds.prepare(exact, job.members, job.weights)
    job.block = min(<Py_ssize_t>MOST_ASKING, round_up(pieces(n, 4 * threads), ABREAST))
    # The panels of a block stay in the second cache.
    job.packed = ABREAST if exact.rows.sparse else min(job.block,
                                                       round_up(1 + 2**15 // exact.d, ABREAST))
    job.scratch_values = job.packed * exact.d + PASSING * scratch_size(exact.d)
    job.scratch = <double*>memory.zeros("scratch", 8 * threads * job.scratch_values)
    job.pairs = <double*>memory.zeros("pairs", 8 * CURSOR_GAP * threads)
    exact.team.run(job, <Task>MeanDistances.find, pieces(n, job.block),
                   n * (n / 8.0) * (4 + exact.rows.stored_per_row))
    return own, other, sum([job.pairs[CURSOR_GAP * thread] for thread in range(threads)])


cdef double sparse_pair_cost(const Table* table, SparseRow a, SparseRow b) noexcept nogil:
    """The squared distance by direct differences."""
    cdef Py_ssize_t s = 0, t = 0
    cdef double difference, total = 0
    cdef bint in_a, in_b
    while s < a.count or t < b.count:
        in_a = t == b.count or (s < a.count and a.columns[s] <= b.columns[t])
        in_b = s == a.count or (t < b.count and b.columns[t] <= a.columns[s])
        difference = ((sparse_value(table, a, s) if in_a else 0)
                      - (sparse_value(table, b, t) if in_b else 0))
        total += difference * difference
        s += in_a
        t += in_b
    return total


@cython.final
cdef class MeanDistances:
    cdef ExactCosts exact
    cdef MeanDistanceBounds bounds
    cdef Members members    # the rows with weight
    cdef Members askers     # all the rows
    cdef const int* labels
    cdef const double* weights
    cdef bint prune
    cdef double minus_one    # hidden from the compiler: see add_strip
    cdef Py_ssize_t block, packed, scratch_values
    cdef double* scratch
    cdef double* pairs
    cdef double* own
    cdef double* other

    cdef void find(self, Py_ssize_t block, int thread) noexcept nogil:
        """First each row's own cluster and its likeliest neighbour; then any that may be nearer."""
        cdef const Py_ssize_t* rows = self.askers.rows + block * self.block
        cdef Py_ssize_t i, j, m, count = min(self.block, self.exact.rows.n - block * self.block)
        cdef Py_ssize_t likeliest[MOST_ASKING]
        cdef Py_ssize_t asking[MOST_ASKING]
        cdef Py_ssize_t listed
        cdef int turn
        for m in range(count):
            if self.exact.team.must_stop(thread):
                return
            likeliest[m] = self.likeliest_neighbor(rows[m], thread)
            self.other[rows[m]] = INFINITY
        for turn in range(2):
            for j in range(self.exact.k):
                listed = 0
                for m in range(count):
                    i = asking[listed] = rows[m]
                    if j == self.labels[i] or j == likeliest[m]:
                        listed += turn == 0
                    elif turn == 1:
                        listed += (not self.prune
                                   or self.bounds.may_be_within(i, j, self.other[i], thread))
                for m in range(pieces(listed, self.packed)):
                    self.ask(asking + m * self.packed, min(self.packed, listed - m * self.packed),
                             j, thread)
                if self.exact.team.must_stop(thread):
                    return

    cdef Py_ssize_t likeliest_neighbor(self, Py_ssize_t i, int thread) noexcept nogil:
        cdef Py_ssize_t j, best = self.labels[i] == 0
        cdef double guess, least = INFINITY
        for j in range(self.exact.k):
            guess = self.bounds.guess(i, j, thread)
            if guess < least and j != self.labels[i]:
                best, least = j, guess
        return best

    cdef void ask(self, Py_ssize_t* rows, Py_ssize_t count, Py_ssize_t j,
                  int thread) noexcept nogil:
        """Measure these rows against every member of cluster j."""
        cdef double totals[MOST_ASKING]
        cdef double lengths[ABREAST]
        cdef double* panels = self.scratch + thread * self.scratch_values
        cdef Asking asking = Asking(
            count, rows, &totals[0], &lengths[0], panels, panels + self.packed * self.exact.d)
        cdef Py_ssize_t i, m
        memset(totals, 0, 8 * round_up(count, ABREAST))
        if self.exact.rows.sparse:
            self.pass_sparse(asking, j, thread)
        else:
            self.pass_dense(asking, j, thread)
        self.pairs[CURSOR_GAP * thread] += count * self.members.size(j)
        for m in range(count):
            i = rows[m]
            if j == self.labels[i]:
                self.own[i] = totals[m]
            else:
                self.other[i] = min(self.other[i], totals[m] / self.bounds.moments[j].weight)

    cdef void pass_dense(self, Asking asking, Py_ssize_t j, int thread) noexcept nogil:
        cdef const Py_ssize_t* members = self.members.rows + self.members.starts[j]
        cdef Py_ssize_t i, m, strip, column, d = self.exact.d, size = self.members.size(j)
        cdef double* scratch = self.exact.scratch_of(thread)
        cdef double weights[PASSING]
        cdef double* lane
        for m in range(asking.count):
            widen_row(fetch(self.exact.table, asking.rows[m], scratch), d, asking.passing)
            lane = asking.panels + m // ABREAST * d * ABREAST + m % ABREAST
            for column in range(d):
                lane[column * ABREAST] = asking.passing[column]
        for strip in range(pieces(size, PASSING)):
            if strip % 256 == 255 and self.exact.team.must_stop(thread):
                return
            for m in range(PASSING):    # beyond the end, the last member again with no weight
                i = members[min(strip * PASSING + m, size - 1)]
                prefetch_row(self.exact.table, members[min((strip + 1) * PASSING + m, size - 1)])
                widen_row(fetch(self.exact.table, i, scratch), d,
                          asking.passing + m * self.exact.width)
                weights[m] = weight_at(self.weights, i) * (strip * PASSING + m < size)
            # The same code in every branch, which constants let the compiler specialise.
            if self.exact.p == 2:
                self.add_strip(asking, weights, EUCLIDEAN, 2)
            elif self.exact.p == 1:
                self.add_strip(asking, weights, MANHATTAN, 1)
            else:
                self.add_strip(asking, weights, metric_of(self.exact.p), self.exact.p)

    cdef inline void add_strip(self, Asking asking, const double* weights, Metric metric,
                               double p) noexcept nogil:
        cdef Py_ssize_t panel, column, d = self.exact.d, width = self.exact.width
        cdef const vd* values
        cdef vd* totals
        cdef vd costs[PASSING][2]
        cdef vd member, distances, minus_one = vd_all(self.minus_one)
        cdef int m, half
        for panel in range(pieces(asking.count, ABREAST)):
            values, totals = vd_at(asking.panels) + 2 * panel * d, vd_at(asking.totals) + 2 * panel
            for m in range(PASSING):
                costs[m][0] = costs[m][1] = vd_all(0)
            for column in range(d):
                for m in range(PASSING):
                    member = vd_all(asking.passing[m * width + column])
                    # The product is exact, so this is a subtraction; but on the multipliers,
                    # which would else wait for the adders.
                    costs[m][0] = add_term(
                        costs[m][0], vd_fma(member, minus_one, values[2 * column]), metric, p)
                    costs[m][1] = add_term(costs[m][1], values[2 * column + 1] - member, metric, p)
            for m in range(PASSING):
                for half in range(2):
                    distances = costs[m][half]
                    if metric == EUCLIDEAN:
                        distances = vd_sqrt(distances)
                    elif metric == MINKOWSKI:
                        distances = vd_power(distances, 1 / p)
                    totals[half] = totals[half] + distances * vd_all(weights[m])

    cdef void pass_sparse(self, Asking asking, Py_ssize_t j, int thread) noexcept nogil:
        """One panel, which is all zeros before and after."""
        cdef const Table* table = self.exact.table
        cdef Py_ssize_t m, s
        cdef SparseRow row
        cdef double value
        memset(asking.lengths, 0, 8 * ABREAST)
        for m in range(asking.count):
            row = fetch_sparse(table, asking.rows[m])
            for s in range(row.count):
                value = asking.panels[<Py_ssize_t>row.columns[s] * ABREAST + m] = sparse_value(
                    table, row, s)
                asking.lengths[m] += value * value
        for m in range(self.members.starts[j], self.members.starts[j + 1]):
            if m % 1024 == 1023 and self.exact.team.must_stop(thread):
                return
            self.add_sparse_member(asking, self.members.rows[m])
        for m in range(asking.count):
            row = fetch_sparse(table, asking.rows[m])
            for s in range(row.count):
                asking.panels[<Py_ssize_t>row.columns[s] * ABREAST + m] = 0

    cdef inline void add_sparse_member(self, Asking asking, Py_ssize_t i) noexcept nogil:
        """|x|^2 + |y|^2 - 2 x.y errs by about 2^-53 (|x|^2 + |y|^2) for each stored value. Where it
        comes to under 2^-10 of that sum, the pair is measured by direct differences instead."""
        cdef const Table* table = self.exact.table
        cdef SparseRow row = fetch_sparse(table, i)
        cdef vd products[2]
        cdef vd lengths, costs
        cdef double value, length = 0
        cdef Py_ssize_t s
        cdef int half, lane
        products[0] = products[1] = vd_all(0)
        for s in range(row.count):
            value = sparse_value(table, row, s)
            length += value * value
            for half in range(2):
                products[half] = products[half] + vd_all(value) * vd_at(
                    asking.panels)[2 * <Py_ssize_t>row.columns[s] + half]
        for half in range(2):
            lengths = vd_at(asking.lengths)[half] + vd_all(length)
            costs = lengths - vd_all(2) * products[half]
            if positive_lanes(lengths - vd_all(1024) * costs):
                for lane in range(min(<Py_ssize_t>DLANES, asking.count - half * DLANES)):
                    if (<double*>&lengths)[lane] > 1024 * (<double*>&costs)[lane]:
                        (<double*>&costs)[lane] = sparse_pair_cost(
                            table, row, fetch_sparse(table, asking.rows[half * DLANES + lane]))
            vd_at(asking.totals)[half] = vd_at(asking.totals)[half] + vd_sqrt(costs) * vd_all(
                weight_at(self.weights, i))


def least_other_cost(ExactCosts exact, labels, extras):
    """For each row, the least over the other clusters j of its cost at centre j plus extras[j].

    A mean of squared distances, as the cosine's is, has that form and needs no pair of rows.
    """
    cdef OtherCosts job = OtherCosts()
    cdef Py_ssize_t n = exact.rows.n
    cdef double cycles = exact.k * (10 + exact.rows.stored_per_row / 2.0)
    least = new_array(n, cnp.NPY_DOUBLE)
    job.exact, job.labels, job.extras = exact, ints_in(labels, n), doubles_in(extras, exact.k)
    job.least, job.block = doubles_out(least, n), exact.team.rows_per_task(n, cycles, 1024)
    exact.team.run(job, <Task>OtherCosts.find, pieces(n, job.block), n * cycles)
    return least


@cython.final
cdef class OtherCosts:
    cdef ExactCosts exact
    cdef const int* labels
    cdef const double* extras
    cdef double* least
    cdef Py_ssize_t block

    cdef void find(self, Py_ssize_t block, int thread) noexcept nogil:
        cdef Py_ssize_t i, j
        cdef double least
        for i in range(block * self.block, min((block + 1) * self.block, self.exact.rows.n)):
            least = INFINITY
            for j in range(self.exact.k):
                if j != self.labels[i]:
                    least = min(least, self.exact.cost(i, j, thread) + self.extras[j])
            self.least[i] = least
