"""Finding the structure of matrices, and solving with diagonal ones."""

import numpy as np

from fastlinalg._cpu import empty
from fastlinalg._cpu.linalg import _drivers
from fastlinalg._cpu.linalg._drivers import DIAGONAL, HERMITIAN, LOWER, TRIDIAGONAL, UPPER
from fastlinalg._cpu.linalg._handover import Findings
from fastlinalg._validate import Array, Shape

# In order of preference, each with the order and the number of elements from which it beats LU.
_STRUCTURES = (
    (DIAGONAL, "diagonal", 8, 2500),
    (TRIDIAGONAL, "tridiagonal", 48, 12_000),
    (UPPER, "upper triangular", 24, 1000),
    (LOWER, "lower triangular", 24, 1000),
    (HERMITIAN, "pos", 48, 1000),
)
_MIN_ELEMENTS = min(elements for *_, elements in _STRUCTURES)


def detect(a: Array) -> str:
    """Return the structure to assume. "pos" is a guess, which Cholesky's method puts to a test."""
    if a.size < _MIN_ELEMENTS:
        return "general"
    n, flip = a.shape[-1], a.strides[-2] == a.itemsize
    wanted = sum([bit for bit, _, order, size in _STRUCTURES if n >= order and a.size >= size])
    found = wanted and _drivers.find_structure(a.mT if flip else a, wanted)
    if not found:
        return "general"
    if flip and found & (UPPER | LOWER):
        found ^= UPPER | LOWER
    return next(name for bit, name, *_ in _STRUCTURES if found & bit)


def solve_diagonal(
    a: Array, b: Array | None, batch: Shape, check: int, check_b: bool
) -> tuple[Array, Findings]:
    """Solve with matrices that are zero off the diagonal, or invert them if `b` is None."""
    diagonal = np.diagonal(a, 0, -2, -1)
    with np.errstate(all="ignore"):
        if b is None:
            x = empty(a.shape, a.dtype)
            x.fill(0)
            np.divide(1, diagonal, out=np.einsum("...ii->...i", x))
        else:
            x = empty(batch + b.shape[-2:], a.dtype)
            np.divide(b, diagonal if b.ndim == 1 else diagonal[..., None], out=x)
        sizes, epsilon = np.abs(diagonal), np.finfo(a.dtype).eps
        b_not_finite = check_b and b is not None and not np.isfinite(b).all()
        if sizes.min() > epsilon * sizes.max() and not b_not_finite:
            return x, None
        least = sizes.min(-1)
        rcond = np.asarray(least / sizes.max(-1))
    not_finite = ~np.isfinite(diagonal).all(-1) & bool(check)
    info = np.select([not_finite, least == 0, rcond < epsilon], [-1, 1, -2])
    return x, (info, rcond, b_not_finite)
