"""Gradients, against their definition and against finite differences."""

import numpy as np
import pytest
from distance.reference import DTYPES, normal, parameters, points
from numpy.testing import assert_allclose, assert_array_equal
from support import LAYOUTS, threads

from fastlinalg.spatial.distance import (
    cdist,
    cdist_grad,
    paired_distances,
    paired_distances_grad,
    pdist,
    pdist_grad,
)

POWERS = [0.5, 0.7, 1, 1.5, 2, 2.7, 3, 4, np.inf]
CASES = [("minkowski", {"p": p}) for p in POWERS] + [("sqeuclidean", {}), ("cosine", {})]
every_case = pytest.mark.parametrize(("metric", "options"), CASES)


def in_its_dtype(function):
    """Round the arrays to a call's dtype, or the work would never be in float32."""

    def call(*args, **kwargs):
        if kwargs.get("dtype") == np.float32:
            args = [a if isinstance(a, str) else np.asarray(a, np.float32) for a in args]
            if "w" in kwargs:
                kwargs["w"] = np.float32(kwargs["w"])
        return function(*args, **kwargs)

    return call


pdist_grad, cdist_grad, paired_distances_grad = map(
    in_its_dtype, (pdist_grad, cdist_grad, paired_distances_grad)
)


def slope(metric, x, y, p=2, w=1):
    """Return the derivative of each pair's distance with respect to x."""
    diff = x - y
    if metric == "sqeuclidean":
        return 2 * w * diff
    if metric == "cosine":
        xx, xy, yy = ((w * a * b).sum(-1, keepdims=True) for a, b in ((x, x), (x, y), (y, y)))
        return w * (x * xy / xx - y) / np.sqrt(xx * yy)
    size = np.abs(diff) * (w > 0)
    if p == np.inf:
        maxima = (size == size.max(-1, keepdims=True)) & (size > 0)
        return np.sign(diff) * maxima / np.maximum(maxima.sum(-1, keepdims=True), 1)
    dist = (w * size**p).sum(-1, keepdims=True) ** (1 / p)
    with np.errstate(all="ignore"):
        return np.where(size == 0, 0, w * np.sign(diff) * (size / dist) ** (p - 1))


def assert_is_sum(got, terms, axis, dtype):
    """A sum's error is in proportion to the size of its terms."""
    assert got.dtype == dtype
    size = np.abs(terms).sum(axis).max(-1, keepdims=True)
    assert (np.abs(got - terms.sum(axis)) <= (1e-5 if dtype == np.float32 else 1e-13) * size).all()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("weighted", [False, True])
@every_case
def test_against_the_definition(simd, metric, options, weighted, dtype):
    for m, n, d in [(1, 2, 3), (13, 30, 17), (5, 7, 300), (40, 270, 33), (20, 530, 2)]:
        x, y, grad = points(metric, m, d), points(metric, n, d, seed=1), normal(m, n)
        given = options | parameters("cityblock", d, weighted)
        call = given | {"metric": metric, "dtype": dtype}
        dx = grad[..., None] * slope(metric, x[:, None], y, **given)
        dy = grad[..., None] * slope(metric, y, x[:, None], **given)
        for dist in (None, cdist(x, y, **call)):
            for got in (
                cdist_grad(x, y, grad, dist=dist, **call),
                paired_distances_grad(x[:, None], y, grad, dist=dist, **call),
            ):
                assert_is_sum(got[0].reshape(m, d), dx, 1, dtype)
                assert_is_sum(got[1], dy, 0, dtype)

        square = np.triu(normal(n, n), 1)
        terms = (square + square.T)[..., None] * slope(metric, y[:, None], y, **given)
        for dist in (None, pdist(y, **call)):
            got = pdist_grad(y, square[np.triu_indices(n, 1)], dist=dist, **call)
            assert_is_sum(got, terms, 1, dtype)

        got = paired_distances_grad(x, y[:m], grad.diagonal(), **call)
        assert_is_sum(got[0], dx[range(m), range(m), None], 1, dtype)
        assert_is_sum(got[1], dy[range(m), range(m), None], 1, dtype)


