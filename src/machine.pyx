"""Questions for the CPU and the OpenMP runtime. Built for the baseline, so it always imports."""

cdef extern from "machine.h":
    const char* KMEANS_CORE_VERSION
    int OPENMP_VERSION
    const char* OPENMP_RUNTIME
    int omp_get_max_threads()
    int omp_get_thread_limit()
    void omp_set_num_threads(int count)
    int vector_level()
    void release_thread_pool()
    void avoid_lost_pool()


def version():
    return KMEANS_CORE_VERSION.decode()


def instruction_sets():
    """The builds that this CPU can run, slowest first."""
    return ("baseline", "avx2", "avx512")[:vector_level() + 1]


def openmp_runtime():
    """The runtime's name, or None in a build without OpenMP."""
    return OPENMP_RUNTIME.decode() if OPENMP_VERSION else None


def openmp_threads():
    """What OMP_NUM_THREADS, OMP_THREAD_LIMIT and threadpoolctl allow the calling thread."""
    return min(omp_get_max_threads(), omp_get_thread_limit())


cdef int threads_at_fork = 1


def before_fork():
    global threads_at_fork
    threads_at_fork = omp_get_max_threads()
    release_thread_pool()


def after_fork_in_child():
    omp_set_num_threads(threads_at_fork)    # libomp starts afresh, without threadpoolctl's limit
    avoid_lost_pool()
