"""Checks of the arrays that the distance functions take."""

from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastlinalg import _backend, _cpu, _validate
from fastlinalg._validate import Array, Shape

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


def _points(backend: ModuleType, value: object, name: str, axes: int) -> Array:
    array = _validate.array(backend, value, name)
    if array.ndim < axes:
        shape = "(..., points, coordinates)" if axes == 2 else "(..., coordinates)"
        raise ValueError(
            f"{name} must be at least {axes}-dimensional, with shape {shape}; "
            f"got shape {array.shape}"
        )
    return array


def one_set(X: object, name: str = "X") -> tuple[ModuleType, Array, Shape]:
    """Return the back end, the points, and the shape of their condensed distances."""
    backend = _backend.select(X)
    x = _points(backend, X, name, 2)
    n = x.shape[-2]
    return backend, x, (*x.shape[:-2], n * (n - 1) // 2)


def two_sets(
    XA: object, XB: object, is_paired: bool, names: tuple[str, str] = ("XA", "XB")
) -> tuple[ModuleType, Array, Array, Shape]:
    """Return the back end, both sets of points, and the shape of their distances."""
    backend = _backend.select(XA, XB)
    axes = 1 if is_paired else 2
    x, y = _points(backend, XA, names[0], axes), _points(backend, XB, names[1], axes)
    x_shape, y_shape = x.shape, y.shape
    if x_shape[-1] != y_shape[-1]:
        raise ValueError(
            f"{names[0]} and {names[1]} must have the same number of columns; "
            f"got {x_shape[-1]} and {y_shape[-1]}"
        )
    batch = x_shape[:-axes]
    if batch != y_shape[:-axes]:
        what = f"the leading axes of {names[0]} and {names[1]}"
        batch = _validate.broadcast(batch, y_shape[:-axes], what)
    return backend, x, y, batch if is_paired else (*batch, x_shape[-2], y_shape[-2])


def is_real(array: Array) -> bool:
    """Return whether the kernels can read this array's values."""
    return array.dtype.char in "dfe?bBhHiIlLqQ"


def real_array(backend: ModuleType, value: object, name: str) -> Array:
    """Return an array that the kernels can read, converting wider numbers to float64."""
    array = _validate.array(backend, value, name)
    if is_real(array):
        return array
    if array.dtype.kind in "fO":
        try:
            return array.astype(FLOAT64)
        except (TypeError, ValueError):
            pass
    raise TypeError(f"{name} must hold real numbers; got dtype {array.dtype}")


def working_dtype(dtype: DTypeLike | None, out: object = None) -> np.dtype[Any]:
    """Return the type of the work and the result."""
    if dtype is None:
        return FLOAT32 if out is not None and getattr(out, "dtype", None) == FLOAT32 else FLOAT64
    chosen = np.dtype(dtype)
    if chosen not in (FLOAT32, FLOAT64):
        raise ValueError(f"dtype must be float32 or float64; got {chosen}")
    return chosen


def _check_kind_of_out(backend: ModuleType, out: object) -> None:
    if not (isinstance(out, np.ndarray) or hasattr(out, "__cuda_array_interface__")):
        raise ValueError(f"out must be an array; got {type(out).__name__}")
    if isinstance(out, np.ndarray) and backend is not _cpu:
        raise TypeError("out is on the host, but the points are on the GPU; pass a device array")


def check_out(backend: ModuleType, out: object, shape: Shape, dtype: np.dtype[Any]) -> Array:
    """Return `out` as a plain array, if it can take the result."""
    if type(out) is not np.ndarray or backend is not _cpu:
        _check_kind_of_out(backend, out)
    array = _validate.array(backend, out, "out")
    if array.shape != shape:
        raise ValueError(f"out must have shape {shape}; got {array.shape}")
    if array.dtype != dtype:
        raise ValueError(f"out must have the working dtype, {dtype}; got {array.dtype}")
    if not (array.flags.c_contiguous and array.flags.aligned):
        raise ValueError(f"out must be C-contiguous and aligned; got strides {array.strides}")
    if not array.flags.writeable:
        raise ValueError("out must be writeable; got a read-only array")
    return array
