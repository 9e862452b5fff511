# Where Python's arrays become pointers. None becomes NULL where it is `optional`.
#
# No kernel reads past the `size` that it asks for here: a buffer that needs padding comes from an
# Arena. The caller keeps the array alive.

cdef void* checked(array, int type_number, Py_ssize_t size, bint to_write,
                   bint optional) except? NULL:
    if optional and array is None:
        return NULL
    if not (cnp.PyArray_Check(array)
            and cnp.PyArray_EquivTypenums(cnp.PyArray_TYPE(array), type_number)
            and cnp.PyArray_SIZE(array) == size
            and (cnp.PyArray_ISCARRAY(array) if to_write else cnp.PyArray_ISCARRAY_RO(array))):
        raise ValueError(
            f"A kernel needs {size} contiguous {'writable ' * to_write}values of "
            f"{cnp.PyArray_DescrFromType(type_number)}, but got {array!r}.")
    return cnp.PyArray_DATA(array)


cdef const double* doubles_in(array, Py_ssize_t size, bint optional=False) except? NULL:
    return <double*>checked(array, cnp.NPY_DOUBLE, size, False, optional)


cdef double* doubles_out(array, Py_ssize_t size, bint optional=False) except? NULL:
    return <double*>checked(array, cnp.NPY_DOUBLE, size, True, optional)


cdef const int* ints_in(array, Py_ssize_t size, bint optional=False) except? NULL:
    return <int*>checked(array, cnp.NPY_INT32, size, False, optional)


cdef int* ints_out(array, Py_ssize_t size) except? NULL:
    return <int*>checked(array, cnp.NPY_INT32, size, True, False)


cdef const Py_ssize_t* indices_in(array, Py_ssize_t size) except? NULL:
    return <Py_ssize_t*>checked(array, cnp.NPY_INTP, size, False, False)


cdef Py_ssize_t* indices_out(array, Py_ssize_t size) except? NULL:
    return <Py_ssize_t*>checked(array, cnp.NPY_INTP, size, True, False)


ctypedef struct Results:
    # C-ordered rows to write, of float32 or float64.
    char* values
    Py_ssize_t width
    bint single


cdef Results results_out(cnp.ndarray array, Py_ssize_t n, Py_ssize_t width) except *:
    cdef bint single = cnp.PyArray_TYPE(array) == cnp.NPY_FLOAT
    cdef int type_number = cnp.NPY_FLOAT if single else cnp.NPY_DOUBLE
    return Results(<char*>checked(array, type_number, n * width, True, False), width, single)


cdef inline void write_results(Results out, Py_ssize_t i, Py_ssize_t first, const double* values,
                               Py_ssize_t count) noexcept nogil:
    """Into row i, from column `first` on."""
    cdef Py_ssize_t j, at = i * out.width + first
    if out.single:
        for j in range(count):
            (<float*>out.values)[at + j] = values[j]
    else:
        memcpy(<double*>out.values + at, values, 8 * count)