@every_case
@pytest.mark.parametrize(
    ("forward", "backward", "shapes"),
    [
        (pdist, pdist_grad, [(2, 5, 3)]),
        (cdist, cdist_grad, [(2, 1, 4, 3), (3, 5, 3)]),
        (paired_distances, paired_distances_grad, [(2, 1, 3), (4, 3)]),
    ],
)
def test_against_finite_differences(metric, options, forward, backward, shapes):
    arrays, step = [normal(*shape) for shape in shapes], 1e-7
    grad = normal(*forward(*arrays).shape)
    results = backward(*arrays, grad, metric, **options)
    for a, got in zip(arrays, [results] if len(arrays) == 1 else results, strict=True):
        want = np.empty_like(a)
        for index in np.ndindex(a.shape):
            sides, value = [], a[index]
            for a[index] in (value + step, value - step):
                sides.append((grad * forward(*arrays, metric, **options)).sum())
            a[index], want[index] = value, (sides[0] - sides[1]) / (2 * step)
        assert_allclose(got, want, rtol=1e-5, atol=1e-5, strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_kinks_contribute_zero(simd, dtype):
    def gradient(x, p):
        return pdist_grad(x, np.ones(len(pdist(x))), "minkowski", p=p, dtype=dtype)

    want = [[-0.6, -0.8], [-0.6, -0.8], [1.2, 1.6]]
    assert_allclose(gradient([[1, 2], [1, 2], [4, 6]], 2), want, rtol=1e-6)
    assert_allclose(gradient([[0, 0], [0, 4]], 0.5), [[0, -1], [0, 1]], rtol=1e-6)
    assert gradient([[0, 0, 0], [2, -2, 1]], np.inf).tolist() == [[-0.5, 0.5, 0], [0.5, -0.5, 0]]
    assert not gradient(normal(5, 3), 0).any()
    for p in POWERS:
        assert not gradient(np.ones((5, 3)), p).any()
        options = {"p": p, "dtype": dtype}
        assert not np.any(paired_distances_grad([1, 2], [1, 2], 1, "minkowski", **options))


@pytest.mark.parametrize("p", POWERS)
@pytest.mark.parametrize(("dtype", "exponent"), [(np.float64, 900), (np.float32, 100)])
def test_scaling_the_points_changes_nothing(simd, p, dtype, exponent):
    x, grad, options = points("minkowski", 9, 5), normal(36), {"p": p, "dtype": dtype}
    want = pdist_grad(x, grad, "minkowski", **options)
    for scale in (2.0**exponent, 2.0**-exponent):
        got = pdist_grad(x * scale, grad, "minkowski", **options)
        assert_allclose(got, want, atol=200 * np.finfo(dtype).eps * np.abs(want).max(), rtol=0)


@every_case
def test_nan_reaches_its_own_row(simd, metric, options):
    x, y = normal(5, 3), normal(4, 3)
    x[1] = np.nan
    dx, dy = cdist_grad(x, y, np.ones((5, 4)), metric, **options)
    assert_array_equal(np.isnan(dx), np.isnan(x))
    assert np.isnan(dy).all()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout):
    x, y, grad = normal(9, 4), normal(7, 4), normal(9, 7)
    arrays = [LAYOUTS[layout](a) for a in (x, y, grad, cdist(x, y))]
    for metric in ("euclidean", "cosine"):
        got = cdist_grad(*arrays[:3], metric, dist=arrays[3] if metric == "euclidean" else None)
        for each, want in zip(got, cdist_grad(x, y, grad, metric), strict=True):
            assert_array_equal(each, want)


def test_no_pairs_give_zeros():
    assert pdist_grad(np.ones((1, 3)), []).tolist() == [[0, 0, 0]]
    dx, dy = cdist_grad(np.ones((2, 3)), np.ones((0, 3)), np.ones((2, 0)))
    assert (dx.tolist(), dy.shape) == ([[0] * 3] * 2, (0, 3))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"grad": np.ones(5)}, ValueError, r"grad must have the distances' shape, \(6,\); got \(5"),
        ({"dist": np.ones((4, 4))}, ValueError, "dist must have the distances' shape"),
        ({"grad": np.ones(6, complex)}, TypeError, "grad must hold real numbers"),
        ({"metric": "canberra"}, ValueError, "'canberra' has no gradient; expected one of cheb"),
        ({"metric": max}, ValueError, "has no gradient"),
    ],
)
def test_bad_input(options, error, message):
    with pytest.raises(error, match=message):
        pdist_grad(normal(4, 3), **{"grad": np.ones(6)} | options)


