# Reading many rows of a table that is stored by column, as a frame is.
#
# One such row touches a cache line in every column. So a job takes a long list of rows through
# one chunk of the columns before the next: memory then sees a few streams, which it serves well.

cdef enum:
    SWEEP_ROWS = 512    # rows that go through the chunks together,
    PANEL_ROWS = 64     # and that are read in one go


cdef inline bint reads_by_panel(const Table* table) noexcept nogil:
    return is_by_column(table) and table.n >= PANEL_ROWS


cdef bint is_dense_list(const Table* table, const int* offsets, int count) noexcept nogil:
    """Whether these rows rise in steps so short that the rows between them are worth reading."""
    cdef int m, falls = 0
    if count < PANEL_ROWS // 2 or not offsets:
        return count >= PANEL_ROWS // 2
    for m in range(1, count):
        falls |= offsets[m] < offsets[m - 1]
    return not falls and (
        (offsets[count - 1] - offsets[0]) * table.item_size <= count * TUNING.panel_gap_bytes)


cdef inline void transpose_as(const Table* table, Kind kind, Py_ssize_t first, Py_ssize_t j,
                              int used, vd* out) noexcept nogil:
    cdef char* values = column_of(table, j, first).values
    cdef Py_ssize_t step = table.column_stride
    cdef vd block[DLANES]
    cdef Row column
    cdef int v, part, lane
    for v in range(PANEL_ROWS // DLANES):
        for part in range(PARTS):
            for lane in range(DLANES):
                column = Row(values + (part * DLANES + lane) * step, kind, 1)
                block[lane] = vd_all(0)
                if part * DLANES + lane < used:
                    block[lane] = read_unmasked(column, v * DLANES)
                    prefetch(column.values + v * DLANES * size_of(kind) + IN_FLIGHT // 4)
            transpose_doubles(block)
            for lane in range(DLANES):
                out[(v * DLANES + lane) * PARTS + part] = block[lane]


cdef void transpose_chunk(const Table* table, Py_ssize_t first, Py_ssize_t chunk,
                          vd* out) noexcept nogil:
    """One chunk of PANEL_ROWS consecutive rows, as [row][PARTS], with zeros past column d."""
    cdef Py_ssize_t j = chunk * CHUNK
    cdef int used = min(table.d - j, CHUNK)
    if table.kind == FLOAT64:
        transpose_as(table, FLOAT64, first, j, used, out)
    elif table.kind == FLOAT32:
        transpose_as(table, FLOAT32, first, j, used, out)
    else:
        transpose_as(table, table.kind, first, j, used, out)


ctypedef struct Panel:
    # One chunk of the rows from `first` on.
    vd values[PANEL_ROWS * PARTS]
    Py_ssize_t first


cdef inline void forget_panel(Panel* panel) noexcept nogil:
    panel.first = -PANEL_ROWS


cdef inline vd* chunk_of(Panel* panel, const Table* table, Py_ssize_t i,
                         Py_ssize_t chunk) noexcept nogil:
    """The PARTS vectors of row i, with its factor. Forget the panel before another chunk."""
    cdef int m
    if unlikely(<size_t>(i - panel.first) >= PANEL_ROWS):
        panel.first = min(i, table.n - PANEL_ROWS)
        transpose_chunk(table, panel.first, chunk, panel.values)
        for m in range(PANEL_ROWS * PARTS if table.factors else 0):
            panel.values[m] = panel.values[m] * vd_all(table.factors[panel.first + m // PARTS])
    return panel.values + (i - panel.first) * PARTS
