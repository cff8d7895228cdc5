cdef extern from "runtime/parallel.h" nogil:
    enum: FL_MAX_AXES

    ctypedef enum fl_status:
        FL_OK
        FL_INTERRUPTED
        FL_NO_MEMORY

    ctypedef enum fl_isa:
        FL_BASELINE

    ctypedef struct fl_backoff:
        pass

    ctypedef struct fl_thresholds:
        double cycles_per_thread, serial_cycles

    ctypedef void fl_member(void *team, int index) noexcept nogil

    ctypedef struct fl_context:
        fl_isa isa
        int threads
        fl_thresholds thresholds
        fl_backoff *backoff
        int (*interrupted)(double done) except -1 nogil
        double last_poll
        void (*run_threads)(fl_member *member, void *team, int threads) noexcept nogil


cdef extern from "Python.h":
    ctypedef struct PyThreadState:
        pass

    PyThreadState *PyEval_SaveThread() nogil
    void PyEval_RestoreThread(PyThreadState *state) nogil


# A call into C reads as follows. Between the last two calls, no Python object may be touched.
#
#     cdef fl_context context = new_context()
#     released = release_gil(steps)
#     finish(released, fl_something(&context, ...))
cdef fl_context new_context() noexcept
cdef int finish(PyThreadState *released, fl_status status) except -1
cdef fl_isa current_isa() noexcept


cdef inline PyThreadState *release_gil(double steps) noexcept nogil:
    """Release it unless a call of so many steps on single numbers takes only microseconds.

    To get it back from a busy thread takes 5 ms.
    """
    return PyEval_SaveThread() if steps > 20_000 else NULL