@pytest.mark.parametrize("p", [1, 2, 3])
def test_short_rows_cut_into_bands(simd, p):
    x, y, grad = normal(2, 400, 2), normal(2, 1100, 2), normal(2, 400, 1100)
    terms = grad[..., None] * slope("minkowski", x[:, :, None], y[:, None], p)
    dx, dy = cdist_grad(x, y, grad, "minkowski", p=p)
    assert_is_sum(dx, terms, 2, np.float64)
    assert_is_sum(dy, -terms, 1, np.float64)

    square = np.triu(normal(1100, 1100), 1)
    terms = (square + square.T)[..., None] * slope("minkowski", y[0, :, None], y[0], p)
    got = pdist_grad(y[0], square[np.triu_indices(1100, 1)], "minkowski", p=p)
    assert_is_sum(got, terms, 1, np.float64)


FEW_CASES = [("minkowski", {"p": p}) for p in (1, 2, 2.7, np.inf)] + [("cosine", {})]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("metric", "options"), FEW_CASES)
@pytest.mark.parametrize(
    ("m", "n", "d"), [(3, 2, 9001), (2, 1700, 35), (70, 1100, 6), (1, 5000, 3)]
)
def test_long_rows_and_many_partners_are_shared_out(m, n, d, metric, options, weighted):
    x, y, grad = normal(m, d), normal(n, d, seed=1), normal(m, n, seed=2)
    options = options | parameters("cosine", d, weighted)
    dx = grad[..., None] * slope(metric, x[:, None], y, **options)
    dy = grad[..., None] * slope(metric, y, x[:, None], **options)
    for function, first in ((cdist_grad, x), (paired_distances_grad, x[:, None])):
        with threads(1):
            got = function(first, y, grad, metric, **options)
        assert_is_sum(got[0].reshape(m, d), dx, 1, np.float64)
        assert_is_sum(got[1], dy, 0, np.float64)
        with threads(16):
            for again, before in zip(function(first, y, grad, metric, **options), got, strict=True):
                assert_array_equal(again, before)

    rows = min(m, n)
    got = paired_distances_grad(x[:rows], y[:rows], grad.diagonal(), metric, **options)
    for side, terms in zip(got, (dx, dy), strict=True):
        assert_is_sum(side, terms.diagonal().T[None], 0, np.float64)


@pytest.mark.parametrize("d", [2, 3, 4])
@pytest.mark.parametrize(("dtype", "exponent"), [(np.float64, 600), (np.float32, 80)])
def test_short_euclidean_rows_are_measured_at_any_magnitude(simd, d, dtype, exponent):
    x, grad = points("euclidean", 37, d), points("euclidean", 37, 37)
    x[20:25] = x[:5]
    terms = grad[..., None] * slope("minkowski", x[:, None], x)
    for scale in np.ldexp(1.0, [0, exponent, -exponent]):
        dx, dy = cdist_grad(x * scale, x * scale, grad, dtype=dtype)
        assert_is_sum(dx, terms, 1, dtype)
        assert_is_sum(dy, -terms, 0, dtype)


@pytest.mark.parametrize("columns", [2, 40])
def test_a_column_of_no_weight_has_no_gradient_however_large(simd, columns):
    x = np.zeros((2, columns))
    x[:, 0], x[0, 1] = (1e308, -1e308), 3
    got = pdist_grad(x, [1], "sqeuclidean", w=np.arange(columns) > 0)
    assert got[:, :2].tolist() == [[0, 6], [0, -6]]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("spread", [0.7, 8])
