# All parallel work in the library goes through Team.run.

# A nogil method that does piece `index` of a job, using the scratch of `thread`.
ctypedef void (*Task)(void* owner, Py_ssize_t index, int thread) noexcept nogil

ctypedef struct Job:
    void* owner
    Task task
    Py_ssize_t count
    int threads
    bint lengthy           # worth looking for signals
    double own_time        # that the caller's thread spent on pieces

cdef enum:
    CURSOR_GAP = 16    # two cache lines

# Until this time, short jobs stay on one thread: see note_wait. Used with the GIL held, and a
# race without one only costs speed.
cdef double crowded_until = 0
cdef double recent_waits = 0


cdef list job_trace = None


def trace_jobs(list trace):
    """Until it is None again, jobs run on the calling thread, and add to this list the size that
    their team would have and the clock around each piece. It serves to model more cores."""
    global job_trace
    job_trace = trace


cdef void note_wait(double wait, double work) noexcept:
    """When other processes hold the cores, a team waits a whole time slice for its last member,
    job after job. So after a run of such waits, do without the team for a while. A single one
    only means that a thread had gone to sleep."""
    global crowded_until, recent_waits
    recent_waits = 0.95 * recent_waits + (wait > 0.001 + 2 * work)
    if recent_waits > 3.5:
        recent_waits -= 2
        crowded_until = now() + min(20 * wait, TUNING.longest_retreat)


@cython.final
cdef class Team:
    """Threads for the kernels of one call, which take turns with them."""

    cdef readonly int threads
    cdef Arena memory
    cdef Py_ssize_t* cursors    # by thread: the next piece of its share
    cdef Job job
    cdef Signals signals

    def __init__(self, int threads):
        self.threads = threads

    cdef Py_ssize_t rows_per_task(self, Py_ssize_t n, double cycles_per_row,
                                  Py_ssize_t most) noexcept:
        """Whole tiles: enough tasks to balance the threads, each short enough for Ctrl-C."""
        cdef Py_ssize_t tasks = 1 if self.threads == 1 else 4 * self.threads
        most = min(most, pieces(n, tasks), <Py_ssize_t>(TUNING.longest_task / cycles_per_row))
        return round_up(max(most, 1), TILE)

    cdef int run(self, owner, Task task, Py_ssize_t count, double cycles,
                 Py_ssize_t most_threads=1 << 30) except -1:
        """Call task(owner, index, thread) for each index below `count`, in any order."""
        cdef Py_ssize_t index
        cdef int thread
        self.job.lengthy = self.signals.interrupted = False
        if cycles < TUNING.small_job:
            for index in range(count):
                task(<void*>owner, index, 0)
            return 0
        if not self.cursors:
            self.memory = Arena()
            self.cursors = <Py_ssize_t*>self.memory.allocate(
                "cursors", 8 * CURSOR_GAP * self.threads)
        cdef double wait, start = now()
        cdef bint crowded = (
            cycles < TUNING.short_job and 0 < crowded_until - start <= TUNING.longest_retreat)
        cdef int threads = 1 if crowded else max(
            1, <int>min(min(self.threads, min(count, most_threads)), cycles / TUNING.thread_job))
        if job_trace is not None:
            return self.run_traced(owner, task, count, threads)
        self.job = Job(<void*>owner, task, count, threads, cycles > 10 * TUNING.small_job, 0)
        self.signals.last_look = start
        for thread in range(threads):
            self.cursors[CURSOR_GAP * thread] = thread * count // threads
        with nogil:
            leave_python()
            if threads == 1:
                self.run_share(0)
            else:
                # All are called, since libgomp ends and restarts threads when a team changes size.
                for thread in prange(self.threads, schedule="static", num_threads=self.threads):
                    if thread < threads:
                        self.run_share(thread)
            wait = now() - start - self.job.own_time
            await_python()
        if threads > 1:
            note_wait(wait, self.job.own_time)
        return -1 if self.signals.interrupted else 0

    cdef int run_traced(self, owner, Task task, Py_ssize_t count, int threads) except -1:
        cdef cnp.ndarray times = new_array(count + 1, cnp.NPY_DOUBLE)
        cdef double* clock = doubles_out(times, count + 1)
        cdef Py_ssize_t index
        clock[0] = now()
        for index in range(count):
            task(<void*>owner, index, 0)
            clock[index + 1] = now()
        job_trace.append((threads, times))
        return 0

    cdef void run_share(self, int thread) noexcept nogil:
        """Work through this thread's share of the pieces, and then help with the others'.

        Shares are the same from job to job, so rows tend to stay in one core's cache.
        """
        cdef Job* job = &self.job
        cdef Py_ssize_t index, turn, share, stop
        cdef Py_ssize_t* cursor
        cdef double start = now() if thread == 0 else 0
        for turn in range(job.threads):
            share = (thread + turn) % job.threads
            cursor, stop = self.cursors + CURSOR_GAP * share, (share + 1) * job.count // job.threads
            # A look at a finished share leaves its cache line to be shared by all.
            while peek_ticket(cursor) < stop and not self.must_stop(thread):
                index = take_ticket(cursor)
                if index < stop:
                    job.task(job.owner, index, thread)
        if thread == 0:
            job.own_time = now() - start

    cdef inline bint must_stop(self, int thread) noexcept nogil:
        """Whether a signal has ended the job. Asked between pieces, and within long ones."""
        if thread == 0 and self.job.lengthy:
            poll(&self.signals)
        return self.signals.interrupted
