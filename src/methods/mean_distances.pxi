# Lower bounds on a row's mean distance to a cluster, from the cluster's moments.
#
# Let u be the row and y a member, both less the cluster's mean, and S = |u - y|^2.
#   In any norm, E|u - y| >= |u|, since a norm is convex.
#   In the Euclidean one, E S = |u|^2 + E|y|^2, and Hoelder's inequality gives
#   E sqrt(S) >= sqrt(E S / (1 + Var S / (E S)^2)), where sd S <= 2 sqrt(E (u.y)^2) + sd |y|^2.
# With many columns S varies little, and the second bound is within a few percent of the truth.
#
# The stored mean c is off by under 2^-50 of the members' length, which is under 2^-14 of any |u|
# above `least`; nearer rows get the bound 0. The sums err by less, so BOUND_SHARE covers it all.

cdef double BOUND_SHARE = 1 - 2.0 ** -10

ctypedef struct Moments:
    double weight
    double least         # the shortest |u| that can be trusted
    double variance      # E|y|^2
    double unevenness    # sd |y|^2
    double* products     # E y y', or NULL where that would cost as much as the members


@cython.final
cdef class MeanDistanceBounds:
    cdef Arena memory
    cdef ExactCosts exact    # holds the clusters' means
    cdef Members members
    cdef const double* weights
    cdef Moments* moments
    cdef double* scratch

    cdef int prepare(self, ExactCosts exact, Members members, const double* weights) except -1:
        cdef Py_ssize_t j, size = exact.d * exact.width, total = 0
        cdef double* products
        self.memory, self.exact, self.members, self.weights = Arena(), exact, members, weights
        self.moments = <Moments*>self.memory.zeros("moments", exact.k * sizeof(Moments))
        self.scratch = <double*>self.memory.zeros(
            "scratch", 8 * exact.team.threads * scratch_size(exact.d))
        for j in range(exact.k):
            total += size * self.repays_products(j)
        products = <double*>self.memory.zeros("products", 8 * total)
        for j in range(exact.k):
            if self.repays_products(j):
                self.moments[j].products = products
                products += size
        return exact.team.run(self, <Task>MeanDistanceBounds.measure, exact.k,
                              exact.rows.n * (20.0 + exact.d + (size / 4 if total else 0)))

    cdef inline bint repays_products(self, Py_ssize_t j) noexcept:
        """They then take no more than a byte for each of the members' values."""
        return (self.exact.p == 2 and not self.exact.rows.sparse and self.exact.k > 2
                and self.members.size(j) >= 8 * self.exact.width)

    cdef inline double* offset(self, Py_ssize_t i, Py_ssize_t j, int thread) noexcept nogil:
        """Row i less mean j."""
        cdef double* out = self.scratch + thread * scratch_size(self.exact.d)
        cdef Py_ssize_t part
        widen_row(fetch(self.exact.table, i, self.exact.scratch_of(thread)), self.exact.d, out)
        for part in range(self.exact.width // DLANES):
            vd_at(out)[part] = vd_at(out)[part] - vd_at(self.exact.center(j))[part]
        return out

    cdef void measure(self, Py_ssize_t j, int thread) noexcept nogil:
        cdef Moments* moments = self.moments + j
        cdef const Py_ssize_t* rows = self.members.rows + self.members.starts[j]
        cdef Py_ssize_t m, column, part, width = self.exact.width, count = self.members.size(j)
        cdef double share, cost, length = 0, squares = 0
        cdef const double* y
        cdef vd* line
        for m in range(count):
            moments.weight += weight_at(self.weights, rows[m])
        for m in range(count):
            if m % 256 == 0 and self.exact.team.must_stop(thread):
                return
            share = weight_at(self.weights, rows[m]) / moments.weight
            cost = self.exact.cost(rows[m], j, thread)
            length += share * cost_to_distance(cost, self.exact.p)
            moments.variance += share * cost
            squares += share * cost * cost
            if moments.products:
                y = self.offset(rows[m], j, thread)
                for column in range(self.exact.d):
                    line = vd_at(moments.products + column * width)
                    for part in range(width // DLANES):
                        line[part] = vd_fma(vd_all(share * y[column]), vd_at(y)[part], line[part])
        for column in range(self.exact.d):
            length += fabs(self.exact.center(j)[column])
        moments.least = 2.0 ** -36 * length + self.exact.resolution
        # The difference may cancel, so it gets back more than that can lose.
        moments.unevenness = sqrt(fabs(squares - moments.variance ** 2) + 2.0 ** -20 * squares)
        if not 1e-100 < moments.variance < 1e100:    # fourth powers would leave float64
            moments.products = NULL

    cdef inline double guess(self, Py_ssize_t i, Py_ssize_t j, int thread) noexcept nogil:
        """Something that rises with the mean distance."""
        return self.exact.cost(i, j, thread) + self.moments[j].variance

    cdef inline bint may_be_within(self, Py_ssize_t i, Py_ssize_t j, double limit,
                                   int thread) noexcept nogil:
        """False only if the mean distance from row i to cluster j exceeds `limit`."""
        cdef Moments* moments = self.moments + j
        cdef double cost = self.exact.cost(i, j, thread)
        cdef double distance = cost_to_distance(cost, self.exact.p), mean = cost + moments.variance
        limit /= BOUND_SHARE
        if not moments.least < distance < INFINITY:
            return True
        if distance > limit:
            return False
        if not moments.products or mean <= limit * limit:
            return True
        cdef double variation = (2 * sqrt(self.along(i, j, thread)) + moments.unevenness) / mean
        return not mean > limit * limit * (1 + variation * variation)

    cdef double along(self, Py_ssize_t i, Py_ssize_t j, int thread) noexcept nogil:
        """E (u.y)^2."""
        cdef const double* u = self.offset(i, j, thread)
        cdef Py_ssize_t column, part, width = self.exact.width
        cdef vd line, total = vd_all(0)
        for column in range(self.exact.d):
            line = vd_all(0)
            for part in range(width // DLANES):
                line = vd_fma(
                    vd_at(self.moments[j].products + column * width)[part], vd_at(u)[part], line)
            total = vd_fma(line, vd_all(u[column]), total)
        return fabs(vd_sum(total))
