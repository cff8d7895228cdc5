"""The namespace, arrays that change during a call, and offsets past 32 bits."""

import inspect
import threading
from collections import Counter

import numpy as np
import pytest
from indexing.samples import assert_same
from support import run_python

from fastlinalg import _cpu, indexing
from fastlinalg._cpu.indexing import _drivers
from fastlinalg.indexing import index, index_put, nonzero, take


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


def change_after_counting(monkeypatch, mask, value):
    """Do what another thread could do between the two passes over a mask."""
    count = _drivers.count_mask

    def count_and_change(*arguments):
        counts = count(*arguments)
        mask[...] = value
        return counts

    for module in (_drivers, _cpu.indexing):
        monkeypatch.setattr(module, "count_mask", count_and_change)


@pytest.mark.parametrize("value", [False, True])
@pytest.mark.parametrize(
    "call",
    [
        lambda a, mask: nonzero(mask),
        lambda a, mask: index(a, mask),
        lambda a, mask: index(a[np.newaxis], ([0], mask)),
        lambda a, mask: index_put(a, mask, np.ones(mask.sum())),
    ],
)
def test_a_mask_that_changes_during_a_call(simd, monkeypatch, call, value):
    mask = np.arange(100_000).reshape(100, -1) % 50 == 0
    change_after_counting(monkeypatch, mask, value)
    with pytest.raises(RuntimeError, match="changed by another thread"):
        call(np.zeros(mask.shape), mask)


def test_counts_that_no_longer_hold_are_never_overrun(simd):
    counted = np.arange(100_000) % 50 == 0
    counts = _drivers.count_mask(counted)
    for changed in (np.ones_like(counted), np.zeros_like(counted)):
        room = np.full(len(counted), -1)
        assert not _drivers.write_nonzero(changed, counts, counted.shape, [room])
        assert (room[counts.total :] == -1).all()


def test_indices_that_change_during_a_call():
    memory, indices = np.zeros(20), np.zeros(200_000, np.intp)
    stop, outcomes = threading.Event(), Counter()

    def change():
        while not stop.is_set():
            for value in (15, 3, 3, 3):
                indices[...] = value

    thread = threading.Thread(target=change)
    thread.start()
    try:
        while outcomes.total() < 100 or (len(outcomes) < 2 and outcomes.total() < 100_000):
            try:
                index_put(memory[:10], indices, 1)
                outcomes["stored"] += 1
            except (IndexError, RuntimeError) as error:
                outcomes[str(error)] += 1
    finally:
        stop.set()
        thread.join()
    assert len(outcomes) > 1, "the calls never met a change"
    assert set(outcomes) <= {
        "stored",
        "index 15 is out of bounds for axis 0 with size 10",
        "the key was changed by another thread during the call",
    }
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
