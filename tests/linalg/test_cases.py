"""Inputs that other libraries have got wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastlinalg import linalg

pytestmark = pytest.mark.usefixtures("simd", "regime")


def test_a_singular_matrix_is_named_and_the_batch_survives():
    a = np.tile(np.diag([2.0, 4.0]), (5, 1, 1))
    a[3] = [[1, 3], [2, 6]]
    with pytest.raises(linalg.LinAlgError, match=r"^\D*a\[3\]\D*$"):
        linalg.solve(a, [2, 8])
    x = linalg.solve(a, [2, 8], errors="nan")
    assert_array_equal(x, [[1, 2], [1, 2], [1, 2], [np.nan, np.nan], [1, 2]])


def test_inv_overwrites_fortran_order():
    a = np.array([[4.0, 6], [6, 5]], order="F")
    assert_allclose(linalg.inv(a, overwrite_a=True), np.array([[-5, 6], [6, -4]]) / 16, rtol=1e-15)


def test_pivots_are_swaps_counted_from_zero():
    packed, piv = linalg.lu_factor([[1, 2], [2, 1], [4, 4]])
    assert_array_equal(packed, [[4, 4], [0.5, -1], [0.25, -1]])
    assert_array_equal(piv, [2, 1])


def test_det_of_big_endian_input():
    assert_allclose(linalg.det(np.array([[4.1, 1.3], [0.7, 3.9]], ">f8")), 15.08, rtol=1e-15)


@pytest.mark.parametrize("unit", [1, 1j])
def test_det_does_not_overflow_midway(unit):
    pivots = np.array([1e200, 1e200, 1e-200, 1e-200]) * unit
    assert_allclose(linalg.det([np.diag(pivots), np.diag(pivots[::-1])]), 1, rtol=1e-15)
    assert linalg.det(np.eye(4) * 1e200 * unit).real == np.inf
    assert linalg.det(np.eye(4) * 1e-200 * unit) == 0
    assert_allclose(linalg.slogdet(np.eye(4) * 1e-200 * unit), (1, -800 * np.log(10)), rtol=1e-15)
    assert linalg.det(np.eye(4, dtype=np.float32) * 2**100 * unit) == 2.0**400


def test_nan_is_not_a_positive_pivot():
    with pytest.raises(linalg.LinAlgError):
        linalg.cholesky(np.diag([4, np.nan]), check_finite=False)


def test_an_empty_batch():
    packed, piv = linalg.lu_factor(np.empty((0, 3, 3)))
    assert (packed.shape, piv.shape) == ((0, 3, 3), (0, 3))


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_a_complex_pivot_near_overflow(dtype):
    huge = float(np.finfo(dtype).max) * 0.75
    a = np.diag(np.full(7, complex(huge, huge), dtype))
    x = linalg.solve_triangular(a, np.full(7, complex(huge, -huge), dtype))
    assert_allclose(x, -1j, rtol=4 * np.finfo(dtype).eps)


def test_a_singular_det_has_no_sign():
    a = [[[0, 1], [0, -2]], [[1, 2], [2, 4]]]
    assert not np.signbit([linalg.det(a), linalg.slogdet(a).sign]).any()


@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")
def test_nan_does_not_hide_the_largest_pivot(regime):
    n = 37
    a = np.tile(np.eye(n) + 1, (n, 1, 1))
    a[:, 20, 0] = 9
    a[range(n), range(n), 0] = np.nan
    piv = linalg.lu_factor(a, check_finite=False)[1]
    assert ((np.arange(n) <= piv) & (piv < n)).all()
    if regime != "lapack":  # whose choice depends on the BLAS
        assert all(first in (row, 20) for row, first in enumerate(piv[:, 0]) if row != 20)
