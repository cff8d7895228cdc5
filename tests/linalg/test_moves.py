"""Row swaps, permutations, unpacking and triangles."""

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from numpy.testing import assert_array_equal
from support import LAYOUTS, threads
from support.matrices import random

from fastlinalg import linalg

ITEMS = ["?", "i1", "f2", "f4", "i8", "c16", "G", "S3", "U5", "M8[s]", "i4,f8", "O", "T"]
SHAPES = [(1, 1), (700, 3, 3), (9, 4, 7), (3, 2, 21, 5), (2, 70, 70), (3, 2500), (2500, 3)]


def numbered(shape, dtype):
    numbers = np.arange(1, 1 + np.prod(shape, dtype=int)).reshape(shape) % 2039
    return (numbers % 3 if dtype == "?" else numbers).astype(dtype)


def pivots(shape, n):
    return np.random.default_rng(n).integers(0, max(n, 1), shape)


def swapped(a, piv, inverse=False):
    batch = np.broadcast_shapes(a.shape[:-2], piv.shape[:-1])
    result = np.broadcast_to(a, batch + a.shape[-2:]).copy()
    piv = np.broadcast_to(piv, batch + piv.shape[-1:])
    for index in np.ndindex(batch):
        order = list(range(a.shape[-2]))
        for k, other in list(enumerate(piv[index]))[:: -1 if inverse else 1]:
            order[k], order[other] = order[other], order[k]
        result[index] = result[index][order]
    return result


@pytest.mark.parametrize("item", ITEMS)
def test_laswp_of_any_dtype(item):
    for shape in SHAPES:
        a = numbered(shape, item)
        for axis, turn in (-2, np.asarray), (-1, np.matrix_transpose):
            piv = pivots((*shape[:-2], shape[axis]), shape[axis])
            expected = turn(swapped(turn(a), piv))
            result = linalg.laswp(a, piv, axis=axis)
            assert_array_equal(result, expected, strict=True)
            assert linalg.laswp(result, piv, axis=axis, inverse=True, overwrite_a=True) is result
            assert_array_equal(result, a)


@given(
    mutually_broadcastable_shapes(num_shapes=2, min_side=0, max_side=3),
    st.tuples(st.integers(0, 9), st.integers(0, 9), st.integers(0, 9)),
    st.tuples(*[st.sampled_from(list(LAYOUTS))] * 2),
    st.sampled_from(["u1", "i2", "i4", "i8", "u8"]),
    st.tuples(st.booleans(), st.booleans(), st.booleans()),
)
def test_laswp_broadcasts_in_any_layout(batches, sizes, layouts, index_type, flags):
    (m, n, count), (inverse, base, overwrite) = sizes, flags
    a = numbered((*batches.input_shapes[0], m, n), "f8")
    piv = pivots((*batches.input_shapes[1], min(count, m)), m)
    given_a, given_piv = (
        LAYOUTS[layouts[0]](a),
        LAYOUTS[layouts[1]]((piv + base).astype(index_type)),
    )
    result = linalg.laswp(given_a, given_piv, inverse=inverse, base=base, overwrite_a=overwrite)
    assert_array_equal(result, swapped(a, piv, inverse))
    assert (result is given_a) == (
        overwrite and a.shape == result.shape and given_a.flags.writeable
    )
    if result is not given_a:
        assert_array_equal(given_a, a)


def test_laswp_of_a_vector():
    assert_array_equal(linalg.laswp([5, 6, 7], [[2, 2], [0, 1]], axis=-1), [[7, 5, 6], [5, 6, 7]])


def test_laswp_in_place_with_overlap():
    a = np.array([[2, 2, 2], [0, 0, 0], [1, 0, 1]])
    expected = swapped(a, a[0].copy())
    assert_array_equal(linalg.laswp(a, a[0], overwrite_a=True), expected)
    windows = np.lib.stride_tricks.sliding_window_view(np.arange(5), 3, writeable=True)
    expected = swapped(windows, np.array([2, 2]))
    assert_array_equal(linalg.laswp(windows, [2, 2], overwrite_a=True), expected)


