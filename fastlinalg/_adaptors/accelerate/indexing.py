"""Reading and updating by index, and `nonzero`."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastlinalg import _cpu, indexing
from fastlinalg._adaptors.accelerate._dispatch import Results
from fastlinalg._adaptors.accelerate.table import Rule, operator, require
from fastlinalg._contract import Array, Shape
from fastlinalg._contract.indexing import IndexPlan
from fastlinalg._cpu.indexing import _drivers
from fastlinalg.indexing._keys import checked_axis, plan_axes, plan_key

_INT64 = np.dtype(np.int64)
_ALL = slice(None)
_REDUCTIONS: dict[str, Any] = {
    "sum": "sum",
    "prod": "prod",
    "mean": "mean",
    "amax": "max",
    "amin": "min",
}
_MANY = 120_000  # elements moved
_MANY_TESTED = 8000  # elements of a mask
_FRESH_BYTES = 32 << 20  # from which malloc maps new pages for a result, and ours are huge ones


def _moved(a: Tensor, axis: int, index: Tensor) -> int:
    """Return the elements that a vector selects along an axis, or 0 if `index` repeats none."""
    if index.ndim == 1:
        return int(index.numel() * a.numel() // (a.shape[axis] or 1))
    strides = index.stride()
    return int(index.numel()) if strides.count(0) + index.shape.count(1) >= len(strides) - 1 else 0


def _along(pays: Callable[[Tensor, int, int, int], bool], text: str) -> Rule:
    """Judge many elements by their number, and by the lengths before and after the axis."""

    def test(a: Tensor, axis: int, index: Tensor, *others: Any, **options: Any) -> bool:
        if (moved := _moved(a, axis, index)) < _MANY:
            return False
        shape = a.shape
        return pays(a, moved, math.prod(shape[:axis]), math.prod(shape[axis:][1:]))

    return Rule(test, f"From {_MANY:,} elements, {text}")


def _reading_pays(a: Tensor, moved: int, before: int, after: int) -> bool:
    return (before > 1 and after <= 256) or moved * a.itemsize >= _FRESH_BYTES


def _gathering_pays(a: Tensor, moved: int, before: int, after: int) -> bool:
    return _reading_pays(a, moved, before if after > 1 else 1, after)


def _summing_pays(a: Tensor, moved: int, before: int, after: int) -> bool:
    return 2 <= after <= (32 if moved < 10 * _MANY else 128 if moved < 100 * _MANY else 512)


def _selects_many(a: Tensor, indices: list[Tensor | None], *others: Any) -> bool:
    count, length = 0, a.numel()
    for axis, index in enumerate(indices):
        if index is not None:
            if index.dtype is torch.bool:
                return bool(index.numel() >= _MANY_TESTED)
            count, length = max(count, index.numel()), length // (a.shape[axis] or 1)
    return bool(count * (length + 6) >= 2 * _MANY)


_KEYS = Rule(
    _selects_many,
    f"From about {2 * _MANY:,} elements or 35,000 indices, or a mask of {_MANY_TESTED:,}",
)
_MASKS = Rule(
    lambda *tensors: tensors[-1].numel() >= _MANY_TESTED,
    f"From {_MANY_TESTED:,} elements",
    _MANY_TESTED,
)
_FRESH = f"along any axis from {_FRESH_BYTES >> 20} MB"
_READS = _along(_reading_pays, f"along any axis but the first; {_FRESH}")
_GATHERS = _along(_gathering_pays, f"along any axis but the first and the last; {_FRESH}")
_SUMS = _along(
    _summing_pays, "with 2 to 32 after the axis; up to 128 from 10 times as many, 512 from 100"
)
_STORES = _along(lambda a, moved, before, after: after > 1, "along any axis but the last")


def _vector(index: Array, least_size: int = 4) -> Array:
    """Return the index of an operator that works along an axis, and takes none below 0."""
    require(index.ndim == 1 and index.dtype.kind == "i" and index.itemsize >= least_size)
    require(index.min() >= 0)
    return index


def _with_length(shape: Shape, axis: int, length: int) -> Shape:
    return (*shape[:axis], length, *shape[axis + 1 :])


def _unexpanded(a: Array, axis: int, index: Array) -> Array:
    """Return the vector that `index` repeats through all the other axes of `a`."""
    axis = checked_axis(axis, a.ndim)
    require(index.shape == _with_length(a.shape, axis, index.shape[axis]))
    others = (k for k in range(a.ndim) if k != axis)
    require(all(index.strides[k] == 0 or index.shape[k] == 1 for k in others))
    return index[(0,) * axis + (_ALL,) + (0,) * (a.ndim - axis - 1)]


def _key(indices: list[Array | None]) -> tuple[Any, ...]:
    arrays = [x for x in indices if x is not None]
    require(arrays and all(x.ndim and x.dtype.name in ("bool", "int32", "int64") for x in arrays))
    return tuple([_ALL if x is None else x for x in indices])


def _is_in_c_order(a: Array, skipped: Shape = ()) -> bool:
    """Tell whether the strides fall. PyTorch lays the result of a key out as its operands lie."""
    axes = [k for k in range(a.ndim) if a.strides[k] and k not in skipped]
    return all(a.strides[j] >= a.strides[k] * a.shape[k] for j, k in itertools.pairwise(axes))


def _gather(results: Results, plan: IndexPlan[Array]) -> None:
    out = results.new(plan.shape, plan.view.dtype)
    if plan.mask is None or out.shape != (0,):  # other empty results have strides of their own
        require(out.size and _drivers.gather(plan, out, "raise", True))


def _target(results: Results, a: Array) -> Array:
    """Return the array to update: `a` itself if the form is in place, or else a copy."""
    target = results.like(a)
    if target is not a:
        _drivers.gather(_drivers.whole(a), target, "raise", True)
    return target


def _check_source(a: Array, axis: int, index: Array, source: Array) -> None:
    shape = _with_length(a.shape, checked_axis(axis, a.ndim), len(index))
    require(source.dtype == a.dtype and source.shape == shape)


@operator("index_select index_select.out", "index_select nn.functional.embedding", _READS)
def index_select(results: Results, a: Array, axis: int, index: Array) -> None:
    """Take slices along an axis."""
    _gather(results, plan_axes(a, _vector(index), (checked_axis(axis, a.ndim),)))


@operator("gather gather.out", "gather", _GATHERS)
def gather(
    results: Results, a: Array, axis: int, index: Array, *, sparse_grad: bool = False
) -> None:
    """Gather by an index that is expanded from a vector."""
    index_select(results, a, axis, _unexpanded(a, axis, index))


@operator("index.Tensor index.Tensor_out", "Tensor.__getitem__", _KEYS)
def index(results: Results, a: Array, indices: list[Array | None]) -> None:
    """Do ``a[indices]``."""
    plan = plan_key(_cpu, a, _key(indices))
    require(_is_in_c_order(a, plan.axes) and all(map(_is_in_c_order, plan.indices)))
    _gather(results, plan)


@operator("masked_select masked_select.out", "masked_select", _MASKS)
def masked_select(results: Results, a: Array, mask: Array) -> None:
    """Take the elements where a mask is true. The two broadcast."""
    require(mask.dtype.kind == "b" and (a.ndim or mask.ndim))
    if a.shape != mask.shape:
        shape = np.broadcast_shapes(a.shape, mask.shape)
        a, mask = np.broadcast_to(a, shape), np.broadcast_to(mask, shape)
    _gather(results, plan_key(_cpu, a, mask))


@operator("nonzero nonzero.out", "nonzero argwhere where", _MASKS)
def nonzero(results: Results, a: Array) -> None:
    """List the coordinates of what is not zero, in a matrix that lies by columns."""
    require(a.ndim)
    counts = _cpu.indexing.count_mask(a, selects=False)
    out = results.new((counts.total, a.ndim), _INT64, strides=(1, counts.total))
    require(out.flags.f_contiguous and _drivers.write_nonzero(a, counts, a.shape, list(out.T)))


@operator("_index_put_impl_", "Tensor.__setitem__ index_put", _KEYS)
def index_put(
    results: Results,
    a: Array,
    indices: list[Array | None],
    values: Array,
    accumulate: bool = False,
    unsafe: bool = False,
) -> None:
    """Do ``a[indices] = values``, or add them."""
    plan = plan_key(_cpu, results.like(a), _key(indices))
    require(values.dtype == a.dtype and not (accumulate and a.dtype.kind == "b"))
    if values.shape != plan.shape:
        values = np.broadcast_to(values, plan.shape)
    with np.errstate(all="ignore"):
        kernels = _cpu.indexing
        require(kernels.add(plan, values, None) if accumulate else kernels.store(plan, values))


@operator("index_add index_add.out index_add_", "index_add", _SUMS)
def index_add(
    results: Results, a: Array, axis: int, index: Array, source: Array, *, alpha: complex = 1
) -> None:
    """Add slices along an axis."""
    _check_source(a, axis, _vector(index), source)
    require(a.dtype.kind != "b")
    if type(alpha) is not int or alpha != 1:
        require(a.dtype.kind == "f" and _holds(a, alpha))
    with np.errstate(all="ignore"):
        indexing.index_add(_target(results, a), index, source, axis, alpha=alpha)


@operator("scatter_add scatter_add.out scatter_add_", "scatter_add", _SUMS)
def scatter_add(results: Results, a: Array, axis: int, index: Array, source: Array) -> None:
    """Add by an index that is expanded from a vector."""
    index_add(results, a, axis, _unexpanded(a, axis, index), source)


def _reduce(
    results: Results, a: Array, axis: int, index: Array, source: Array, how: str, include_self: bool
) -> None:
    _check_source(a, axis, _vector(index), source)
    require(how in _REDUCTIONS and a.dtype.kind in ("f" if how == "mean" else "fiu"))
    with np.errstate(all="ignore"):
        target = _target(results, a)
        indexing.index_reduce(
            target, index, source, _REDUCTIONS[how], axis, include_self=include_self
        )


@operator("index_reduce index_reduce.out index_reduce_", "Tensor.index_reduce", _SUMS)
def index_reduce(
    results: Results,
    a: Array,
    axis: int,
    index: Array,
    source: Array,
    how: str,
    *,
    include_self: bool = True,
) -> None:
    """Reduce slices along an axis, by anything but their sum."""
    require(how != "sum")
    _reduce(results, a, axis, index, source, how, include_self)


@operator("scatter_reduce.two scatter_reduce.two_out scatter_reduce_.two", "scatter_reduce", _SUMS)
def scatter_reduce(
    results: Results,
    a: Array,
    axis: int,
    index: Array,
    source: Array,
    how: str,
    *,
    include_self: bool = True,
) -> None:
    """Reduce by an index that is expanded from a vector."""
    _reduce(results, a, axis, _unexpanded(a, axis, index), source, how, include_self)


@operator("index_copy index_copy.out index_copy_", "index_copy", _STORES)
def index_copy(results: Results, a: Array, axis: int, index: Array, source: Array) -> None:
    """Store slices along an axis."""
    _check_source(a, axis, _vector(index, 8), source)
    indexing.index_copy(_target(results, a), index, source, axis)


def _holds(a: Array, value: complex) -> bool:
    """Tell whether a scalar converts to the type of `a` plainly, with no error of PyTorch's."""
    if a.dtype.kind in "fc":
        return (
            type(value) in (int, float) and not float(np.finfo(a.dtype).max) < abs(value) < np.inf
        )
    if a.dtype.kind == "b":
        return type(value) is bool
    return type(value) is int and np.iinfo(a.dtype).min <= value <= np.iinfo(a.dtype).max


@operator("index_fill_.int_Scalar", "index_fill", _STORES)
def index_fill(results: Results, a: Array, axis: int, index: Array, value: complex) -> None:
    """Set slices along an axis to a number."""
    require(index.ndim == 1 and index.dtype == _INT64 and _holds(a, value))
    with np.errstate(all="ignore"):
        indexing.index_fill(results.like(a), index, value, axis)


@operator("scatter.value scatter.value_out scatter_.value", "scatter", _STORES)
def scatter_value(results: Results, a: Array, axis: int, index: Array, value: complex) -> None:
    """Store a number by an index that is expanded from a vector."""
    index = _vector(_unexpanded(a, axis, index))
    require(_holds(a, value))
    with np.errstate(all="ignore"):
        indexing.index_fill(_target(results, a), index, value, axis)


@operator("scatter.src scatter.src_out scatter_.src", "scatter", _STORES)
def scatter(results: Results, a: Array, axis: int, index: Array, source: Array) -> None:
    """Store by an index that is expanded from a vector."""
    index_copy(results, a, axis, _unexpanded(a, axis, index), source)
