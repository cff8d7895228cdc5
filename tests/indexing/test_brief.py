"""Calls on either side of the limits within which a transfer needs no schedule."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastlinalg.indexing import index, index_add, index_put, index_reduce, take


@pytest.mark.parametrize(
    ("count", "width"), [(1, 1), (256, 1), (257, 1), (256, 4), (256, 5), (1, 1025)]
)
def test_indices_and_masks(count, width):
    rng = np.random.default_rng(0)
    a = rng.standard_normal((count, width))
    for key in rng.integers(-count, count, count), rng.random(count) < 0.9, np.ones(count, bool):
        values = rng.standard_normal(a[key].shape)
        assert_array_equal(index(a, key), a[key])
        ours, theirs = a.copy(), a.copy()
        index_add(ours, key, values)
        np.add.at(theirs, key, values)
        assert_array_equal(ours, theirs)
        index_reduce(ours, key, values, "max")
        np.maximum.at(theirs, key, values)
        assert_array_equal(ours, theirs)
        index_put(ours, key, values)
        theirs[key] = values
        assert_array_equal(ours, theirs)


@pytest.mark.parametrize("count", [2, 256, 257])
def test_a_bad_last_index_writes_nothing(count):
    a, out, key = np.zeros(5), np.ones(count), np.array([0] * (count - 1) + [5])
    with pytest.raises(IndexError, match="index 5 is out of bounds"):
        index_add(a, key, out)
    with pytest.raises(IndexError, match="index 5 is out of bounds"):
        take(a, key, out=out)
    assert not a.any()
    assert out.all()


def test_more_indices_than_the_stack_has_room_for():
    a = np.arange(3**6).reshape((3,) * 6)
    key = tuple(np.random.default_rng(0).integers(0, 3, (6, 7)))
    for count in range(1, 7):
        assert_array_equal(index(a, key[:count]), a[key[:count]])
