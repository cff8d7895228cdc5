"""The CPU back end: arrays in host memory, and one subpackage of kernels per family."""

import importlib
import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastlinalg._cpu._limits import ALWAYS_FITS, check_size
from fastlinalg._cpu._overlap import may_share_memory as may_share_memory
from fastlinalg._cpu._passes import assign as assign
from fastlinalg._cpu._passes import copy as copy

asarray = to_host = np.asarray
zeros = np.zeros
_dtype, _empty = np.dtype, np.empty  # looking them up in NumPy at each call would be slow


def empty(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Allocate a result, unless it can never fit."""
    if math.prod(shape) * _dtype(dtype).itemsize > ALWAYS_FITS:
        check_size(shape, dtype)
    return _empty(shape, dtype)


if TYPE_CHECKING:
    from fastlinalg._cpu import distance as distance
    from fastlinalg._cpu import indexing as indexing
    from fastlinalg._cpu import linalg as linalg
else:  # hidden from mypy, which would take it to supply whatever a protocol asks for

    def __getattr__(name: str) -> object:
        if name in ("distance", "indexing", "linalg"):
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
