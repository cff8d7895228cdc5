"""Differences of integers that float64 would round, in double-double arithmetic."""

import numpy as np

from fastlinalg._containers import LARGEST_EXACT_INTEGER
from fastlinalg._contract import Array
from fastlinalg._contract.distance import Metric
from fastlinalg._cpu import _passes
from fastlinalg._cpu.distance import _native
from fastlinalg._cpu.distance._native import Recipe
from fastlinalg._cpu.distance._pairs import paired
from fastlinalg._cpu.distance._planner import plan_all_pairs
from fastlinalg._cpu.distance._recipes import plain_recipe
from fastlinalg._cpu.distance._shortcuts import Shortcut

_MOST_LOOPED = 1 << 15  # values; for more, the threads repay a kernel's set-up


def exceeds_float64(a: Array) -> bool:
    """Return whether float64 may have to round one of these wide numbers."""
    if a.dtype.char == "g":
        return True
    if a.size <= _MOST_LOOPED:
        return _native.has_wide_integers(a)
    for (part,) in _passes.slabs(_passes.distinct(a)):
        largest, origin = np.empty(part.shape[:-1]), np.zeros(part.shape[-1])
        paired(Metric("chebyshev", origin.dtype, origin.dtype), part, origin, largest)
        if largest.max() >= LARGEST_EXACT_INTEGER:
            return True
    return False


@np.errstate(all="ignore")
def split(a: Array) -> Array:
    """Return each value as a complex number: the nearest float64, and the rest."""
    # NumPy's loops are slow along short rows.
    out = np.zeros(a.shape, np.complex128, "F" if a.shape[-1] < 16 else "C")
    out.real = a
    if a.dtype.char == "g":
        np.subtract(a, out.real, out.imag, where=np.isfinite(a))
    elif a.dtype.kind in "iu" and a.itemsize == 8:
        low = a & 0xFFFFFFFF
        out.imag = ((a - low) - out.real) + low  # Dekker's Fast2Sum
    return out


@np.errstate(all="ignore")
def differences(x: Array, y: Array) -> Array:
    """Return ``x - y`` in float64, for values that are split."""
    parts = x - y
    return np.asarray(parts.real + parts.imag)


def all_pairs_of_integers(root: int, x: Array, y: Array | None, out: Array) -> None:
    """Write this root of the sums of squared differences, by tiles of split rows."""
    a = np.ascontiguousarray(split(x)).view(float)
    b = None if y is None else np.ascontiguousarray(split(y)).view(float)
    # Only a sum of 0 is flagged, and it is 0 for these rows as they lie too.
    plain, other = plain_recipe(a.dtype, a.shape[-1], "SQUARE", root), a if b is None else b
    in_twos = Recipe(a.dtype, a.shape[-1], plain.steps._replace(transform="SPLIT"))
    norms = np.zeros((max(len(a), len(other)), 1))
    plan = plan_all_pairs(plain, a, b, rearranges=False)
    _native.all_pairs(plain, plan, a, b, out, Shortcut(in_twos, a, other, norms, norms))


def _wrapped(a: Array, box: Array) -> Array:
    """Return the values less their nearest multiples of the lengths, which is exact."""
    rest = np.fmod(a, box)
    return np.asarray(rest - np.copysign(box, rest) * (2 * abs(rest) > box))


@np.errstate(all="ignore")
def periodic_differences(x: Array, y: Array, box: Array) -> Array:
    """Return the differences of split values the shorter way round a box."""
    total, errors = _wrapped(x.real, box), 0.0
    for part in (-y.real, x.imag - y.imag):
        term = _wrapped(part, box)
        rounded = total + term
        share = rounded - total
        errors += (total - (rounded - share)) + (term - share)  # Knuth's TwoSum
        total = _wrapped(rounded, box)
    return np.where(box > 0, total + errors, differences(x, y))