@pytest.mark.parametrize(("bad", "base"), [(-1, 0), (3, 0), (0, 1), (4, 1), (2**32, 0)])
def test_pivots_out_of_range_leave_everything_untouched(bad, base):
    a = numbered((50, 3, 3), "f8")
    piv = np.full((50, 3), 2)
    piv[-1, -1] = bad
    for call in (
        lambda: linalg.laswp(a, piv, base=base, overwrite_a=True),
        lambda: linalg.lu_unpack(a, piv, base=base),
        lambda: linalg.pivots_to_permutation(piv, base=base),
    ):
        with pytest.raises(ValueError, match=f"between {base} and {base + 2}; got {bad}"):
            call()
    assert_array_equal(a, numbered(a.shape, "f8"))


@pytest.mark.parametrize("bad", [-1, 4])
def test_any_thread_may_find_the_bad_pivot(bad):
    piv = np.zeros((2**18, 4), np.int64)
    with threads(4):
        for matrix in range(0, len(piv), 4001):
            piv[matrix, 2] = bad
            with pytest.raises(ValueError, match=f"got {bad}"):
                linalg.laswp(np.ones((4, 0)), piv)
            piv[matrix, 2] = 0


@pytest.mark.parametrize("inverse", [False, True])
def test_more_swaps_than_lie_between_two_polls(inverse):
    n = 40_000
    piv, order = np.random.default_rng(0).integers(0, n, n), list(range(n))
    for row, other in enumerate(piv.tolist()):
        order[row], order[other] = order[other], order[row]
    assert_array_equal(linalg.pivots_to_permutation(piv), order)
    swapped = linalg.laswp(np.arange(n), piv, axis=-1, inverse=inverse)
    assert_array_equal(swapped, np.argsort(order) if inverse else order)


def test_bad_arguments():
    a = np.eye(3)
    for error, message, call in [
        (TypeError, "integers", lambda: linalg.laswp(a, [0.0])),
        (ValueError, "at most 3 pivots", lambda: linalg.laswp(a, [0] * 4)),
        (ValueError, "axis must be", lambda: linalg.laswp(a[None], [0], axis=0)),
        (ValueError, "two-dimensional", lambda: linalg.laswp(a[0], [0])),
        (ValueError, "base must be", lambda: linalg.laswp(a, [2], base=2)),
        (ValueError, "counted from 1", lambda: linalg.laswp(a, [3])),
        (ValueError, "one axis", lambda: linalg.laswp(a, 0)),
        (ValueError, "n must be at least", lambda: linalg.pivots_to_permutation([0, 1], 1)),
        (TypeError, "k must be an integer", lambda: linalg.triu(a, 0.5)),
        (TypeError, "one axis", lambda: linalg.tril(1)),
    ]:
        with pytest.raises(error, match=message):
            call()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_unpack_is_scipy_lu(dtype, layout):
    for shape in [*SHAPES[:-1], (150, 3), (150, 140)]:
        m, k = shape[-2], min(shape[-2:])
        packed, piv = random(shape, dtype), pivots((*shape[:-2], k), m)
        p, low, up = linalg.lu_unpack(LAYOUTS[layout](packed), piv + 1, base=1)
        assert_array_equal(
            low, np.tril(packed, -1)[..., :k] + np.eye(m, k, dtype=dtype), strict=True
        )
        assert_array_equal(up, np.triu(packed)[..., :k, :], strict=True)
        assert_array_equal(p, swapped(np.eye(m, dtype=packed.real.dtype), piv).mT, strict=True)
        indices = linalg.lu_unpack(packed, piv, p_indices=True)[0]
        assert_array_equal(indices, p.argmax(-1).astype(np.int32), strict=True)
        assert_array_equal(linalg.pivots_to_permutation(piv, m), p.argmax(-2))


