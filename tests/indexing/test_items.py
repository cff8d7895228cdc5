"""Single items, which the kernels reach straight from the indices for as long as they can."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import threads

from fastlinalg.indexing import index_add, index_copy, index_fill, index_reduce, take

LENGTH, COUNT = 50, 40_003


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "u8", "f2", "f4", "f8", ">f8"])
@pytest.mark.parametrize("negative_share", [0, 0.002])
@pytest.mark.parametrize(("index_type", "step"), [("i8", 1), ("i4", -2)])
def test_against_numpy(simd, dtype, negative_share, index_type, step):
    rng = np.random.default_rng(0)
    key = rng.integers(0, LENGTH, COUNT) - LENGTH * (rng.random(COUNT) < negative_share)
    key = key.astype(index_type)
    a = rng.integers(-9, 9, LENGTH * abs(step)).astype(dtype)
    values = rng.integers(-99, 99, COUNT)
    values[3000:5000].sort()  # where most win a maximum
    values = np.repeat(values.astype(dtype), abs(step))[::step]
    updates = [
        (lambda x: index_add(x, key, values), lambda x: np.add.at(x, key, values)),
        (lambda x: index_copy(x, key, values), lambda x: x.__setitem__(key, values.copy())),
        (lambda x: index_fill(x, key[:300] // 2, 7), lambda x: x.__setitem__(key[:300] // 2, 7)),
        (lambda x: index_reduce(x, key, values, "max"), lambda x: np.maximum.at(x, key, values)),
        (lambda x: index_reduce(x, key, values, "min"), lambda x: np.minimum.at(x, key, values)),
    ]
    with threads(3):
        assert_array_equal(take(a[::step], key), a[::step][key])
        for ours, theirs in updates:
            found, expected = a.copy(), a.copy()
            ours(found[::step])
            theirs(expected[::step])
            assert_array_equal(found, expected)


@pytest.mark.parametrize("shape", [(2, 70_000), (2, 3, 70_000)])
def test_rows_that_threads_take_apart(simd, shape):
    rng = np.random.default_rng(0)
    key, values = rng.integers(0, shape[-1], COUNT), rng.random((*shape[:-1], COUNT))
    key[-9] = -1
    found, expected = np.zeros(shape), np.zeros(shape)
    with threads(3):
        index_add(found, key, values, axis=-1)
        np.add.at(expected, (..., key), values)
        assert_array_equal(found, expected)
        assert_array_equal(take(found, key, -1), expected[..., key])


@pytest.mark.parametrize("bad", [LENGTH, -LENGTH - 1])
@pytest.mark.parametrize("place", [0, 1023, 1026, COUNT - 1])
def test_one_index_out_of_range(simd, bad, place):
    a, key = np.zeros(LENGTH), np.arange(COUNT) % LENGTH
    key[place] = bad
    with pytest.raises(IndexError, match=f"index {bad} is out"):
        take(a, key)
    with pytest.raises(IndexError, match=f"index {bad} is out"):
        index_add(a, key, np.ones(COUNT))
    assert not a.any()


@pytest.mark.parametrize("order", list(itertools.permutations(range(4))))
def test_tiles_that_share_lines(order):
    """The target and the values lie in different orders, so tiles cut the target's lines."""
    rng = np.random.default_rng(0)
    key, shape = rng.integers(0, 90, 300), np.array([2, 90, 3, 40])
    found = np.zeros(shape[list(order)]).transpose(np.argsort(order))
    values, expected = rng.random((2, len(key), 3, 40)), np.zeros(shape)
    with threads(3):
        index_add(found, key, values, axis=1)
    np.add.at(expected, (slice(None), key), values)
    assert_array_equal(found, expected)
