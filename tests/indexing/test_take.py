import numpy as np
import pytest
from indexing.samples import (
    FIXED_SIZE,
    INTEGERS,
    assert_same,
    pick,
    random_array,
    random_indices,
    random_shape,
    relaid,
)
from support import LAYOUTS, threads

from fastlinalg.indexing import take

A = np.arange(12.0).reshape(3, 4)


def test_random_calls(simd):
    rng = np.random.default_rng(0)
    for trial in range(800):
        a = relaid(rng, random_array(rng, random_shape(rng), pick(rng, [*FIXED_SIZE, object])))
        axis = pick(rng, [None, *range(-a.ndim, a.ndim)])
        mode = pick(rng, ["raise", "raise", "wrap", "clip"])
        length = a.size if axis is None else a.shape[axis]
        if length:
            shape = () if rng.random() < 0.1 else random_shape(rng, 2, 100)
            indices = random_indices(rng, length * (1 if mode == "raise" else 3), shape)
            want = np.take(a, indices.astype(np.intp), axis, mode=mode)
            got = take(a, indices, axis, mode=mode)
            assert type(got) is type(want)
            assert_same(np.asarray(got), np.asarray(want), f"trial {trial}")
            assert np.asarray(got).flags.c_contiguous


@pytest.mark.parametrize("layout", ["c", "fortran", "strided", "reversed"])
@pytest.mark.parametrize("shape", [(700, 900), (100_000, 3), (3, 100_000), (60, 70, 80)])
def test_large_calls(simd, layout, shape):
    rng = np.random.default_rng(0)
    a = LAYOUTS[layout](random_array(rng, shape, "f"))
    with threads(3):
        for axis, length in enumerate(shape):
            for count in (1, 2, 2 * length):
                indices = rng.integers(-length, length, count)
                assert_same(take(a, indices, axis), np.take(a, indices, axis))


@pytest.mark.parametrize("items", [int, object])
@pytest.mark.parametrize("dtype", INTEGERS)
def test_extreme_indices_wrap_and_clip(simd, dtype, items):
    extremes = [np.iinfo(dtype).min, np.iinfo(dtype).max] * 9
    a, indices = np.arange(7, dtype=items), np.array(extremes, dtype)
    assert take(a, indices, mode="wrap").tolist() == [i % 7 for i in extremes]
    assert take(a, indices, mode="clip").tolist() == [min(max(i, 0), 6) for i in extremes]


@pytest.mark.parametrize(
    "arguments",
    [
        (A, []),
        (A, [[]], 1),
        (A, [True, False]),
        (A, np.array([True, False]), 1),
        (A, 1, np.int8(0)),
        (A[:0], [], 0),
        (A[:0, :0], [], 1),
        (A[:0], [3], 1),
        (3.0, 0),
        (3.0, [0, 0], -1),
        (A, [20], None, None, 0),
        (A, [20], None, None, 1),
        (A, [2], None, None, None),
        (A, [20], None, None, b"wrap"),
    ],
)
def test_corners_of_numpys_rules(arguments):
    assert_same(take(*arguments), np.take(*arguments))


@pytest.mark.parametrize("layout", [name for name in LAYOUTS if name != "read-only"])
@pytest.mark.parametrize("dtype", ["d", "f", "D", "O"])
def test_out(layout, dtype):
    indices = [[3, 0], [1, 1], [2, -1]]
    out = LAYOUTS[layout if dtype != "O" else "c"](np.zeros((3, 3, 2), dtype))
    assert take(A, indices, 1, out) is out
    assert out.tolist() == np.take(A, indices, 1).tolist()


def test_indices_may_be_any_integer_objects():
    class Two:
        def __index__(self):
            return 2

    assert take(A, Two()) == 2
    assert take(A, [np.uint64(1), -1]).tolist() == [1, 11]
    assert take(A, [[Two(), 5]]).tolist() == [[2, 5]]


def test_out_without_axes():
    out = np.zeros(())
    assert take(A, 5, out=out) is out
    assert out == 5


def test_out_of_another_kind_warns():
    out = np.zeros(2, int)
    with pytest.warns(DeprecationWarning, match="float64 to out of another kind"):
        take(A, [5, 7], out=out)
    assert out.tolist() == [5, 7]


def test_out_may_be_the_array_or_the_indices():
    order = np.random.default_rng(0).permutation(5000)
    a = order.copy()
    assert_same(take(a, order, out=a), order[order])
    indices = np.append(order, 0)
    assert_same(take(order, indices[:-1], out=indices[1:]), order[order])


def test_out_is_untouched_after_a_bad_index():
    out = np.full(5000, -1.0)
    with pytest.raises(IndexError, match="index 12 "):
        take(A, [*[0] * 4999, 12], out=out)
    assert (out == -1).all()
