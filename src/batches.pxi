# The two halves of a mini-batch step: label some rows, and blend them into running means.

@cython.final
cdef class BatchSearch(Search):
    """Labels any batch of the rows with one screen. `labels` has a place for each of a batch."""

    cdef const Py_ssize_t* batch
    cdef double* costs
    cdef Py_ssize_t size

    def label_batch(self, cnp.ndarray centers, cnp.ndarray batch, cnp.ndarray costs):
        """Label the rows at these ascending intp indices. Returns the sum of their `costs`."""
        cdef Py_ssize_t s
        cdef double total = 0
        self.batch, self.size = <Py_ssize_t*>data_or_null(batch), len(batch)
        self.costs = <double*>data_or_null(costs)
        self.label(centers)
        for s in range(self.size):
            total += self.costs[s]
        if not total < INFINITY:
            raise NonFiniteError
        return total

    cdef int sweep(self, Py_ssize_t k) except -1:
        self.block = self.rows_per_task(self.size, k * self.screen.reference_cycles() / 4, 4096)
        return self.run(<Task>BatchSearch.label_part, pieces(self.size, self.block),
                        self.size * (self.row_cycles() + self.screen.reference_cycles()))

    cdef void label_part(self, Py_ssize_t block, int thread) noexcept nogil:
        cdef Py_ssize_t at = block * self.block, stop = min(at + self.block, self.size)
        cdef int offsets[2 * TILE]    # a tile, and the next one to prefetch
        cdef int count, lane
        cdef Tile* t
        while at < stop:
            count = 0
            while count < min(2 * TILE, stop - at) and (
                    self.batch[at + count] - self.batch[at] < 1 << 30):
                offsets[count] = self.batch[at + count] - self.batch[at]
                count += 1
            t = self.screen.open(self.batch[at], thread)
            self.screen.load(t, offsets, count)
            self.screen.judge(t, self.screen.all_centers, self.ruler.k, NULL)
            for lane in range(t.count):
                self.label_of[at] = t.labels[lane]
                self.costs[at] = self.ruler.cost(self.batch[at], t.labels[lane], thread)
                at += 1


@cython.final
cdef class Blend(Worker):
    """Adds labelled rows to float64 `centers`, each the mean of rows that weigh `counts`.

    One task does a whole cluster, in row order, so the bits do not depend on the threads.
    """

    cdef Table* table
    cdef const double* weights
    cdef double* centers
    cdef double* counts
    cdef double* scratch
    cdef Py_ssize_t* members    # the rows of positive weight, by cluster
    cdef Py_ssize_t* starts
    cdef Py_ssize_t k, d, tasks
    cdef bint unit

    def __init__(self, Rows rows, weights, cnp.ndarray labels, cnp.ndarray centers,
                 cnp.ndarray counts, int threads):
        """All the arrays are contiguous; `weights` may be None."""
        cdef const int* label_of = <int*>data_or_null(labels)
        cdef Py_ssize_t i, j
        self.table, self.unit, self.threads = &rows.table, rows.unit, threads
        self.k, self.d, self.weights = len(centers), rows.d, <double*>data_or_null(weights)
        self.centers, self.counts = <double*>data_or_null(centers), <double*>data_or_null(counts)
        self.scratch = <double*>self.allocate("scratch", 24 * threads * scratch_size(self.d))
        self.members = <Py_ssize_t*>self.allocate("members", 8 * rows.n)
        self.starts = <Py_ssize_t*>self.zeros("starts", 8 * (self.k + 2))
        for i in range(rows.n):
            self.starts[label_of[i] + 2] += self.weight(i) > 0
        for j in range(self.k):
            self.starts[j + 2] += self.starts[j + 1]
        for i in range(rows.n):
            if self.weight(i) > 0:
                self.members[self.starts[label_of[i] + 1]] = i
                self.starts[label_of[i] + 1] += 1
        self.tasks = min(self.k, 8 * threads)
        self.run(<Task>Blend.blend_clusters, self.tasks,
                 rows.n * (4 + rows.stored_per_row / 2) + min(rows.n, self.k) * self.d)

    cdef inline double weight(self, Py_ssize_t i) noexcept nogil:
        return self.weights[i] if self.weights else 1

    cdef void blend_clusters(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(task * self.k // self.tasks, (task + 1) * self.k // self.tasks):
            if self.starts[j] < self.starts[j + 1]:
                self.blend(j, self.scratch + 3 * thread * scratch_size(self.d))

    cdef void blend(self, Py_ssize_t j, double* scratch) noexcept nogil:
        # Dense rows are summed as offsets from the first, so the mean of equal rows is that row.
        cdef Py_ssize_t d = self.d, at, i, part, column
        cdef double* anchor = scratch + scratch_size(d)
        cdef double* offsets = anchor + scratch_size(d)
        cdef double* center = self.centers + j * d
        cdef double weight, total = self.counts[j], inverse, kept, factor
        cdef SparseRow sparse
        cdef Row row
        memset(anchor, 0, 16 * scratch_size(d))
        for at in range(self.starts[j], self.starts[j + 1]):
            i = self.members[at]
            weight = self.weight(i)
            total += weight
            if self.table.starts:
                sparse = fetch_sparse(self.table, i)
                for part in range(sparse.count):
                    offsets[sparse.columns[part]] += weight * sparse_value(self.table, sparse, part)
                continue
            prefetch_row(self.table, self.members[min(at + 2, self.starts[j + 1] - 1)])
            row = fetch(self.table, i, scratch)
            if at == self.starts[j]:
                widen_row(row, d, anchor)
                continue
            for part in range(pieces(d, DLANES)):
                vd_at(offsets)[part] = vd_at(offsets)[part] + vd_all(weight) * (
                    read_vector(row, part * DLANES, d) - vd_at(anchor)[part])
        inverse, kept = 1 / total, self.counts[j] / total
        if not self.unit:
            for column in range(d):
                center[column] = anchor[column] + (
                    offsets[column] * inverse + (center[column] - anchor[column]) * kept)
            self.counts[j] = total
            return
        # A unit centre is the direction of its rows' sum, and the count is that sum's length.
        for column in range(d):
            anchor[column] += offsets[column] * inverse + (center[column] - anchor[column]) * kept
        factor = unit_factor(<char*>anchor, FLOAT64, d)
        self.counts[j] = total / factor if factor else 0
        for column in range(d if factor else 0):
            center[column] = anchor[column] * factor
