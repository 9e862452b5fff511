# Reading the caller's rows where they lie: any real dtype, any strides, dense or CSR.

cdef extern from * nogil:
    bint unlikely(bint condition)

cdef enum Kind:
    # Vector loads read the kinds up to INT8. The others are widened value by value.
    FLOAT64, FLOAT32, FLOAT16, BFLOAT16, UINT8, INT8, INT16, UINT16, INT32, UINT32, INT64, UINT64

cdef enum:
    # Rows are read in whole chunks of this many values, on every instruction set.
    CHUNK = 8
    PARTS = CHUNK // DLANES    # vectors in a chunk
    # Bytes to ask for ahead of time, to hide the latency of memory.
    IN_FLIGHT = 4096

ctypedef struct Table:
    Py_ssize_t n, d
    Kind kind
    Py_ssize_t item_size
    char* base
    Py_ssize_t row_stride, column_stride
    bint plain                   # see as_plain
    size_t last_direct           # a row that starts at or below this address is read in place
    const Py_ssize_t* subset     # the stored row behind each row, or NULL
    const double* factors        # multiplies each stored row (for cosine), or NULL
    const Py_ssize_t* starts     # CSR: where each stored row begins; NULL for dense rows
    const int32_t* columns       # CSR: distinct in each row

ctypedef struct Row:
    # Contiguous values that may be read, though not used, to the end of their last chunk.
    char* values
    Kind kind
    double factor

ctypedef struct SparseRow:
    char* values
    const int32_t* columns
    Py_ssize_t count
    double factor


cdef Kind kind_of(cnp.ndarray array) noexcept:
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(array)
    if cnp.PyArray_ISFLOAT(array):
        return FLOAT64 if size == 8 else FLOAT32 if size == 4 else FLOAT16
    if not cnp.PyArray_ISNUMBER(array):
        return BFLOAT16    # which NumPy lacks, so it comes as a record of two bytes
    if cnp.PyArray_ISSIGNED(array):
        return INT8 if size == 1 else INT16 if size == 2 else INT32 if size == 4 else INT64
    return UINT8 if size == 1 else UINT16 if size == 2 else UINT32 if size == 4 else UINT64


cdef int check_width(Py_ssize_t given, Py_ssize_t d) except -1:
    if given != d:
        raise ValueError(f"The centres have {given} columns, but the rows have {d}.")
    return 0


cdef Table dense_table(cnp.ndarray array) noexcept:
    """Describe an aligned, non-empty 2-D array in native byte order."""
    cdef Table table
    memset(&table, 0, sizeof(Table))
    table.n, table.d = cnp.PyArray_DIM(array, 0), cnp.PyArray_DIM(array, 1)
    table.kind, table.item_size = kind_of(array), cnp.PyArray_ITEMSIZE(array)
    table.base = <char*>cnp.PyArray_DATA(array)
    table.row_stride = cnp.PyArray_STRIDE(array, 0)
    table.column_stride = cnp.PyArray_STRIDE(array, 1)
    if table.kind <= INT8 and (table.column_stride == table.item_size or table.d == 1):
        # Reading on to the end of a chunk, or of a quad of bytes, must stay inside the array.
        table.last_direct = (
            <size_t>table.base + max(0, (table.n - 1) * table.row_stride)
            + table.d * table.item_size - round_up(round_up(table.d, CHUNK) * table.item_size, 16)
        )
    return table


cdef inline double read_value(const char* values, Kind kind, Py_ssize_t j) noexcept nogil:
    # Centres that were unpickled on a Dask worker may lie at any address.
    cdef double wide
    cdef float single
    if kind == FLOAT64:
        memcpy(&wide, values + 8 * j, 8)
        return wide
    if kind == FLOAT32:
        memcpy(&single, values + 4 * j, 4)
        return single
    if kind == FLOAT16:
        return widen_half(values + 2 * j)
    if kind == BFLOAT16:
        return widen_bfloat(values + 2 * j)
    if kind == UINT8:
        return (<const uint8_t*>values)[j]
    if kind == INT8:
        return (<const int8_t*>values)[j]
    if kind == INT16:
        return (<const int16_t*>values)[j]
    if kind == UINT16:
        return (<const uint16_t*>values)[j]
    if kind == INT32:
        return (<const int32_t*>values)[j]
    if kind == UINT32:
        return (<const uint32_t*>values)[j]
    if kind == INT64:
        return <double>(<const int64_t*>values)[j]
    return <double>(<const uint64_t*>values)[j]


cdef inline vd read_unmasked(Row row, Py_ssize_t j) noexcept nogil:
    cdef vd values
    if row.kind == FLOAT64:
        values = (<vd*>(row.values + 8 * j))[0]
    elif row.kind == FLOAT32:
        values = read_float32(row.values + 4 * j)
    elif row.kind == UINT8:
        values = read_uint8(row.values + j)
    elif row.kind == FLOAT16:
        values = read_float16(row.values + 2 * j)
    elif row.kind == BFLOAT16:
        values = read_bfloat16(row.values + 2 * j)
    else:
        values = read_int8(row.values + j)
    return values * vd_all(row.factor)


