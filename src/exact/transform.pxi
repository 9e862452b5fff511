# The distance from every row to every centre, right to 1e-9.
#
# Euclidean distances come from |x|^2 + |c|^2 - 2 x.c in float64, about an origin among the
# centres, so that a row's distances do not depend on the rows that come with it.
# Over m terms that errs by under (m + 8) 2^-52 (|x|^2 + |c|^2), the shift of origin included.
# Where that may be 2^-30 of the result, and for the other metrics, the reference distance is used.

def write_distances(ExactCosts exact, cnp.ndarray out, double factor, double root):
    """Fill `out` with (factor x cost) ** (1 / root) for each row and centre."""
    Transform(exact, factor, root).fill(out)


@cython.final
cdef class Transform:
    cdef Arena memory
    cdef ExactCosts exact
    cdef Table* table
    cdef Results out
    cdef double factor, root
    cdef Py_ssize_t d, k, width, block, scratch_values
    cdef double* origin
    cdef double* panels    # -2 (c - origin), as [panel of 2 vectors][column][lane]
    cdef double* norms
    cdef double* scratch

    def __init__(self, ExactCosts exact, double factor, double root):
        cdef Table centers = exact.center_table()
        cdef bint sparse = exact.rows.sparse
        self.memory, self.exact, self.table = Arena(), exact, exact.table
        self.d, self.k, self.factor, self.root = exact.d, exact.k, factor, root
        self.width = round_up(self.k, 2 * DLANES)
        self.scratch_values = STRIP * (self.width + (0 if sparse else exact.width)) + TILE
        self.scratch = <double*>self.memory.allocate(
            "scratch", 8 * exact.team.threads * self.scratch_values)
        if exact.p == 2:
            self.origin = <double*>self.memory.zeros("origin", 8 * exact.width)
            if not sparse:
                find_origin(&centers, min(self.k, 8), self.origin, exact.scratch_of(0))
            self.panels = <double*>self.memory.allocate("panels", 8 * self.width * (self.d + 1))
            self.norms = self.panels + self.width * self.d
            exact.team.run(self, <Task>Transform.pack_panel, self.width // (2 * DLANES),
                           2 * self.width * self.d)

    def fill(self, cnp.ndarray out):
        cdef Py_ssize_t n = self.table.n, values = self.exact.rows.stored_per_row
        cdef double cycles = self.k * (4 + values / (8.0 if self.exact.p == 2 else 0.5))
        self.out = results_out(out, n, self.k)
        self.block = self.exact.team.rows_per_task(n, 16 * cycles, 1024)
        self.exact.team.run(self, <Task>Transform.fill_block, pieces(n, self.block), n * cycles)
        self.exact.check()

    cdef void pack_panel(self, Py_ssize_t panel, int thread) noexcept nogil:
        cdef vd* out = vd_at(self.panels) + 2 * panel * self.d
        cdef Py_ssize_t half, column, first, step = 8 * self.exact.width
        cdef vd values, norms
        for half in range(2):
            first, norms = min((2 * panel + half) * DLANES, self.k - 1), vd_all(0)
            for column in range(self.d):
                values = read_spaced(<char*>(self.exact.center(first) + column), step,
                                     self.k - first, True) - vd_all(self.origin[column])
                out[2 * column + half] = values * vd_all(-2)
                norms = norms + values * values
            vd_at(self.norms)[2 * panel + half] = norms

    cdef void fill_block(self, Py_ssize_t block, int thread) noexcept nogil:
        cdef Py_ssize_t first = block * self.block, stop = min(first + self.block, self.table.n)
        cdef double* products = self.scratch + thread * self.scratch_values
        cdef double norms[STRIP]
        cdef int r, count
        while first < stop:
            count = min(STRIP, stop - first)
            if self.panels and self.table.starts:
                for r in range(count):
                    norms[r] = self.multiply_sparse(first + r, products + r * self.width)
            elif self.panels:
                self.multiply_dense(first, count, products, norms, thread)
            for r in range(count):
                self.finish_row(first + r, products + r * self.width, norms[r], thread)
            first += count

    cdef void multiply_dense(self, Py_ssize_t first, int count, double* products, double* norms,
                             int thread) noexcept nogil:
        cdef Py_ssize_t panel, column, part, d = self.d, width = self.exact.width
        cdef double* staged = products + STRIP * self.width
        cdef const vd* centers
        cdef vd totals[STRIP][2]
        cdef Row row
        cdef int r, half
        for r in range(STRIP):
            row = fetch(self.table, first + min(r, count - 1), self.exact.scratch_of(thread))
            norms[r] = reference_cost(row, self.origin, d, 2)
            for part in range(pieces(d, DLANES)):
                vd_at(staged + r * width)[part] = (
                    read_unmasked(row, part * DLANES) - vd_at(self.origin)[part])
        for panel in range(self.width // (2 * DLANES)):
            centers = vd_at(self.panels) + 2 * panel * d
            for r in range(STRIP):
                totals[r][0] = totals[r][1] = vd_all(0)
            for column in range(d):
                for r in range(STRIP):
                    for half in range(2):
                        totals[r][half] = vd_fma(vd_all(staged[r * width + column]),
                                                 centers[2 * column + half], totals[r][half])
            for r in range(STRIP):
                for half in range(2):
                    vd_at(products + r * self.width)[2 * panel + half] = totals[r][half]

    cdef double multiply_sparse(self, Py_ssize_t i, double* products) noexcept nogil:
        cdef SparseRow row = fetch_sparse(self.table, i)
        cdef Py_ssize_t s, part
        cdef double value, norm = 0
        memset(products, 0, 8 * self.width)
        for s in range(row.count):
            value = sparse_value(self.table, row, s)
            norm += value * value
            for part in range(self.width // DLANES):
                vd_at(products)[part] = vd_fma(
                    vd_all(value),
                    vd_at(self.panels)[2 * (part // 2 * self.d + row.columns[s]) + part % 2],
                    vd_at(products)[part])
        return norm

    cdef void finish_row(self, Py_ssize_t i, double* values, double norm,
                         int thread) noexcept nogil:
        """Turn one row's products into distances, and write them out."""
        cdef double doubt = (self.d + 8) * 2.0 ** -22
        cdef const double* norms = self.norms
        cdef Py_ssize_t j, k = self.k
        cdef int64_t doubtful = norms == NULL
        if norms:
            for j in range(self.width):
                values[j] += norm + norms[j]
                doubtful |= (not values[j] > doubt * (norm + norms[j])) | (values[j] == INFINITY)
        if doubtful:
            for j in range(k):
                if not (norms and doubt * (norm + norms[j]) < values[j] < INFINITY):
                    values[j] = self.exact.cost(i, j, thread)
                    if not values[j] < INFINITY:
                        self.exact.non_finite = True
        if self.factor != 1:
            for j in range(k):
                values[j] *= self.factor
        if self.root == 2:
            for j in range(pieces(k, DLANES)):
                vd_at(values)[j] = vd_sqrt(vd_at(values)[j])
        elif self.root != 1:
            for j in range(k):
                values[j] = cost_to_distance(values[j], self.root)
        write_results(self.out, i, 0, values, k)
