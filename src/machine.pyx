"""Questions for the CPU and the OpenMP runtime. Built for the baseline, so it always imports."""

from cpython.mem cimport PyMem_Free, PyMem_Malloc


cdef extern from "machine.h":
    const char* KMEANS_CORE_VERSION
    int OPENMP_VERSION
    const char* OPENMP_RUNTIME
    int omp_get_max_threads()
    int omp_get_thread_limit()
    void omp_set_num_threads(int count)
    int omp_get_proc_bind()
    int omp_get_num_procs()
    int omp_get_num_places()
    int omp_get_place_num_procs(int place)
    void omp_get_place_proc_ids(int place, int* ids)
    const char* KMEANS_CORE_BUILDS
    int RUNS_AVX2, RUNS_AVXVNNI, RUNS_AVX512, RUNS_DOTPROD
    int runnable_builds()
    void release_thread_pool()
    void avoid_lost_pool()


def version():
    return KMEANS_CORE_VERSION.decode()


def instruction_sets():
    """The builds that this CPU can run, slowest first."""
    bits = dict(avx2=RUNS_AVX2, avxvnni=RUNS_AVXVNNI, avx512=RUNS_AVX512, dotprod=RUNS_DOTPROD)
    built = KMEANS_CORE_BUILDS.decode().split(",")
    runnable = [name for name, bit in bits.items() if bit & runnable_builds()]
    return ("baseline", *(name for name in runnable if name in built))


def openmp_runtime():
    """The runtime's name, or None in a build without OpenMP."""
    return OPENMP_RUNTIME.decode() if OPENMP_VERSION else None


def openmp_threads():
    """What OMP_NUM_THREADS, OMP_THREAD_LIMIT and threadpoolctl allow the calling thread."""
    return min(omp_get_max_threads(), omp_get_thread_limit())


def openmp_cpus():
    """Where the runtime pins threads: the size of the affinity that it found at its start."""
    return omp_get_num_procs()


# The standard fixes these values of omp_proc_bind_t, but has changed their names.
cdef enum:
    UNBOUND = 0
    BOUND_TO_ONE_PLACE = 2


def openmp_places():
    """The sets of CPUs over which the runtime spreads a team and pins it, if it does."""
    if <int>omp_get_proc_bind() in (UNBOUND, BOUND_TO_ONE_PLACE):
        return []
    return [cpus_of_place(place) for place in range(omp_get_num_places())]


cdef set cpus_of_place(int place):
    cdef int count = omp_get_place_num_procs(place)
    cdef int* cpus = <int*>PyMem_Malloc(count * sizeof(int))
    if not cpus:
        raise MemoryError
    try:
        omp_get_place_proc_ids(place, cpus)
        return {cpus[at] for at in range(count)}
    finally:
        PyMem_Free(cpus)


cdef int threads_at_fork = 1


def before_fork():
    global threads_at_fork
    threads_at_fork = omp_get_max_threads()
    release_thread_pool()


def after_fork_in_child():
    omp_set_num_threads(threads_at_fork)    # libomp starts afresh, without threadpoolctl's limit
    avoid_lost_pool()
