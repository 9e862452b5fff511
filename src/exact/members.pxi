# Each cluster's rows, in row order: a counting sort by label.

@cython.final
cdef class Members:
    cdef Arena memory
    cdef Py_ssize_t* rows      # cluster by cluster; none has a weight of zero
    cdef Py_ssize_t* starts    # of each cluster in `rows`, and then their end
    cdef Py_ssize_t largest

    # While sorting. Each stripe of the rows has a cursor for each cluster.
    cdef const int* labels
    cdef const double* weights
    cdef const uint8_t* wanted
    cdef Py_ssize_t* cursors
    cdef Py_ssize_t n, stripe, stride

    cdef inline Py_ssize_t size(self, Py_ssize_t j) noexcept nogil:
        return self.starts[j + 1] - self.starts[j]

    cdef inline void walk(self, Py_ssize_t s, bint deal) noexcept nogil:
        cdef Py_ssize_t* cursors = self.cursors + s * self.stride
        cdef Py_ssize_t* rows = self.rows
        cdef const int* labels = self.labels
        cdef const double* weights = self.weights
        cdef const uint8_t* wanted = self.wanted
        cdef Py_ssize_t i
        for i in range(s * self.stripe, min((s + 1) * self.stripe, self.n)):
            if (not wanted or wanted[labels[i]]) and (not weights or weights[i] > 0):
                if deal:
                    rows[cursors[labels[i]]] = i
                cursors[labels[i]] += 1

    cdef void count_stripe(self, Py_ssize_t s, int thread) noexcept nogil:
        self.walk(s, False)

    cdef void deal_stripe(self, Py_ssize_t s, int thread) noexcept nogil:
        self.walk(s, True)


cdef Members group_rows(Team team, const int* labels, const double* weights, Py_ssize_t n,
                        Py_ssize_t k, const uint8_t* wanted):
    """`weights` may be NULL. So may `wanted`, which otherwise says which clusters get rows."""
    cdef Members members = Members()
    cdef Py_ssize_t j, s, at, total = 0
    cdef Py_ssize_t stripes = max(1, min(max(team.threads, n >> 22), n // (k + 8192)))
    members.labels, members.weights, members.wanted, members.n = labels, weights, wanted, n
    members.memory, members.stripe, members.stride = Arena(), pieces(n, stripes), k + CURSOR_GAP
    members.starts = <Py_ssize_t*>members.memory.zeros("starts", 8 * (stripes + 1) * members.stride)
    members.cursors = members.starts + members.stride
    team.run(members, <Task>Members.count_stripe, stripes, 2 * n)
    for j in range(k):
        for s in range(stripes):
            at = s * members.stride + j
            members.cursors[at], total = total, total + members.cursors[at]
        members.starts[j + 1] = total
        members.largest = max(members.largest, members.size(j))
    members.rows = <Py_ssize_t*>members.memory.allocate("rows", 8 * total)
    team.run(members, <Task>Members.deal_stripe, stripes, 4 * n)
    return members
