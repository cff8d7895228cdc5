"""Every public function over dtypes, layouts, odd shapes, NaN and inf, and overlap."""

import inspect
import warnings
import zlib

import numpy as np
import pytest
from indexing.samples import pick, relaid
from numpy.testing import assert_allclose, assert_array_equal
from robustness import calls
from robustness.calls import MODULES, Size, values
from robustness.references import expected

from fastlinalg import indexing, linalg
from fastlinalg.spatial import KDTree

CALLS = {name: call for name, call in calls.CALLS.items() if call.has_reference}
TRIALS = 8
# These only move or count values, or add them in a promised order.
EXACT = {*indexing.__all__, "squareform", "triu", "tril", "laswp", "pivots_to_permutation"}
WRITTEN = {"out": None, "overwrite_a": 0, "overwrite_b": -1}  # and which operand that is


def test_every_public_function_is_in_the_table():
    public = [getattr(module, name) for module in MODULES for name in module.__all__]
    ours = {f for f in public if inspect.isfunction(f) and f.__module__.startswith("fastlinalg")}
    assert ours == {call.function for call in CALLS.values()}
    methods = {f"KDTree.{name}" for name, f in vars(KDTree).items() if inspect.isfunction(f)}
    assert {name for name in methods if "._" not in name} <= calls.CALLS.keys()


@pytest.fixture(params=CALLS)
def name(request):
    return request.param


