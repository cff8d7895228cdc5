"""Calls of microseconds keep the GIL, and longer ones release it."""

import sys
import sysconfig
import threading
import time

import pytest
from robustness.calls import CALLS, SHAPES, Size

pytestmark = pytest.mark.skipif(sysconfig.get_config_var("Py_GIL_DISABLED") == 1, reason="no GIL")

# In these, NumPy decides: in its reductions and factorizations, and the products that it is left.
RELEASED_BY_NUMPY = {"cdist mahalanobis", "within", *(name for name in CALLS if "seucl" in name)}
RELEASED_BY_NUMPY |= {name for name in CALLS if "KDTree" in name} - {"KDTree.query"}
KEPT_BY_NUMPY = {"matmul", "matmul transposed"}


@pytest.fixture(scope="module")
def turns():
    """A list that another thread appends to, which it can only when this one lets it."""
    turns, usual = [], sys.getswitchinterval()
    is_over = threading.Event()

    def take_turns():
        while not is_over.wait(1e-4):
            turns.append(None)

    sys.setswitchinterval(1000)
    thread = threading.Thread(target=take_turns)
    thread.start()
    yield turns
    is_over.set()
    thread.join()
    sys.setswitchinterval(usual)


def releases(turns, call, arrays, seconds):
    call(*arrays)  # which may import
    turns.clear()
    end = time.monotonic() + seconds
    while not turns and time.monotonic() < end:
        call(*arrays)
    return bool(turns)


@pytest.mark.parametrize("name", sorted(CALLS.keys() - RELEASED_BY_NUMPY))
def test_a_tiny_call_keeps_it(turns, name):
    call = CALLS[name]
    views = [a[...] for a in call.arrays(Size((), 4, 3))]  # which might overlap
    assert not releases(turns, call, views, 0.03)


@pytest.mark.parametrize("name", sorted(CALLS.keys() - KEPT_BY_NUMPY))
def test_a_longer_call_releases_it(turns, name):
    call = CALLS[name]
    for size in filter(None, (call.largest(shape, 10**5, 10**6) for shape in SHAPES)):
        assert releases(turns, call, call.arrays(size), 2), size
