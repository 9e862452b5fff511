# The directions in which the rows vary most, roughly: one step of subspace iteration on a sample.
# Any directions are correct, so nothing here needs to be accurate.

cdef enum:
    AXES_PER_TASK = 4


cdef inline float dot_floats(const vf* a, const vf* b, Py_ssize_t parts) noexcept nogil:
    """`parts` is even."""
    cdef vf even = vf_all(0), odd = vf_all(0)
    cdef Py_ssize_t pair
    for pair in range(parts // 2):
        even = vf_fma(a[2 * pair], b[2 * pair], even)
        odd = vf_fma(a[2 * pair + 1], b[2 * pair + 1], odd)
    return largest_lane(lanes_total(even + odd))


cdef inline void add_multiple(vf* a, const vf* b, float factor, Py_ssize_t parts) noexcept nogil:
    cdef Py_ssize_t part
    for part in range(parts):
        a[part] = vf_fma(b[part], vf_all(factor), a[part])


cdef inline void normalize(vf* a, Py_ssize_t parts) noexcept nogil:
    cdef vf factor = vf_all(1 / sqrt(dot_floats(a, a, parts) + 1e-30))
    cdef Py_ssize_t part
    for part in range(parts):
        a[part] = a[part] * factor


@cython.final
cdef class Axes:
    """Nearly orthonormal rows of floats. The first few span the most variance that so few can."""

    cdef Arena memory
    cdef Py_ssize_t parts, size
    cdef vf* sample
    cdef vf* leading
    cdef vf* mixed

    cdef int find(self, DenseScreen screen, int count) except -1:
        cdef Py_ssize_t s, j, d = screen.d, parts = 2 * pieces(d, 2 * LANES)
        cdef Table* table = &screen.rows.table
        cdef vf* axis
        cdef int _twice
        self.memory, self.parts, self.size = Arena(), parts, 3 * count + 64
        self.sample = <vf*>self.memory.zeros("sample", sizeof(vf) * parts * self.size)
        self.leading = <vf*>self.memory.zeros("axes", sizeof(vf) * parts * 2 * count)
        self.mixed = self.leading + count * parts
        for s in range(self.size):
            axis = self.sample + s * parts
            stage(fetch(table, sampled_row(s, self.size, table.n), screen.row_scratch(0)),
                  screen.units, d, <float*>axis)
            memset(<float*>axis + d, 0, 4 * (LANES * parts - d))
            for j in range(parts):
                axis[j] = clamp(axis[j])
            normalize(axis, parts)    # so that no outlier takes all the axes
        screen.team.run(self, <Task>Axes.iterate, count // AXES_PER_TASK,
                        3.0 * count * self.size * parts)
        # Gram-Schmidt, twice, because the iteration leaves the axes nearly parallel.
        for s in range(count):
            axis = self.leading + s * parts
            for _twice in range(2):
                for j in range(s):
                    add_multiple(axis, self.leading + j * parts,
                                 -dot_floats(axis, self.leading + j * parts, parts), parts)
                normalize(axis, parts)
        return self.memory.free("sample")

    cdef void iterate(self, Py_ssize_t task, int thread) noexcept nogil:
        """Multiply a few rows of the sample by its covariance."""
        cdef float weights[AXES_PER_TASK]
        cdef Py_ssize_t s, a, parts = self.parts, first = task * AXES_PER_TASK
        cdef const vf* row
        for s in range(self.size):
            row = self.sample + s * parts
            for a in range(AXES_PER_TASK):
                weights[a] = dot_floats(row, self.sample + (3 * (first + a) + 1) * parts, parts)
            for a in range(AXES_PER_TASK):
                add_multiple(self.leading + (first + a) * parts, row, weights[a], parts)

    cdef const vf* evenly_mixed(self, int count) noexcept:
        """The span of the first axes, turned by a Hadamard matrix so that no coordinate is much
        the largest: integers then round them well. `count` is a power of two."""
        cdef Py_ssize_t a, j, gap = 1, parts = self.parts
        cdef vf* low
        cdef vf* high
        memcpy(self.mixed, self.leading, sizeof(vf) * count * parts)
        while gap < count:
            for a in range(count):
                low, high = self.mixed + a * parts, self.mixed + (a ^ gap) * parts
                for j in range(0 if a & gap else parts):
                    low[j], high[j] = (
                        (low[j] + high[j]) * vf_all(0.70710678),
                        (low[j] - high[j]) * vf_all(0.70710678))
            gap *= 2
        return self.mixed
