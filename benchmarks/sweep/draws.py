"""The random choices that every family's sweep makes."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

T = TypeVar("T")


def pick(rng: Generator, choices: Sequence[T]) -> T:
    return choices[int(rng.integers(len(choices)))]


def log_uniform(rng: Generator, low: float, high: float) -> int:
    return round(math.exp(rng.uniform(math.log(low), math.log(high))))


def laid_out(values: NDArray[Any], dtype: str, layout: str) -> NDArray[Any]:
    if layout in ("C", "Fortran"):
        return values.astype(dtype, order="C" if layout == "C" else "F")
    *outer, length = values.shape
    if layout == "strided":
        view = np.zeros((*outer, 2 * length), dtype)[..., ::2]
    else:
        view = np.zeros((*outer, length + 3), dtype)[..., :length]
    view[...] = values
    return view
