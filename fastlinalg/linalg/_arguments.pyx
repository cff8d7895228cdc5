# cython: wraparound=True
"""Checks on the arguments of linear algebra. They see only an array's shape and dtype.

They are compiled because for small matrices they are much of the call.
"""

cimport numpy as cnp

import sys
import warnings
from collections.abc import Iterable

import numpy as np

from fastlinalg import _validate
from fastlinalg._contract.linalg import Check, check_pivot_range

cnp.import_array()

FLOAT64 = np.dtype(np.float64)
# As in SciPy: the smallest of the four types that holds the values, or else the largest.
cdef dict WORKING_TYPES = {
    ord(letter): np.dtype(working)
    for working, letters in {"f": "?bBhHef", "d": "iIlLqQdgO", "F": "F", "D": "DG"}.items()
    for letter in letters
}
cdef dict TRANS = {
    key: (code > 0, code == 2) for code, letter in enumerate("NTC") for key in (code, letter)
}
cdef dict CHECKS = {"raise": (Check.NOTHING, Check.ALL), "nan": (Check.READ_PART, Check.ALL)}
# The operation, the triangle if `lower` does not choose it, and the bandwidths.
cdef dict STRUCTURES = {
    None: ("solve", False, None),
    **dict.fromkeys(["general", "gen"], ("solve_general", False, None)),
    **dict.fromkeys(["positive definite", "pos"], ("solve_positive", None, None)),
    "upper triangular": ("solve_triangular", False, None),
    "lower triangular": ("solve_triangular", True, None),
    **dict.fromkeys(["symmetric", "sym"], ("solve_symmetric", None, None)),
    **dict.fromkeys(["hermitian", "her"], ("solve_hermitian", None, None)),
    "diagonal": ("solve_band", False, (0, 0)),
    "tridiagonal": ("solve_band", False, (1, 1)),
    "banded": ("solve_band", False, None),
}


cdef inline cnp.dtype dtype_of(a):
    return (<cnp.ndarray>a).descr if cnp.PyArray_CheckExact(a) else a.dtype


cdef inline bint is_integral(cnp.dtype dtype) noexcept:
    return dtype.kind in b"biu"


cdef least_type(a, name, bint objects):
    cdef int letter = dtype_of(a).type
    if letter in b"?egGO":
        if letter == b"O" and not objects:
            raise ValueError(
                f"{name} holds objects, but object arrays are not supported; "
                f"pass {name}.astype(float)"
            )
        warn(
            f"{name} has dtype={a.dtype}, which is deprecated in SciPy 1.18.0 and here; cast it to "
            "float32, float64, complex64 or complex128",
            DeprecationWarning,
        )
    if (least := WORKING_TYPES.get(letter)) is None:
        raise cannot_cast(a, name)
    return least


def warn(message, category):
    """Warn in the name of whoever called into this package."""
    level = 1
    while sys._getframe(level - 1).f_globals.get("__package__") == "fastlinalg.linalg":
        level += 1
    warnings.warn(message, category, stacklevel=level)


def cannot_cast(a, name):
    """Return the error for a dtype that has no working type."""
    return TypeError(
        f"{name} has dtype {a.dtype}, which cannot be cast to float(32, 64) or complex(64, 128)"
    )


def working_type(a, name, objects=False):
    """Return the type to compute in. Where SciPy takes `objects`, it takes them as reals."""
    least = least_type(a, name, objects)
    return FLOAT64 if is_integral(dtype_of(a)) else least


def common_type(a, b, name, objects=False):
    """Return the type in which to solve for `b` with the matrices `a`, called `name`."""
    first, second = least_type(a, name, objects), least_type(b, "b", objects)
    if is_integral(dtype_of(a)) and is_integral(dtype_of(b)):
        return FLOAT64
    return first if first is second else np.promote_types(first, second)


def may_overwrite(permitted, argument):
    """Return whether to use an ``overwrite_*``. Another library would not learn of the write."""
    return bool(permitted) and cnp.PyArray_Check(argument)


