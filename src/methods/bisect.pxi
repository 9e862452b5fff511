# The best way to cut a cluster in two: across its main axis, at the place that lowers the sum of
# squares most. The geometry is Euclidean for every metric, since Lloyd's iterations follow. The
# bits depend on the cluster's rows, in order, and its centre.

cdef enum:
    AXIS_ROUNDS = 3
    CUT_PLACES = 64
    AXIS_SAMPLE = 96

ctypedef struct Cloud:
    # One cluster's rows.
    const Py_ssize_t* rows
    double* along    # each row's place on the axis
    Py_ssize_t count
    const double* center


def bisect(ExactCosts exact, labels, weights, clusters, sides=None):
    """Cut each of these clusters, about the present centres.

    Returns, for each, the means of its two halves and the fall in the sum of squares. That is
    zero for a cluster that cannot be cut. With `sides`, each of their rows gets the number of its
    half there, and a large cluster's axis comes from a sample of its rows.
    """
    cdef Bisector job = Bisector()
    cdef Arena memory = Arena()
    cdef Py_ssize_t place, count = len(clusters), n = exact.rows.n, d = exact.d
    cdef uint8_t* wanted = <uint8_t*>memory.zeros("wanted", exact.k)
    halves, gains = new_array(2 * count * d, cnp.NPY_DOUBLE), new_array(count, cnp.NPY_DOUBLE)
    job.exact, job.weights = exact, doubles_in(weights, n, True)
    job.clusters = indices_in(clusters, count)
    job.halves, job.gains = doubles_out(halves, 2 * count * d), doubles_out(gains, count)
    job.sides = ints_out(sides, n) if sides is not None else NULL
    for place in range(count):
        wanted[job.clusters[place]] = True
    job.members = group_rows(exact.team, ints_in(labels, n), job.weights, n, exact.k, wanted)
    cdef Py_ssize_t total = job.members.starts[exact.k]
    job.along = <double*>memory.allocate("along", 8 * total)
    job.scratch = <double*>memory.allocate("scratch", 16 * exact.team.threads * scratch_size(d))
    exact.team.run(job, <Task>Bisector.halve, count, total * (60 + 2 * exact.rows.stored_per_row))
    return halves.reshape(count, 2, d), gains


