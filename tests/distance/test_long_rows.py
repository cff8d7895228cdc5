"""Rows so long that they are cut into segments, or that take dot products for a cosine."""

import numpy as np
import pytest
import scipy.spatial.distance
from distance.reference import BOOLEAN_METRICS, DTYPES, exact, normal, points, promised
from numpy.testing import assert_allclose, assert_array_equal
from support import LAYOUTS, threads

from fastlinalg._cpu.distance import _long_rows
from fastlinalg.spatial.distance import cdist, cosine, paired_distances, pdist

COLUMNS = 200_003
CASES = [
    *((name, {}) for name in ("euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine")),
    *((name, {}) for name in ("canberra", "hamming")),
    *(("minkowski", {"p": p}) for p in (1.5, 2.7, 3)),
]


@pytest.fixture
def cuts(monkeypatch):
    """Fail unless rows were cut."""
    calls, each = [], _long_rows._Segments.each
    monkeypatch.setattr(_long_rows._Segments, "each", lambda *a: calls.append(1) or each(*a))
    yield
    assert calls


def by_definition(metric, x, y, p=2):
    x, y = x.astype(np.longdouble), y.astype(np.longdouble)
    diff = np.abs(x - y)
    if metric == "cosine":
        return 1 - (x * y).sum(-1) / np.sqrt((x * x).sum(-1) * (y * y).sum(-1))
    if metric == "minkowski":
        return (diff.astype(float) ** p).sum(-1) ** (1 / p)
    return {
        "euclidean": lambda: np.sqrt((diff * diff).sum(-1)),
        "sqeuclidean": lambda: (diff * diff).sum(-1),
        "cityblock": lambda: diff.sum(-1),
        "chebyshev": lambda: diff.max(-1),
        "canberra": lambda: (diff / (np.abs(x) + np.abs(y))).sum(-1),
        "hamming": lambda: (x != y).mean(-1),
    }[metric]()


@pytest.mark.parametrize(("metric", "options"), CASES)
def test_every_function(cuts, metric, options):
    x = points(metric, 4, COLUMNS)
    want = by_definition(metric, x[:, None], x, **options).astype(float)
    for dtype in DTYPES:
        close = promised(metric, dtype)
        settings = {"metric": metric, "dtype": dtype, **options}
        assert_allclose(pdist(x, **settings), want[np.triu_indices(4, 1)], **close)
        assert_allclose(cdist(x[:1], x, **settings), want[:1], **close)
        assert_allclose(paired_distances(x, x[::-1], **settings), want[::-1].diagonal(), **close)
        batched = cdist(x.reshape(2, 2, -1), x[1:], **settings)
        assert_allclose(batched, want[:, 1:].reshape(2, 2, 3), **close)
        matrix = cdist(x, x, **settings)
        assert matrix.dtype == dtype
        assert not matrix.diagonal().any()
        assert_array_equal(matrix, matrix.T)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_layouts_and_threads_change_no_bit(cuts, metric):
    x = points(metric, 4, COLUMNS)
    want = paired_distances(x, x[::-1], metric)
    for layout in LAYOUTS.values():
        with threads(5):
            assert_array_equal(paired_distances(layout(x), x[::-1].astype("f4"), metric), want)


@pytest.mark.parametrize("p", [2, 3, np.inf])
@pytest.mark.parametrize(("dtype", "exponent"), [(np.float64, 900), (np.float32, 100)])
def test_any_magnitude_and_nan(cuts, p, dtype, exponent):
    x = points("euclidean", COLUMNS)
    scales = np.ldexp(1.0, [0, exponent, -exponent, 0, 0])
    rows = x * scales[:, None]
    rows[3, -1], rows[4, 9000] = np.nan, np.inf
    want = scales * [1, 1, 1, np.nan, np.inf] * np.linalg.norm(x, p)
    got = paired_distances(rows, np.zeros(COLUMNS), "minkowski", p=p, dtype=dtype)
    assert_allclose(got, want, **promised("minkowski", dtype))


@pytest.mark.parametrize("dtype", DTYPES)
def test_integers_give_a_correctly_rounded_root(cuts, dtype):
    x = np.random.default_rng(0).integers(0, 3, (12, COLUMNS))
    sums = scipy.spatial.distance.pdist(x, "sqeuclidean")
    assert_array_equal(pdist(x, dtype=dtype), np.sqrt(sums.astype(dtype)), strict=True)


@pytest.mark.parametrize("columns", [1024, 3001, 600_000])
@pytest.mark.parametrize("scale", [1, 1e200, 1e-200])
def test_cosines_near_and_far(simd, columns, scale):
    u = np.zeros(columns)  # whole segments are zero
    v, places = u.copy(), [0, columns // 2, -1]
    u[places] = scale * np.array([3, 4, 12])
    for other in ([3, 4, 12 + 2**-24], [3.1, 4, 12], [3, -4, 1], [0, 0, 5], [-3, -4, -12]):
        v[places] = other
        assert_allclose(cosine(u, v), exact("cosine", u[places], v[places]), rtol=1e-4, atol=0)
        assert abs(cosine(u, v) - exact("cosine", u[places], v[places])) < 1e-12
    assert cosine(u, u) == 0
    assert np.isnan(cosine(u, 0 * u))


@pytest.mark.parametrize("dtype", DTYPES)
def test_cosines_by_dot_products(simd, dtype):
    x, y = points("cosine", 40, 1500), points("cosine", 40, 1500, seed=1)
    y[::3] = x[::3]
    got = paired_distances(np.asfortranarray(x), y, "cosine", dtype=dtype)
    assert_allclose(got, by_definition("cosine", x, y).astype(float), **promised("cosine", dtype))
    assert not got[::3].any()
    assert np.isnan(cosine(np.append(normal(2000), np.inf), normal(2001)))


@pytest.mark.parametrize("metric", [*BOOLEAN_METRICS, "hamming"])
@pytest.mark.parametrize("columns", [COLUMNS, 1 << 18])
def test_bits_are_packed_by_segments(simd, metric, columns):
    x = points("yule", 3, columns)
    want = scipy.spatial.distance.cdist(x, x, metric)
    for dtype in DTYPES:
        close = promised(metric, dtype)
        assert_allclose(pdist(x, metric, dtype=dtype), want[[0, 0, 1], [1, 2, 2]], **close)
        assert_allclose(cdist(x[:1], x.astype("f4"), metric, dtype=dtype), want[:1], **close)
