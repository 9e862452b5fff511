# Groups of neighbouring centres, which share a bound. The centres are halved again and again across
# their main axis. The groups affect speed alone.

from libc.stdlib cimport qsort


cdef int compare_marks(const void* a, const void* b) noexcept nogil:
    return ((<int64_t*>a)[0] > (<int64_t*>b)[0]) - ((<int64_t*>a)[0] < (<int64_t*>b)[0])


cdef inline double dot_offset(const vd* point, const vd* mean, const vd* axis,
                              Py_ssize_t parts) noexcept nogil:
    cdef vd total = vd_all(0)
    cdef Py_ssize_t part
    for part in range(parts):
        total = vd_fma(point[part] - mean[part], axis[part], total)
    return vd_sum(total)


@cython.final
cdef class CenterGroups:
    cdef Arena memory
    cdef ExactCosts exact
    cdef int count, level
    cdef int* members     # centres, group by group; readable to a whole tile
    cdef int* starts      # where each group begins in `members`, and then k
    cdef int* group_of
    cdef int64_t* marks   # a place along the axis, and the centre
    cdef vd* scratch

    def __init__(self, ExactCosts exact, int count):
        """So many groups of nearly equal size."""
        cdef Py_ssize_t g, place, k = exact.k
        self.memory, self.exact, self.count = Arena(), exact, count
        self.members = <int*>self.memory.allocate("groups", 4 * (2 * k + count + TILE))
        self.group_of, self.starts = self.members + k, self.members + 2 * k
        for place in range(k):
            self.members[place] = place
        for g in range(count):
            self.starts[g] = g * k // count
            if k >= 2 * STRIP * count:    # whole strips fill the kernel
                self.starts[g] = (self.starts[g] + STRIP // 2) // STRIP * STRIP
        self.starts[count] = k
        if count > 1 and count < k:
            self.marks = <int64_t*>self.memory.allocate("marks", 8 * k)
            self.scratch = <vd*>self.memory.allocate(
                "scratch", 24 * exact.width * exact.team.threads)
            while 1 << self.level < count:
                exact.team.run(self, <Task>CenterGroups.halve, 1 << self.level,
                               k * (exact.width + 100))
                self.level += 1
        for g in range(count):
            for place in range(self.starts[g], self.starts[g + 1]):
                self.group_of[self.members[place]] = g

    cdef void halve(self, Py_ssize_t node, int thread) noexcept nogil:
        """Sort a run of groups along its main axis, which a few power iterations find."""
        cdef Py_ssize_t low = node * self.count >> self.level
        cdef Py_ssize_t high = (node + 1) * self.count >> self.level
        cdef Py_ssize_t m, part, size = self.starts[high] - self.starts[low]
        cdef Py_ssize_t parts = self.exact.width // DLANES
        cdef int* members = self.members + self.starts[low]
        cdef int64_t* marks = self.marks + self.starts[low]
        cdef vd* mean = self.scratch + 3 * parts * thread
        cdef vd* axis = mean + parts
        cdef vd* better = axis + parts
        cdef const vd* point
        cdef double along
        cdef int64_t bits
        cdef int _round
        if high - low < 2:
            return
        memset(mean, 0, sizeof(vd) * parts)
        for m in range(size):
            point = vd_at(self.exact.center(members[m]))
            for part in range(parts):
                mean[part] = vd_fma(point[part], vd_all(1.0 / size), mean[part])
        for part in range(parts):
            better[part] = vd_at(self.exact.center(members[0]))[part] - mean[part]
        for _round in range(3):
            axis, better = better, <vd*>memset(axis, 0, sizeof(vd) * parts)
            for m in range(size):
                point = vd_at(self.exact.center(members[m]))
                along = dot_offset(point, mean, axis, parts)
                for part in range(parts):
                    better[part] = vd_fma(
                        point[part] - mean[part], vd_all(1 if along > 0 else -1), better[part])
                # As integers, which are in order even where a value has overflowed.
                memcpy(&bits, &along, 8)
                bits ^= bits >> 63 & 0x7fffffffffffffffLL
                marks[m] = bits & ~0xffffffffLL | members[m]
        qsort(marks, size, 8, compare_marks)
        for m in range(size):
            members[m] = marks[m] & 0xffffffffLL
