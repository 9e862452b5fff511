# The rows as Python holds them: all, some, or scaled to length 1.

cdef inline double squared_length(const char* values, Kind kind, Py_ssize_t count,
                                  const int32_t* columns, double scale) noexcept nogil:
    """Column j goes to partial sum j % CHUNK, so a sparse row gets the bits of a dense one."""
    cdef vd totals[PARTS]
    cdef vd vector
    cdef Py_ssize_t chunk, j, chunks = 0 if columns else count // CHUNK
    cdef double value
    cdef int part
    clear_chunk(totals)
    for chunk in range(chunks):
        for part in range(PARTS):
            vector = read_unmasked(Row(<char*>values, kind, scale), chunk * CHUNK + part * DLANES)
            totals[part] = totals[part] + vector * vector
    for j in range(chunks * CHUNK, count):
        value = read_value(values, kind, j) * scale
        (<double*>totals)[<size_t>(columns[j] if columns else j) % CHUNK] += value * value
    return sum_chunk(totals)


cdef inline bint is_moderate(double squares) noexcept nogil:
    return 1e-200 < squares < 1e200


cdef double unit_factor(const char* values, Kind kind, Py_ssize_t count,
                        const int32_t* columns=NULL) noexcept nogil:
    """What scales a row to length 1: 0 for zeros, NaN if a value is not finite."""
    cdef double scale = 1, total = squared_length(values, kind, count, columns, 1)
    if not is_moderate(total):
        # Squares may have overflowed or vanished; after this power of two they cannot.
        scale = ldexp(1, 600 if total < 1 else -600)
        total = squared_length(values, kind, count, columns, scale)
    return 0 if total == 0 else scale / sqrt(total) + (total - total)


@cython.final
cdef class Rows:
    """A read-only view of the data."""

    cdef Table table
    cdef readonly Py_ssize_t n, d
    cdef readonly Py_ssize_t stored_per_row    # on average
    cdef readonly Py_ssize_t longest_row
    cdef readonly bint sparse, unit
    cdef readonly object stored_indices        # after take()
    cdef tuple arrays

    def __init__(self, cnp.ndarray values not None, columns=None, starts=None, Py_ssize_t d=0):
        """A dense 2-D array; or the values, columns and starts of a valid CSR matrix."""
        cdef Py_ssize_t i, n
        self.arrays = (values, columns, starts)
        self.sparse = starts is not None
        if self.sparse:
            self.table.n = n = len(starts) - 1
            self.table.d, self.table.starts = d, indices_in(starts, n + 1)
            self.table.kind, self.table.item_size = kind_of(values), cnp.PyArray_ITEMSIZE(values)
            self.table.base = <char*>checked(
                values, cnp.PyArray_TYPE(values), self.table.starts[n], False, False)
            self.table.columns = <int32_t*>ints_in(columns, self.table.starts[n])
            self.stored_per_row = self.table.starts[n] // n + 1
            for i in range(n):
                self.longest_row = max(self.longest_row, fetch_sparse(&self.table, i).count)
        else:
            self.table = dense_table(values)
            self.stored_per_row = self.longest_row = self.table.d
        self.n, self.d = self.table.n, self.table.d

    @property
    def are_bytes(self):
        """Whether the values are int8 or uint8, which a screen can use as they are."""
        return self.table.item_size == 1 and not self.unit

    cdef Rows view(self, extra):
        cdef Rows other = Rows.__new__(Rows)
        other.table, other.arrays = self.table, (self.arrays, self.stored_indices, extra)
        other.n, other.d, other.sparse, other.unit = self.n, self.d, self.sparse, self.unit
        other.stored_per_row, other.longest_row = self.stored_per_row, self.longest_row
        return other

    def take(self, indices):
        """A view of the rows at these indices, without a copy of their values."""
        cdef Py_ssize_t i, n = len(indices)
        cdef const Py_ssize_t* wanted = indices_in(indices, n)
        cdef Rows other = self.view(None)
        other.stored_indices = new_array(n, cnp.NPY_INTP)
        cdef Py_ssize_t* stored = indices_out(other.stored_indices, n)
        for i in range(n):
            if not 0 <= wanted[i] < self.n:
                raise IndexError(f"There is no row {wanted[i]} among {self.n}.")
            stored[i] = stored_row(&self.table, wanted[i])
        other.n = other.table.n = n
        other.table.subset = stored
        return other

    def normalized(self, Team team):
        """A view with every row scaled to length 1, and the factors. Call it before take()."""
        cdef cnp.ndarray factors = new_array(self.n, cnp.NPY_DOUBLE)
        cdef Rows other = self.view(factors)
        cdef Lengths lengths = Lengths()
        cdef Arena memory = Arena()
        lengths.table, lengths.factors = self.table, doubles_out(factors, self.n)
        lengths.scratch = <double*>memory.allocate("rows", 8 * team.threads * scratch_size(self.d))
        team.run(lengths, <Task>Lengths.measure, pieces(self.n, SWEEP_ROWS),
                 self.n * self.stored_per_row)
        other.unit, other.table.factors = True, lengths.factors
        return other, factors

    def dense(self):
        """A float64 copy, as the kernels see the rows."""
        cdef cnp.ndarray out = new_array(self.n * self.d, cnp.NPY_DOUBLE)
        cdef Arena memory = Arena()
        cdef double* values = doubles_out(out, self.n * self.d)
        cdef double* scratch = <double*>memory.allocate("row", 8 * scratch_size(self.d))
        cdef Py_ssize_t i, j
        cdef Row row
        for i in range(self.n):
            row = fetch(&self.table, i, scratch)
            for j in range(self.d):
                values[i * self.d + j] = read_value(row.values, row.kind, j) * row.factor
        return out.reshape(self.n, self.d)


