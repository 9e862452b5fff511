# The ways into a CodedCenters: from Python, and from C as kmeans_codebook.h declares it.

cdef extern from "../kmeans_core/include/kmeans_codebook.h" nogil:
    enum:
        KMEANS_CODEBOOK_VERSION, KMEANS_INT8    # the types are numbered as Kind is

    ctypedef struct kmeans_codebook:
        int64_t version, n_centers, n_columns
        int32_t (*assign)(const kmeans_codebook*, const void*, int32_t, int64_t, int64_t, int64_t,
                          int32_t*, double*) noexcept nogil

ctypedef struct Handle:
    kmeans_codebook public_part
    void* coded


cdef int32_t assign_from_c(const kmeans_codebook* codebook, const void* rows, int32_t kind,
                           int64_t n, int64_t d, int64_t m, int32_t* labels,
                           double* distances) noexcept nogil:
    cdef Py_ssize_t measured = 0
    if not (codebook and 0 <= kind <= KMEANS_INT8 and n >= 0 and d == codebook.n_columns
            and 1 <= m <= codebook.n_centers):
        return KMEANS_BAD_ARGUMENT
    if n == 0:
        return KMEANS_OK
    if not (rows and labels):
        return KMEANS_BAD_ARGUMENT
    cdef Py_ssize_t size = 8 if kind == FLOAT64 else 4 if kind == FLOAT32 else 1 + (kind < UINT8)
    cdef Request request = Request(
        strided_table(<char*>rows, <Kind>kind, size, n, d, d * size, size), m, <int*>labels,
        distances)
    return (<CodedCenters>(<Handle*>codebook).coded).answer(&request, 0, n, &measured)


@cython.final
cdef class CodebookCalls:
    cdef readonly CodedCenters coded
    cdef Handle handle
    cdef Py_ssize_t most_at_once

    def __init__(self, CodedCenters coded not None, Py_ssize_t most_at_once):
        """`most_at_once` is the most labels that `at_once` is to find."""
        self.coded, self.most_at_once = coded, most_at_once
        self.handle = Handle(
            kmeans_codebook(KMEANS_CODEBOOK_VERSION, coded.k, coded.d, assign_from_c), <void*>coded)

    @property
    def address(self):
        return <size_t>&self.handle

    @property
    def function_address(self):
        return <size_t>assign_from_c

    def at_once(self, X, n_nearest, return_distances):
        """Codebook.assign for a small array, on this thread. None for any other call, and for
        one that needs an error message."""
        if not (type(X) is cnp.ndarray and cnp.PyArray_NDIM(X) == 2
                and cnp.PyArray_DIM(X, 1) == self.coded.d and cnp.PyArray_ISNOTSWAPPED(X)
                and cnp.PyArray_TYPE(X) in (cnp.NPY_FLOAT, cnp.NPY_DOUBLE, cnp.NPY_UINT8)
                and type(return_distances) is bool
                and (n_nearest is None
                     or type(n_nearest) is int and 0 < n_nearest <= self.coded.k)):
            return None
        cdef cnp.npy_intp[2] shape = [cnp.PyArray_DIM(X, 0), n_nearest or 1]
        cdef int status, axes = 1 if n_nearest is None else 2
        cdef Py_ssize_t measured = 0
        if not (0 < shape[0] * shape[1] <= self.most_at_once or shape[0] == 1):
            return None
        labels = cnp.PyArray_EMPTY(axes, shape, cnp.NPY_INT32, 0)
        cdef Request request = Request(
            dense_table(X), shape[1], <int*>cnp.PyArray_DATA(labels), NULL)
        if return_distances:
            distances = cnp.PyArray_EMPTY(axes, shape, cnp.NPY_DOUBLE, 0)
            request.distances = <double*>cnp.PyArray_DATA(distances)
        if shape[0] * self.coded.scan_cycles < TUNING.small_job:
            status = self.coded.answer(&request, 0, shape[0], &measured)
        else:
            with nogil:
                status = self.coded.answer(&request, 0, shape[0], &measured)
        return None if status else (labels, distances) if return_distances else labels


@cython.final
cdef class CodebookSearch:
    """A team's work on one batch of dense rows."""

    cdef CodedCenters coded
    cdef Request request
    cdef Py_ssize_t block
    cdef Py_ssize_t* measured    # by thread, CURSOR_GAP apart
    cdef int status

    def run(self, CodedCenters coded not None, Rows rows not None, int m, labels, distances,
            Team team):
        """Fill the arrays, and return the number of costs measured. `distances` may be None."""
        cdef Arena memory = Arena()
        cdef double cycles = coded.scan_cycles + (m + 4) * coded.measure_cycles
        check_width(coded.d, rows.d)
        if not 0 < m <= coded.k:
            raise ValueError(f"There are no {m} nearest of {coded.k} centres.")
        self.coded, self.status = coded, KMEANS_OK
        self.request = Request(rows.table, m, ints_out(labels, rows.n * m),
                               doubles_out(distances, rows.n * m, True))
        self.measured = <Py_ssize_t*>memory.zeros("measured", 8 * CURSOR_GAP * team.threads)
        # Half a strip takes as long as one row does.
        self.block = min(round_up(pieces(rows.n, team.threads), STRIP // 2), team.rows_per_task(
            rows.n, coded.k * coded.measure_cycles, TUNING.flat_block))
        team.run(self, <Task>CodebookSearch.answer_block, pieces(rows.n, self.block),
                 rows.n * cycles)
        if self.status == KMEANS_NO_MEMORY:
            raise MemoryError
        if self.status:
            raise NonFiniteError if self.status == KMEANS_NOT_FINITE else VanishingError
        return sum([self.measured[CURSOR_GAP * thread] for thread in range(team.threads)])

    cdef void answer_block(self, Py_ssize_t block, int thread) noexcept nogil:
        cdef Py_ssize_t first = block * self.block
        cdef int status = self.coded.answer(
            &self.request, first, min(first + self.block, self.request.rows.n),
            self.measured + CURSOR_GAP * thread)
        if status:
            self.status = status