def pair(value, name, source):
    """Unpack what the function `source` returned. A lone matrix of two rows would unpack too."""
    if type(value) is tuple and len(value) == 2 and cnp.PyArray_CheckExact(value[0]):
        return value
    if hasattr(value, "shape"):
        got = f"one array of shape {tuple(value.shape)}"
    elif not isinstance(value, Iterable):
        got = repr(value)
    elif len(items := tuple(value)) != 2:
        got = f"{len(items)} items"
    elif isinstance(items[0], list | tuple) and any(map(np.isscalar, items[0])):
        got = "the rows of one matrix"
    else:
        return items[0], items[1]
    raise ValueError(
        f"{name} must be a pair ({name.replace('_and_', ', ')}), as {source} returns; got {got}"
    )


cpdef matrices(backend, value, name, bint promote=False):
    """Return an array of matrices. `promote` makes one row of a scalar or a vector."""
    if cnp.PyArray_CheckExact(value) and cnp.PyArray_NDIM(value) >= 2:
        return value
    a = _validate.array(backend, value, name)
    if a.ndim >= 2:
        return a
    if promote:
        return a.reshape(1, a.size)
    raise ValueError(f"{name} must be at least two-dimensional; got shape {a.shape}")


def square_matrices(backend, value, name, promote=False):
    """Return an array of square matrices."""
    a = matrices(backend, value, name, promote)
    cdef tuple shape = a.shape
    if shape[-1] != shape[-2]:
        raise ValueError(
            f"Expected a square matrix or batch of them, but {name} has shape {shape}. "
            "Last 2 dimensions must be equal."
        )
    return a


def batch_of_systems(a, b, name):
    """Check that `b` has right-hand sides for the matrices `a`, and return the whole batch."""
    cdef tuple a_shape = a.shape, b_shape = b.shape
    if not b_shape or b_shape[max(len(b_shape) - 2, 0)] != a_shape[-1]:
        n = a_shape[-1]
        hint = "; for a batch of vectors, pass b[..., None]" if b_shape[-1:] == (n,) else ""
        raise ValueError(
            f"incompatible shapes: {name} is {a_shape}, so b must be ({n},) or (..., {n}, k); "
            f"got {b_shape}{hint}"
        )
    if len(b_shape) < 3:
        return a_shape[:-2]
    return _validate.broadcast(a_shape[:-2], b_shape[:-2], f"the batch axes of {name} and b")


def trans(value):
    """Return whether to transpose a matrix, and whether to conjugate it."""
    try:
        return TRANS[value]
    except (KeyError, TypeError):
        raise ValueError(f"trans must be 0, 1, 2, 'N', 'T' or 'C'; got {value!r}") from None


def structure(assume_a, error=ValueError):
    """Return how to solve with matrices of this structure."""
    try:
        return STRUCTURES[assume_a]
    except (KeyError, TypeError):
        raise error(
            f"assume_a must be one of {', '.join(map(repr, STRUCTURES))}; "
            f"{assume_a!r} is not a recognized matrix structure"
        ) from None


def finite_check(check_finite, errors):
    """Return where to look for infinities and NaN."""
    try:
        unchecked, checked = CHECKS[errors]
    except (KeyError, TypeError):
        raise ValueError(f"errors must be 'raise' or 'nan'; got {errors!r}") from None
    return checked if check_finite else unchecked


def pivot_vectors(backend, value):
    """Return an array of pivots, whose values are yet to be checked."""
    piv = _validate.array(backend, value, "piv")
    if piv.dtype.kind not in "iu" and piv.size:
        raise TypeError(f"piv must hold integers; got dtype {piv.dtype}")
    if not piv.ndim:
        raise ValueError("piv must have at least one axis; got a scalar")
    return piv


def check_pivots(backend, piv, n, base):
    """Check that `piv` swaps within `n` rows, and return `base`."""
    if base not in (0, 1):
        raise ValueError(f"base must be 0 or 1; got {base!r}")
    first = int(base == 1)
    if piv.shape[-1] > n:
        raise ValueError(f"piv must have at most {n} pivots per matrix; got shape {piv.shape}")
    if piv.size and cnp.PyArray_Check(piv):  # a GPU's kernels check their own
        check_pivot_range(*backend.linalg.pivot_range(piv), n, first)
    return first
