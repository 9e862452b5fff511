# Handing the GIL over between threads that each run short fits.
#
# A thread that finds the GIL taken goes to sleep, and waking it takes longer than a short kernel
# does. So such threads first spin until the others have left Python. This is only a hint: the GIL
# still does the locking, and a race here only costs speed.

cdef Py_ssize_t in_python = 0    # not zero while one of them is thought to hold the GIL
cdef Py_ssize_t begun = 0, ended = 0


def begin_handovers():
    take_ticket(&begun)


def end_handovers():
    take_ticket(&ended)


cdef inline void leave_python() noexcept nogil:
    global in_python
    if begun != ended:
        in_python = 0


cdef inline void await_python() noexcept nogil:
    cdef double start
    if begun != ended:
        start = now()
        while peek_ticket(&in_python) or take_ticket(&in_python):
            if fabs(now() - start) > TUNING.longest_spin:
                return
