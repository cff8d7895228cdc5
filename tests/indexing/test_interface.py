"""The namespace, arrays that change during a call, and offsets past 32 bits."""

import inspect
import threading
from contextlib import contextmanager, suppress

import numpy as np
import pytest
from indexing.samples import assert_same
from support import run_python

from fastlinalg import indexing
from fastlinalg.indexing import (
    index,
    index_put,
    nonzero,
    take,
)


def test_only_the_listed_names_are_public():
    assert sorted(name for name in vars(indexing) if not name.startswith("_")) == indexing.__all__


@pytest.mark.parametrize("name", ["take", "nonzero", "flatnonzero", "argwhere", "count_nonzero"])
def test_signatures_are_numpys(name):
    def parameters(module):
        signature = inspect.signature(getattr(module, name))
        return [(each.name, each.kind, each.default) for each in signature.parameters.values()]

    assert parameters(indexing) == parameters(np)


def test_calls_load_no_heavy_module():
    code = """
        import sys
        from fastlinalg.indexing import index
        index([1, 2], [0])
        print([name for name in ("scipy", "numpy.ma", "torch") if name in sys.modules])
    """
    assert run_python(code) == "[]"


@contextmanager
def alternating(array, first, second):
    """Keep changing `array` from another thread."""
    stop = threading.Event()

    def change():
        while not stop.is_set():
            array[...] = first
            array[...] = second

    thread = threading.Thread(target=change)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def test_a_mask_that_changes_during_a_call():
    mask, a = np.zeros((500, 1000), bool), np.ones((500, 1000))
    with alternating(mask, True, False):
        for _ in range(60):
            with suppress(RuntimeError):
                rows, columns = nonzero(mask)
                assert (np.diff(np.ravel_multi_index((rows, columns), mask.shape)) > 0).all()
            with suppress(RuntimeError):
                assert (index(a, mask) == 1).all()


def test_a_census_that_no_longer_holds_is_never_overrun(simd):
    from fastlinalg._cpu.indexing import _drivers

    counted = np.arange(100_000) % 50 == 0
    census = _drivers.Census(counted, 2**64 - 1)
    for changed in (np.ones_like(counted), np.zeros_like(counted)):
        room = np.full(len(counted), -1)
        assert not _drivers.nonzero(changed, 2**64 - 1, census, counted.shape, [room])
        assert (room[census.total :] == -1).all()


def test_indices_that_change_during_a_call():
    memory, indices = np.zeros(20), np.zeros(200_000, np.intp)
    with alternating(indices, 15, 3):
        for _ in range(100):
            with suppress(IndexError, RuntimeError):
                index_put(memory[:10], indices, 1)
    assert not memory[10:].any()


def test_offsets_past_32_bits(simd):
    a = np.zeros((5, 2**30), np.uint8)  # only the pages that are touched take memory
    rows, columns = np.arange(20) % 5, 2**30 - 1 - np.arange(20)
    values = np.arange(1, 21, dtype=np.uint8)
    index_put(a, (rows, columns), values, accumulate=True)
    assert_same(a[rows, columns], values)
    assert_same(take(a, rows * 2**30 + columns), values)
    assert_same(index(a[::-1], (4 - rows, columns)), values)
    assert_same(take(a, columns, 1), a[:, columns])
    corner, mask = a[::-1, -20:], np.arange(100).reshape(5, 20) % 3 > 0
    assert_same(index(corner, mask), corner[mask])


def test_a_stride_past_32_bits(simd):
    memory = np.zeros(2**32 + 64, np.uint8)
    memory[2**32 + 8] = 1
    rows = np.arange(40) % 2
    assert_same(take(memory[:: 2**32 + 8], rows), rows.astype(np.uint8))
