# Centres for p other than 2. Column by column, a centre is the value that minimises the weighted
# sum of |x - c|^p over its cluster: the median for p = 1, the midrange for infinity, and otherwise
# the root of an increasing slope. Each depends on the cluster's rows, in order, and nothing else.

cdef inline Py_ssize_t split_below(double* values, double* weights, Py_ssize_t count, double pivot,
                                   bint or_equal) noexcept nogil:
    """Move the values below the pivot to the front, without a branch. Returns their number."""
    cdef Py_ssize_t i, front = 0
    cdef double value
    for i in range(count):
        value = values[i]
        values[i], values[front] = values[front], value
        if weights:
            weights[i], weights[front] = weights[front], weights[i]
        front += value <= pivot if or_equal else value < pivot
    return front


cdef inline double weight_of(const double* weights, Py_ssize_t count) noexcept nogil:
    cdef double high = 0, low = 0
    cdef Py_ssize_t i
    if not weights:
        return count
    for i in range(count):
        add_exactly(&high, &low, weights[i])
    return high + low


cdef inline double pivot_near(const double* values, Py_ssize_t count, double share) noexcept nogil:
    """A sampled value that has about this share of the values below it."""
    cdef double sample[31]
    cdef double value
    cdef int s, other, below, size = 31 if count > 1000 else 7 if count > 60 else 1
    cdef int wanted = <int>min(share * size, size - 1), best = -1
    for s in range(size):
        sample[s] = values[spread_row(s, size, count)]
    value = sample[0]
    for s in range(size):
        below = 0
        for other in range(size):
            below += sample[other] < sample[s]
        if best < below <= wanted:
            best, value = below, sample[s]
    return value


cdef inline double median(double* values, double* weights, Py_ssize_t count) noexcept nogil:
    """Quickselect. Where half the weight lies on each side of a gap, the middle of the gap."""
    cdef double weight = weight_of(weights, count), wanted = weight / 2, pivot, below, share
    cdef double above = INFINITY    # the least value dropped from the top
    cdef Py_ssize_t i, front
    while True:
        # Aim a little past the median, so that the larger side is the one dropped.
        share = wanted / weight
        pivot = pivot_near(values, count, share + (0.08 if share < 0.5 else -0.08))
        front = split_below(values, weights, count, pivot, False)
        below = weight_of(weights, front)
        if front and below >= wanted:
            count, weight, above = front, below, pivot
            continue
        if front == 0:
            front = split_below(values, weights, count, pivot, True)
            below = weight_of(weights, front)
            if below == wanted:
                for i in range(front, count):
                    above = min(above, values[i])
                return pivot / 2 + above / 2 if above < INFINITY else pivot
            if below > wanted or front == count:
                return pivot
        values, count = values + front, count - front
        weights = weights + front if weights else NULL
        wanted, weight = wanted - below, weight_of(weights, count)


cdef double power_center(const double* values, const double* weights, Py_ssize_t count, double low,
                         double high, double p) noexcept nogil:
    """Newton's method on the slope, inside a bracket; a slow or stray step is a bisection."""
    cdef vd slopes[PARTS]
    cdef vd curves[PARTS]
    cdef vd pulls[PARTS]
    cdef vd difference, size, term
    cdef double center = low / 2 + high / 2, last_step = high - low, step, slope, unit
    cdef double least = low, most = high, tolerance = 0
    cdef Py_ssize_t chunk, at
    cdef int part
    while high - low > tolerance and low < center < high:
        # In units of the farthest value, so that no power overflows or all vanish.
        unit = max(most - center, center - least, 1e-300)
        clear_chunk(slopes)
        clear_chunk(curves)
        clear_chunk(pulls)
        for chunk in range(pieces(count, CHUNK)):
            for part in range(PARTS):
                at = chunk * CHUNK + part * DLANES
                difference = (vd_all(center) - vd_at(values + at)[0]) * vd_all(1 / unit)
                size = vd_max(vd_abs(difference), vd_all(1e-30))
                term = vd_power(size, p - 2)
                term = vd_first(term * vd_at(weights + at)[0] if weights else term,
                                min(count - at, DLANES))
                slopes[part] = slopes[part] + term * vd_first(difference, min(count - at, DLANES))
                curves[part] = curves[part] + term
                pulls[part] = pulls[part] + term * vd_first(size, min(count - at, DLANES))
        slope = sum_chunk(slopes)
        if slope == 0:
            break
        low, high = (low, center) if slope > 0 else (center, high)
        step = unit * slope / ((p - 1) * sum_chunk(curves))
        # The rounding of the centre, and what the rounding of the slope's terms adds to a step.
        tolerance = 2.0 ** -52 * (fabs(center) + unit * (sum_chunk(pulls) / sum_chunk(curves)))
        if fabs(step) <= tolerance:
            if p > 2:
                break
            # Below p = 2 the curvature beside a value is unbounded: a short step proves nothing.
            step = 2 * tolerance if slope > 0 else -2 * tolerance
        if not (low < center - step < high and fabs(step) <= last_step / 2):
            step = center - (low / 2 + high / 2)
        center, last_step = center - step, fabs(step)
    return center


