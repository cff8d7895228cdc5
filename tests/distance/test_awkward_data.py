"""Data that takes other ways than plain data does, so as not to be slow."""

import numpy as np
import pytest
import scipy.spatial.distance
from distance.reference import DTYPES, exact, normal, promised
from numpy.testing import assert_allclose, assert_array_equal
from support import threads

from fastlinalg._cpu.distance import _shortcuts
from fastlinalg._cpu.distance._planner import plan_all_pairs
from fastlinalg._cpu.distance._recipes import plain_recipe
from fastlinalg.spatial import KDTree, _wide
from fastlinalg.spatial.distance import cdist, nearest, paired_distances, pdist, squareform, within


def test_a_scale_is_that_of_typical_rows():
    def exponent(x, y=None):
        return plan_all_pairs(plain_recipe(x.dtype, x.shape[-1], "SQUARE", 2), x, y).exponent

    for row in range(40):
        x = normal(40, 3).astype(np.float32)
        x[row] = 1e20
        assert exponent(x) == 0
    sparse = np.zeros((2, 40, 700), np.float32)
    sparse[1, :, 300], sparse[..., 0] = 2.0**-81, np.nan
    assert exponent(sparse) == exponent(sparse[..., ::-1]) == -80
    assert exponent(normal(40, 3), np.full((40, 3), 2.0**599)) == 600


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("p", [0.5, 1, 2, 2.7, np.inf])
def test_subnormal_numbers_count_where_they_matter(simd, p, weighted, dtype):
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    x = normal(70, 16).astype(dtype)
    for row, size in zip(
        range(1, 70, 3), np.geomspace(info.tiny / 1000, info.tiny**0.3, 23), strict=True
    ):
        x[row : row + 2] = size * rng.random((2, 16)) ** 8
    x[3] = x[4]
    options = {"metric": "minkowski", "p": p, "dtype": dtype}
    if weighted:
        options["w"] = np.geomspace(1e-3, 1e3, 16, dtype=dtype)
    got, alone = cdist(x, x, **options), paired_distances(x[:, None], x, **options)
    assert_allclose(
        got, alone, promised("minkowski", dtype, p)["rtol"], 16 * info.smallest_subnormal
    )
    assert_array_equal(got == 0, alone == 0)
    assert_array_equal(got, got.T)
    assert_array_equal(nearest(x, x, 5, **options)[1], alone.argsort(stable=True)[:, :5])
    assert info.smallest_subnormal * dtype(2) > 0  # in this thread, as before


def test_a_subnormal_weight_is_not_taken_for_zero(simd):
    x, w = normal(70, 16).astype(np.float32), np.float32([1e-40, *[0] * 15])
    x[:, 0] *= 1e15
    want = scipy.spatial.distance.pdist(x, w=w)
    assert_allclose(pdist(x, w=w, dtype=np.float32), want, 1e-5)


def test_the_largest_difference_from_an_infinite_row(simd):
    x = normal(40, 3)
    x[::3, 0], x[::5, -1], x[7, 0] = np.inf, -np.inf, -np.inf
    with np.errstate(invalid="ignore"):
        want = abs(x[:, None] - x).max(-1)
    assert_array_equal(cdist(x, x, "chebyshev"), want)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("columns", [5, 40, 300])
def test_right_angles_have_the_same_bits_together_and_alone(simd, columns, dtype):
    rng = np.random.default_rng(0)
    x = np.zeros((600, columns), dtype)
    for size in 1, 3, 1e-7 if dtype == np.float32 else 1e-15:
        x[range(600), rng.integers(0, columns, 600)] += size * rng.random(600)
    alone = np.array([paired_distances(x[0], row, "cosine", dtype=dtype) for row in x])
    assert_array_equal(paired_distances(x[0], x, "cosine", dtype=dtype), alone)
    got = cdist(x[:12], x, "cosine", dtype=dtype)
    assert_allclose(got[0], alone, **promised("cosine", dtype))
    assert (got[(x[:12] != 0) @ (x != 0).T == 0] == 1).all()
    assert got.max() == 1


@pytest.mark.parametrize(
    ("dtype", "gap"), [(np.float64, 1e4), (np.float64, 1e12), (np.float32, 1e4)]
)
@pytest.mark.parametrize("columns", [3, 40, pytest.param(300, marks=pytest.mark.slow)])
def test_mahalanobis_within_far_clusters(simd, monkeypatch, columns, dtype, gap):
    taken, choose = [], _shortcuts._by_whitening
    monkeypatch.setattr(
        _shortcuts, "_by_whitening", lambda *given: taken.append(choose(*given)) or taken[-1]
    )
    n, units = 200 if columns < 9 else 60, np.geomspace(1e-3, 1e3, columns)
    x = ((normal(n, columns) + gap * normal(3, columns)[np.arange(n) % 3]) * units).astype(dtype)
    x[3], x[4, 1], x[5, 0] = x[0], np.nan, np.inf
    form = ((np.eye(columns) + 0.5 / columns) / np.outer(units, units)).astype(dtype)
    options = {"metric": "mahalanobis", "VI": form, "dtype": dtype}
    with threads(3):
        got = cdist(x, x.copy(), **options)
    assert taken[0].recipe.steps.transform == "SPLIT"
    assert_allclose(
        got, paired_distances(x[:, None], x, **options), **promised("mahalanobis", dtype)
    )
    assert_allclose(
        got[0, 6], exact("mahalanobis", x[0], x[6], VI=form), **promised("mahalanobis", dtype)
    )
    assert got[0, 3] == 0
    assert_array_equal(pdist(x, **options), squareform(got, checks=False))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("columns", "options"),
    [
        (1, {}),
        (2, {"metric": "sqeuclidean"}),
        (3, {"metric": "chebyshev"}),
        (2, {"metric": "minkowski", "p": 3, "w": [1e-3, 7]}),
    ],
)
def test_widely_spread_integers(columns, options, dtype):
    rng = np.random.default_rng(0)
    x = rng.integers(-(2**62), 2**62, (30, columns))[rng.integers(0, 30, 300)]
    x += rng.integers(0, 1 << rng.integers(1, 62, (300, 1)), x.shape)
    x[:20] = x[20] + rng.integers(0, 4, (20, columns))  # which all round alike
    options = options | {"dtype": dtype}
    want = paired_distances(x[:, None], x, **options)
    close = promised("euclidean", dtype)
    assert_allclose(cdist(x, x[::-1], **options), want[:, ::-1], **close)
    assert_allclose(pdist(x, **options), squareform(want), **close)

    radii = np.sort(want)[:, 9]
    for others in x, None:
        if others is None:
            np.fill_diagonal(want, np.nan)
        distances, indices = nearest(x, others, 3, **options)
        assert_array_equal(indices, want.argsort(stable=True)[:, :3])
        assert_array_equal(distances, np.sort(want)[:, :3], strict=True)
        distances, indices, offsets = within(x, others, radius=radii, **options)
        is_near = want <= radii[:, None]
        assert_array_equal(distances, want[is_near], strict=True)
        assert_array_equal(indices, is_near.nonzero()[1])
        assert_array_equal(np.diff(offsets), is_near.sum(1))


