"""Ctrl-C, at any moment of any long call."""

import gc
import math
import signal
import threading
import time

import numpy as np
import pytest
import scipy.linalg  # noqa: F401  (loads the BLAS that is to be limited)
from robustness.calls import CALLS, SHAPES, repeated, values
from support import threads
from support.process import needs_linux
from threadpoolctl import threadpool_limits

from fastlinalg import indexing, linalg
from fastlinalg.spatial import KDTree, distance

pytestmark = needs_linux

PROMISE = 0.2
STOPPABLE = [name for name, call in CALLS.items() if call.results]  # an update finishes first


@pytest.fixture(autouse=True, scope="module")
def few_threads():
    """On dozens of threads, the calls would end before their Ctrl-C."""
    with threads(2):
        yield


@pytest.fixture(autouse=True, scope="module")
def no_collections():
    """Python itself serves no signal while it looks for cycles among all of pytest's objects."""
    gc.disable()
    yield
    gc.enable()


@pytest.fixture(autouse=True, scope="module")
def no_huge_pages():
    """A virtual machine can take 6 ms to supply one, and a small matrix can touch one per row."""
    usual = np._core.multiarray._set_madvise_hugepage(False)
    yield
    np._core.multiarray._set_madvise_hugepage(usual)


def longest_wait(call, seconds):
    """Return the longest time that a signal had to wait, and whether `call` was stopped.

    A signal comes every 5 ms, and after `seconds` it is a Ctrl-C. Times are those of this thread's
    CPU, which unlike the clock's do not grow when the machine is busy.
    """
    if threading.current_thread() is not threading.main_thread():
        pytest.skip("only the main thread gets signals")
    served, stopped = [time.thread_time()], False

    def serve(*_):
        nonlocal stopped
        served.append(time.thread_time())
        if served[-1] - served[0] > seconds and not stopped:
            stopped = True
            raise KeyboardInterrupt

    usual = signal.signal(signal.SIGPROF, serve)
    try:
        signal.setitimer(signal.ITIMER_PROF, 0.005, 0.005)
        call()
        signal.setitimer(signal.ITIMER_PROF, 0)
    except KeyboardInterrupt:
        if not stopped:  # a real one
            raise
    else:
        assert not stopped, "the KeyboardInterrupt was lost"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, usual)
    return np.diff([*served, time.thread_time()]).max(), stopped


def assert_stops(call):
    wait, stopped = longest_wait(call, 0.01)
    assert stopped
    assert wait < PROMISE


def broadcast(kind, shape, dtype, n, rng):
    """Return an operand that takes no memory, since its first axis repeats."""
    return np.broadcast_to(
        values(kind, shape[1:] if shape[0] > 99 else shape, dtype, n, rng), shape
    )


def in_turn(kind, shape, dtype, n, rng):
    """Return an operand that takes little memory, in which a matrix is not just broadcast."""
    if shape[0] <= 99:
        return values(kind, shape, dtype, n, rng)
    side = math.isqrt(shape[0])
    entries = values(kind, (2 * side - 1, *shape[1:]), dtype, n, rng)
    return np.moveaxis(np.lib.stride_tricks.sliding_window_view(entries, side, 0), -1, 0)


@pytest.mark.parametrize("shape", ["many tiny", "many medium"])
@pytest.mark.parametrize("name", [name for name in STOPPABLE if CALLS[name].takes_batches()])
def test_a_huge_batch_stops(name, shape):
    call = CALLS[name]
    is_linalg = call.function.__name__ in linalg.__all__
    arrays = call.arrays(call.largest(shape, 2**29), make=in_turn if is_linalg else broadcast)
    # On a busy machine, OpenBLAS spins while it waits for its other thread. That is CPU time.
    with threadpool_limits(1, "blas"):
        assert_stops(lambda: call(*arrays))


def many(a, *lengths):
    return np.broadcast_to(a, (*lengths, *np.shape(a)))


def sliding(length, dtype):
    """Return a square matrix that takes little memory, and yet has no stride of 0."""
    return np.lib.stride_tricks.sliding_window_view(np.zeros(2 * length - 1, dtype), length)


def squares(order, count, dtype):
    """Return distinct matrices that take little memory."""
    items = np.random.default_rng(0).random(order * order + count - 1).astype(dtype)
    return np.lib.stride_tricks.sliding_window_view(items, order * order).reshape(-1, order, order)