@pytest.mark.usefixtures("regime")
@pytest.mark.parametrize("shape", [(5, 5), (3, 4, 7), (3, 7, 4)])
@pytest.mark.parametrize("options", [{}, {"p_indices": True}, {"permute_l": True}])
def test_the_forms_of_lu(shape, options):
    a = random(shape)
    for ours, theirs in zip(linalg.lu(a, **options), scipy.linalg.lu(a, **options), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-13, strict=True)


def test_unpack_broadcasts_and_copies_nan_only_where_it_belongs():
    p, low, up = linalg.lu_unpack([[np.nan, np.inf], [2, 3]], [[0, 1], [1, 1]])
    assert_array_equal(p, [[[1, 0], [0, 1]], [[0, 1], [1, 0]]])
    assert_array_equal(low, [[[1, 0], [2, 1]]] * 2)
    assert_array_equal(up, [[[np.nan, np.inf], [0, 3]]] * 2)


@pytest.mark.parametrize("name", ["triu", "tril"])
class TestTriangles:
    @pytest.mark.parametrize("item", ITEMS)
    def test_any_dtype(self, name, item):
        for shape in [*SHAPES, (4,), (0, 3, 3), (2, 0, 3), (3, 0)]:
            a = numbered(shape, item)
            for k in -3000, -2, 0, 1, 30:
                expected = getattr(np, name)(a, k)
                assert_array_equal(getattr(linalg, name)(a, k), expected, strict=True)

    @pytest.mark.parametrize("layout", LAYOUTS)
    def test_any_layout(self, name, layout):
        for shape in SHAPES:
            a = LAYOUTS[layout](random(shape))
            for view, k in (a, -1), (a.mT, 2):
                expected = getattr(np, name)(view, k)
                assert_array_equal(getattr(linalg, name)(view, k), expected, strict=True)

    def test_a_huge_offset(self, name):
        a = random((3, 4))
        assert_array_equal(getattr(linalg, name)(a, 10**30), a * (name == "tril"))


@pytest.mark.parametrize("item", [">f8", ">i2", ">U3", ">M8[s]", ">i4,<f8", "i1,(2,)>f4"])
def test_big_endian_triangles_run_on_the_kernel(item, monkeypatch):
    a = numbered((2, 3, 4), item)
    expected = np.triu(a, 1)
    monkeypatch.delattr(np, "triu")
    assert_array_equal(linalg.triu(a, 1), expected, strict=True)


def test_a_whole_float_is_a_deprecated_offset():
    with pytest.warns(DeprecationWarning, match="k must be an integer"):
        assert_array_equal(linalg.tril(np.ones((4, 4)), 4 / 2), np.tri(4, k=2))


@pytest.mark.parametrize("layout", ["c", "strided"])
def test_long_rows_are_cut_into_pieces(layout):
    a = LAYOUTS[layout](random((2, 3, 40_001)))
    for k in -1, 1, 10_000, 10_001, 39_999:
        assert_array_equal(linalg.triu(a, k), np.triu(a, k))
        assert_array_equal(linalg.tril(a, k), np.tril(a, k))
    for wide in a[0], a[0].T:
        packed, piv = linalg.lu_factor(wide)
        for ours in linalg.lu(wide, p_indices=True), linalg.lu_unpack(packed, piv, p_indices=True):
            assert_array_equal(ours[1], np.tril(packed, -1)[:, :3] + np.eye(len(wide), 3))
            assert_array_equal(ours[2], np.triu(packed)[:3])


def test_threads_share_the_columns_of_one_matrix():
    a, piv = random((400, 333)), pivots((400,), 400)
    with threads(64):
        assert_array_equal(linalg.laswp(a, piv), swapped(a, piv))
        assert_array_equal(linalg.laswp(a.copy(), piv, overwrite_a=True), swapped(a, piv))
