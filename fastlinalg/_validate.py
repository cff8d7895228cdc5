"""Argument checks that every family shares."""

import sys
from types import ModuleType
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import NDArray

from fastlinalg import _cpu

Array = NDArray[Any]
Shape = tuple[int, ...]


def array(backend: ModuleType, value: object, name: str) -> Array:
    """Return `value` as an array of the back end, without a copy if it is one already."""
    if type(value) is ndarray:
        return value
    # Neither kind of array can exist before its module is loaded, and loading them is slow.
    masked, sparse = sys.modules.get("numpy.ma"), sys.modules.get("scipy.sparse")
    if masked and isinstance(value, masked.MaskedArray):
        raise ValueError(
            f"{name} is a masked array, which is not supported; pass {name}.filled(value)"
        )
    if sparse and sparse.issparse(value):
        raise ValueError(f"{name} is sparse, which is not supported; pass {name}.toarray()")
    if backend is _cpu and hasattr(value, "__cuda_array_interface__"):
        raise TypeError(
            f"{name} is on the GPU, but the data is on the host; move one of them with "
            "fastlinalg.cuda.to_device or to_host"
        )
    try:
        result: Array = backend.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array: {error}") from None
    return result


def broadcast(first: Shape, second: Shape, what: str) -> Shape:
    """Return the shape that two shapes broadcast to; `what` names them in the error."""
    if first == second or not second:
        return first
    if not first:
        return second
    try:
        return np.broadcast_shapes(first, second)
    except ValueError:
        raise ValueError(f"{what} must broadcast; got {first} and {second}") from None
