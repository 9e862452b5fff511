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
    if not (codebook and 0 <= kind <= KMEANS_INT8 and n >= 0 and d == codebook.n_columns
            and 1 <= m <= codebook.n_centers):
        return KMEANS_BAD_ARGUMENT
    if n == 0:
        return KMEANS_OK
    if not (rows and labels):
        return KMEANS_BAD_ARGUMENT
    cdef Py_ssize_t size = size_of(<Kind>kind)
    cdef Request request = Request(
        strided_table(<char*>rows, <Kind>kind, size, n, d, d * size, size), m, <int*>labels,
        distances)
    return (<CodedCenters>(<Handle*>codebook).coded).answer(&request, 0, n, NULL)


cdef int raise_for(int status) except -1:
    if status == KMEANS_NO_MEMORY:
        raise MemoryError
    if status:
        raise NonFiniteError if status == KMEANS_NOT_FINITE else VanishingError
    return 0


@cython.final
cdef class CodebookSearch:
    """A team's queries for one batch of dense rows."""

    cdef CodedCenters coded
    cdef Request request
    cdef Py_ssize_t block
    cdef int status

    def __init__(self, CodedCenters coded not None):
        self.coded = coded

    def fill(self, Rows rows not None, int m, labels, distances, Team team):
        """`distances` may be None."""
        self.run(self.coded.request_for(rows, m, labels, distances), team)
        raise_for(self.status)

    cdef int run(self, Request request, Team team) except -1:
        """Returns the status."""
        cdef Py_ssize_t n = request.rows.n
        self.request, self.status = request, KMEANS_OK
        # Half a strip takes as long as one row does.
        self.block = min(round_up(pieces(n, team.threads), STRIP // 2), team.rows_per_task(
            n, self.coded.k * self.coded.measure_cycles, TUNING.flat_block))
        team.run(self, <Task>CodebookSearch.answer_block, pieces(n, self.block),
                 n * self.coded.row_cycles(request.m))
        return self.status

    cdef void answer_block(self, Py_ssize_t block, int thread) noexcept nogil:
        cdef Py_ssize_t first = block * self.block
        cdef int status = self.coded.answer(
            &self.request, first, min(first + self.block, self.request.rows.n), NULL)
        if status:
            self.status = status


ctypedef struct Routing:
    # kmeans_core/_core/codebook.py explains each entry.
    double most_queries, longest_list, cycles_per_thread
    double ready_from_rows, ready_up_to_rows, ready_row_cycles
    double in_place_from_rows, in_place_row_cycles
    Precision ready_precision


@cython.final
cdef class CodebookCalls:
    cdef CodedCenters coded
    cdef Handle handle
    cdef Routing routing
    cdef object thread_count
    cdef dict idle_passes    # by whether they read in place, and by their threads

    def __init__(self, CodedCenters coded not None, Routing routing, thread_count):
        self.coded, self.routing, self.thread_count = coded, routing, thread_count
        self.idle_passes = {}
        self.handle = Handle(
            kmeans_codebook(KMEANS_CODEBOOK_VERSION, coded.k, coded.d, assign_from_c), <void*>coded)

    @property
    def address(self):
        return <size_t>&self.handle

    @property
    def function_address(self):
        return <size_t>assign_from_c

    def at_once(self, X, n_nearest, return_distances, n_threads):
        """Codebook.assign for a usual array. None for any other call, for one that an ordinary
        pass does better, and for one that needs an error message. `n_threads` is checked."""
        if not (type(X) is cnp.ndarray and cnp.PyArray_NDIM(X) == 2 and cnp.PyArray_DIM(X, 0)
                and cnp.PyArray_DIM(X, 1) == self.coded.d and cnp.PyArray_ISBEHAVED_RO(X)
                and cnp.PyArray_TYPE(X) in (cnp.NPY_FLOAT, cnp.NPY_DOUBLE, cnp.NPY_UINT8)
                and type(return_distances) is bool
                and (n_nearest is None or type(n_nearest) is int
                     and 0 < n_nearest <= min(self.coded.k, self.routing.longest_list))):
            return None
        cdef cnp.npy_intp[2] shape = [cnp.PyArray_DIM(X, 0), n_nearest or 1]
        cdef int axes = 1 if n_nearest is None else 2
        cdef Table rows = dense_table(X)
        cdef bint in_place = rows.n >= self.routing.in_place_from_rows and lies_in_place(&rows)
        cdef bint ready = shape[1] == 1 and (
            in_place or self.routing.ready_from_rows <= rows.n <= self.routing.ready_up_to_rows)
        if not ready and shape[0] > self.routing.most_queries:
            return None
        labels = cnp.PyArray_EMPTY(axes, shape, cnp.NPY_INT32, 0)
        cdef Request request = Request(rows, shape[1], <int*>cnp.PyArray_DATA(labels), NULL)
        if return_distances:
            distances = cnp.PyArray_EMPTY(axes, shape, cnp.NPY_DOUBLE, 0)
            request.distances = <double*>cnp.PyArray_DATA(distances)
        if (self.pass_over(&request, in_place, n_threads) if ready
                else self.query(&request, n_threads)):
            return None
        return (labels, distances) if return_distances else labels

    cdef inline int threads_for(self, double cycles, n_threads) except -1:
        return 1 if cycles < self.routing.cycles_per_thread else self.thread_count(n_threads)

    cdef inline int query(self, const Request* request, n_threads) except -1:
        cdef Py_ssize_t n = request.rows.n
        cdef double cycles = n * self.coded.row_cycles(request.m)
        if cycles < TUNING.small_job:
            return self.coded.answer(request, 0, n, NULL)
        cdef Team team = Team(1 if n <= STRIP // 2 else self.threads_for(cycles, n_threads))
        return CodebookSearch(self.coded).run(request[0], team)

    cdef inline int pass_over(self, const Request* request, bint in_place, n_threads) except -1:
        cdef double cycles = request.rows.n * (
            self.routing.in_place_row_cycles if in_place else self.routing.ready_row_cycles)
        cdef int threads = self.threads_for(cycles, n_threads)
        kind = in_place, threads
        # Taken out while it is in use, so that a call from another thread makes its own.
        cdef ReadyPass ready = self.idle_passes.pop(kind, None)
        if ready is None:
            ready = ReadyPass(
                self.coded, None if in_place else self.routing.ready_precision, threads)
        cdef int failed = ready.run(request, cycles)
        self.idle_passes[kind] = ready
        return failed
