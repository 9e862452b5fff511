# Finding the rows that are equal, with a hash table.

cdef inline uint64_t hash_of_value(double value, uint64_t column) noexcept nogil:
    cdef uint64_t bits
    value += 0.0    # -0 becomes 0
    memcpy(&bits, &value, 8)
    bits = ((bits ^ bits >> 32) + column) * 0x9e3779b97f4a7c15ULL
    return (bits ^ bits >> 32) * 0x9e3779b97f4a7c15ULL


cdef uint64_t hash_of_row(Table* table, Py_ssize_t i, double* scratch) noexcept nogil:
    cdef uint64_t total = 0
    cdef Py_ssize_t j
    cdef SparseRow sparse
    cdef Row row
    if table.starts:
        sparse = fetch_sparse(table, i)
        for j in range(sparse.count):
            total += hash_of_value(read_value(sparse.values, table.kind, j), sparse.columns[j])
    else:
        row = fetch(table, i, scratch)
        for j in range(table.d):
            total += hash_of_value(read_value(row.values, row.kind, j), j)
    return total >> 32


cdef bint are_copies(Table* table, Py_ssize_t i, Py_ssize_t other, double* scratch) noexcept nogil:
    """`scratch` has room for two rows."""
    cdef Py_ssize_t j
    cdef SparseRow a, b
    cdef Row x, y
    if table.starts:
        a, b = fetch_sparse(table, i), fetch_sparse(table, other)
        return a.count == b.count and not (memcmp(a.columns, b.columns, 4 * a.count)
                                           or memcmp(a.values, b.values, table.item_size * a.count))
    x, y = fetch(table, i, scratch), fetch(table, other, scratch + scratch_size(table.d))
    for j in range(table.d):
        if read_value(x.values, x.kind, j) != read_value(y.values, y.kind, j):
            return False
    return True


def bundle_copies(Rows rows, units, Py_ssize_t most):
    """Put equal rows in bundles of up to `most` units; `units` may be None, for one each.

    Returns each row's bundle, and each bundle's first row and units.
    """
    cdef Py_ssize_t i, at, weight, n = rows.n, mask = (2 << int(rows.n).bit_length()) - 1
    cdef Arena memory = Arena()
    cdef Signals signals = Signals(now(), False)
    cdef const Py_ssize_t* units_of = NULL
    cdef double* scratch = <double*>memory.allocate("rows", 16 * scratch_size(rows.d))
    cdef int* slots = <int*>memset(memory.allocate("slots", 4 * mask + 4), 255, 4 * mask + 4)
    cdef int count = 0
    bundles = new_array(n, cnp.NPY_INT32)
    firsts, loads = new_array(n, cnp.NPY_INTP), zero_array(n, cnp.NPY_INTP)
    cdef int* bundle_of = ints_out(bundles, n)
    cdef Py_ssize_t* first_of = indices_out(firsts, n)
    cdef Py_ssize_t* load_of = indices_out(loads, n)
    if units is not None:
        units_of = indices_in(units, n)
    with nogil:
        for i in range(n):
            at = hash_of_row(&rows.table, i, scratch) & mask
            while slots[at] >= 0 and not are_copies(&rows.table, i, first_of[slots[at]], scratch):
                at = (at + 1) & mask
            weight = units_of[i] if units_of else 1
            if slots[at] < 0 or load_of[slots[at]] + weight > most:
                slots[at], first_of[count] = count, i
                count += 1
            bundle_of[i] = slots[at]
            load_of[slots[at]] += weight
            if i % 1024 == 0:
                heed(&signals)
    return bundles, firsts[:count].copy(), loads[:count].copy()
