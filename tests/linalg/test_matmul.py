"""`matmul` against NumPy's."""

import itertools
import warnings

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal
from support.matrices import random
from support.process import needs_linux, peak_megabytes

from fastlinalg import linalg
from fastlinalg._cpu.linalg import _products

pytestmark = pytest.mark.usefixtures("simd")


@pytest.fixture(autouse=True)
def _even_few_matrices_are_ours(monkeypatch):
    monkeypatch.setattr(_products, "_LEAST_WORK", 0)
    monkeypatch.setattr("fastlinalg.linalg._matmul._FEW", 0)


def whole(shape, dtype=np.float64, seed=0):
    """Return small whole numbers, whose products are exact in any order."""
    return np.round(3 * random(shape, np.result_type(dtype, 1.0), seed)).astype(dtype)


def assert_same(x1, x2):
    assert_array_equal(linalg.matmul(x1, x2), np.matmul(x1, x2), strict=True)


def unaligned(a):
    result = np.ndarray(a.shape, a.dtype, np.empty(a.nbytes + 1, np.uint8), 1)
    result[...] = a
    return result


LAYOUTS = (
    np.ascontiguousarray,
    np.asfortranarray,
    lambda a: a.mT.copy().mT,
    lambda a: np.flip(np.flip(a).copy()),
    lambda a: a.repeat(2, -1)[..., ::2],
    lambda a: a.repeat(2, 0)[::2],
    lambda a: a.astype(a.dtype.newbyteorder()),
    unaligned,
)


def test_every_tile(dtype):
    for m, n in itertools.product([*range(1, 9), 13], [*range(1, 18), 24, 31, 33, 48, 64, 65, 83]):
        k = (m + n) % 5 + 1
        assert_same(whole((3, m, k), dtype), whole((3, k, n), dtype, 1))


def test_every_depth(dtype):
    for k in range(1, 51):
        assert_same(whole((3, 5, k), dtype), whole((3, k, 9), dtype, 1))


@pytest.mark.parametrize(
    ("m", "k", "n"), [(3, 3, 3), (3, 3, 1), (5, 7, 1), (1, 4, 6), (4, 1, 4), (9, 20, 17)]
)
def test_no_layout_changes_a_bit(dtype, m, k, n):
    a, b = random((70, m, k), dtype), random((70, k, n), dtype, 1)
    expected = linalg.matmul(a, b)
    assert np.all(abs(expected - a @ b) <= 2 * k * np.finfo(dtype).eps * (abs(a) @ abs(b)))
    for first, second in itertools.product(LAYOUTS, LAYOUTS):
        assert_array_equal(linalg.matmul(first(a), second(b)), expected, strict=True)
    for layout in LAYOUTS:
        out = layout(np.zeros_like(expected))
        assert linalg.matmul(a, b, out) is out
        assert_array_equal(out, expected)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((3, 4), (90, 4, 2)),
        ((90, 3, 4), (4, 2)),
        ((3, 4), (90, 4, 1)),
        ((90, 1, 4), (4, 5)),
        ((4,), (90, 4, 2)),
        ((90, 3, 4), (4,)),
        ((7, 1, 3, 4), (5, 4, 2)),
        ((2, 1, 50, 3, 4), (3, 1, 4, 4)),
        ((1, 3, 4), (1, 1, 4, 1)),
        ((0, 3, 4), (4, 2)),
        ((9, 0, 4), (4, 2)),
        ((9, 3, 0), (0, 2)),
        ((4,), (4,)),
        ((3, 4), (4, 2)),
    ],
)
def test_vectors_and_broadcasting(dtype, first, second):
    x1, x2 = whole(first, dtype), whole(second, dtype, 1)
    for a, b in (x1, x2), (x1.T.copy().T, x2.T.copy().T), (x1.real.astype(np.int8), x2):
        assert_same(a, b)
        out = np.empty_like(a @ b)
        assert linalg.matmul(a, b, out=out) is out
        assert_array_equal(out, a @ b)


def test_zero_strides_within_a_matrix():
    row, column = whole((40, 1, 4)), whole((40, 4, 1))
    for a, b in itertools.product([row, column, row[:1, :, :1]], repeat=2):
        assert_same(np.broadcast_to(a, (40, 4, 4)), np.broadcast_to(b, (40, 4, 4)))


