# Working memory. NumPy supplies it: that brings huge pages, tracemalloc and MemoryError.

cdef extern from *:
    bint SANITIZED    # set by meson.build

cdef enum:
    CACHE_LINE = 64


cdef inline Py_ssize_t pieces(Py_ssize_t total, Py_ssize_t size) noexcept nogil:
    return (total + size - 1) // size


cdef inline Py_ssize_t round_up(Py_ssize_t total, Py_ssize_t size) noexcept nogil:
    return pieces(total, size) * size


cdef cnp.ndarray new_array(cnp.npy_intp size, int type_number):
    return cnp.PyArray_EMPTY(1, &size, type_number, 0)


cdef cnp.ndarray zero_array(cnp.npy_intp size, int type_number):
    return cnp.PyArray_ZEROS(1, &size, type_number, 0)


@cython.final
cdef class Arena:
    """Named buffers, which live as long as their owner."""

    cdef dict buffers

    def __cinit__(self):
        self.buffers = {}

    cdef void* allocate(self, str name, Py_ssize_t size) except NULL:
        """Aligned, uninitialised memory, until `name` is allocated again or freed."""
        self.free(name)
        # The sanitizer gets no slack, so that an overrun of one byte shows.
        cdef cnp.ndarray buffer = new_array(size + 2 * CACHE_LINE * (not SANITIZED), cnp.NPY_UINT8)
        cdef size_t start = <size_t>cnp.PyArray_DATA(buffer)
        self.buffers[name] = buffer
        return <void*>(start if SANITIZED else (start | (CACHE_LINE - 1)) + 1)

    cdef void* zeros(self, str name, Py_ssize_t size) except NULL:
        return memset(self.allocate(name, size), 0, size)

    cdef int free(self, str name) except -1:
        self.buffers.pop(name, None)
        return 0