cdef inline vd read_vector(Row row, Py_ssize_t j, Py_ssize_t d) noexcept nogil:
    """Columns j to j + DLANES of a row, with zeros from column d on."""
    cdef vd values = read_unmasked(row, j)
    return values if j + DLANES <= d else vd_first(values, d - j)


cdef inline vd* vd_at(const double* values) noexcept nogil:
    return <vd*>values


cdef inline Py_ssize_t stored_row(const Table* table, Py_ssize_t i) noexcept nogil:
    return table.subset[i] if table.subset else i


cdef inline SparseRow fetch_sparse(const Table* table, Py_ssize_t i) noexcept nogil:
    cdef SparseRow row
    i = stored_row(table, i)
    row.values = table.base + table.starts[i] * table.item_size
    row.columns = table.columns + table.starts[i]
    row.count = table.starts[i + 1] - table.starts[i]
    row.factor = table.factors[i] if table.factors else 1
    return row


cdef inline double sparse_value(const Table* table, SparseRow row, Py_ssize_t s) noexcept nogil:
    return read_value(row.values, table.kind, s) * row.factor


cdef inline void copy_floats(const char* values, Py_ssize_t step, Py_ssize_t d, bint doubles,
                             double* out) noexcept nogil:
    # Whole vectors, because a vector load would wait for single values to reach the cache.
    cdef Py_ssize_t part, whole = d // DLANES
    for part in range(whole):
        vd_at(out)[part] = read_spaced(values + part * DLANES * step, step, DLANES, doubles)
    if d % DLANES:
        vd_at(out)[whole] = read_spaced(values + whole * DLANES * step, step, d % DLANES, doubles)


cdef Kind copy_row(const Table* table, Py_ssize_t i, double* out) noexcept nogil:
    """Make a row contiguous in `out`. Bytes stay bytes, and all else becomes float64."""
    cdef Py_ssize_t j, d = table.d, step = table.column_stride
    cdef const char* values = table.base + stored_row(table, i) * table.row_stride
    cdef Kind kind = table.kind
    cdef SparseRow row
    if table.starts:
        row = fetch_sparse(table, i)
        memset(out, 0, d * sizeof(double))
        for j in range(row.count):
            out[row.columns[j]] = read_value(row.values, kind, j)
    elif kind == FLOAT64:
        copy_floats(values, step, d, True, out)
    elif kind == FLOAT32:
        copy_floats(values, step, d, False, out)
    elif table.item_size == 1:
        for j in range(d):
            (<char*>out)[j] = values[j * step]
        return kind
    elif kind == INT64 and step == 8:    # the usual integers get loops that vectorise
        for j in range(d):
            out[j] = read_value(values, INT64, j)
    elif kind == INT32 and step == 4:
        for j in range(d):
            out[j] = read_value(values, INT32, j)
    else:
        for j in range(d):
            out[j] = read_value(values + j * step, kind, 0)
    return FLOAT64


cdef inline Row fetch(const Table* table, Py_ssize_t i, double* scratch) noexcept nogil:
    """Row i: in place where it can be, else in `scratch`, which holds scratch_size(d) values."""
    cdef Py_ssize_t stored = stored_row(table, i)
    cdef Row row = Row(table.base + stored * table.row_stride, table.kind,
                       table.factors[stored] if table.factors else 1)
    if table.plain:
        if unlikely(<size_t>row.values > table.last_direct):
            row.values = <char*>memcpy(scratch, row.values, table.d * table.item_size)
    elif <size_t>row.values > table.last_direct:
        row.values = <char*>scratch
        row.kind = copy_row(table, i, scratch)
    return row


cdef inline bint is_plain(const Table* table, Kind kind) noexcept nogil:
    return table.kind == kind and table.last_direct and not (table.subset or table.factors)


cdef inline Table as_plain(const Table* table, Kind kind) noexcept nogil:
    """The same table, where is_plain holds. The constants prune an inlined loop's branches."""
    cdef Table plain = table[0]
    plain.kind = kind
    plain.item_size = 8 if kind == FLOAT64 else 4 if kind == FLOAT32 else 2 if kind < UINT8 else 1
    plain.subset, plain.factors, plain.starts, plain.plain = NULL, NULL, NULL, True
    return plain


cdef inline Py_ssize_t scratch_size(Py_ssize_t d) noexcept nogil:
    # Two spare cache lines keep the prefetcher of one thread off the scratch of the next.
    return round_up(d, CHUNK) + 2 * CHUNK


