"""No kernel touches a byte outside an array. One that does ends the process with a segfault."""

import functools
import itertools
import os
import sys

import numpy as np
import pytest

if sys.platform == "win32":
    pytest.skip("needs mprotect", allow_module_level=True)

from distance import reference
from indexing import samples
from numpy.lib.stride_tricks import as_strided
from support import matrices
from support.guard_pages import SIDES, guard_pages

from fastlinalg import indexing, linalg
from fastlinalg._cpu.linalg import _drivers
from fastlinalg.spatial import KDTree, distance


def spaced(a, step):
    """Return a copy with gaps in its last axis, but none at either end."""
    view = np.empty((*a.shape[:-1], max(0, step * (a.shape[-1] - 1) + 1)), a.dtype)[..., ::step]
    view[...] = a
    return view


# Each copy reaches both ends of its memory.
TIGHT_LAYOUTS = (
    lambda a: a.copy("C"),
    lambda a: a.copy("F"),
    lambda a: np.flip(np.flip(a).copy()),
    *(lambda a, step=step: spaced(a, step) for step in (2, 3, 4)),
)
C_ORDER, FORTRAN_ORDER = TIGHT_LAYOUTS[:2]


def copied(value, layout):
    if isinstance(value, tuple):
        return tuple(copied(each, layout) for each in value)
    return layout(value) if isinstance(value, np.ndarray) and value.ndim else value


def contents(value):
    if isinstance(value, tuple):
        return [part for each in value for part in contents(each)]
    return [np.asarray(value)]


@pytest.fixture
def rng(request):
    """Give each test its own sizes, so that together they try many."""
    return np.random.default_rng(list(request.node.name.encode()))


@pytest.fixture(params=SIDES)
def side(request):
    return request.param


@pytest.fixture
def check(simd, side, rng):
    """Return a function that makes a call between guard pages, and expects the usual bits."""

    def check(function, *args, exact=True, **options):
        layout = samples.pick(rng, [C_ORDER] * 5 + [FORTRAN_ORDER, *TIGHT_LAYOUTS])

        def call():
            given = copied(args, layout)
            named = {k: copied(v, C_ORDER if k == "out" else layout) for k, v in options.items()}
            result = function(*given, **named)
            return contents(given[0] if result is None else result)

        with guard_pages(side):
            got = call()
        for ours, usual in zip(got, call(), strict=True):
            if exact:
                same = ours.tobytes() == usual.tobytes()  # pytest is slow to explain a difference
                assert same, function.__name__
            else:
                np.testing.assert_allclose(ours, usual, rtol=1e-5, atol=1e-6)

    return check


def size(rng, most):
    """Return a size from 1 to `most`, small as often as large."""
    return int((most + 1) ** rng.random())


@pytest.mark.parametrize("length", [1, 100, 4096])
def test_the_byte_beside_an_array_is_inaccessible(side, length, tmp_path):
    with guard_pages(side):
        a = np.ones(length, np.uint8)
    inside, beside = (
        (a[-1:], as_strided(a[-1:], (2,), (1,))[1:])
        if side == "after"
        else (a[:1], as_strided(a[:1], (2,), (-1,))[1:])
    )
    # Given a bad address, a system call fails instead of faulting.
    with open(tmp_path / "bytes", "wb") as file:
        assert os.write(file.fileno(), inside) == 1
        with pytest.raises(OSError, match="Bad address"):
            os.write(file.fileno(), beside)


POWERS = [0, 0.7, 2.5, 3]  # each has a kernel of its own
# The most rows of x and y, and columns: for streams, packed tiles, unpacked tiles and long sums.
SHAPES = [(2, 70, 70), (40, 70, 9), (70, 40, 70), (7, 7, 700), (3, 3, 20_000)]


def rows(rng, metric, dtype, *shape):
    """Return points of which some must be recomputed."""
    x = reference.points(metric, *shape, seed=rng.integers(1000))
    if x.dtype == bool:
        return x if rng.random() < 0.7 else x.astype(dtype)
    x = x.astype(dtype)
    if rng.random() < 0.4:
        x[..., [0, -1], :] *= np.finfo(dtype).max ** samples.pick(rng, [-0.7, 0.7])
    return x