@cython.final
cdef class Bisector:
    cdef ExactCosts exact
    cdef Members members
    cdef const double* weights
    cdef const Py_ssize_t* clusters
    cdef double* along
    cdef double* scratch
    cdef double* halves
    cdef double* gains
    cdef int* sides

    cdef void halve(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t j = self.clusters[task], d = self.exact.d, m, column
        cdef Py_ssize_t start = self.members.starts[j]
        cdef Cloud members = Cloud(self.members.rows + start, self.along + start,
                                   self.members.size(j), self.exact.center(j))
        cdef double* axis = self.scratch + 2 * thread * scratch_size(d)
        cdef double* scratch = axis + scratch_size(d)
        cdef double* half = self.halves + 2 * task * d
        cdef double cut, apart = 0
        cdef double side_weights[2]
        cdef Py_ssize_t sample[AXIS_SAMPLE]
        cdef int side
        cdef bint sampled = self.sides and members.count > AXIS_SAMPLE
        self.gains[task] = 0
        for column in range(d):
            half[column] = half[d + column] = members.center[column]
        for m in range(AXIS_SAMPLE if sampled else 0):
            sample[m] = members.rows[spread_row(m, AXIS_SAMPLE, members.count)]
        if not (sampled and self.find_axis(
                Cloud(&sample[0], members.along, AXIS_SAMPLE, members.center), j, axis, thread)
                or self.find_axis(members, j, axis, thread)):
            return
        self.project(members, axis, scratch)
        cut = self.best_cut(members)
        for m in range(members.count):
            members.along[m] = members.along[m] > cut
            if self.sides:
                self.sides[members.rows[m]] = members.along[m] == 0
        for side in range(2):
            side_weights[side] = self.combine(members, axis, scratch)
            if side_weights[side] == 0:
                return
            for column in range(d):
                half[side * d + column] += axis[column]
            for m in range(members.count):
                members.along[m] = 1 - members.along[m]
        for column in range(d):
            apart += (half[column] - half[d + column]) * (half[column] - half[d + column])
        self.gains[task] = apart / (1 / side_weights[0] + 1 / side_weights[1])

    cdef bint find_axis(self, Cloud members, Py_ssize_t j, double* axis, int thread) noexcept nogil:
        """Power iterations, from the farthest row. False if the rows are all on the centre."""
        cdef double* scratch = axis + scratch_size(self.exact.d)
        cdef double cost, largest = 0
        cdef Py_ssize_t m, far = 0
        cdef int _round
        for m in range(members.count):
            prefetch_row(self.exact.table, members.rows[min(m + 4, members.count - 1)])
            cost = self.exact.cost(members.rows[m], j, thread)
            if cost > largest:
                largest, far = cost, m
        if largest == 0 or members.count < 2:
            return False
        members.along[far] = 1
        self.combine(
            Cloud(members.rows + far, members.along + far, 1, members.center), axis, scratch)
        for _round in range(AXIS_ROUNDS):
            self.project(members, axis, scratch)
            self.combine(members, axis, scratch)
        return True

    cdef double combine(self, Cloud members, double* out, double* scratch) noexcept nogil:
        """The mean of the rows' offsets from the centre, each times its `along`.

        Returns the divisor, which is the weighted sum of |along|.
        """
        cdef const Table* table = self.exact.table
        cdef Py_ssize_t m, s, at, d = table.d
        cdef double factor, signed_total = 0, total = 0
        cdef SparseRow sparse
        cdef Row row
        memset(out, 0, 8 * self.exact.width)
        for m in range(members.count):
            factor = members.along[m] * weight_at(self.weights, members.rows[m])
            signed_total, total = signed_total + factor, total + fabs(factor)
            if factor == 0:
                continue
            if table.starts:
                sparse = fetch_sparse(table, members.rows[m])
                for s in range(sparse.count):
                    out[sparse.columns[s]] += factor * sparse_value(table, sparse, s)
                continue
            row = fetch(table, members.rows[m], scratch)
            for s in range(pieces(d, DLANES)):
                at = s * DLANES
                vd_at(out + at)[0] = vd_at(out + at)[0] + vd_all(factor) * (
                    read_vector(row, at, d) - vd_at(members.center + at)[0])
        for at in range(d if total else 0):
            if table.starts:
                out[at] -= signed_total * members.center[at]
            out[at] /= total
        return total

    cdef void project(self, Cloud members, double* axis, double* scratch) noexcept nogil:
        """Set `along`, in a unit that keeps it within [-1, 1]."""
        cdef const Table* table = self.exact.table
        cdef Py_ssize_t m, s, at, d = table.d
        cdef double along, origin = 0, largest = 1e-300
        cdef vd totals[PARTS]
        cdef SparseRow sparse
        cdef Row row
        cdef int part
        for at in range(d if table.starts else 0):
            origin += members.center[at] * axis[at]
        for m in range(members.count):
            if table.starts:
                sparse, along = fetch_sparse(table, members.rows[m]), -origin
                for s in range(sparse.count):
                    along += axis[sparse.columns[s]] * sparse_value(table, sparse, s)
            else:
                prefetch_row(table, members.rows[min(m + 8, members.count - 1)])
                row = fetch(table, members.rows[m], scratch)
                clear_chunk(totals)
                for s in range(pieces(d, CHUNK)):
                    for part in range(PARTS):
                        at = s * CHUNK + part * DLANES
                        totals[part] = totals[part] + vd_at(axis + at)[0] * (
                            read_vector(row, at, d) - vd_at(members.center + at)[0])
                along = sum_chunk(totals)
            members.along[m], largest = along, max(largest, fabs(along))
        for m in range(members.count):
            members.along[m] *= 1 / largest

    cdef double best_cut(self, Cloud members) noexcept nogil:
        """The best of evenly spaced places on the axis, from a histogram."""
        cdef double weights[CUT_PLACES + 1]
        cdef double sums[CUT_PLACES + 1]
        cdef double weight, weight_below = 0, sum_below = 0, total_weight = 0, total = 0
        cdef double apart, gain, best = 0, cut = 0
        cdef Py_ssize_t m, place
        memset(weights, 0, sizeof(weights))
        memset(sums, 0, sizeof(sums))
        for m in range(members.count):
            weight = weight_at(self.weights, members.rows[m])
            if not fabs(members.along[m]) <= 1.5:    # an overflow
                return 0
            place = <Py_ssize_t>((members.along[m] + 1) * (CUT_PLACES // 2))
            weights[place] += weight
            sums[place] += weight * members.along[m]
        for place in range(CUT_PLACES + 1):
            total_weight, total = total_weight + weights[place], total + sums[place]
        for place in range(CUT_PLACES):
            weight_below, sum_below = weight_below + weights[place], sum_below + sums[place]
            if 0 < weight_below < total_weight:
                apart = (sum_below / weight_below
                         - (total - sum_below) / (total_weight - weight_below))
                gain = apart * apart * weight_below * (total_weight - weight_below)
                if gain > best:
                    best, cut = gain, (place + 1.0) / (CUT_PLACES // 2) - 1
        return cut
