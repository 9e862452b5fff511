# Memory, threads and Ctrl-C. All parallel work in the library goes through Worker.run.

cdef extern from "Python.h":
    int PyErr_CheckSignals()

cdef extern from *:
    bint SANITIZED    # set by meson.build

cdef extern from "<time.h>" nogil:
    enum:
        TIME_UTC

    struct timespec:
        long long tv_sec
        long tv_nsec

    int timespec_get(timespec* now, int base)

# A nogil method of a Worker that does piece `index` of a job, using the scratch of `thread`.
ctypedef void (*Task)(void* worker, Py_ssize_t index, int thread) noexcept nogil

cdef enum:
    # Estimated cycles below which a job is not worth waking threads, or releasing the GIL.
    SMALL_JOB = 15000
    # And below which a team can lose more than it gains, on crowded cores.
    SHORT_JOB = 10000000
    CACHE_LINE = 64

cdef double LONGEST_RETREAT = 0.1    # seconds


cdef inline Py_ssize_t pieces(Py_ssize_t total, Py_ssize_t size) noexcept nogil:
    return (total + size - 1) // size


cdef inline Py_ssize_t round_up(Py_ssize_t total, Py_ssize_t size) noexcept nogil:
    return pieces(total, size) * size


cdef inline void* data_or_null(array) noexcept:
    return NULL if array is None else cnp.PyArray_DATA(<cnp.ndarray>array)


cdef cnp.ndarray new_array(cnp.npy_intp size, int type_number):
    return cnp.PyArray_EMPTY(1, &size, type_number, 0)


ctypedef struct Job:
    void* worker
    Task task
    Py_ssize_t count
    int threads
    Py_ssize_t* cursors    # by thread, two cache lines apart: the next piece of its share
    bint lengthy, interrupted
    double last_look       # for signals
    double own_time        # that the caller's thread spent on pieces


# Until this time, short jobs stay on one thread: see note_wait. Used with the GIL held, and a
# race without one only costs speed.
cdef double crowded_until = 0
cdef double recent_waits = 0


cdef double now() noexcept nogil:
    cdef timespec time
    timespec_get(&time, TIME_UTC)
    return time.tv_sec % 1000000 + time.tv_nsec * 1e-9


cdef void note_wait(double wait, double work) noexcept:
    """When other processes hold the cores, a team waits a whole time slice for its last member,
    job after job. So after a run of such waits, do without the team for a while. A single one
    only means that a thread had gone to sleep."""
    global crowded_until, recent_waits
    recent_waits = 0.95 * recent_waits + (wait > 0.001 + 2 * work)
    if recent_waits > 3.5:
        recent_waits -= 2
        crowded_until = now() + min(20 * wait, LONGEST_RETREAT)


cdef bint signal_raised() noexcept with gil:
    return PyErr_CheckSignals() != 0


cdef inline bint must_stop(Job* job, int thread) noexcept nogil:
    """Whether a signal has ended the job. Asked between pieces, and within long ones."""
    # Thread 0 is the caller's, so an exception from a signal handler stays set for it.
    if thread == 0 and job.lengthy and not job.interrupted and fabs(now() - job.last_look) > 0.06:
        job.interrupted = signal_raised()
        job.last_look = now()
    return job.interrupted


cdef void run_share(Job* job, int thread) noexcept nogil:
    """Work through this thread's share of the pieces, and then help with the others'.

    Shares are the same from job to job, so rows tend to stay in one core's cache.
    """
    cdef Py_ssize_t index, turn, owner
    cdef double start = now() if thread == 0 else 0
    for turn in range(job.threads):
        owner = (thread + turn) % job.threads
        while not must_stop(job, thread):
            index = owner * job.count // job.threads + take_ticket(job.cursors + 16 * owner)
            if index >= (owner + 1) * job.count // job.threads:
                break
            job.task(job.worker, index, thread)
    if thread == 0:
        job.own_time = now() - start


cdef class Worker:
    """Owns buffers, and runs its own methods on a team of threads."""

    cdef dict buffers
    cdef readonly int threads
    cdef Py_ssize_t* cursors
    cdef Job job

    def __cinit__(self):
        self.buffers = {}
        self.threads = 1

    cdef void* allocate(self, str name, Py_ssize_t size) except NULL:
        """Aligned, uninitialised memory that lives until `name` is allocated again or freed.

        NumPy supplies it: that brings huge pages, tracemalloc and MemoryError.
        """
        self.free(name)
        if SANITIZED:
            # No slack, so that an overrun of one byte shows.
            return data_or_null(self.buffers.setdefault(name, new_array(size, cnp.NPY_UINT8)))
        buffer = self.buffers[name] = new_array(size + 2 * CACHE_LINE, cnp.NPY_UINT8)
        return <void*>((<size_t>data_or_null(buffer) | (CACHE_LINE - 1)) + 1)

    cdef void* zeros(self, str name, Py_ssize_t size) except NULL:
        return memset(self.allocate(name, size), 0, size)

    cdef int free(self, str name) except -1:
        self.buffers.pop(name, None)
        return 0

    cdef Py_ssize_t rows_per_task(self, Py_ssize_t n, double cycles_per_row,
                                  Py_ssize_t most) noexcept:
        """Whole tiles: enough tasks to balance the threads, each short enough for Ctrl-C."""
        cdef Py_ssize_t tasks = 1 if self.threads == 1 else 4 * self.threads
        most = min(most, pieces(n, tasks), <Py_ssize_t>(2e8 / cycles_per_row))
        return round_up(max(most, 1), TILE)

    cdef int run(self, Task task, Py_ssize_t count, double cycles) except -1:
        """Call task(self, index, thread) for each index below `count`, in any order."""
        cdef Py_ssize_t index
        cdef int thread
        cdef Job* job = &self.job
        job.lengthy = job.interrupted = False
        if cycles < SMALL_JOB:
            for index in range(count):
                task(<void*>self, index, 0)
            return 0
        if not self.cursors:
            self.cursors = <Py_ssize_t*>self.allocate("cursors", 128 * self.threads)
        cdef double start = now(), wait
        cdef bint crowded = cycles < SHORT_JOB and 0 < crowded_until - start <= LONGEST_RETREAT
        # One thread or all: libgomp ends and restarts threads when a team changes size.
        self.job = Job(<void*>self, task, count, 1 if count <= 1 or crowded else self.threads,
                       self.cursors, cycles > 10 * SMALL_JOB, False, start, 0)
        for thread in range(job.threads):
            job.cursors[16 * thread] = 0
        with nogil:
            if job.threads == 1:
                run_share(job, 0)
            else:
                for thread in prange(job.threads, schedule="static", num_threads=job.threads):
                    run_share(job, thread)
            wait = now() - start - job.own_time
        if job.threads > 1:
            note_wait(wait, job.own_time)
        return -1 if job.interrupted else 0