@pytest.fixture
def rng(request):
    """A generator with a seed for each test, and so for each instruction set."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


def type_codes(name):
    function = CALLS[name].function.__name__
    if function in EXACT:
        return "?bBhHiIqQefdFD"
    if function in linalg.__all__:
        return "hiIqfdFD"
    return "?bBiQefd" if CALLS[name].operands[0][0] == "bits" else "bBhHiIqQefd"


def random_size(rng):
    batch = tuple(pick(rng, [1, 2, 3]) for _ in range(rng.integers(3)))
    n, k = (int(rng.integers(2, pick(rng, [5, 12, 40]))) for _ in "nk")
    return Size((17,) if rng.random() < 0.1 else batch, n, k)


def random_job(rng, name, size, code):
    """Return operands whose leading axes broadcast where they may, and the size that they make."""
    call = CALLS[name]
    whole = pick(rng, range(len(call.operands)))
    has_whole = call.operands[whole][1].startswith("*")
    arrays = []
    for number, (kind, axes) in enumerate(call.operands):
        own = size
        if axes.startswith("*") and has_whole and number != whole:
            kept = size.batch[rng.integers(len(size.batch) + 1) :]
            own = size._replace(batch=tuple(pick(rng, [length, 1]) for length in kept))
        a = values(kind, own.shape(axes), code, size.n, rng)
        arrays.append(a.astype(pick(rng, "bBhHiIqQ")) if kind == "indices" else a)
    return arrays


def laid_out(rng, name, arrays):
    is_update = not CALLS[name].results
    return [relaid(rng, a, writeable=is_update and not i) for i, a in enumerate(arrays)]


def assert_close(name, got, want, note):
    for ours, theirs in zip(map(np.asarray, got), map(np.asarray, want), strict=True):
        assert ours.shape == theirs.shape, note
        if name.split()[0] in EXACT or ours.dtype.kind in "biu":
            assert_array_equal(ours, theirs, note)
        else:
            # Determinants are double, but computed in the operand's precision.
            tolerance = 1e-4 if name == "det" else 500 * np.finfo(ours.dtype).eps
            scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=1e-3)
            if name in ("cosine", "correlation"):
                scale = 1  # the reference subtracts from 1, and gives 2e-16 for an exact 0
            assert_allclose(ours, theirs, tolerance, tolerance * scale, err_msg=note)


def check(name, given, size, **options):
    """Compare with the reference, and see that only the target of an update is written."""
    call, before = CALLS[name], [a.copy() for a in given]
    note = f"{size}, {[(a.dtype.str, a.shape, a.strides) for a in given]}"
    want = expected(name, before, size)
    with np.errstate(all="ignore" if not call.results else "raise"):
        assert_close(name, call(*given, **options), want, note)
    for a, copy in list(zip(given, before, strict=True))[not call.results :]:
        assert_array_equal(a, copy, note)


def test_dtypes_layouts_and_broadcasting(simd, name, rng):
    for code in type_codes(name):
        size = random_size(rng)
        check(name, laid_out(rng, name, random_job(rng, name, size, code)), size)


def test_operands_that_repeat_their_memory(name, rng):
    for _ in range(TRIALS):
        size, code = random_size(rng), pick(rng, type_codes(name))
        arrays = random_job(rng, name, size, code)
        for number, (_, axes) in enumerate(CALLS[name].operands):
            a, is_target = arrays[number], not (number or CALLS[name].results)
            if a.ndim > len(axes.lstrip("*+")) and not is_target:
                arrays[number] = np.broadcast_to(relaid(rng, a[:1]), a.shape)
        check(name, arrays, size)


@pytest.mark.parametrize(
    "size",
    [Size((0,), 3, 2), Size((2, 0), 3, 2), Size((2,), 0, 2), Size((2,), 3, 0), Size((), 0, 0)],
    ids=lambda size: "{}, {}, {}".format(*size),
)
def test_empty_shapes(name, rng, size):
    for code in "dfi":
        check(name, laid_out(rng, name, random_job(rng, name, size, code)), size)


def test_one_row_and_one_column(name, rng):
    for size in Size((), 1, 1), Size((5,), 1, 4), Size((5,), 4, 1):
        check(name, laid_out(rng, name, random_job(rng, name, size, "d")), size)


def spoilable(call):
    """Return the numbers of the operands that can hold a NaN in one entry of a batch."""
    return [
        number
        for number, (kind, axes) in enumerate(call.operands)
        if kind not in ("indices", "mask", "bits", "distances") and axes[:1] in ("*", "+", "c")
    ]


@pytest.mark.parametrize("name", [name for name, call in CALLS.items() if spoilable(call)])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_value_that_is_not_finite(simd, name, rng, bad):
    """It is moved like any other, or refused, or spoils its own entry of the batch and no other."""
    call, size = CALLS[name], random_size(rng)._replace(batch=(19,))
    for number in spoilable(call):
        arrays = call.arrays(size, pick(rng, "fd"))
        if name.split()[0] in EXACT:
            arrays[number][rng.random(arrays[number].shape) < 0.2] = bad
            check(name, laid_out(rng, name, arrays), size)
            continue
        clean, entry = call(*arrays), rng.integers(19)
        is_band = call.operands[number][0] == "band"  # whose corner is not used
        arrays[number][entry].flat[int(is_band)] = bad
        options = {"errors": "nan"} if call.takes("errors") else {}
        if call.takes("check_finite"):
            if (name, number) != ("lu_solve", 0):  # SciPy does not check the factors
                with pytest.raises(ValueError, match="infs or NaNs"):
                    call(*arrays)
            options["check_finite"] = False
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", linalg.LinAlgWarning)
            warnings.filterwarnings("ignore", "invalid value encountered in matmul")  # as NumPy's
            got = call(*arrays, **options)
        if name != "paired_distances seuclidean":  # whose V is that of the whole batch
            others = [[np.delete(a, entry, 0) for a in results] for results in (got, clean)]
            assert_close(name, *others, str(size))
        if np.isnan(bad) and name.split()[0] not in ("hamming", "nearest", "within", "lu_unpack"):
            assert any(np.isnan(result[entry]).any() for result in got), size


def overlapping(rng, written, read):
    """Return a copy of `read`, and an array like `written` that shares some of its memory."""
    memory = np.zeros(2 * written.nbytes + read.nbytes + 32, np.uint8)
    start = written.nbytes // 16 * 16 + 16
    shift = rng.integers(-written.size + 1, -(-read.nbytes // written.itemsize)) * written.itemsize
    arrays = []
    for a, offset in (written, start + pick(rng, [0, shift, shift])), (read, start):
        arrays.append(np.ndarray(a.shape, a.dtype, memory, offset))
        arrays[-1][...] = a
    return arrays


@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")
@pytest.mark.parametrize(
    ("name", "parameter"),
    [(name, key) for name, call in CALLS.items() for key in WRITTEN if call.takes(key)]
    + [(name, None) for name, call in CALLS.items() if not call.results],
)
def test_overlap_reads_a_copy(name, parameter, rng):
    call, target = CALLS[name], WRITTEN.get(parameter, 0)
    for trial in range(3 * TRIALS):
        arrays = call.arrays(random_size(rng), pick(rng, "df"), trial)
        read, options = rng.integers(len(arrays)), {parameter: True} if parameter else {}
        if target is None:
            options["out"], arrays[read] = overlapping(rng, call(*arrays)[0], arrays[read])
        elif read != target % len(arrays) and call.operands[target][0] == "numbers":
            arrays[target], arrays[read] = overlapping(rng, arrays[target], arrays[read])
            arrays[target][~np.isfinite(arrays[target])] = 0
        with np.errstate(all="ignore"):
            want = call(*[a.copy() for a in arrays])
            assert_close(name, call(*arrays, **options), want, f"trial {trial}")