ODD_CALLS = {
    "one large pdist": lambda x: distance.pdist(x, "minkowski", p=2.7),
    "long rows": lambda x: distance.pdist(many(x.reshape(40, -1), 99), "minkowski", p=2.7),
    "six very long rows": lambda x: distance.pdist(many(x.reshape(6, -1), 9999)),
    "recomputing": lambda x: distance.pdist(x * 1e300, "minkowski", p=0.7, w=np.full(1000, 1e200)),
    "pairs that broadcast": lambda x: distance.paired_distances(x[:, None], x, "jensenshannon"),
    "half precision": lambda x: distance.paired_distances(many(x[0].astype("e"), 10**7), x[1]),
    "a long row to convert": lambda _: distance.pdist(many(np.float16(1), 3, 2**27)),
    "one long pair": lambda _: distance.correlation(many(1.0, 2**40), many(2.0, 2**40)),
    "one large search": lambda x: distance.nearest(x.reshape(-1, 10)),
    "a large tree": lambda _: KDTree(many(1.0, 2**25, 2)),
    "many neighbours in a tree": lambda x: KDTree(x.reshape(-1, 5)).query(x.reshape(-1, 5), 99),
    "large radii in a tree": lambda x: KDTree(rows := x.reshape(-1, 5)).query_ball_point(
        rows, 0.7, return_length=True
    ),
    "one large gradient": lambda x: distance.cdist_grad(
        x, x, many(1.0, len(x), len(x)), "minkowski", p=2.7
    ),
    "wide labels": lambda _: distance.hamming(sliding(2**15, int), sliding(2**15, int)),
    "zeros and ones": lambda _: distance.yule(sliding(2**20, "f"), [1]),
    "axes to merge": lambda _: distance.jensenshannon(sliding(2**14, "f"), [1], axis=None),
    "to a square": lambda _: distance.squareform(many(1.0, 2**14 * (2**14 - 1) // 2)),
    "from a square": lambda _: distance.squareform(sliding(2**14, "d")),
    "complex systems": lambda _: linalg.det(squares(700, 10**4, complex)),
    "a conversion": lambda _: linalg.det(sliding(2**14, "i").reshape(-1, 128, 128)),
    "no right-hand sides": lambda _: linalg.solve(squares(500, 10**5, float), np.ones((500, 0))),
    "narrow pivots": lambda _: linalg.laswp(np.ones((2**20, 0)), sliding(2**20, "b")),
    "one long permutation": lambda _: linalg.pivots_to_permutation(many(0, 2**28)),
    "one long vector to swap": lambda _: linalg.laswp(many(1.0, 2**28), [1], axis=-1),
    "one long row of a triangle": lambda _: linalg.triu(many(np.int8(1), 1, 2**31)),
    "nonzeros to count": lambda _: indexing.nonzero(sliding(2**22, "b")),
    "counts": lambda _: indexing.count_nonzero(many(np.zeros(999), 2**40), axis=0),
    "a mask": lambda _: indexing.index(many(0, 2**50), many(False, 2**50)),
    "indices to check": lambda _: indexing.take(np.zeros((2, 0)), sliding(2**21, "b"), 0),
    "flat indices": lambda _: indexing.take(sliding(2**14, "b"), sliding(2**15, "b")),
    "one long slice": lambda _: indexing.take(many(1.0, 1, 2**28), [0], 0),
}


@pytest.fixture(scope="module")
def points():
    return np.random.default_rng(0).random((6000, 1000))


@pytest.mark.parametrize("name", ODD_CALLS)
def test_an_odd_call_stops(name, points):
    with threads(2):
        assert_stops(lambda: ODD_CALLS[name](points))


@pytest.mark.parametrize(("queries", "count"), [(1, 1), (3, 2)])
def test_a_search_for_millions_of_neighbours_stops_at_any_moment(queries, count):
    """The last and longest step sorts them."""
    y = np.random.default_rng(0).random((2_000_000, 1))
    with threads(count):
        assert longest_wait(lambda: distance.nearest(y[:queries], y, len(y)), 0.6)[0] < PROMISE


def test_a_search_stops_while_it_merges_the_segments(monkeypatch):
    """To find these candidates in earnest would take minutes."""

    def search(recipe, plan, x, y, found, where, *_):
        for row, rows in zip(found, where, strict=True):
            row[...], rows[...] = runs, 0

    k, segments = 4000, 64
    runs = np.sort(np.random.default_rng(0).random((segments, k))).ravel()
    monkeypatch.setattr("fastlinalg._cpu.distance._native.nearest", search)
    x, y = np.zeros((60, 1)), many([0.0], 256 * k * segments)
    with threads(segments):
        assert longest_wait(lambda: distance.nearest(x, y, k, "chebyshev"), 0.5)[0] < PROMISE


def may_finish_first(name, size):
    """Return whether the manual lets a step of this call go on: see doc/threads.rst."""
    call = CALLS[name]
    if call.function.__name__ in linalg.__all__:
        # Of LAPACK or BLAS.
        is_one_call = name.startswith(("solve her", "svd", "polar", "qr", "matmul")) or name in (
            "pinv",
            "lstsq dependent",
        )
        return call.work and not size.batch and (size.n > 6 or is_one_call)
    if "mahalanobis" in name:
        return size.k > 1000
    return size.k > 10**6 and name.endswith(("cdist cosine", "seuclidean"))


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", STOPPABLE)
def test_every_pass_of_a_large_call(name, shape):
    """The operands fill a gigabyte or two, and have to be converted."""
    call = CALLS[name]
    size = call.largest(shape, 2**28)
    if size and not may_finish_first(name, size):
        arrays = call.arrays(size, ">f4", make=repeated)
        with threads(1):
            assert longest_wait(lambda: call(*arrays), 0.7)[0] < PROMISE