@pytest.mark.parametrize(
    ("m", "n", "d"), [(7, 270, 3), (13, 20, 32), (13, 21, 1205), (2, 3, 70_001)]
)
def test_tied_maxima_share_the_gradient(simd, m, n, d, spread, weighted, dtype):
    x, y = np.round(spread * normal(m, d)), np.round(spread * normal(n, d, seed=1))
    y[2], grad, options = x[1], points("euclidean", m, n), parameters("cosine", d, weighted)
    call = options | {"metric": "chebyshev", "dtype": dtype}
    terms = grad[..., None] * slope("minkowski", x[:, None], y, np.inf, **options)
    for dist in (None, cdist(x, y, **call)):
        for function, first in ((cdist_grad, x), (paired_distances_grad, x[:, None])):
            dx, dy = function(first, y, grad, dist=dist, **call)
            assert_is_sum(dx.reshape(m, d), terms, 1, dtype)
            assert_is_sum(dy, -terms, 0, dtype)
    terms = slope("minkowski", x[:, None], x, np.inf, **options)
    assert_is_sum(pdist_grad(x, np.ones(m * (m - 1) // 2), **call), terms, 1, dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("columns", [5, 70, 200])
def test_cityblock_at_the_ends_of_the_range(simd, columns, dtype):
    tiny, rng = np.finfo(dtype).smallest_subnormal, np.random.default_rng(0)
    x = rng.choice(np.array([0.0, -0.0, tiny, -tiny, 3 * tiny, 1, -1e30], dtype), (20, columns))
    x[3, 0], x[4, 0], x[5:7, 1], x[7, 2] = np.inf, -np.inf, np.inf, np.nan
    grad = rng.integers(-9, 9, (20, 20)).astype(dtype)
    with np.errstate(invalid="ignore"):
        signs = np.sign(x[:, None] - x)
    signs[np.arange(20), np.arange(20)] = 0
    got = cdist_grad(x[:9], x[9:], grad[:9, 9:], "cityblock", dtype=dtype)[0]
    assert_array_equal(got, (signs * grad[..., None])[:9, 9:].sum(1))
    upper = np.triu(grad, 1)
    got = pdist_grad(x, grad[np.triu_indices(20, 1)], "cityblock", dtype=dtype)
    assert_array_equal(got, (signs * (upper + upper.T)[..., None]).sum(1))


@pytest.mark.parametrize("columns", [3, 40])
@pytest.mark.parametrize("p", [0.5, 2, 3, np.inf])
@pytest.mark.parametrize(("dtype", "exponent"), [("f", -90), ("f", 70), ("d", -700), ("d", 900)])
def test_a_norm_has_the_same_gradient_at_any_scale(dtype, exponent, p, columns):
    x, grad = normal(50, columns).astype(dtype), normal(1, 25 * 49)[0].astype(dtype)
    options = {"metric": "minkowski", "p": p, "dtype": np.dtype(dtype).type}
    for outlier in (1, 2.0 ** (-1.4 * exponent if dtype == "f" else -exponent)):
        scaled = np.ldexp(x, exponent)
        scaled[1, 0] = outlier  # which the scale of the others may take out of range
        want = pdist_grad(np.delete(x, 1, 0), grad[: 49 * 24], **options)
        weights = np.zeros((50, 50), dtype)
        rows = np.delete(np.arange(50), 1)
        weights[tuple(rows[i] for i in np.triu_indices(49, 1))] = grad[: 49 * 24]
        dist = pdist(scaled, **options)
        got = pdist_grad(scaled, weights[np.triu_indices(50, 1)], dist=dist, **options)
        assert_allclose(got[rows], want, atol=abs(want).max() * np.finfo(dtype).eps * 100)


@pytest.mark.parametrize("dtype", DTYPES)
def test_cityblock_of_a_huge_grad_beside_an_infinity(simd, dtype):
    x, grad = np.ones((1, 200), dtype), np.full((1, 1), np.finfo(dtype).max, dtype)
    x[0, 0] = np.inf
    got = cdist_grad(x, np.zeros_like(x), grad, "cityblock", dtype=dtype)[0]
    assert_array_equal(got, np.broadcast_to(grad, x.shape))
