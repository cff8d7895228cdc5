import numpy as np
import pytest
import scipy.spatial.distance
from numpy.testing import assert_array_equal
from support import LAYOUTS

from fastlinalg.spatial.distance import squareform


@pytest.mark.parametrize("dtype", [*"?bhiqefdgFDGO", ">f8", "m8[s]"])
def test_round_trip(simd, dtype):
    for n in (1, 2, 3, 31, 32, 33, 70, 300):
        condensed = (np.arange(n * (n - 1) // 2) % 101).astype(dtype)
        want = np.zeros((n, n), dtype)
        i, j = np.triu_indices(n, 1)
        want[i, j] = want[j, i] = condensed
        assert_array_equal(squareform(condensed), want, strict=True)
        assert_array_equal(squareform(want), condensed, strict=True)


@pytest.mark.parametrize("dtype", [np.uint32, np.uint64])
def test_every_bit_survives(simd, dtype):
    # As floats, these are signalling NaNs.
    infinity = np.array(np.inf, f"f{dtype().itemsize}").view(dtype)
    condensed = infinity + np.arange(1, 4951, dtype=dtype)
    assert_array_equal(squareform(condensed), scipy.spatial.distance.squareform(condensed))


def test_text():
    square = squareform(["a", "bcd", "e"])
    assert square.tolist() == [["", "a", "bcd"], ["a", "", "e"], ["bcd", "e", ""]]
    assert squareform(square, checks=False).tolist() == ["a", "bcd", "e"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout):
    condensed, square = np.arange(780.0), np.arange(1600.0).reshape(40, 40)
    for x in (condensed, square):
        want = scipy.spatial.distance.squareform(x, checks=False)
        assert_array_equal(squareform(LAYOUTS[layout](x), checks=False), want)


@pytest.mark.parametrize("dtype", "bqfdD")
def test_any_asymmetry_is_found(dtype):
    for i, j in [(0, 1), (0, 69), (69, 0), (31, 32), (40, 35), (68, 69)]:
        square = np.zeros((70, 70), dtype)
        square[i, j] = 1
        with pytest.raises(ValueError, match=rf"must be symmetric.*\[{i}, {j}\]"):
            squareform(square)


def test_symmetry_is_of_values_not_bits():
    assert squareform([[0, -0.0], [0.0, 0]]).tolist() == [0]
    with pytest.raises(ValueError, match="symmetric"):
        squareform([[0, np.nan], [np.nan, 0]])


@pytest.mark.parametrize(
    ("x", "force", "message"),
    [
        (np.ones(4), "no", "such as 3 or 6; got 4"),
        (np.ones((2, 3)), "no", "must be square"),
        (np.ones((2, 2)), "no", r"diagonal must be zero.*\[0, 0\]"),
        (np.ones((2, 2, 2)), "no", "1- or 2-dimensional"),
        (np.ones(3), "tovector", "2-dimensional for force='tovector'"),
        (np.zeros((2, 2)), "ToMatrix", "1-dimensional"),
    ],
)
def test_bad_input(x, force, message):
    with pytest.raises(ValueError, match=message):
        squareform(x, force)
