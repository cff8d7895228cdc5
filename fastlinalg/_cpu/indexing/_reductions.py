"""Reducing by a plan: identities are stored, values reduced, and sums divided by their counts."""

import math

import numpy as np

from fastlinalg._contract import Array
from fastlinalg._contract.indexing import Conversion, IndexPlan, Reduction, identity
from fastlinalg._cpu import _limits, _passes
from fastlinalg._cpu.indexing import _by_numpy, _drivers
from fastlinalg._cpu.indexing._sums import converted_once
from fastlinalg._cpu.indexing._transfer import first_outside

_SLICES_PER_INDEX = 16  # from here, sorting the indices beats a counter for each slice
_MARKED_BYTES = 1 << 16  # the least of stores that marking the slices first could save


def reduce(
    plan: IndexPlan[Array],
    values: Array,
    conversion: Conversion | None,
    reduction: Reduction,
    include_self: bool,
) -> bool:
    """Reduce `values`, or their addends, into the selected slices."""
    if conversion is None and not _drivers.is_number(values.dtype):
        return not first_outside(plan) and _by_numpy.reduce(plan, values, reduction, include_self)
    action: str = "sum" if reduction == "mean" else reduction
    steps = [(action, plan, *converted_once(plan, values, conversion))]
    named: IndexPlan[Array] | None = plan
    if reduction == "mean" and 0 not in plan.shape:
        if (counted := _counted(plan)) is None:
            return False
        named, counts = counted
        counts += include_self
        after = plan.view.ndim - 1 - plan.axes[0]
        steps.append(("divide", named, counts.reshape(-1, *[1] * after), None))
    elif not include_self and _repays_marking(plan):
        named = _marked(plan)
    if named is None:
        return False
    if not include_self:
        steps.insert(0, ("store", named, identity(reduction, plan.view.dtype), None))
    return _drivers.update(steps)


def _length(plan: IndexPlan[Array]) -> int:
    return plan.view.shape[plan.axes[0]]  # type: ignore[no-any-return]


def _zeros(plan: IndexPlan[Array], dtype: type) -> IndexPlan[Array]:
    """Return the same selection from a vector of zeros, with an item for each slice."""
    _limits.check_size((_length(plan),), dtype)
    return plan.of_vector(np.zeros(_length(plan), dtype))


def _selecting(plan: IndexPlan[Array], key: Array) -> IndexPlan[Array]:
    """Return the plan of a vector of indices, or a mask, along the same axis."""
    if key.dtype == bool:
        return plan.with_mask(key, _drivers.count_mask(key))
    return plan.with_indices((key,), key.shape)


def _repays_marking(plan: IndexPlan[Array]) -> bool:
    """Tell whether slices are named so often that each should be stored once."""
    count, size = math.prod(plan.index_shape), math.prod(plan.shape)
    return count > 2 * _length(plan) and size * plan.view.itemsize > _MARKED_BYTES


def _marked(plan: IndexPlan[Array]) -> IndexPlan[Array] | None:
    """Return the plan of the distinct slices that are named, or None if an index is bad."""
    marks = _zeros(plan, bool)
    return _selecting(plan, marks.view) if _drivers.mark(marks) else None


def _counted(plan: IndexPlan[Array]) -> tuple[IndexPlan[Array], Array] | None:
    """Return the same, and how often each is named, as float64."""
    if plan.mask is not None:
        return plan, np.ones(1)
    if math.prod(plan.index_shape) * _SLICES_PER_INDEX <= _length(plan):
        if first_outside(plan):
            return None
        named, times = np.unique_counts(plan.indices[0].astype(np.intp) % _length(plan))
        return _selecting(plan, named), times.astype(np.float64)
    counters = _zeros(plan, float)
    if not _drivers.add(counters, np.array(1.0), None):
        return None
    counts, is_named, total = counters.view, np.empty(_length(plan), bool), 0
    for slab, marks in _passes.slabs(counts, is_named):  # compacts the counts in place
        nonzero = _selecting(plan.of_vector(slab), np.not_equal(slab, 0, out=marks))
        if (kept := _drivers.gather_new(nonzero, "raise", False)) is None:
            return None
        counts[total : (total := total + len(kept))] = kept
    return _selecting(plan, is_named), counts[:total]
