"""Sums and the other reductions by a plan. Their steps are atomic, in any order."""

import numpy as np

from fastlinalg._contract import Array, DType
from fastlinalg._contract.indexing import Conversion, Reduction, identity
from fastlinalg._cpu._passes import distinct
from fastlinalg._cuda import _array, _catalog, _transfer
from fastlinalg._cuda._array import UINT64, DeviceArray, readable, view
from fastlinalg._cuda._device import launch, on_device
from fastlinalg._cuda._status import Status
from fastlinalg._cuda.indexing import _nonzero
from fastlinalg._cuda.indexing._slices import Plan, Scatter

_ANY_MAGNITUDE = 2**64 - 1


def _require_numbers(*dtypes: DType) -> None:
    for dtype in dtypes:
        if dtype.char not in _array.NUMBERS:
            raise NotImplementedError(f"reducing arrays of dtype {dtype} has no GPU kernel")


def _conversion_fields(conversion: Conversion, values: DeviceArray | Array) -> dict[str, object]:
    held = np.iinfo(conversion.dtype) if conversion.saturates else None
    return {
        "source": values.dtype,
        "to": conversion.dtype,
        "divisor": conversion.divisor,
        "multiplier": conversion.multiplier,
        "largest": [min(conversion.largest, n) for n in (conversion.highest, -conversion.lowest)],
        "saturated": [held.max, -held.min] if held else [_ANY_MAGNITUDE] * 2,
        "real": conversion.factor.real,
        "imaginary": conversion.factor.imag,
    }


@on_device
def is_convertible(values: DeviceArray, conversion: Conversion) -> bool:
    """Tell whether every value has an addend."""
    _require_numbers(conversion.dtype, values.dtype)
    a, has_failed = readable(distinct(values)), Status()
    job = {"walk": a.shape, "values": a, "conversion": _conversion_fields(conversion, a)}
    launch(_catalog.CHECK_VALUES, (), a.size, **job, has_failed=has_failed)
    return not any(has_failed.read())


def _step(
    scatter: Scatter, values: DeviceArray | Array, conversion: Conversion | None, step: Reduction
) -> None:
    dtype = scatter.selection.array.dtype
    is_sum = step in ("sum", "mean")
    has_own_kernel = dtype.itemsize >= 4 if is_sum else dtype.char in "fd"
    if conversion is None and (values.dtype != dtype or not has_own_kernel):
        conversion = Conversion(values.dtype, divisor=int(dtype.kind in "biu"))
    if is_sum and (conversion is None or conversion.only_scales(values.dtype, dtype)):
        scatter.run(_catalog.ADD, values, alpha=conversion.factor.real if conversion else 1)
    elif conversion is None:
        scatter.run(_catalog.REDUCE, values, step=step.upper())
    else:
        fields = {"type": dtype, "conversion": _conversion_fields(conversion, values)}
        if is_sum:
            scatter.run(_catalog.ADD_CONVERTED, values, **fields)
        else:
            scatter.run(_catalog.REDUCE_CONVERTED, values, **fields, step=step.upper())


def _divide_by_counts(scatter: Scatter, plan: Plan, include_self: bool) -> None:
    a, [axis], [selector] = plan.view, plan.axes, scatter.selection.selectors
    counts, indices = _array.zeros((a.shape[axis],), UINT64), selector.indices
    each_index = view(counts, indices.shape, (0,) * indices.ndim)
    selection = _transfer.Selection(each_index, [selector._replace(stride=counts.itemsize)], 0)
    _transfer.run(_catalog.ADD, selection, np.ones((), UINT64), scatter.has_failed, True, alpha=1)
    job = {"array": a, "counts": counts[(..., *[None] * (a.ndim - 1 - axis))], "type": a.dtype}
    launch(_catalog.DIVIDE_BY_COUNTS, (), a.size, walk=a.shape, **job, include_self=include_self)


@on_device
def reduce(
    plan: Plan,
    values: DeviceArray | Array,
    conversion: Conversion | None,
    reduction: Reduction,
    include_self: bool,
) -> bool:
    """Reduce `values`, or their addends, into the selected slices."""
    dtype = plan.view.dtype
    _require_numbers(dtype, values.dtype)
    if not plan.view.flags.aligned:
        raise NotImplementedError("reducing into an unaligned array has no GPU kernel")
    if dtype.kind == "c" and reduction not in ("sum", "mean"):
        raise NotImplementedError(f"the {reduction} of complex numbers has no GPU kernel")
    if reduction == "mean" and plan.mask is not None:  # it counts positions
        plan = plan.with_indices((_nonzero.offsets(plan.counts, (1,), 0),), plan.index_shape)
    scatter = Scatter(plan)
    values = scatter.apart(values)
    if not include_self:
        scatter.run(_catalog.STORE, identity(reduction, dtype))
    _step(scatter, values, conversion, reduction)
    if reduction == "mean" and 0 not in plan.shape:
        _divide_by_counts(scatter, plan, include_self)
    return scatter.finish()


def add(plan: Plan, values: DeviceArray | Array, conversion: Conversion | None) -> bool:
    """Add `values`, or their addends, to the selected slices."""
    return reduce(plan, values, conversion, "sum", True)
