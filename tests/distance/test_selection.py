"""Keeping the nearest rows and sorting those within a radius, against NumPy's stable sort."""

import numpy as np
import pytest
from distance.reference import DTYPES
from numpy.testing import assert_array_equal

from fastlinalg._cpu.distance._shortcuts import spread
from fastlinalg.spatial import KDTree
from fastlinalg.spatial.distance import nearest, within

KINDS = {
    "distinct": lambda n, rng: rng.permutation(n),
    "ties": lambda n, rng: rng.integers(0, 4, n),
    "falling": lambda n, rng: np.arange(n)[::-1],
    "one lane least": lambda n, rng: rng.permutation(n) + n * (np.arange(n) % 4 > 0),
    "holes": lambda n, rng: rng.choice([1, 2, np.inf, np.nan], n, p=[0.02, 0.02, 0.06, 0.9]),
}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kind", KINDS)
def test_the_least_of_a_run(simd, kind, dtype):
    rng = np.random.default_rng(0)
    for n in (5, 6, 17, 63, 64, 65, 95, 96, 97, 300, 700):
        values = KINDS[kind](n, rng).astype(dtype)
        for k in (k for k in (1, 2, 5, 6, 11, 21, 31, 32, 33) if k <= n):
            found, where = nearest(np.zeros((3, 1), dtype), values[:, None], k, dtype=dtype)
            assert_array_equal(where, [values.argsort(stable=True)[:k]] * 3)
            assert_array_equal(found, values[where])


@pytest.mark.parametrize("n", [100, 8192, 8193, 30_000])
def test_lists_of_every_density_are_sorted(n):
    values = np.random.default_rng(0).permutation(n).astype(float)
    radii = np.array([2, 9, 47, 48, 90, 1023, 1024, 5000])
    tree = KDTree(values[:, None])
    for radius, found in zip(radii, tree.query_ball_point(np.zeros((8, 1)), radii), strict=True):
        assert_array_equal(found, np.flatnonzero(values <= radius))
        pairs = KDTree([[0]]).sparse_distance_matrix(tree, radius, output_type="ndarray")
        assert_array_equal(pairs["v"], values[found])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kind", KINDS)
def test_many_queries_among_few_rows(simd, kind, dtype):
    rng = np.random.default_rng(0)
    for m, n in (5, 4), (70, 9), (531, 30):
        queries, values = rng.integers(0, n, m).astype(dtype), KINDS[kind](n, rng).astype(dtype)
        queries[3], every = np.nan, abs(queries[:, None] - values)
        every[3] = np.nan
        for k in range(1, 5):
            found, where = nearest(queries[:, None], values[:, None], k, dtype=dtype)
            assert_array_equal(where, every.argsort(stable=True)[:, :k])
            assert_array_equal(found, np.sort(every)[:, :k])


@pytest.mark.parametrize("one_set", [False, True])
def test_a_cluster_that_a_sample_of_the_queries_misses(monkeypatch, one_set):
    monkeypatch.setattr("fastlinalg._cpu.distance._trees.would_pay", lambda *_: False)
    values = np.arange(900.0)
    values[np.setdiff1d(np.arange(0, 900, 9), spread(16, 900, 2**0.5))] = -9
    is_near = abs(values[:, None] - values) <= 1
    np.fill_diagonal(is_near, not one_set)
    found = within(values[:, None], None if one_set else values[:, None], radius=1)
    assert_array_equal(found[1], is_near.nonzero()[1])
