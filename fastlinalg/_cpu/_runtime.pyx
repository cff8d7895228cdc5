"""The process's choice of instruction set and threads, shared by every extension."""

import os

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t, intptr_t
from libc.string cimport memset

from fastlinalg._cpu._limits import cpu_quota
from fastlinalg._progress import report


cdef extern from "pythread.h" nogil:
    ctypedef struct Py_tss_t:
        pass

    Py_tss_t *PyThread_tss_alloc()
    int PyThread_tss_create(Py_tss_t *key)
    void *PyThread_tss_get(Py_tss_t *key)
    int PyThread_tss_set(Py_tss_t *key, void *value)


cdef extern from "runtime/parallel.h" nogil:
    const char *FL_VERSION
    fl_isa fl_best_isa()
    void fl_init_threads()
    void fl_run_threads(fl_member *member, void *team, int threads)
    bint fl_has_openmp()
    bint fl_has_thread_pool()
    int fl_max_threads()
    void fl_set_max_threads(int count)
    int fl_processors()
    double fl_seconds()
    fl_thresholds fl_thresholds_at(const fl_backoff *backoff, double now)
    void fl_record_loop(fl_backoff *backoff, double start, double end, double cycles)
    void fl_record_team(fl_backoff *backoff, double start, double end, double work)


# Another library's parallel loop, in the form of PyTorch's `torch_parallel_for`.
ctypedef void host_task(int64_t begin, int64_t end, void *argument) noexcept nogil
ctypedef int32_t host_loop(
    int64_t begin, int64_t end, int64_t grain, host_task *task, void *argument
) noexcept nogil

cdef struct host_team:
    fl_member *member
    void *team


VERSION = FL_VERSION.decode()
HAS_OPENMP = fl_has_openmp()
SIMD_LEVELS = ("baseline", "avx2", "avx512")
SUPPORTED_SIMD = SIMD_LEVELS[: <int>fl_best_isa() + 1]

cdef double CYCLES_PER_NEW_THREAD = 600e3  # the work that repays starting and joining one
cdef fl_isa isa
cdef int processors = fl_processors()
cdef int default_threads = processors
cdef fl_backoff shared_backoff
cdef fl_backoff *backoff = &shared_backoff
cdef host_loop *host_pool = NULL
cdef Py_tss_t *host_threads = PyThread_tss_alloc()  # a count within `as_guest`, and else 0
if not host_threads or PyThread_tss_create(host_threads):
    raise MemoryError()


cdef fl_isa current_isa() noexcept:
    return isa


def simd():
    """Return the instruction set in use."""
    return SIMD_LEVELS[<int>isa]


def cap_simd(level):
    """Use the best supported instruction set that is not above `level`."""
    global isa
    if level not in SIMD_LEVELS:
        raise ValueError(
            f"FASTLINALG_SIMD must be one of {', '.join(SIMD_LEVELS)}; got {level!r}"
        )
    isa = <fl_isa><int>min(SIMD_LEVELS.index(level), len(SUPPORTED_SIMD) - 1)


cpdef int threads() noexcept:
    """Return the most threads that a call from this thread would use."""
    cdef int count = <intptr_t>PyThread_tss_get(host_threads)
    if count:
        return count
    count = fl_max_threads()
    # OpenMP's own default follows the CPU affinity, but knows nothing of quotas.
    return default_threads if count == processors else count


def on_threads(most, function, *arguments):
    """Call a function whose loops, from this thread, take no more threads than these."""
    if most >= threads():
        return function(*arguments)
    if PyThread_tss_get(host_threads):
        return as_guest(most, function, arguments, {})
    cdef int before = fl_max_threads()
    fl_set_max_threads(most)
    try:
        return function(*arguments)
    finally:
        fl_set_max_threads(before)


def as_guest(intptr_t count, function, tuple arguments, dict options):
    """Call a function for another library, on its count of threads and in any pool that it lends.

    With a pool each, one's threads would spin on the cores that the other's need. And a shared
    libgomp would end threads for each of our smaller teams, and start them again for the host's.
    """
    cdef void *before = PyThread_tss_get(host_threads)
    PyThread_tss_set(host_threads, <void *>count)
    try:
        return function(*arguments, **options)
    finally:
        PyThread_tss_set(host_threads, before)


def set_host_pool(size_t address):
    """Have `as_guest` run its teams through the `host_loop` at this address, or ours if 0."""
    global host_pool
    host_pool = <host_loop *>address


cdef void run_members(int64_t begin, int64_t end, void *argument) noexcept nogil:
    cdef host_team *guests = <host_team *>argument
    for index in range(begin, end):
        guests.member(guests.team, index)


cdef void run_on_host(fl_member *member, void *team, int threads) noexcept nogil:
    cdef host_team guests = host_team(member, team)
    if host_pool(0, threads, 1, run_members, &guests):
        member(team, 0)  # which takes whatever is left


def set_backoff(bint enabled):
    """Choose whether a loop's team depends on how earlier ones fared; return the old choice."""
    global backoff
    was_enabled = backoff != NULL
    backoff = &shared_backoff if enabled else NULL
    return was_enabled


def thresholds_after(loops, double now):
    """Return the thresholds that these (start, end, cycles, work) of teams would lead to."""
    cdef fl_backoff trial
    memset(&trial, 0, sizeof(trial))
    for start, end, cycles, work in loops:
        fl_record_loop(&trial, start, end, cycles)
        fl_record_team(&trial, start, end, work)
    return fl_thresholds_at(&trial, now)


cdef int interrupted(double done) except -1 nogil:
    # An exception stays set until `finish` lets it propagate.
    with gil:
        PyErr_CheckSignals()
        report(done)
    return 0


cdef fl_context new_context() noexcept:
    cdef fl_context context
    context.isa = isa
    context.threads = threads()
    context.last_poll = fl_seconds()
    context.backoff = backoff
    context.thresholds = fl_thresholds_at(backoff, context.last_poll)
    context.interrupted = interrupted
    context.run_threads = fl_run_threads
    if host_pool and PyThread_tss_get(host_threads):
        context.run_threads = run_on_host
    elif backoff and not fl_has_thread_pool():
        context.thresholds.cycles_per_thread = CYCLES_PER_NEW_THREAD
    return context


cdef int finish(PyThreadState *released, fl_status status) except -1:
    if released:
        PyEval_RestoreThread(released)
    if status == FL_NO_MEMORY:
        raise MemoryError("Unable to allocate scratch memory")
    return -1 if status == FL_INTERRUPTED else 0


cap_simd(os.environ.get("FASTLINALG_SIMD", "").strip().lower() or SIMD_LEVELS[2])
if not os.environ.get("OMP_NUM_THREADS"):
    default_threads = min(processors, cpu_quota() or processors)
fl_init_threads()
