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


cdef Kind kind_of(cnp.ndarray array) except *:
    cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(array)
    cdef bint is_real = cnp.PyArray_ISNUMBER(array) and not cnp.PyArray_ISCOMPLEX(array)
    if not (size <= 8 and (is_real or size == 2) and cnp.PyArray_ISNOTSWAPPED(array)):
        raise ValueError(f"A kernel cannot read values of {array.dtype}.")
    if cnp.PyArray_ISFLOAT(array):
        return FLOAT64 if size == 8 else FLOAT32 if size == 4 else FLOAT16
    if not is_real:
        return BFLOAT16    # which NumPy lacks, so it comes as a record of two bytes
    if cnp.PyArray_ISSIGNED(array):
        return INT8 if size == 1 else INT16 if size == 2 else INT32 if size == 4 else INT64
    return UINT8 if size == 1 else UINT16 if size == 2 else UINT32 if size == 4 else UINT64


cdef inline Py_ssize_t size_of(Kind kind) noexcept nogil:
    if kind == FLOAT64 or kind >= INT64:
        return 8
    if kind == FLOAT32 or kind >= INT32:
        return 4
    return 1 if UINT8 <= kind <= INT8 else 2


cdef int check_width(Py_ssize_t given, Py_ssize_t d) except -1:
    if given != d:
        raise ValueError(f"The centres have {given} columns, but the rows have {d}.")
    return 0


cdef Table dense_table(cnp.ndarray array) except *:
    if not (cnp.PyArray_NDIM(array) == 2 and cnp.PyArray_SIZE(array)):
        raise ValueError(f"A kernel needs rows and columns, but got {array!r}.")
    return strided_table(
        <char*>cnp.PyArray_DATA(array), kind_of(array), cnp.PyArray_ITEMSIZE(array),
        cnp.PyArray_DIM(array, 0), cnp.PyArray_DIM(array, 1), cnp.PyArray_STRIDE(array, 0),
        cnp.PyArray_STRIDE(array, 1))


cdef Table strided_table(char* base, Kind kind, Py_ssize_t item_size, Py_ssize_t n, Py_ssize_t d,
                         Py_ssize_t row_stride, Py_ssize_t column_stride) noexcept nogil:
    cdef Table table
    memset(&table, 0, sizeof(Table))
    table.n, table.d, table.kind, table.item_size = n, d, kind, item_size
    table.base, table.row_stride, table.column_stride = base, row_stride, column_stride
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


cdef inline vf read_singles(Row row, Py_ssize_t j) noexcept nogil:
    """LANES values of a kind that float32 holds exactly, without the factor."""
    if row.kind == FLOAT32:
        return (<vf*>(row.values + 4 * j))[0]
    if row.kind == FLOAT16:
        return singles_of_float16(row.values + 2 * j)
    return singles_of_bfloat16(row.values + 2 * j)


cdef inline vd read_vector(Row row, Py_ssize_t j, Py_ssize_t d) noexcept nogil:
    """Columns j to j + DLANES of a row, with zeros from column d on."""
    cdef vd values = read_unmasked(row, j)
    return values if j + DLANES <= d else vd_first(values, d - j)


cdef inline vd* vd_at(const double* values) noexcept nogil:
    return <vd*>values


cdef inline Py_ssize_t stored_row(const Table* table, Py_ssize_t i) noexcept nogil:
    return table.subset[i] if table.subset else i


cdef inline double weight_at(const double* weights, Py_ssize_t i) noexcept nogil:
    return weights[i] if weights else 1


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
    return table.kind == kind and table.last_direct


cdef inline Table as_plain(const Table* table, Kind kind) noexcept nogil:
    """The same table, where is_plain holds. The constants prune an inlined loop's branches."""
    cdef Table plain = table[0]
    plain.kind = kind
    plain.item_size = size_of(kind)
    plain.starts, plain.plain = NULL, True
    return plain


cdef inline bint is_by_column(const Table* table) noexcept nogil:
    """Whether a column's values lie side by side, as in a frame, and vector loads read them."""
    return (table.row_stride == table.item_size and table.kind <= INT8 and table.d > 1
            and not (table.subset or table.starts))


cdef inline Row column_of(const Table* table, Py_ssize_t j, Py_ssize_t first) noexcept nogil:
    return Row(table.base + j * table.column_stride + first * table.item_size, table.kind, 1)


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
