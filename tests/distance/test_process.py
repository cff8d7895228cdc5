"""Threads, signals, memory, and sizes past 32 bits."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from distance.reference import normal
from numpy.testing import assert_array_equal
from support import run_python, threads
from support.process import interrupt_delay, needs_linux, needs_posix, peak_megabytes

from fastlinalg.spatial import distance as d

IMPORT = "from fastlinalg.spatial.distance import *; "
RANDOM = "x = np.random.default_rng(0).random"
X, LONG = normal(700, 300), normal(20, 30_000)
CALLS = {
    "pdist": lambda: d.pdist(X),
    "long rows": lambda: d.pdist(LONG, "cityblock", dtype=np.float32),
    "cdist": lambda: d.cdist(X[:90], X, "minkowski", p=2.7),
    "mahalanobis": lambda: d.pdist(X[:, :40], "mahalanobis"),
    "paired": lambda: d.paired_distances(X[:30, None], X, "cosine"),
    "nearest": lambda: d.nearest(X[:20], X.reshape(-1, 3).repeat(100, 1)[:9000], 3),
    "pdist_grad": lambda: d.pdist_grad(X, np.sin(np.arange(244_650))),
    "short pdist_grad": lambda: d.pdist_grad(X.reshape(-1, 2)[:2000], np.arange(1_999_000.0)),
    "cdist_grad": lambda: np.vstack(d.cdist_grad(X[:300], X, X.T, "cityblock")),
    "paired_grad": lambda: d.paired_distances_grad(X[:300, None], X, X.T)[1],
}


@pytest.mark.parametrize("name", CALLS)
def test_bits_do_not_depend_on_the_threads(name):
    with threads(1):
        want = CALLS[name]()
    for count in (2, 3, 64):
        with threads(count):
            assert_array_equal(CALLS[name](), want)


def test_calls_from_several_threads():
    want = {name: call() for name, call in CALLS.items()}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: assert_array_equal(CALLS[name](), want[name]), [*CALLS] * 2))


@needs_posix
def test_a_forked_child_finishes():
    code = f"""
        import os, numpy as np
        {IMPORT}x = np.random.default_rng(0).random((1000, 50))
        want = pdist(x)
        if (child := os.fork()) == 0:
            os._exit(0 if (pdist(x) == want).all() else 1)
        print(os.waitpid(child, 0)[1], (pdist(x) == want).all())
    """
    assert run_python(code, timeout=60, OMP_NUM_THREADS="2") == "0 True"


@needs_linux
@pytest.mark.parametrize(
    "call",
    [
        "pdist(x, 'minkowski', p=2.7)",
        "pdist(np.broadcast_to(x.reshape(40, -1), (99, 40, 150_000)), 'minkowski', p=2.7)",
        "pdist(np.broadcast_to(x.reshape(6, -1), (9999, 6, 10**6)))",
        "pdist(x * 1e300, 'minkowski', p=0.7, w=np.full(1000, 1e200))",
        "paired_distances(x[:, None], x, 'jensenshannon')",
        "paired_distances(np.broadcast_to(x[0], (10**7, 1000)), x[1], 'seuclidean')",
        "paired_distances(np.broadcast_to(x[0].astype('f2'), (10**7, 1000)), x[1])",
        "nearest(x.reshape(-1, 10))",
        "cdist_grad(x, x, np.broadcast_to(1.0, (6000, 6000)), 'minkowski', p=2.7)",
    ],
)
def test_ctrl_c(call):
    assert interrupt_delay(IMPORT + "x = np.random.default_rng(0).random((6000, 1000))", call) < 0.2


@needs_linux
@pytest.mark.parametrize(
    ("setup", "call", "megabytes"),
    [
        ("x = np.ones((3000, 2000))", "pdist(x)", 35 + 10),
        ("x = np.ones((3000, 2000), order='F')", "pdist(x)", 35 + 46 + 10),
        ("x = np.ones((10**5, 200), 'f4')", "paired_distances(x, x[::-1], 'cosine')", 10),
        ("x = np.ones((10**5, 200), 'f4')", "cdist(x[:1], x)", 10),
        ("x = np.ones((10**5, 200), '>f4')", "paired_distances(x, x[::-1])", 10),
        ("x = np.ones((10**5, 100), 'f2')", "cdist(x[:3], x)", 77 + 15),
        ("x = np.ones((3000, 2)); g = np.ones((3000, 3000), 'f2')", "cdist_grad(x, x, g)", 10),
        (RANDOM + "((10**5, 100), 'f4')", "paired_distances(x, x[::-1], 'seuclidean')", 15),
        (RANDOM + "((10**5, 100))", "cdist(x[:3], x, 'mahalanobis')", 77 + 25),
        ("x = np.sin(np.ones((8000, 9)).cumsum(0)); g = np.ones(31996000)", "pdist_grad(x, g)", 50),
        ("x = np.sin(np.ones((40_000, 9)).cumsum(0))", "nearest(x, k=10)", 100),
    ],
)
def test_memory(setup, call, megabytes):
    assert peak_megabytes(IMPORT + setup, call) < megabytes


@needs_linux
def test_a_failed_scratch_allocation_is_a_memory_error():
    code = f"""
        import resource, numpy as np
        {IMPORT}x = np.broadcast_to(np.int8(1), 2**32)
        resource.setrlimit(resource.RLIMIT_DATA, (2**34, 2**34))
        try:
            euclidean(x, x)
        except MemoryError as error:
            print(error, euclidean([0], [2]))
    """
    assert run_python(code) == "Unable to allocate scratch memory 2.0"


@pytest.mark.slow
def test_more_than_2_to_the_31_results():
    n = 66_000
    condensed = d.pdist(np.arange(n)[:, None], dtype=np.float32)
    steps, start = np.arange(1, n, dtype=np.float32), 0
    for length in range(n - 1, 0, -1):
        assert np.array_equal(condensed[start : start + length], steps[:length])
        start += length
    assert start == len(condensed) > 2**31
