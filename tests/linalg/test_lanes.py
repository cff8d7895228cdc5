"""Many small matrices, one in each lane: the unrolled orders, and the first ones beyond."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal
from support.matrices import (
    assert_inverts,
    assert_product,
    assert_solves,
    general,
    positive,
    random,
)

from fastlinalg import linalg
from fastlinalg._contract.linalg import Check, Code, Problem
from fastlinalg._cpu import linalg as kernels

pytestmark = [
    pytest.mark.usefixtures("simd"),
    pytest.mark.parametrize("dtype", [np.float32, np.float64]),
]

ORDERS = range(2, 11)
COUNT = 133  # a block of the unrolled kernels, and a part of a group


def layouts(a):
    """The same matrices by columns, as corners of larger ones, and in a batch of two axes."""
    yield a.mT.copy().mT
    yield np.pad(a, ((0, 0), (0, 1), (0, 2)), constant_values=np.nan)[:, :-1, :-2]
    yield np.pad(a.reshape(7, -1, *a.shape[1:]), ((0, 0), (0, 1), (0, 0), (0, 0)))[:, :-1]


def everything(a, spd, b):
    return [
        *(linalg.solve(a, b, transposed=transposed) for transposed in (False, True)),
        linalg.solve(a, b[..., :1]),
        linalg.inv(a),
        *linalg.lu_factor(a),
        linalg.cholesky(spd, lower=True),
        linalg.solve(spd, b, assume_a="pos"),
        linalg.solve_triangular(spd, b, lower=True),
    ]


@pytest.mark.parametrize("n", ORDERS)
def test_every_layout_gives_the_same_bits(dtype, n):
    shape = COUNT, n, n
    a, spd, b = general(shape, dtype), positive(shape, dtype), random((COUNT, n, 3), dtype)
    results = x, transposed, first, inverse, lu, piv, c, from_c, from_half = everything(a, spd, b)
    for system, solution in (a, x), (a.mT, transposed), (spd, from_c), (np.tril(spd), from_half):
        assert_solves(system, solution, b)
    assert_solves(a, first, b[..., :1])
    assert_inverts(a, inverse)
    assert_product(a, *linalg.lu_unpack(lu, piv))
    assert_product(spd, c, c.mT)
    for arguments in zip(*map(layouts, (a, spd, b)), strict=True):
        for result, expected in zip(everything(*arguments), results, strict=True):
            assert_array_equal(result.reshape(expected.shape), expected)


@pytest.mark.parametrize("n", ORDERS)
def test_info_of_each_matrix(dtype, n):
    """Columns in ever more different units, among matrices that fail in other ways."""
    eps = np.finfo(dtype).eps
    a = general((COUNT, n, n), dtype)
    a[..., 0] *= np.geomspace(1, eps / 100, COUNT, dtype=dtype)[:, None]
    a[1::8] *= np.finfo(dtype).max / 2
    a[2::8] *= np.finfo(dtype).tiny / eps
    scaled = a.astype(float) / np.abs(a).max((1, 2), keepdims=True)
    expected = 1 / np.linalg.cond(scaled, 1)
    a[3, -1, 0], a[130, :, -1] = np.inf, 0
    problem = Problem("solve_general", a, a.dtype, Check.ALL, (COUNT,), b=np.ones(n, dtype))
    problem.check_condition = True
    info = kernels.run(problem)[1]
    assert (info.codes[3], info.codes[130]) == (Code.NOT_FINITE, n)
    expected[[3, 130]] = np.nan
    ill = expected < eps / 4
    assert ill.sum() > 10
    assert_array_equal(info.codes[ill], Code.ILL_CONDITIONED)
    assert_array_equal(info.codes[expected > 2 * eps], 0)
    assert_allclose(info.rcond[ill], expected[ill], rtol=0.01 if n <= 8 else 2)


@pytest.mark.parametrize("n", range(2, 9))
@pytest.mark.parametrize("period", [1, 7, 200])
def test_awkward_matrices_among_plain_ones(dtype, n, period):
    """Each changes kernels on the way, when the results of others have replaced their operands."""
    a, b = general((1000, n, n), dtype), random((1000, n, 1), dtype)
    kinds = np.full(1000, -1)
    kinds[5:700:period] = np.random.default_rng(n).integers(4, size=kinds[5:700:period].size)
    upper, lower, singular, not_finite = (kinds == kind for kind in range(4))
    a[upper] = np.triu(a[upper]) + 3 * np.eye(n)
    a[lower] = np.tril(a[lower] / 2, -1) + np.diag([0.01] + [1] * (n - 1))
    a[singular, :, 0], a[not_finite, -1, -1] = 0, np.nan
    x = linalg.solve(a, b.copy(), overwrite_b=True, errors="nan")
    inverse = linalg.inv(a.copy(), overwrite_a=True, errors="nan")
    good = ~(singular | not_finite)
    assert np.isnan(x[~good]).all()
    assert np.isnan(inverse[~good]).all()
    assert_solves(a[good], x[good], b[good])
    assert_inverts(a[good], inverse[good])
    assert_array_equal(x[lower, 0, 0], b[lower, 0, 0] / a[lower, 0, 0])
    assert not np.triu(inverse[lower], 1).any()
    determinants = linalg.det(a, errors="nan")
    assert_array_equal(determinants[singular], 0)
    expected = np.linalg.det(a[good].astype(float))
    assert_allclose(determinants[good], expected, rtol=1e3 * np.finfo(dtype).eps)


@pytest.mark.parametrize("n", [3, 8, 9])
def test_a_determinant_does_not_depend_on_its_neighbours(dtype, n):
    a = general((COUNT, n, n), dtype)
    plain = linalg.det(a)
    a[::3] = np.tril(a[::3])
    a[1::6] *= np.finfo(dtype).tiny ** 0.7
    mixed = linalg.det(a)
    assert_array_equal(mixed[2::3], plain[2::3])
    assert_allclose(mixed[::3], np.diagonal(a[::3], 0, 1, 2).prod(-1, dtype=float), rtol=1e-14)
    assert_allclose(
        plain, scipy.linalg.det(general(a.shape, dtype)), rtol=1e3 * np.finfo(dtype).eps
    )


@pytest.mark.parametrize("n", [3, 4, 5])
def test_pivots_whose_product_underflows_on_the_way(dtype, n):
    a, exponents = general((COUNT, n, n), dtype), np.array([-550, -550, 190, 0, 0][:n])
    exponents //= 1 if dtype == np.float64 else 7
    expected = np.ldexp(linalg.det(a), exponents.sum())
    assert_allclose(linalg.det(np.ldexp(a, exponents)), expected, rtol=4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("n", ORDERS)
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_one_right_side_that_is_not_finite(dtype, n, value):
    a, b = general((COUNT, n, n), dtype), random((COUNT, n, 1), dtype)
    b[COUNT // 2, -1] = value
    with pytest.raises(ValueError, match="infs or NaNs"):
        linalg.solve(a, b)


def test_quotients_are_exact(dtype):
    """A divisor that many columns share is applied through its reciprocal."""
    info, n = np.finfo(dtype), 12
    pivots = np.arange(1, 1 + 64 * n, dtype=dtype).reshape(64, n, 1)
    pivots[0] *= info.smallest_subnormal
    pivots[1] *= dtype(2) ** (info.maxexp - 10)
    b = pivots * np.arange(-8, 8, dtype=dtype)
    b[2, 0], pivots[2, 0] = info.max, 0.25
    with np.errstate(over="ignore"):
        expected = b / pivots
    assert_array_equal(linalg.solve_triangular(pivots * np.eye(n, dtype=dtype), b), expected)

    a = random((64, n, n), dtype)
    a[:, 7] = a[:, 2]  # whose multiplier must be 1
    assert_array_equal(linalg.det(a), 0)
