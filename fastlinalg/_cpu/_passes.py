"""NumPy's passes over whole arrays, a slab at a time: NumPy itself never looks for Ctrl-C."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from fastlinalg._contract import Array
from fastlinalg._cpu._limits import check_size

SLAB = 1 << 20  # elements


def slabs(*arrays: Array, core: int = 0, size: int = SLAB) -> Iterator[tuple[Array, ...]]:
    """Yield views of matching pieces of arrays that share their leading axes.

    The first is cut into pieces of about `size`, in the order of its memory, but not along its last
    `core` axes.
    """
    first = arrays[0]
    axes = [axis for axis in range(first.ndim - core) if first.shape[axis] > 1]
    if first.size <= size or not axes:
        yield arrays
        return
    axis = max(axes, key=lambda axis: abs(first.strides[axis]))
    step = max(1, size * first.shape[axis] // first.size)
    for start in range(0, first.shape[axis], step):
        key = (*[slice(None)] * axis, slice(start, start + step))
        yield from slabs(*[a[key] for a in arrays], core=core, size=size)


def places(shape: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """Yield what `numpy.ndindex` does, which can first spend seconds on listing each axis."""
    if not shape:
        yield ()
        return
    for outer in places(shape[:-1]):
        for last in range(shape[-1]):
            yield (*outer, last)


def scaled(a: Array, factor: float) -> Array:
    """Return ``a * factor`` in C order."""
    out = np.empty(a.shape, a.dtype)
    for part, values in slabs(out, a):
        np.multiply(values, factor, out=part)
    return out


def assign(target: Array, source: Any) -> None:
    """Do ``target[...] = source``. They must not overlap."""
    if target.size <= SLAB:
        target[...] = source
        return
    for part, values in slabs(target, np.broadcast_to(source, target.shape)):
        part[...] = values


def copy(a: Array, dtype: DTypeLike | None = None, order: Literal["C", "K"] = "C") -> Array:
    """Return a copy, in `dtype` if there is one."""
    dtype = a.dtype if dtype is None else dtype
    if a.size <= SLAB:
        return a.astype(dtype, order)
    check_size(a.shape, dtype)
    result = np.empty_like(a, dtype, order)
    assign(result, a)
    return result


def distinct(a: Array) -> Array:
    """Return an array without its repetitions by broadcasting."""
    if 0 not in a.strides:
        return a
    return a[tuple(slice(None if stride else 1) for stride in a.strides)]


def converted(a: Array, dtype: DTypeLike) -> Array:
    """Return a copy in `dtype` and the same memory order, with its repetitions still broadcast."""
    if 0 not in a.strides or not a.size:
        return copy(a, dtype, "K")
    return np.broadcast_to(copy(distinct(a), dtype, "K"), a.shape)


def merged(a: Array, start: int = 0, stop: int | None = None) -> Array:
    """Make one axis of the axes from `start` to `stop`, copying only if their strides need it."""
    stop = a.ndim if stop is None else stop
    if a.size > SLAB:
        axes = [axis for axis in range(start, stop) if a.shape[axis] > 1]
        if any(a.strides[i] != a.strides[j] * a.shape[j] for i, j in itertools.pairwise(axes)):
            a = copy(a)
    return a.reshape(*a.shape[:start], math.prod(a.shape[start:stop]), *a.shape[stop:])
