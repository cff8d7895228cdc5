"""Gathering and scattering by a plan."""

from typing import Any

import numpy as np

from fastlinalg import _cpu
from fastlinalg._containers import is_on_gpu
from fastlinalg._contract import Array, DType
from fastlinalg._contract.indexing import IndexPlan, Mode
from fastlinalg._cpu._passes import distinct
from fastlinalg._cuda import _array, _catalog, _layout, _transfer
from fastlinalg._cuda._array import DeviceArray, may_share_memory, readable, view
from fastlinalg._cuda._device import launch, on_device
from fastlinalg._cuda._interface import asarray, to_host
from fastlinalg._cuda._status import Status
from fastlinalg._cuda._transfer import Selection, Selector
from fastlinalg._cuda.indexing import _nonzero

Plan = IndexPlan[DeviceArray]


def cast(values: Any, dtype: DType) -> DeviceArray | Array:
    """Convert `values` as an assignment would. Those on the host stay there."""
    if not is_on_gpu(values):
        return np.asarray(values, dtype)
    array = asarray(values)
    return array if array.dtype == dtype else on_device(readable)(array, dtype)


def first_outside(plan: Plan) -> tuple[int, int, int] | None:
    """Look on the host, since this is only for an error's message."""
    on_host: Any = plan.with_indices(tuple(map(to_host, plan.indices)), plan.index_shape)
    return _cpu.indexing.first_outside(on_host)


def _selection(plan: Plan, target: DeviceArray | None) -> Selection:
    """Lay out a plan, with indices that writing to `target` cannot change."""
    array = plan.view
    own = [stride for axis, stride in enumerate(array.strides) if axis not in plan.axes]
    indexed = tuple([array.strides[axis] for axis in plan.axes])
    before, after = tuple(own[: plan.position]), tuple(own[plan.position :])

    def selector(a: DeviceArray | Array, length: int, stride: int) -> Selector:
        a = readable(a, _array.UINT64) if a.dtype.kind == "u" else _array.as_integers(a)
        a = a.copy() if may_share_memory(a, target) else a
        return Selector(view(a, a.shape + (1,) * len(after), a.strides + after), length, stride)

    if plan.mask is None:
        start, pairs = 0, zip(plan.indices, plan.axes, strict=True)
        selectors = [selector(a, array.shape[axis], array.strides[axis]) for a, axis in pairs]
    else:
        # The mask becomes one array of offsets, counted from its lowest address so that none is
        # negative, in a unit that keeps the alignment in view.
        unit = _layout.alignment(*indexed)
        steps = tuple([stride // unit for stride in indexed])
        lowest = _layout.extent(plan.mask.shape, steps, 1)[0]
        offsets = _nonzero.offsets(plan.counts, steps, -lowest)
        start, selectors = lowest * unit, [selector(offsets, 2**62, unit)]
    array = view(array, plan.shape, before + (0,) * len(plan.index_shape) + after, start)
    return Selection(array, selectors, min(map(abs, indexed), default=0))


def _checked(plan: Plan, selection: Selection) -> Status | None:
    """Check the indices before anything is written. Return the flag, if there are any to check."""
    if not plan.indices or 0 in plan.index_shape:
        return None
    has_failed = Status()
    for selector in selection.selectors:
        a = distinct(selector.indices)
        job = {"walk": a.shape, "indices": selector.fields(a), "has_failed": has_failed}
        launch(_catalog.CHECK_INDICES, (), a.size, **job)
    return has_failed


def _is_set(flag: Status | None) -> bool:
    return flag is not None and any(flag.read())


@on_device
def gather(plan: Plan, mode: Mode, out: DeviceArray | None, keep_order: bool) -> DeviceArray | None:
    """Return the selected slices: in `out`, or else in C order."""
    selection = _selection(plan, out)
    dtype = selection.array.dtype
    is_direct = out is not None and out.dtype == dtype and not may_share_memory(out, plan.view)
    result = out if out is not None and is_direct else _array.empty(plan.shape, dtype)
    has_failed, checks_first = None, is_direct or not result.size
    if plan.indices and mode == "raise":
        has_failed = _checked(plan, selection) if checks_first else Status()
    is_checked = checks_first and has_failed is not None
    _transfer.run(_catalog.GATHER, selection, result, has_failed, is_checked, mode)
    if _is_set(has_failed):
        return None
    if out is not None and not is_direct:
        _array.copy_into(out, result)
    return result


class Scatter:
    """Kernels that write to the slices of one plan, none of which does if an index is bad."""

    def __init__(self, plan: Plan) -> None:
        self._target, self.selection = plan.view, _selection(plan, plan.view)
        self.has_failed = _checked(plan, self.selection)

    def apart(self, values: DeviceArray | Array) -> DeviceArray | Array:
        """Return values that no write changes."""
        return values.copy() if may_share_memory(values, self._target) else values

    def run(self, kernel: _catalog.Kernel, values: DeviceArray | Array, **fields: Any) -> None:
        """Write values that lie apart."""
        if isinstance(values, DeviceArray):
            values = values if kernel is _catalog.STORE else readable(values)
        # A scalar travels with the launch, if each item of the kernel is whole copies of it.
        elif (
            "conversion" in fields
            or values.ndim
            or values.dtype.kind not in "biuf"
            or not _array.is_aligned(self._target, self._target.itemsize)
        ):
            values = readable(values)
        is_checked = self.has_failed is not None
        _transfer.run(kernel, self.selection, values, self.has_failed, is_checked, **fields)

    def finish(self) -> bool:
        """Return whether the indices were good."""
        return not _is_set(self.has_failed)


@on_device
def store(plan: Plan, values: DeviceArray | Array) -> bool:
    """Store `values`, which have the array's dtype, in the selected slices."""
    scatter = Scatter(plan)
    scatter.run(_catalog.STORE, scatter.apart(values))
    return scatter.finish()
