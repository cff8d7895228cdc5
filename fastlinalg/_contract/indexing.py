"""What the front end of indexing asks of a back end."""

from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from fastlinalg._contract import Array, ArrayT, DType
from fastlinalg._contract.index_plan import IndexPlan as IndexPlan

Mode = Literal["raise", "wrap", "clip"]  # what an index out of range does
Reduction = Literal["sum", "prod", "min", "max", "mean"]


class MaskCounts(Protocol):
    """What a back end has learnt from counting a mask."""

    @property
    def total(self) -> int:
        """The number of true values."""


class Conversion(NamedTuple):
    """How values become addends of `dtype`.

    An addend is ``value / divisor * multiplier``, exactly and modulo 2**64; or, with a divisor of
    0, ``value * factor`` in floating point. A value has none if `dtype` would lose a fraction or an
    imaginary part, or if its integer quotient or product exceeds `largest` in magnitude or lies
    outside `lowest` to `highest`. With `saturates`, which is for min and max, an integer that
    `dtype` cannot hold becomes the nearest that it can. Every reduction's values count as addends.
    """

    dtype: DType
    factor: complex = 1.0
    divisor: int = 0
    multiplier: int = 1
    largest: int = 2**64 - 1
    can_fail: bool = False
    lowest: int = 1 - 2**64
    highest: int = 2**64 - 1
    saturates: bool = False

    def only_scales(self, values: DType, target: DType) -> bool:
        """Tell whether all is float32 or all float64, for which kernels multiply as they add."""
        return values == self.dtype and values.char == target.char in "fd" and not self.can_fail


def identity(reduction: Reduction, dtype: DType) -> Array:
    """Return the number or time, in an array without axes, that changes no result of a step."""
    if reduction not in ("min", "max"):
        zero = {"f": -0.0, "c": complex(-0.0, -0.0)}.get(dtype.kind, 0)
        return np.array(1 if reduction == "prod" else zero, dtype)
    if dtype.kind in "iu":
        return np.array(np.iinfo(dtype).max if reduction == "min" else np.iinfo(dtype).min, dtype)
    if dtype.kind == "b":
        return np.array(reduction == "min")
    most = {"f": np.inf, "c": complex(np.inf, np.inf)}.get(dtype.kind, 2**63 - 1)
    return np.array(most if reduction == "min" else -most).astype(dtype)


class IndexingBackend(Protocol[ArrayT]):
    """Operations on valid plans, but for the values of the indices.

    The back end checks those before it writes to the caller's memory. If one is out of range, or
    another thread has changed a mask, it returns None or False, and the front end words the error.
    What is read may overlap what is written, and values can be broadcast to ``plan.shape``.
    """

    def gather(
        self, plan: IndexPlan[ArrayT], mode: Mode, out: ArrayT | None, keep_order: bool, /
    ) -> ArrayT | None:
        """Return the slices: in `out`, of any dtype; in C order; or in that of the array."""

    def cast(self, values: Any, dtype: DType, /) -> ArrayT | Array:
        """Convert as an assignment would, or see that `store` can, and return an array."""

    def store(self, plan: IndexPlan[ArrayT], values: ArrayT | Array, /) -> bool:
        """Store values that `cast` has returned."""

    def is_convertible(self, values: ArrayT, conversion: Conversion, /) -> bool:
        """Tell whether every value has an addend."""

    def add(
        self, plan: IndexPlan[ArrayT], values: ArrayT | Array, conversion: Conversion | None, /
    ) -> bool:
        """Add the values' addends, in the dtype of those: the array's, or a wider of its kind."""

    def reduce(
        self,
        plan: IndexPlan[ArrayT],
        values: ArrayT | Array,
        conversion: Conversion | None,
        reduction: Reduction,
        include_self: bool,
        /,
    ) -> bool:
        """Reduce the addends into the slices of one axis, in steps like those of `add`.

        Without `include_self`, the selected slices first take the `identity`. A NaN or NaT wins min
        and max, and complex numbers are in NumPy's order. A mean is the sum, divided in float64 by
        the number of times that the slice is selected, plus `include_self`.
        """

    def first_outside(self, plan: IndexPlan[ArrayT], /) -> tuple[int, int, int] | None:
        """Return the first index that is out of range, with the caller's axis and its length."""

    def count_mask(self, mask: ArrayT, /) -> MaskCounts:
        """Count the true values, for ``plan.counts``."""

    def nonzero(self, a: ArrayT, flat: bool, stacked: bool, /) -> list[ArrayT] | ArrayT | None:
        """Return a row of indices for each axis, or one if `flat`; in one array if `stacked`."""

    def count_nonzero(self, a: ArrayT, axes: tuple[int, ...], /) -> ArrayT:
        """Count along `axes`, which stay in the result with length 1."""