def test_any_dtypes():
    for first, second in itertools.product("?bBhiqQefdgFDGO", repeat=2):
        a, b = abs(whole((4, 2, 3))).astype(first), abs(whole((4, 3, 2))).astype(second)
        assert_same(a, b)


def test_out_of_another_type_or_a_larger_batch():
    a, b = whole((20, 3, 3)), whole((3, 2))
    for out in np.empty((20, 3, 2), "f"), np.empty((20, 3, 2), "D"), np.empty((2, 20, 3, 2)):
        assert_array_equal(linalg.matmul(a, b, out), np.broadcast_to(a @ b, out.shape))


def test_overlap_reads_a_copy():
    for pick in (lambda x: (x, x, x)), (lambda x: (x[:-1], x[0], x[1:])), (lambda x: (x, x, x.mT)):
        x1, x2, out = pick(whole((300, 4, 4)))
        expected = x1 @ x2
        assert_array_equal(linalg.matmul(x1, x2, out), expected)


def test_errors_are_numpys():
    a, frozen = whole((9, 3, 3)), np.broadcast_to(0.0, (9, 3, 3))
    for arguments in [
        (a, a[:, :2]),
        (a, a[:2]),
        (a, np.array(2.0)),
        (a, 2.0),
        (a, a.astype("U3")),
        (a, a, a[1:].copy()),
        (a, a[0, 0], a.copy()),
        (a, a, a.astype(int)),
        (a, a, frozen),
        (a, a, []),
    ]:
        with pytest.raises((TypeError, ValueError)) as expected:
            np.matmul(*arguments)
        with pytest.raises(expected.type) as found:
            linalg.matmul(*arguments)
        assert str(found.value) == str(expected.value)


def test_other_containers_keep_their_rules():
    class Mine(np.ndarray):
        pass

    class Overriding:
        def __array_ufunc__(self, ufunc, *args, **kwargs):
            return ufunc.__name__

    a = whole((9, 3, 3))
    assert type(linalg.matmul(a.view(Mine), a)) is Mine
    assert linalg.matmul(a, Overriding()) == "matmul"
    assert_same(a.tolist(), a)


@pytest.mark.parametrize(
    ("x", "y", "kind"), [(1e200, 1e200, "over"), (1e-200, 1e-200, "under"), (np.inf, 0, "invalid")]
)
def test_exceptions_follow_errstate(x, y, kind):
    a, b = np.ones((2, 20_000, 3, 3))
    a[-5, 1, 1], b[-5, 1, 2] = x, y
    a[-5, 1, ::2] = 0
    with np.errstate(all="ignore"):
        assert_same(a, b)
    with np.errstate(**{kind: "raise"}), pytest.raises(FloatingPointError, match=kind):
        linalg.matmul(a, b)
    with np.errstate(**{kind: "warn"}), pytest.warns(RuntimeWarning, match="in matmul"):
        linalg.matmul(a, b)


def test_infinity_and_nan_stay_in_their_places():
    for value in np.inf, np.nan:
        a, expected = np.ones((50, 3, 3)), np.full((50, 3, 3), 3.0)
        a[7, 1, 2] = expected[7, 1] = value
        with warnings.catch_warnings(action="error"):
            assert_array_equal(linalg.matmul(a, np.ones((50, 3, 3))), expected)


def test_large_matrices_go_to_numpy_in_slabs(monkeypatch):
    monkeypatch.setattr(_products, "_SLAB_WORK", 3_000_000)
    for dtype in np.float64, np.int32:
        assert_same(whole((3, 1, 110, 100), dtype), whole((2, 100, 120), np.int8))


def test_a_result_too_large_for_memory():
    with pytest.raises(MemoryError):
        linalg.matmul(as_strided(np.ones(1), (10**11, 3, 3), (0, 0, 0)), np.eye(3))


@needs_linux
@pytest.mark.parametrize("simd", [None])
@pytest.mark.parametrize("shape", [(1_500_000, 3, 3), (700, 104, 104)])
def test_other_types_are_not_copied_whole(shape):
    setup = f"from fastlinalg.linalg import matmul; a = np.ones({shape}, 'b'); out = a.astype('f')"
    assert peak_megabytes(setup, "matmul(a, np.ones(a.shape[1:]), out)") < 64
