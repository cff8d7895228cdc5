"""Sizes past 32 bits. No test needs more than 11 GB."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastlinalg import indexing, linalg
from fastlinalg.spatial import KDTree, distance

pytestmark = pytest.mark.slow

HUGE = 2**31 + 2**20
SIDE = 46_400  # of a square with more than 2^31 elements


def assert_rows(a, row_at):
    """Check every element, a few rows at a time. `row_at` takes a column of row numbers."""
    step = max(2**22 // a[0].size, 1)
    for start in range(0, len(a), step):
        part = a[start : start + step]
        numbers = np.arange(start, start + len(part)).reshape(-1, *[1] * (a.ndim - 1))
        assert (part == row_at(numbers)).all(), start


def marked(shape, dtype):
    """Return zeros, which take no memory, but for a 3 in the last place."""
    a = np.zeros(shape, dtype)
    a.flat[-1] = 3
    return a


def test_pdist():
    n = 66_000
    condensed = distance.pdist(np.arange(n, dtype=np.float32)[:, None], dtype=np.float32)
    steps, start = np.arange(1, n, dtype=np.float32), 0
    for length in range(n - 1, 0, -1):
        assert np.array_equal(condensed[start : start + length], steps[:length])
        start += length
    assert start == len(condensed) > 2**31


@pytest.mark.parametrize("function", [distance.cdist, distance.paired_distances])
def test_cdist_and_paired_distances(function):
    line = np.arange(SIDE, dtype=np.float32)
    points = np.stack([line, 0 * line], -1)
    x = points if function is distance.cdist else points[:, None]
    got = function(-x, points, "cityblock", dtype=np.float32)
    assert_rows(got, lambda i: i.astype(np.float32) + line)


def test_points_with_many_elements():
    x = marked((HUGE // 64, 64), np.int8)
    for got in distance.cdist(x[:1], x)[0], distance.cityblock(x, x[0]):
        assert np.flatnonzero(got).tolist() == [len(x) - 1]
        assert got[-1] == 3
    assert distance.nearest(x[-1:], x, 2)[1].tolist() == [[len(x) - 1, 0]]


def test_searches_among_many_elements():
    x = marked((HUGE // 64, 64), np.uint8)
    for metric in "cityblock", "bit_hamming":
        assert distance.within(x[-1:], x, radius=1, metric=metric)[1].tolist() == [len(x) - 1]
    assert distance.nearest(x[-1:], x, 2, "bit_hamming")[0].tolist() == [[0, 2]]


def test_a_tree_counts_many_pairs():
    n = 100_000
    tree = KDTree(np.arange(n)[:, None])
    assert tree.count_neighbors(tree, [n - 2, n]).tolist() == [n * n - 2, n * n]


def test_gradients_over_many_pairs():
    n = 66_000
    got = distance.pdist_grad(np.arange(n)[:, None], marked(n * (n - 1) // 2, np.int8))
    assert_array_equal(got[:, 0], [0] * (n - 2) + [-3, 3])
    line = np.arange(SIDE)[:, None]
    dx, dy = distance.cdist_grad(line + 0.5, line, marked((SIDE, SIDE), np.int8))
    assert_array_equal(dx, marked(line.shape, float))
    assert_array_equal(dy, -dx)


def test_squareform():
    n = 66_000
    condensed = marked(n * (n - 1) // 2, np.int8)
    condensed[2**31] = 5
    square = distance.squareform(condensed)
    assert square[-1, -2] == square[-2, -1] == 3
    assert np.count_nonzero(square) == 4
    assert np.flatnonzero(distance.squareform(square)).tolist() == [2**31, len(condensed) - 1]


def test_a_batch_of_matrices():
    period = np.float32([np.tri(8) + np.eye(8) * 2.0**i for i in range(7)])
    count = HUGE // period.size
    a = np.broadcast_to(period, (count, *period.shape))
    for function in (
        linalg.inv,
        linalg.cholesky,
        lambda a: linalg.lu_factor(a)[0],
        lambda a: linalg.matmul(a, a),
        lambda a: linalg.qr(a, mode="r")[0],
    ):
        want = function(a[:99])[0]
        assert_rows(function(a), lambda _, want=want: want)


def test_matrices_and_right_hand_sides_far_apart():
    memory = np.zeros((3, 2**30 + 64), np.float32)
    a = memory[:, -64:].reshape(3, 8, 8)
    a[...] = np.eye(8) * np.reshape([1, 4, 16], (3, 1, 1))
    assert_array_equal(linalg.det(a), [1, 4.0**8, 16.0**8])
    assert_array_equal(linalg.solve(a, a), [np.eye(8)] * 3)
    assert_array_equal(linalg.solve_triangular(a, a), [np.eye(8)] * 3)
    assert_array_equal(
        linalg.inv(a, overwrite_a=True), np.eye(8) / np.reshape([1, 4, 16], (3, 1, 1))
    )


def test_decompositions_of_matrices_far_apart():
    near = np.random.default_rng(0).random((3, 8, 8), np.float32) + 4 * np.eye(8, dtype=np.float32)
    far = np.zeros((3, 2**30 + 64), np.float32)[:, -64:].reshape(3, 8, 8)
    far[...] = near
    for function in (
        *(linalg.eigh, linalg.svd, linalg.pinv, linalg.pinvh, linalg.polar, linalg.qr),
        lambda a: linalg.lstsq(a, a),
        lambda a: linalg.solve_banded((3, 4), a, a),
        lambda a: linalg.matmul(np.broadcast_to(a, (99, *a.shape)), a),
    ):
        for got, want in zip(function(far), function(near), strict=True):
            assert_array_equal(got, want)


def test_triangles_and_swaps():
    columns = np.arange(SIDE)
    upper = linalg.triu(np.broadcast_to(np.int8(1), (SIDE, SIDE)))
    assert_rows(upper, lambda i: columns >= i)
    piv = np.full(SIDE, SIDE - 1)  # every row moves down by one
    assert_rows(linalg.laswp(upper, piv), lambda i: columns >= (i - 1) % SIDE)
    assert_rows(linalg.laswp(upper, piv, overwrite_a=True), lambda i: columns >= (i - 1) % SIDE)


def test_a_permutation_matrix():
    p = linalg.lu_unpack(np.ones((SIDE, 1), np.float32), [SIDE - 1])[0]
    assert p[0, -1] == p[-1, 0] == p[-2, -2] == 1
    assert np.count_nonzero(p.view(np.uint32)) == SIDE


def test_many_indices():
    table = np.arange(7, dtype=np.int8) * 3
    period = np.tile(np.arange(7, dtype=np.int8), 2**16)
    indices = np.tile(period, HUGE // len(period) + 1)
    assert_rows(indexing.take(table, indices).reshape(-1, len(period)), lambda _: period * 3)
    counts = np.zeros(7, np.int64)
    indexing.index_add(counts, indices, 1)
    assert counts.tolist() == [len(indices) // 7] * 7
    assert_array_equal(indexing.index(indices, np.broadcast_to(True, indices.shape))[-7:], range(7))


def test_a_mean_of_many_values():
    count = 2**32 + 2
    a = np.zeros(2)
    indexing.index_reduce(a, np.broadcast_to(np.int8(1), count), 3.0, "mean")
    assert a.tolist() == [0, 3 * count / (count + 1)]


def test_positions():
    a = np.zeros(2**32 + 99, bool)
    places = [5, 2**31, 2**32 + 7]
    a[places] = True
    assert indexing.flatnonzero(a).tolist() == places
    assert indexing.argwhere(a[None]).tolist() == [[0, place] for place in places]
    assert indexing.index(a, a).tolist() == [True] * 3
    assert indexing.count_nonzero(np.broadcast_to(True, a.shape)) == a.size


def test_long_slices():
    a = np.zeros((2, HUGE), np.int8)
    indexing.index_fill(a, [1], 2)
    indexing.index_add(a, [1], marked((1, HUGE), np.int8))
    assert a[0, -1] == 0
    assert np.count_nonzero(a[1]) == HUGE
    assert_array_equal(indexing.take(a, [1], 0)[0, -2:], [2, 5])
