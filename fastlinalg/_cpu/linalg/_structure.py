"""Finding the structure of matrices."""

from fastlinalg._cpu.linalg import _drivers
from fastlinalg._cpu.linalg._drivers import DIAGONAL, HERMITIAN, LOWER, TRIDIAGONAL, UPPER
from fastlinalg._validate import Array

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
    if flip and found & (UPPER | LOWER) in (UPPER, LOWER):
        found ^= UPPER | LOWER
    return next(name for bit, name, *_ in _STRUCTURES if found & bit)