def cases(rng, metric, dtype):
    """Yield two sets of points and the metric's options."""
    weighted = [False, True] if metric in reference.WEIGHTED_METRICS else [False]
    powers = [{"p": p} for p in POWERS] if metric == "minkowski" else [{}]
    for shape, has_weights, power in itertools.product(SHAPES, weighted, powers):
        m, n, columns = (int(rng.integers(most // 8, most)) + 1 for most in shape)
        columns = min(columns, 99) if metric == "mahalanobis" else columns
        options = reference.parameters(metric, columns, has_weights) | power
        yield rows(rng, metric, dtype, m, columns), rows(rng, metric, dtype, n, columns), options


@pytest.mark.parametrize("dtype", reference.DTYPES)
@pytest.mark.parametrize("metric", reference.METRICS)
def test_distances(check, rng, metric, dtype):
    for x, y, options in cases(rng, metric, dtype):
        out = np.empty((len(x), len(y)), dtype)
        check(distance.cdist, x, y, metric, out=out, **options)
        check(distance.pdist, y, metric, dtype=dtype, **options)
        check(distance.paired_distances, y, y[::-1], metric, dtype=dtype, **options)
        check(distance.nearest, x, y, size(rng, len(y)), metric, dtype=dtype, **options)
        check(
            distance.within,
            x,
            y,
            radius=rng.random(len(x)) * 3,
            metric=metric,
            dtype=dtype,
            **options,
        )
        if dtype == np.float64:
            check(getattr(distance, metric), x[0], y[-1], **options)


@pytest.mark.parametrize("dtype", reference.DTYPES)
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "chebyshev"])
def test_trees(check, rng, monkeypatch, metric, dtype):
    monkeypatch.setattr("fastlinalg._cpu.distance._trees.would_pay", lambda *_: True)
    for n, columns in (5, 1), (32, 3), (513, 2), (1100, 5):
        x, y = rows(rng, metric, dtype, 9, columns), rows(rng, metric, dtype, n, columns)
        options = {"metric": metric, "dtype": dtype, "boxsize": samples.pick(rng, [None, 2])}
        check(distance.nearest, x, y, size(rng, n), **options)
        check(distance.within, y, radius=0.5, **options)


@pytest.mark.parametrize("boxsize", [None, 1])
def test_the_methods_of_a_tree(check, rng, boxsize):
    def ask(y, x, radii, p):
        tree, other = KDTree(y, boxsize=boxsize), KDTree(x, boxsize=boxsize)
        return (
            tree.query(x, 9, p=p, distance_upper_bound=0.4),
            tree.query_ball_point(x, radii, p, return_length=True),
            tree.query_pairs(0.1, p, output_type="ndarray"),
            tree.count_neighbors(other, [0.1, 0.5], p, (y[:, 0], None)),
            tree.sparse_distance_matrix(other, 0.3, p, "ndarray"),
        )

    for n, columns, p in (1, 1, 2), (64, 2, 1), (545, 3, 2), (200, 4, np.inf), (150, 12, 3):
        x, y = rng.random((size(rng, 40), columns)), rng.random((n, columns))
        y[: n // 3] = y[0]  # whose leaves have no extent
        check(ask, y, x, rng.random(len(x)), p)


@pytest.mark.parametrize("dtype", reference.DTYPES)
@pytest.mark.parametrize(
    "metric", ["chebyshev", "cityblock", "cosine", "euclidean", "minkowski", "sqeuclidean"]
)
def test_gradients(check, rng, metric, dtype):
    for x, y, options in cases(rng, metric, dtype):
        for name, *sets in ("cdist", x, y), ("pdist", y), ("paired_distances", y, y[::-1]):
            dist = getattr(distance, name)(*sets, metric, dtype=dtype, **options)
            grad, dist = np.ones_like(dist), dist if rng.random() < 0.5 else None
            function = getattr(distance, name + "_grad")
            check(function, *sets, grad, metric, dist=dist, dtype=dtype, **options)


@pytest.mark.parametrize("dtype", reference.DTYPES)
def test_rows_of_every_length(check, rng, dtype):
    for columns in range(1, 67):
        x, y = (rows(rng, "euclidean", dtype, 2, size(rng, 40), columns) for _ in "xy")
        check(distance.cdist, x, y, dtype=dtype)
        check(distance.paired_distances, x, x[::-1], "cosine", dtype=dtype)
        check(distance.pdist, x > 0, "jaccard", dtype=dtype)


@pytest.mark.parametrize("metric", ["correlation", "euclidean", "jensenshannon", "yule"])
def test_pairs_in_segments(check, rng, metric):
    for dtype, weighted in itertools.product(reference.DTYPES, [False, True]):
        columns = 33_000 + size(rng, 5000)
        x = reference.points(metric, 3, columns, dtype=dtype)
        options = reference.parameters(metric, columns, weighted and metric != "jensenshannon")
        check(distance.paired_distances, x, x[-1], metric, dtype=dtype, **options)


@pytest.mark.parametrize("dtype", reference.DTYPES)
def test_distances_through_dot_products(check, dtype):
    x = reference.normal(521, 371).astype(dtype)
    check(distance.pdist, x, dtype=dtype)
    check(distance.nearest, x, metric="cosine", dtype=dtype)
    check(distance.nearest, x, k=3, dtype=dtype)


@pytest.mark.parametrize("dtype", "fd")
def test_split_rows_and_right_angles(check, rng, dtype):
    x = (reference.normal(131, 7) + 1e4 * (np.arange(131) % 2)[:, None]).astype(dtype)
    check(distance.pdist, x, "mahalanobis", VI=np.eye(7, dtype=dtype), dtype=dtype)
    check(distance.pdist, rng.integers(2**62, size=(263, size(rng, 3))), dtype=dtype)
    sparse = np.where(rng.random(x.shape) < 0.3, x, 0)
    check(distance.cdist, sparse[:9], sparse, "cosine", dtype=dtype)


@pytest.mark.parametrize("stored", "febB")
def test_embeddings_and_boxes(check, rng, stored):
    for dtype in reference.DTYPES * 3:
        d = size(rng, 90)
        x, y = (
            rng.integers(0, 99, (n, d)).astype(stored) for n in (size(rng, 9), 200 + size(rng, 99))
        )
        for metric in ("cosine", "euclidean", *["bit_hamming", "bit_jaccard"] * (stored == "B")):
            check(distance.nearest, x[:1], y, 2, metric, dtype=dtype)
            check(distance.nearest, x, y, 2, metric, dtype=dtype)
            check(distance.cdist, x, y, metric, dtype=dtype)
            check(distance.paired_distances, y, y[::-1], metric, dtype=dtype)
            check(
                distance.within,
                x,
                y,
                radius=0.7 if metric[0] == "b" else 0.1,
                metric=metric,
                dtype=dtype,
            )
        options = {
            "metric": rng.choice(["l2", "chebyshev"]),
            "boxsize": np.float32(7),
            "dtype": dtype,
        }
        check(distance.nearest, x, y, 2, **options)
        check(distance.pdist, y, **options)
        check(distance.paired_distances, y, y[::-1], **options)
        check(distance.cdist_grad, x, y, np.ones((len(x), len(y)), dtype), **options)


@pytest.mark.parametrize("given", [*"?bBhHiIqQefd", ">i2", ">f2", ">f4", ">f8"])
def test_converted_points_and_square_forms(check, rng, given):
    for dtype in reference.DTYPES * 4:
        n = size(rng, 70)
        x = rng.integers(0, 9, (n, size(rng, 150))).astype(given)
        check(distance.cdist, x[: size(rng, n)], x, dtype=dtype)
        check(distance.pdist, x, "jaccard", dtype=dtype)
        condensed = rng.integers(0, 9, n * (n - 1) // 2).astype(given)
        check(distance.squareform, condensed)
        check(distance.squareform, distance.squareform(condensed))


ORDERS = {
    "LANES": [1, 2, 3, 4, 8, 16, 40],
    "BLOCKED": [2, 8, 16, 40, 80],
    "STRIPS": [70, 140],
    "LAPACK": [4, 30],
}


@pytest.mark.parametrize("dtype", matrices.TYPES)
@pytest.mark.parametrize("regime", ORDERS)
def test_systems(check, rng, monkeypatch, regime, dtype):
    monkeypatch.setattr(_drivers, "ALLOWED_REGIMES", getattr(_drivers, regime))
    # Some of OpenBLAS's kernels round differently with the alignment of a matrix.
    check = functools.partial(check, exact=regime != "LAPACK")
    for most in ORDERS[regime]:
        count, n = size(rng, 600 // (most + 10)), int(rng.integers(most // 2, most)) + 1
        a = matrices.random((count, n, n), dtype) + np.eye(n, dtype=dtype)[::-1] * 2 * n
        positive = a @ matrices.adjoint(a)
        b = matrices.random((count, n, size(rng, 40)), dtype)
        lower, overwrite = (bool(flag) for flag in rng.integers(2, size=2))
        trans = int(rng.integers(3))

        check(linalg.det, a, overwrite_a=overwrite)
        check(linalg.slogdet, a)
        check(linalg.solve, a.real.astype(np.int16), b, errors="nan")
        check(linalg.inv, a, overwrite_a=overwrite)
        check(linalg.inv, positive, assume_a="pos", lower=lower)
        check(linalg.solve, a, b, overwrite_a=overwrite, overwrite_b=overwrite)
        check(linalg.solve, a[0], b[0, :, 0])
        check(linalg.solve, positive, b, lower, assume_a="pos")
        check(linalg.solve, np.concatenate([a[1:], 0 * a[:1]]), b, errors="nan")
        check(linalg.solve_triangular, positive, b, trans, lower, overwrite_b=overwrite)
        check(linalg.lu, b, permute_l=lower, overwrite_a=overwrite)
        check(linalg.lu_factor, b.mT, overwrite_a=overwrite)
        check(linalg.lu_solve, linalg.lu_factor(a), b, trans, overwrite_b=overwrite)
        check(linalg.cholesky, positive, lower, overwrite_a=overwrite)
        check(linalg.cho_factor, positive, lower)
        check(linalg.cho_solve, (linalg.cholesky(positive, lower), lower), b)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_each_order_that_is_unrolled(check, rng, dtype):
    for n, count in itertools.product(range(2, 9), [1, 130 + size(rng, 20)]):
        a = matrices.random((count, n, n), dtype) + np.eye(n, dtype=dtype)[::-1] * 2 * n
        positive, b = a @ a.mT, matrices.random((count, n, size(rng, 8)), dtype)
        for function in linalg.inv, linalg.det, linalg.slogdet, linalg.lu_factor:
            check(function, a)
        check(linalg.solve, a, b)
        check(linalg.solve, positive, b[..., :1], assume_a="pos")
        check(linalg.cholesky, positive)
        check(linalg.cho_solve, (positive, True), b)
        check(linalg.solve_triangular, positive, b)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n", range(2, 9))
def test_small_systems_that_change_kernels(check, rng, dtype, n):
    a = matrices.general((size(rng, 300), n, n), dtype)
    b = matrices.random((len(a), n, 1), dtype)
    for last in a[-1].copy(), np.tril(a[-1]), np.triu(a[-1]), 0:
        a[-1] = last
        check(linalg.solve, a, b, errors="nan")
        check(linalg.inv, a, errors="nan")
        check(linalg.det, a)


@pytest.mark.parametrize("dtype", matrices.TYPES)
@pytest.mark.parametrize("regime", ["LANES", "BLOCKED", "LAPACK"])
def test_eigenvalues_and_singular_values(check, rng, monkeypatch, regime, dtype):
    monkeypatch.setattr(_drivers, "ALLOWED_REGIMES", getattr(_drivers, regime))
    if regime == "LAPACK":  # whose vectors are sensitive to the alignment of a matrix
        check = functools.partial(check, exact=False)
        dtype = np.promote_types(dtype, np.float64)
    for n in 3, size(rng, 20) + 1:
        a = matrices.random((size(rng, 20), n, size(rng, 20) + 1), dtype)
        positive = a @ matrices.adjoint(a) + np.diag(np.arange(1, n + 1, dtype=dtype))
        lower, kind = bool(rng.integers(2)), int(rng.integers(1, 4))
        check(linalg.eigh, positive, lower=lower, subset_by_index=(n - 1, n - 1))
        check(linalg.eigh, positive, positive[::-1] + np.eye(n, dtype=dtype), type=kind)
        check(linalg.eigvalsh, positive)
        check(linalg.pinvh, positive, lower=lower, return_rank=True)
        check(linalg.svd, a, lower)
        check(linalg.svdvals, a)
        check(linalg.pinv, a, return_rank=True)
        check(linalg.polar, a, "left" if lower else "right")


@pytest.mark.parametrize("dtype", matrices.TYPES)
def test_banded_and_ill_conditioned_systems(check, rng, dtype):
    for below, above in (0, 0), (1, 1), (0, 300), (300, 0), (2, 5):
        n = int(rng.integers(20, 150))
        a = np.triu(np.tril(matrices.random((2, n, n), dtype), above), -below)
        a += np.eye(n, dtype=dtype) * n
        check(linalg.solve, a, matrices.random((n, size(rng, 20)), dtype))
        check(linalg.inv, a)
        check(linalg.inv, a, assume_a="tridiagonal")
        check(linalg.solve, a, a[0], assume_a="banded")
        a[:, 0] *= np.finfo(dtype).eps ** 2
        with pytest.warns(linalg.LinAlgWarning):
            check(linalg.solve, a, a[0, 1])


@pytest.mark.parametrize("dtype", matrices.TYPES)
@pytest.mark.parametrize("regime", ["LANES", "SCALAR", "LAPACK"])
def test_solve_banded(check, rng, monkeypatch, regime, dtype):
    monkeypatch.setattr(_drivers, "ALLOWED_REGIMES", getattr(_drivers, regime))
    check = functools.partial(check, exact=regime != "LAPACK")
    for below, above in (0, 0), (1, 1), (3, 0), (2, 5):
        count, n = size(rng, 20), size(rng, 40)
        ab = matrices.random((count, below + above + 1, n), dtype)
        ab[:, above] += 20
        b = matrices.random((count, n, size(rng, 9)), dtype)
        check(functools.partial(linalg.solve_banded, (below, above)), ab, b, overwrite_b=True)


@pytest.mark.parametrize("dtype", matrices.TYPES)
@pytest.mark.parametrize("regime", ["LANES", "BLOCKED", "LAPACK"])
def test_qr_and_lstsq(check, rng, monkeypatch, regime, dtype):
    monkeypatch.setattr(_drivers, "ALLOWED_REGIMES", getattr(_drivers, regime))
    check = functools.partial(check, exact=regime != "LAPACK")
    for mode in "full", "economic", "r":
        count, m, n = size(rng, 20), size(rng, 30), size(rng, 30)
        a, b = (matrices.random((count, m, cols), dtype) for cols in (n, size(rng, 9)))
        a[0, :, -1] = a[0, :, 0]
        check(linalg.qr, a, mode=mode)
        check(linalg.lstsq, a, b)
        check(linalg.lstsq, a[0], b)


@pytest.mark.parametrize("dtype", matrices.TYPES)
def test_matmul(check, rng, dtype):
    shapes = [(size(rng, 20), size(rng, 20), size(rng, 40)) for _ in range(8)]
    for m, k, n in (3, 3, 3), (1, 3, 3), *shapes:
        a, b = matrices.random((300, m, k), dtype), matrices.random((300, k, n), dtype)
        check(linalg.matmul, a, b)
        check(lambda a, b: linalg.matmul(a, b.mT), a, b.mT)
        check(linalg.matmul, a[0], b[..., :1])
        check(linalg.matmul, a.real.astype(np.int16), b.mT.copy().mT, out=a @ b)


@pytest.mark.parametrize("dtype", ["b", "h", "f", "d", "F", "D", "S3"])
def test_swaps_and_triangles(check, rng, dtype):
    for _ in range(16):
        count, m, n = size(rng, 20), size(rng, 70), size(rng, 70)
        a = samples.random_array(rng, (count, m, n), dtype)
        piv = rng.integers(0, m, (count, min(m, n)), samples.pick(rng, [np.int32, np.int64]))
        inverse, overwrite = (bool(flag) for flag in rng.integers(2, size=2))
        check(linalg.triu, a, rng.integers(-m, n))
        check(linalg.tril, a, rng.integers(-m, n))
        check(linalg.laswp, a, piv, inverse=inverse, overwrite_a=overwrite)
        check(linalg.laswp, a.mT, piv, axis=-1, inverse=inverse, overwrite_a=overwrite)
        check(linalg.pivots_to_permutation, piv, m)
        if dtype in "fdFD":
            check(linalg.lu_unpack, a, piv, p_indices=inverse)


@pytest.mark.parametrize("dtype", [*"?bhiqefdFD", "S3", "S70"])
def test_gathering_and_scattering(check, rng, monkeypatch, dtype):
    monkeypatch.setattr("fastlinalg.indexing._reads.FLATTENED_BYTES", 0)
    monkeypatch.setattr("fastlinalg._cpu.indexing._pieces.WHOLE_BYTES", 0)
    for ndim in [1, 2, 2, 3] * 4:
        a = samples.random_array(rng, [size(rng, 210 // ndim**2) for _ in range(ndim)], dtype)
        axis = int(rng.integers(ndim))
        length, index_type = a.shape[axis], samples.pick(rng, [np.intp] * 8 + samples.INTEGERS)
        indices = rng.integers(0, length, size(rng, 100))
        indices[[0, -1]] = rng.permutation([0, length - 1])
        source, mask = np.take(a, indices, axis), rng.random(a.shape[: axis + 1]) < rng.random()
        indices = np.minimum(indices, min(np.iinfo(index_type).max, length)).astype(index_type)
        mode = samples.pick(rng, ["raise", "wrap", "clip"])

        check(indexing.take, a, indices, axis, out=source, mode=mode)
        check(indexing.take, a, indices.astype(indices.dtype.newbyteorder()), mode=mode)
        check(indexing.index_copy, a, indices, source, axis)
        check(indexing.index_copy, a, indices, np.ones(source.shape, "h"), axis)
        check(indexing.index_fill, a, indices, a.flat[0], axis)
        if a.dtype.kind != "S":
            check(indexing.index_add, a, indices, source, axis, alpha=2 if dtype in "fd" else 1)
            how = samples.pick(rng, ["min", "max", "prod", *["mean"] * (a.dtype.kind in "fc")])
            with np.errstate(all="ignore"):
                check(indexing.index_reduce, a, indices, source, how, axis, include_self=ndim == 2)
        if a.dtype.kind in "iuf":
            other = np.ones(source.shape, samples.pick(rng, "?hefdD"))
            check(indexing.index_add, a, indices, other, axis, alpha=samples.pick(rng, [1, 2]))
        corners = tuple(np.resize([0, -1, n // 2], len(indices)) for n in a.shape)
        for key in mask, corners, samples.random_key(rng, a.shape):
            check(indexing.index, a, key)
            accumulate = a.dtype.kind != "S" and rng.random() < 0.5
            check(indexing.index_put, a, key, a[key], accumulate=accumulate)


@pytest.mark.parametrize("dtype", [*"bhfdD"])
def test_private_copies_of_a_target(check, rng, dtype):
    a, indices = samples.random_array(rng, (size(rng, 70), 3), dtype), rng.integers(-9, 9, 40_000)
    for how in "sum", "max":
        check(indexing.index_reduce, a, indices % len(a), a[indices % len(a)], how)


@pytest.mark.parametrize("dtype", [*"?bhiqefdFD"])
def test_nonzero(check, rng, dtype):
    for ndim in [1, 1, 2, 2, 3] * 4:
        shape = [size(rng, 900 // ndim**3) for _ in range(ndim)]
        a = (rng.random(shape) < samples.pick(rng, [0.02, 0.5, 1])).astype(dtype)
        for function in indexing.nonzero, indexing.flatnonzero, indexing.argwhere:
            check(function, a)
        for axis in None, 0, -1:
            check(indexing.count_nonzero, a, axis)
