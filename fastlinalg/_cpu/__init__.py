"""The CPU back end: arrays in host memory, and one subpackage of kernels per family."""

import importlib
import math
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastlinalg._cpu._limits import memory_limit

_FAMILIES = ("distance", "indexing", "linalg")
_ALWAYS_FITS = 1 << 27  # bytes; below this, reading the limits would cost more than the call

asarray = to_host = np.asarray
may_share_memory = np.may_share_memory
_dtype, _empty = np.dtype, np.empty  # looking them up in NumPy at each call would be slow


def empty(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Allocate a result, refusing one that Linux would grant and then kill the process for."""
    size = math.prod(shape) * _dtype(dtype).itemsize
    if size > _ALWAYS_FITS and size > memory_limit():
        raise MemoryError(
            f"Unable to allocate {size / 2**30:,.1f} GiB for a result of shape {shape} "
            f"and dtype {np.dtype(dtype)}"
        )
    return _empty(shape, dtype)


def __getattr__(name: str) -> ModuleType:
    if name in _FAMILIES:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
