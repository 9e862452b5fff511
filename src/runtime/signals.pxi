# Noticing Ctrl-C while the GIL is released.

cdef extern from "Python.h":
    int PyErr_CheckSignals()

cdef extern from "<time.h>" nogil:
    enum:
        TIME_UTC

    struct timespec:
        long long tv_sec
        long tv_nsec

    int timespec_get(timespec* now, int base)

ctypedef struct Signals:
    double last_look
    bint interrupted    # a handler has raised, and its exception is set for the calling thread


cdef double now() noexcept nogil:
    cdef timespec time
    timespec_get(&time, TIME_UTC)
    return time.tv_sec % 1000000 + time.tv_nsec * 1e-9


cdef bint handler_raised() noexcept with gil:
    return PyErr_CheckSignals() != 0


cdef inline void poll(Signals* signals) noexcept nogil:
    """For the thread that Python called. It takes the GIL about 15 times a second."""
    if not signals.interrupted and fabs(now() - signals.last_look) > 0.06:
        signals.interrupted = handler_raised()
        signals.last_look = now()


cdef inline int heed(Signals* signals) except -1 nogil:
    """poll(), for a loop that can raise."""
    poll(signals)
    return -1 if signals.interrupted else 0


cdef int check_signals() except -1:
    return PyErr_CheckSignals()