cdef inline void prefetch_bytes(const char* start, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t offset = CACHE_LINE
    prefetch(start)
    while offset < size:
        prefetch(start + offset)
        offset += CACHE_LINE
    prefetch(start + size - 1)


cdef inline void prefetch_row(const Table* table, Py_ssize_t i) noexcept nogil:
    cdef const char* values = table.base + stored_row(table, i) * table.row_stride
    cdef Py_ssize_t j
    if table.plain or table.column_stride == table.item_size:
        prefetch_bytes(values, min(round_up(table.d, DLANES) * table.item_size, IN_FLIGHT))
    elif not table.starts:
        for j in range(min(table.d, IN_FLIGHT // CACHE_LINE)):
            prefetch(values + j * table.column_stride)


cdef inline int rows_in_flight(const Table* table) noexcept nogil:
    """How far ahead to prefetch in a list of scattered rows."""
    cdef Py_ssize_t spacing = min(<size_t>table.column_stride, <size_t>CACHE_LINE)
    return 1 + 2 * IN_FLIGHT // (table.d * spacing + 2 * CACHE_LINE)


cdef double squared_length(const char* values, Kind kind, Py_ssize_t count,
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


cdef double unit_factor(const char* values, Kind kind, Py_ssize_t count,
                        const int32_t* columns=NULL) noexcept nogil:
    """What scales a row to length 1: 0 for zeros, NaN if a value is not finite."""
    cdef double scale = 1, total = squared_length(values, kind, count, columns, 1)
    if not 1e-200 < total < 1e200:
        # Squares may have overflowed or vanished; after this power of two they cannot.
        scale = ldexp(1, 600 if total < 1 else -600)
        total = squared_length(values, kind, count, columns, scale)
    return 0 if total == 0 else scale / sqrt(total) + (total - total)


@cython.final
cdef class Rows(Worker):
    """A read-only view of the data. The arrays must be as kmeans_core._input leaves them."""

    cdef Table table
    cdef readonly Py_ssize_t n, d
    cdef readonly Py_ssize_t stored_per_row    # on average
    cdef readonly Py_ssize_t longest_row
    cdef readonly bint sparse, unit
    cdef readonly object stored_indices        # after take()
    cdef tuple arrays
    cdef double* scratch

    def __init__(self, cnp.ndarray values, columns=None, starts=None, Py_ssize_t d=0):
        """A dense 2-D array; or the values, int32 columns and intp starts of a CSR matrix."""
        cdef Py_ssize_t i
        self.arrays = (values, columns, starts)
        self.sparse = starts is not None
        if self.sparse:
            self.table.n, self.table.d = len(starts) - 1, d
            self.table.kind, self.table.item_size = kind_of(values), cnp.PyArray_ITEMSIZE(values)
            self.table.base = <char*>data_or_null(values)
            self.table.columns = <int32_t*>data_or_null(columns)
            self.table.starts = <Py_ssize_t*>data_or_null(starts)
            self.stored_per_row = self.table.starts[self.table.n] // self.table.n + 1
            for i in range(self.table.n):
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
        other.table, other.arrays = self.table, (self.arrays, extra)
        other.n, other.d, other.sparse, other.unit = self.n, self.d, self.sparse, self.unit
        other.stored_per_row, other.longest_row = self.stored_per_row, self.longest_row
        return other

    def take(self, cnp.ndarray indices):
        """A view of the rows at these intp indices, without a copy of their values."""
        cdef cnp.ndarray stored = new_array(len(indices), cnp.NPY_INTP)
        cdef Rows other = self.view(stored)
        cdef Py_ssize_t i
        other.n = other.table.n = len(indices)
        other.stored_indices = stored
        other.table.subset = <Py_ssize_t*>data_or_null(stored)
        for i in range(other.n):
            (<Py_ssize_t*>other.table.subset)[i] = stored_row(
                &self.table, (<Py_ssize_t*>data_or_null(indices))[i])
        return other

    def normalized(self, int threads):
        """A view with every row scaled to length 1, and the factors. Call it before take()."""
        cdef cnp.ndarray factors = new_array(self.n, cnp.NPY_DOUBLE)
        cdef Rows other = self.view(factors)
        other.threads, other.unit = threads, True
        other.table.factors = <double*>data_or_null(factors)
        other.scratch = <double*>other.allocate("scratch", 8 * threads * scratch_size(self.d))
        other.run(<Task>Rows.measure_lengths, pieces(self.n, 256), self.n * self.stored_per_row)
        return other, factors

    cdef void measure_lengths(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef double* factors = <double*>self.table.factors
        cdef Py_ssize_t i
        cdef SparseRow sparse
        cdef Row row
        for i in range(256 * task, min(256 * task + 256, self.n)):
            factors[i] = 1
            if self.sparse:
                sparse = fetch_sparse(&self.table, i)
                factors[i] = unit_factor(
                    sparse.values, self.table.kind, sparse.count, sparse.columns)
            else:
                row = fetch(&self.table, i, self.scratch + thread * scratch_size(self.d))
                factors[i] = unit_factor(row.values, row.kind, self.d)

    def dense(self):
        """A float64 copy, as the kernels see the rows."""
        cdef cnp.ndarray out = new_array(self.n * self.d, cnp.NPY_DOUBLE)
        cdef double* values = <double*>data_or_null(out)
        cdef double* scratch = <double*>Worker.allocate(self, "row", 8 * scratch_size(self.d))
        cdef Py_ssize_t i, j
        cdef Row row
        for i in range(self.n):
            row = fetch(&self.table, i, scratch)
            for j in range(self.d):
                values[i * self.d + j] = read_value(row.values, row.kind, j) * row.factor
        return out.reshape(self.n, self.d)
