"""Checks that run in a process of their own: with `watched_malloc.c`, and 4 GB at most."""

import ctypes
import gc
import resource
import signal
import sys
import tracemalloc
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from robustness.calls import CALLS, SHAPES, Size, repeated
from support import threads

from fastlinalg import indexing, linalg
from fastlinalg._cpu.linalg import _drivers

countdown = live_bytes = peak_bytes = None


def start(library):
    global countdown, live_bytes, peak_bytes
    CALLS["solve her"](np.eye(2), np.eye(2))  # SciPy's threads take address space as it loads
    for call in CALLS.values():
        call(*call.arrays(Size((), 3, 3)))
    allocator = ctypes.CDLL(library)
    for line in Path("/proc/self/maps").read_text().splitlines():
        if "r-xp" in line and "/fastlinalg/_cpu/" in line:
            allocator.watch(*[ctypes.c_size_t(int(end, 16)) for end in line.split()[0].split("-")])
    countdown, live_bytes, peak_bytes = (
        ctypes.c_long.in_dll(allocator, name) for name in ("countdown", "live_bytes", "peak_bytes")
    )
    gc.freeze()  # so that each collection is quick
    limit = kilobytes("VmSize") * 1024 + 4 * 10**9
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))


def kilobytes(field):
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0])


def _fail_in_turn(call, arrays, **options):
    """Refuse each scratch allocation of a call, and return how many it makes."""
    want = call(*[a.copy() for a in arrays])
    written = [*arrays, *options.values()]
    before = [a.tobytes() for a in written]
    for number in range(1, 1000):
        countdown.value = number
        try:
            got = call(*arrays, **options)
        except MemoryError:
            assert countdown.value <= 0
            assert [a.tobytes() for a in written] == before, f"allocation {number}: half written"
        else:
            assert countdown.value > 0, f"the failure of allocation {number} was ignored"
            for ours, wanted in zip(got, want, strict=True):
                assert_array_equal(ours, wanted)
            return number - 1
        finally:
            countdown.value = 0
            assert live_bytes.value == 0, f"allocation {number}: a leak"
    raise AssertionError("too many allocations")


@threads(4)
def fail_each_allocation(name):
    call, count = CALLS[name], 0
    sizes = [call.largest(shape, 200_000, 4 * 10**6) for shape in SHAPES]
    for size in filter(None, [Size((2,), 5, 4), *sizes]):
        arrays = call.arrays(size, "f")
        count += _fail_in_turn(call, arrays)
        if call.takes("out") and not (size.batch and name == "pdist seuclidean"):
            count += _fail_in_turn(call, arrays, out=np.zeros_like(call(*arrays)[0]))
    with_gaps = [np.stack([a, a], -1)[..., 0] for a in call.arrays(Size((2,), 5, 4), "f")]
    count += _fail_in_turn(call, with_gaps)
    for regime in ("STRIPS", "LAPACK") * (call.function.__name__ in linalg.__all__):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(_drivers, "ALLOWED_REGIMES", getattr(_drivers, regime))
            count += _fail_in_turn(call, call.arrays(Size((2,), 9, 8), "f"))
    return count


def fail_while_storing_fields():
    a = np.zeros(9, [("x", "i4"), ("hidden", "i4"), ("y", "f8")])[["x", "y"]]
    arrays = [a, np.array([4, 1]), np.ones(2, a.dtype)]
    return _fail_in_turn(lambda a, *rest: indexing.index_put(a, *rest) or [a], arrays)


@threads(9)
def fail_while_taking_means():
    arrays = [np.ones(10**5), np.arange(10**6) % 10**5, np.arange(1e6)]
    return _fail_in_turn(
        lambda a, *rest: indexing.index_reduce(a, *rest, "mean", include_self=False) or [a], arrays
    )


_REFUSALS = "Unable to allocate|too large for 32-bit pivots|integer overflow in LAPACK"


def _too_slow(*_):
    raise TimeoutError("a second has passed")


def refuse(name, size, dtype):
    """Call with operands that take no memory, for a result that no machine can hold."""
    call = CALLS[name]
    ones = [np.ones((), a.dtype) for a in call.arrays(Size((), 3, 3), dtype)]
    shapes = [size.shape(axes) for _, axes in call.operands]
    arrays = list(map(np.broadcast_to, ones, shapes))
    signal.signal(signal.SIGPROF, _too_slow)
    signal.setitimer(signal.ITIMER_PROF, 1)
    try:
        with threads(1), pytest.raises((MemoryError, ValueError), match=_REFUSALS):
            call(*arrays)
    finally:
        left, _ = signal.setitimer(signal.ITIMER_PROF, 0)
    assert left > 0


def peak_and_job_bytes(name, size, thread_count):
    """Return the most that a call holds at once besides its results, and the size of its job."""
    call = CALLS[name]
    arrays = call.arrays(size, make=repeated)
    peak_bytes.value = 0
    with threads(thread_count):
        tracemalloc.start()
        try:
            results = call(*arrays)
            kept, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    return peak - kept + peak_bytes.value, 8 * sum(np.size(a) for a in [*arrays, *results])


def _good_and_bad_calls(call):
    """Return operands that work, and that fail in the front end and, if they can, in a driver."""
    good = call.arrays(Size((2,), 4, 3))
    spoiled = [np.full_like(a, 99 if a.dtype.kind == "i" else np.nan) for a in good]
    return good, [good[0][..., :-1].ravel(), *good[1:]], spoiled, [np.zeros_like(a) for a in good]


def repeat(name, count):
    """Make `count` calls, of which some fail, and see that nothing has grown."""
    call = CALLS[name]
    cases = _good_and_bad_calls(call)
    watched = [a for arrays in cases for a in arrays]

    def run(count):
        with np.errstate(all="ignore"), warnings.catch_warnings(action="error"):
            for number in range(count):
                case = number % 8 if number % 8 < len(cases) else 0
                with suppress(*(ValueError, IndexError, Warning) if case else ()):
                    call(*cases[case])
        # Python keeps the names of attributes that it has looked up, up to a few thousand.
        (sys._clear_internal_caches if sys.version_info >= (3, 13) else sys._clear_type_cache)()
        gc.collect()
        return [sys.getallocatedblocks(), kilobytes("VmRSS"), *map(sys.getrefcount, watched)]

    before = run(400)
    blocks, resident, *references = np.subtract(run(count), before).tolist()
    assert live_bytes.value == 0
    assert blocks < 150, f"{blocks} Python objects"
    assert resident < 500, f"{resident} kilobytes"
    assert not any(references), references
