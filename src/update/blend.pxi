# A mini-batch step's update: labelled rows go into running means.

def blend(Rows rows, weights, labels, centers, counts, Team team):
    """Add labelled rows to float64 `centers`, each the mean of rows that weigh `counts`."""
    cdef Blend job = Blend()
    cdef Arena memory = Arena()
    cdef Py_ssize_t k = len(centers), d = rows.d
    job.table, job.unit, job.k, job.d = &rows.table, rows.unit, k, d
    job.weights = doubles_in(weights, rows.n, True)
    job.centers, job.counts = doubles_out(centers, k * d), doubles_out(counts, k)
    job.scratch = <double*>memory.allocate("scratch", 24 * team.threads * scratch_size(d))
    members = group_rows(team, ints_in(labels, rows.n), job.weights, rows.n, k, NULL)
    job.members, job.starts, job.tasks = members.rows, members.starts, min(k, 8 * team.threads)
    team.run(job, <Task>Blend.blend_clusters, job.tasks,
             rows.n * (4 + rows.stored_per_row / 2) + min(rows.n, k) * d)


@cython.final
cdef class Blend:
    """One task does a whole cluster, in row order, so the bits do not depend on the threads."""

    cdef Table* table
    cdef const double* weights
    cdef double* centers
    cdef double* counts
    cdef double* scratch
    cdef Py_ssize_t* members
    cdef Py_ssize_t* starts
    cdef Py_ssize_t k, d, tasks
    cdef bint unit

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
            weight = weight_at(self.weights, i)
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