@cython.final
cdef class Lengths:
    """The job of Rows.normalized."""

    cdef Table table
    cdef double* factors
    cdef double* scratch

    cdef void measure(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Table* table = &self.table
        cdef Py_ssize_t first = task * SWEEP_ROWS
        cdef int m, count = min(SWEEP_ROWS, table.n - first)
        cdef double* scratch = self.scratch + thread * scratch_size(table.d)
        cdef double squares[SWEEP_ROWS]
        cdef double factors[SWEEP_ROWS]
        cdef SparseRow sparse
        cdef Row row
        # The usual rows get their factors a vector at a time. A zero leaves a row to unit_factor.
        memset(squares, 0, sizeof(squares))
        if is_plain(table, FLOAT64):
            row_squares(as_plain(table, FLOAT64), first, count, scratch, squares)
        elif is_plain(table, FLOAT32):
            row_squares(as_plain(table, FLOAT32), first, count, scratch, squares)
        elif reads_by_panel(table):
            column_squares(table, first, count, squares)
        elif not table.starts:
            row_squares(table[0], first, count, scratch, squares)
        for m in range(pieces(count, DLANES)):
            vd_at(factors)[m] = vd_all(1) / vd_sqrt(vd_at(squares)[m])
        for m in range(count):
            if is_moderate(squares[m]):
                self.factors[first + m] = factors[m]
            elif table.starts:
                sparse = fetch_sparse(table, first + m)
                self.factors[first + m] = unit_factor(
                    sparse.values, table.kind, sparse.count, sparse.columns)
            else:
                row = fetch(table, first + m, scratch)
                self.factors[first + m] = unit_factor(row.values, row.kind, table.d)


cdef inline void row_squares(Table table, Py_ssize_t first, int count, double* scratch,
                             double* out) noexcept nogil:
    """squared_length of consecutive rows, which may be read to the end of a chunk."""
    cdef vd totals[PARTS]
    cdef vd values
    cdef Py_ssize_t chunk
    cdef int m, part
    cdef Row row
    table.factors = NULL
    for m in range(count):
        row = fetch(&table, first + m, scratch)
        clear_chunk(totals)
        for chunk in range(pieces(table.d, CHUNK)):
            prefetch(row.values + chunk * CHUNK * table.item_size + IN_FLIGHT)
            for part in range(PARTS):
                values = read_vector(row, chunk * CHUNK + part * DLANES, table.d)
                totals[part] = totals[part] + values * values
        out[m] = sum_chunk(totals)


cdef void column_squares(const Table* table, Py_ssize_t first, int count,
                         double* out) noexcept nogil:
    """The same for a table that is stored by column."""
    cdef vd totals[SWEEP_ROWS * PARTS]
    cdef Panel panel
    cdef vd* values
    cdef Py_ssize_t chunk
    cdef int m, part
    memset(totals, 0, 8 * CHUNK * count)
    for chunk in range(pieces(table.d, CHUNK)):
        forget_panel(&panel)
        for m in range(count):
            values = chunk_of(&panel, table, first + m, chunk)
            for part in range(PARTS):
                totals[m * PARTS + part] = totals[m * PARTS + part] + values[part] * values[part]
    for m in range(count):
        out[m] = sum_chunk(totals + m * PARTS)
