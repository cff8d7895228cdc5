"""Distances on the CPU: a `fastlinalg._contract.distance.DistanceBackend`."""

import numpy as np

from fastlinalg._contract import Array
from fastlinalg._contract.distance import Definition
from fastlinalg._cpu import _passes
from fastlinalg._cpu.distance import _native
from fastlinalg._cpu.distance._differences import all_pairs_of_integers as all_pairs_of_integers
from fastlinalg._cpu.distance._differences import differences as differences
from fastlinalg._cpu.distance._differences import exceeds_float64 as exceeds_float64
from fastlinalg._cpu.distance._differences import periodic_differences as periodic_differences
from fastlinalg._cpu.distance._differences import split as split
from fastlinalg._cpu.distance._gradients import gradients as gradients
from fastlinalg._cpu.distance._moments import moments as moments
from fastlinalg._cpu.distance._moments import scaled as scaled
from fastlinalg._cpu.distance._native import to_condensed as to_condensed
from fastlinalg._cpu.distance._native import to_square as to_square
from fastlinalg._cpu.distance._nearest import nearest as nearest
from fastlinalg._cpu.distance._pairs import all_pairs as all_pairs
from fastlinalg._cpu.distance._pairs import paired as paired
from fastlinalg._cpu.distance._radius import within as within

_MOST_LOOPED = 1 << 13  # values; for more, NumPy's vectors repay its calls


def supports(definition: Definition) -> bool:
    """Return True: every metric has kernels here."""
    return True


def is_binary(a: Array) -> bool:
    """Return whether points hold only zeros and ones."""
    if a.size <= _MOST_LOOPED and a.dtype.char in "bBhHiIlLqQfd":
        return _native.is_binary(a)
    for (part,) in _passes.slabs(_passes.distinct(a)):
        values = part.ravel("K")
        if np.count_nonzero(values == 0) + np.count_nonzero(values == 1) < values.size:
            return False
    return True


def is_symmetric(square: Array) -> bool:
    """Return whether a matrix equals its transpose."""
    dtype = square.dtype
    if dtype.kind in "iu" or (dtype.char in "fd" and dtype.isnative):
        return _native.is_symmetric(square, dtype.kind == "f")
    if dtype.kind == "b" and _native.is_symmetric(square, False):
        return True
    return all((rows == columns).all() for rows, columns in _passes.slabs(square, square.T))