def test_a_tree_of_timestamps_measures_few_pairs(monkeypatch):
    times = 1_600_000_000 * 10**9 + np.arange(5000)[:, None] * (10**14 + 1)
    monkeypatch.delattr(_wide.ByDifferences, "_blocks")
    tree = KDTree(times)
    distances, indices = tree.query(times + 7)
    assert_array_equal(distances, 7)
    assert_array_equal(indices, range(5000))
    assert len(tree.query_pairs(10**14 + 1)) == 4999
    assert not tree.query_pairs(10**14)


@pytest.mark.parametrize("share", [0.3, 0.97, 1])
@pytest.mark.parametrize("tree", [False, True])
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "chebyshev"])
def test_searches_among_many_infinite_rows(simd, monkeypatch, metric, tree, share):
    monkeypatch.setattr("fastlinalg._cpu.distance._trees.would_pay", lambda *_: tree)
    x, rng = normal(1300, 3), np.random.default_rng(0)
    x[rng.random(1300) < share, 0] = np.inf
    x[-40::7, 0], x[5::90, 1] = -np.inf, np.nan
    every = paired_distances(x[::13, None], x, metric)
    for k in (4, 40):
        assert_array_equal(nearest(x[::13], x, k, metric)[1], every.argsort(stable=True)[:, :k])
    for radius in (0.5, np.finfo(float).max, np.inf):
        found = within(x[::13], x, radius=radius, metric=metric)[1]
        assert_array_equal(found, (every <= radius).nonzero()[1])
    others = every.argsort(stable=True)
    others = others[others != np.arange(0, 1300, 13)[:, None]].reshape(100, -1)
    assert_array_equal(nearest(x, None, 4, metric)[1][::13], others[:, :4])


@pytest.mark.parametrize(("dtype", "gap"), [("f", 100), ("f", 1e5), ("d", 1e4), ("d", 1e13)])
@pytest.mark.parametrize("condition", [1, 1e3, 1e12])
def test_mahalanobis_neighbours_in_far_clusters(simd, condition, dtype, gap):
    axes = np.linalg.qr(normal(6, 6))[0] * np.geomspace(1, condition, 6) ** 0.5
    x = (normal(600, 6) + gap * (np.arange(600) % 2)[:, None]).astype(dtype)
    options = {"metric": "mahalanobis", "VI": (axes @ axes.T).astype(dtype), "dtype": dtype}
    if dtype == "f" and condition > 1e6:
        options["VI"] = np.diag(np.diag(options["VI"]))
    every = paired_distances(x[:60, None], x, **options)
    assert_array_equal(nearest(x[:60], x, 5, **options)[1], every.argsort(stable=True)[:, :5])


@pytest.mark.parametrize("dtype", DTYPES)
def test_cosines_of_counts_with_empty_rows(simd, dtype):
    x = np.random.default_rng(0).poisson(0.03, (300, 60)).astype(dtype)
    want = scipy.spatial.distance.cdist(x, x, "cosine")
    assert 0.1 < np.isnan(want).mean() < 0.9
    assert_allclose(cdist(x, x.copy(), "cosine", dtype=dtype), want, atol=1e-6)
    assert_allclose(pdist(x, "cosine", dtype=dtype), want[np.triu_indices(300, 1)], atol=1e-6)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
@pytest.mark.parametrize(
    ("metric", "columns"), [("cityblock", 1), ("sqeuclidean", 1), ("euclidean", 3)]
)
def test_all_pairs_of_few_wide_columns(simd, metric, columns, dtype):
    info, rng = np.iinfo(dtype), np.random.default_rng(0)
    x = rng.integers(info.min, info.max - 999, (100, columns), dtype).repeat(3, 0)
    x[::3] += rng.integers(999, size=(100, columns)).astype(dtype)
    squares = ((x.astype(object)[:, None] - x.astype(object)) ** 2).sum(-1).astype(float)
    want = squares if metric == "sqeuclidean" else np.sqrt(squares)
    for got in cdist(x, x, metric), squareform(pdist(x, metric)):
        assert_allclose(got, want, 1e-15)
        assert_array_equal(got[squares < 1e9], want[squares < 1e9])
