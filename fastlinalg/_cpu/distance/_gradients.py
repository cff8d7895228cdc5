"""Running the plans for gradients."""

from typing import NamedTuple

import numpy as np

from fastlinalg import _cpu, _progress
from fastlinalg._contract import Array, Shape
from fastlinalg._contract.distance import Metric
from fastlinalg._cpu import _passes
from fastlinalg._cpu.distance import _native, _pairs, _rows
from fastlinalg._cpu.distance._native import Recipe
from fastlinalg._cpu.distance._planner import GradientPlan, plan_gradients, plan_paired
from fastlinalg._cpu.distance._recipes import recipe_for


class Side(NamedTuple):
    """The rows whose gradient is wanted, and all that it depends on."""

    x: Array
    y: Array | None  # their partners
    given: Array  # x before its transform
    grad: Array
    is_paired: bool


def _mutual_parts(
    recipe: Recipe, plan: GradientPlan, side: Side, dist: Array | None
) -> list[Array]:
    """Return, for each set, parts (..., parts, rows, columns) that add up to its gradient."""
    (*batch, m, width), (across, down) = side.x.shape, plan.parts
    if side.y is None:
        both = _cpu.empty((*batch, across + down, m, width), recipe.dtype)
        x_parts, y_parts = both[..., :across, :, :], both[..., across:, :, :]
    else:
        x_parts = _cpu.empty((*batch, across, m, width), recipe.dtype)
        y_parts = _cpu.empty((*batch, down, side.y.shape[-2], width), recipe.dtype)
    _native.mutual_gradient(recipe, side, dist, x_parts, y_parts)
    return [both] if side.y is None else [x_parts, y_parts]


def _one_side(recipe: Recipe, side: Side, dist: Array | None, out: Array, count: int) -> bool:
    """Write the gradient of one side from so many parts, and return whether it is finite."""
    if count == 1:
        return _native.gradient(recipe, side, dist, out[None])
    parts, width = _cpu.empty((count, *out.shape), out.dtype), out.shape[-1]
    _native.gradient(recipe, side, dist, parts)
    x, given, out = (a.reshape(-1, width) for a in (side.x, side.given, out))
    return _native.join_gradient(recipe, x, given, parts.reshape(count, -1, width), out)


def _scaled(x: Array, y: Array | None, factor: float) -> tuple[Array, Array | None] | None:
    """Return both sets times a power of two, unless that would change a digit."""
    try:
        with np.errstate(over="raise", under="raise", invalid="ignore"):
            return _passes.scaled(x, factor), None if y is None else _passes.scaled(y, factor)
    except FloatingPointError:
        return None


def _write(
    recipe: Recipe, plan: GradientPlan, given: Side, dist: Array | None, results: list[Array]
) -> None:
    """Write the gradient of each set, from rows that are not ready yet."""
    grad, is_paired = given.grad, given.is_paired
    x, y = _native.ready(recipe, given.x, given.y, False)
    if plan.exponent and (scaled := _scaled(x, y, 2.0**-plan.exponent)):
        (x, y), dist = scaled, None
    sides = [Side(x, y, given.x, grad, is_paired)]
    if y is not None and given.y is not None:
        sides.append(Side(y, x, given.y, grad if is_paired else grad.mT, is_paired))
    if dist is None and recipe.slope_needs_distance and plan.measures_first:
        dist = _cpu.empty(grad.shape, recipe.dtype)
        if is_paired:
            _native.paired(recipe, plan_paired(recipe, x, y), x, y, dist)
        else:
            _pairs.write_all_pairs(recipe, x, y, dist)

    if plan.method == "mutual":
        parts = zip(sides, _mutual_parts(recipe, plan, sides[0], dist), results, strict=True)
        finite = [_native.join_gradient(recipe, own.x, own.given, *rest) for own, *rest in parts]
    elif plan.method == "negated":
        finite = 2 * [_native.gradient(recipe, sides[0], dist, results[0][None], results[1])]
    else:
        dists = dist, dist if dist is None or y is None or is_paired else dist.mT
        work = zip(sides, dists, results, plan.parts, strict=False)
        finite = [_one_side(recipe, *each) for each in _progress.steps(work, len(sides))]
    for side, result, is_finite in zip(sides, results, finite, strict=True):
        if not is_finite:
            _native.recompute_gradient(recipe, side, result)


@np.errstate(all="ignore")
def _by_slabs(metric: Metric, slab: Shape, whole: Side, dist: Array | None) -> list[Array]:
    """Return the gradients. Those of a set that several slabs share are summed."""
    x, y, _, grad, is_paired = whole
    recipe, sets = recipe_for(metric, x, y), [x] if y is None else [x, y]
    results = [_cpu.empty(a.shape, metric.result_dtype) for a in sets]  # or a prompt MemoryError
    slabs = _rows.slabs(slab, grad.shape, x, y, is_paired)
    shared = [sum(a[keys[i]].size for keys in slabs) > a.size for i, a in enumerate(sets)]
    results = [np.zeros(a.shape, metric.dtype) if shared[i] else a for i, a in enumerate(results)]
    for *keys, box in _progress.steps(slabs, len(slabs)):
        side = Side(x[keys[0]], y if y is None else y[keys[1]], x, grad[box], is_paired)
        targets = [a[key] for a, key in zip(results, keys, strict=False)]
        parts = [
            a
            if a.dtype == metric.dtype and a.flags.c_contiguous and not shared[i]
            else np.empty(a.shape, metric.dtype)
            for i, a in enumerate(targets)
        ]
        plan = plan_gradients(recipe, side.x, side.y, is_paired)
        _write(recipe, plan, side, dist if dist is None else dist[box], parts)
        for target, part, is_shared in zip(targets, parts, shared, strict=True):
            if is_shared:
                target += part
            elif part is not target:
                target[...] = part
    return results


def gradients(
    metric: Metric, x: Array, y: Array | None, grad: Array, dist: Array | None, is_paired: bool
) -> tuple[Array, ...]:
    """Return the gradients with respect to x and, if there is one, y."""
    recipe, sets = recipe_for(metric, x, y), [x] if y is None else [x, y]
    side, dist = Side(x, y, x, grad, is_paired), dist if recipe.slope_needs_distance else None
    if recipe.steps.term == "DIFFERENT" or not (grad.size and x.shape[-1]):
        results = [_cpu.empty(a.shape, metric.result_dtype) for a in sets]
        for result in results:
            _passes.assign(result, 0)
    elif (plan := plan_gradients(recipe, x, y, is_paired)).slab:
        results = _by_slabs(metric, plan.slab, side, dist)
    else:
        results = [_cpu.empty(a.shape, metric.dtype) for a in sets]
        _write(recipe, plan, side, dist, results)
    return tuple(results)