def write_minimizers(Sums sums, double p, cnp.ndarray centers, bint everywhere):
    """Write the centre of each cluster that has changed, or of all, to `centers`."""
    cdef Minimizer job = Minimizer()
    cdef Arena memory = Arena()
    cdef uint8_t* wanted = <uint8_t*>memory.allocate("wanted", sums.k)
    cdef Py_ssize_t j, threads
    for j in range(sums.k):
        wanted[j] = everywhere or sums.total_tally(j).changed
    job.sums, job.p, job.out = sums, p, results_out(centers, sums.k, sums.d)
    job.members = group_rows(sums.team, sums.counted, sums.weights, sums.n, sums.k, wanted)
    # A task copies out a band of one cluster's columns. All copies stay within 16 bytes a
    # row, unless they are small.
    job.room = scratch_size(job.members.largest)
    cdef Py_ssize_t arrays = max(2 * sums.n, 1 << 18) // job.room
    cdef Py_ssize_t extra = 2 * (sums.weights != NULL)    # the weights, and a copy to reorder
    # A thread needs room for the largest cluster, so the others may have to sit out.
    threads = max(1, min(sums.team.threads, arrays // (1 + extra)))
    job.team = sums.team
    job.columns = min(arrays // threads - extra, 16, pieces(sums.d * sums.k, 4 * threads), sums.d)
    job.columns = max(job.columns, 1)
    job.bands = pieces(sums.d, job.columns)
    job.scratch = <double*>memory.allocate(
        "scratch", 8 * threads * (job.columns + extra) * job.room)
    job.team.run(job, <Task>Minimizer.solve_band, sums.k * job.bands,
                 10 * job.members.starts[sums.k] * sums.d, threads)
    sums.clear_changes()


@cython.final
cdef class Minimizer:
    """The job of write_minimizers."""

    cdef Team team
    cdef Sums sums
    cdef Members members
    cdef Results out
    cdef double p
    cdef Py_ssize_t columns, bands, room
    cdef double* scratch

    cdef void solve_band(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t j = task // self.bands, first = task % self.bands * self.columns
        cdef const Py_ssize_t* members = self.members.rows + self.members.starts[j]
        cdef Py_ssize_t m, column, stored, room = self.room, count = self.members.size(j)
        cdef Table table = self.sums.rows.table
        cdef Py_ssize_t columns = min(self.columns, table.d - first)
        cdef const double* row_weights = self.sums.weights
        cdef Py_ssize_t arrays = self.columns + 2 * (row_weights != NULL)
        cdef double* values = self.scratch + thread * room * arrays
        cdef double* weights = values + self.columns * room if row_weights else NULL
        cdef const char* band = table.base + first * table.column_stride
        cdef double center
        if count == 0:
            return
        for m in range(count):
            if m & 0xffff == 0xffff and self.team.must_stop(thread):
                return
            stored = stored_row(&table, members[min(m + 12, count - 1)])
            prefetch_bytes(band + stored * table.row_stride, columns * table.item_size)
            stored = stored_row(&table, members[m])
            for column in range(columns):
                values[column * room + m] = read_value(
                    band + stored * table.row_stride + column * table.column_stride, table.kind, 0)
            if weights:
                weights[m] = row_weights[members[m]]
        for column in range(columns):
            if count > 0xffff and self.team.must_stop(thread):
                return
            center = self.solve(values + column * room, weights, count)
            write_results(self.out, j, first + column, &center, 1)

    cdef double solve(self, double* values, double* weights, Py_ssize_t count) noexcept nogil:
        cdef double low = values[0], high = values[0]
        cdef Py_ssize_t i
        if self.p == 1:
            if weights:
                weights = <double*>memcpy(weights + self.room, weights, 8 * count)
            return median(values, weights, count)
        for i in range(count):
            low, high = min(values[i], low), max(values[i], high)
        if self.p == INFINITY or low == high:
            return low + (high - low) / 2
        return power_center(values, weights, count, low, high, self.p)
