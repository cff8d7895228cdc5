"""A filter in 16-bit integers or on scaled rows changes no bit of a result."""

import numpy as np
import pytest
from distance.reference import DTYPES, normal
from numpy.testing import assert_array_equal

from fastlinalg._cpu.distance import _filters, _planner, _shortcuts, _trees
from fastlinalg._cpu.distance._recipes import plain_recipe
from fastlinalg.spatial.distance import nearest, paired_distances, within


@pytest.fixture(autouse=True)
def for_small_jobs(tune, monkeypatch):
    tune(shortcut_terms=0, shortcut_queries=3, quantized_columns=1 << 12)
    monkeypatch.setattr(_trees, "would_pay", lambda *_: False)


def is_quantized(x, y):
    recipe = plain_recipe(x.dtype, x.shape[-1], "SQUARE", 2)
    shortcut = _filters.filter_for(recipe, _planner.plan_search(recipe, x, y, 3), x, y)
    return shortcut is not None and shortcut.quantized


def assert_exact(x, y, metric="euclidean"):
    options = {"metric": metric, "dtype": x.dtype}
    every = paired_distances(x[:, None], y, **options)
    found, where = nearest(x, y, 3, **options)
    assert_array_equal(where, every.argsort(stable=True)[:, :3])
    assert_array_equal(found, np.sort(every)[:, :3])
    radii = np.nan_to_num(found[:, -1])
    assert_array_equal(
        within(x, y, radius=radii, **options)[1], (every <= radii[:, None]).nonzero()[1]
    )


def test_tight_clusters_turn_it_down():
    y = normal(900, 40)
    assert is_quantized(y[:9], y)
    y = y[np.arange(900) % 4] + 0.03 * y
    assert not is_quantized(y[:9], y)


def test_queries_far_from_all_rows_turn_it_down():
    y = normal(900, 40)
    assert not is_quantized(1e4 * y[:9], y)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("columns", [32, 33, 95, 1500])
def test_neighbours_closer_than_a_unit(simd, columns, metric, dtype):
    x, y = normal(13, columns).astype(dtype), normal(777, columns, seed=1).astype(dtype)
    y[::9] = x[np.arange(87) % 13] + 1e-5 * y[::9]
    assert is_quantized(x, y)
    assert_exact(x, y, metric)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_entry_rounds_the_same_way(simd, monkeypatch, dtype):
    """In rows of equal entries, of 4000.49 units each, the error comes close to its bound."""
    monkeypatch.setattr(_shortcuts, "_centre", lambda rows: np.zeros(rows.shape[-1], dtype))
    row = np.full(64, 4000.49)
    row[-1] = np.sqrt(32000**2 - 63 * 4000.49**2)
    x, y = np.tile(row, (9, 1)).astype(dtype), (4000 * normal(900, 64)).astype(dtype)
    y[::100] = row * np.linspace(1.001, 1, 9)[:, None]
    assert is_quantized(x, y)
    assert_exact(x, y)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_rows_of_every_size(simd, monkeypatch, metric, dtype):
    monkeypatch.setattr(_shortcuts, "_centre", lambda rows: np.zeros(rows.shape[-1], dtype))
    info, y = np.finfo(dtype), normal(3000, 40).astype(dtype)
    sizes = [0, info.tiny / 99, info.tiny**0.55, info.tiny**0.5, info.max**0.5 / 7, info.max / 9]
    for first, size in enumerate([*sizes, np.inf, np.nan]):
        y[400 + first : 464 : 16] *= dtype(size)
    y[408] = np.eye(40)[7]
    assert is_quantized(y[400:409].clip(-1, 1)[[8] * 9], y)
    assert_exact(np.concatenate([y[400:409], y[1000:1700]]), y[:1000], metric)


@pytest.mark.parametrize(
    ("stored", "dtype", "exponent"),
    [
        *[("f", np.float32, exponent) for exponent in (-140, -122, -60, 70, 120)],
        *[("d", np.float64, exponent) for exponent in (-1060, -510, 600)],
        ("f", np.float64, -60),
    ],
)
@pytest.mark.parametrize(("queries", "columns"), [(2, 40), (30, 9), (30, 40)])
@pytest.mark.parametrize("outlier", [0, 1, "max"])
def test_points_of_any_scale(simd, tune, stored, dtype, exponent, queries, columns, outlier):
    tune(slab_bytes=50_000)
    both = np.ldexp(normal(queries + 700, columns), exponent).astype(stored)
    both[[1, 500, 600], 0] = np.finfo(stored).max if outlier == "max" else outlier
    both[:2, 1], x, y = both[500, 1], both[:queries], both[queries:]
    for p in (1.1, 2, 3):
        options = {"metric": "minkowski", "p": p, "dtype": dtype}
        every = paired_distances(x[:, None], y, **options)
        found, where = nearest(x, y, 3, **options)
        assert_array_equal(where, every.argsort(stable=True)[:, :3])
        assert_array_equal(found, np.sort(every)[:, :3])
        inside = within(x, y, radius=found[:, -1], **options)[1]
        assert_array_equal(inside, (every <= found[:, -1:]).nonzero()[1])
