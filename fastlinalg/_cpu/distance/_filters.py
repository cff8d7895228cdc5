"""What a search filters with: a shortcut, single precision or a scale, or several of them."""

import functools

import numpy as np

from fastlinalg._contract import Array
from fastlinalg._contract.distance import Steps
from fastlinalg._cpu import _passes
from fastlinalg._cpu.distance import _native
from fastlinalg._cpu.distance._native import Plan, Recipe
from fastlinalg._cpu.distance._planner import plan_paired
from fastlinalg._cpu.distance._shortcuts import Shortcut, sample_pairs, shortcut_for

_FLOAT32 = np.dtype(np.float32)


@functools.lru_cache(maxsize=64)
def _unweighted_in_float32(steps: Steps, columns: int) -> Recipe:
    return Recipe(_FLOAT32, columns, steps, columns)


def _in_float32(recipe: Recipe) -> Recipe:
    if recipe.weights is None:
        return _unweighted_in_float32(recipe.steps, recipe.columns)
    return Recipe(_FLOAT32, recipe.width, recipe.steps, 1, recipe.weights.astype(_FLOAT32))


@np.errstate(all="ignore")
def _rounded(recipe: Recipe, x: Array) -> tuple[Array, float]:
    """Return ready rows in float32, and for a norm the farthest that this moves one."""
    x, _ = _native.ready(recipe, x, None, False)
    rounded, steps = x.astype(_FLOAT32), recipe.steps
    if steps.combine == "HALF":  # whose margin is absolute, and ample
        return rounded, 0
    norm = Recipe(recipe.dtype, recipe.width, steps._replace(root=steps.p), 1, recipe.weights)
    moves = np.empty(x.shape[:-1])
    _native.paired(norm, plan_paired(norm, x, rounded), x, rounded, moves)
    moves[np.isnan(moves) & (np.isinf(rounded) & np.isfinite(x)).any(-1)] = np.inf
    return rounded, float(np.fmax.reduce(moves, None, initial=0))


def filter_for(recipe: Recipe, plan: Plan, x: Array, y: Array | None) -> Shortcut | None:
    """Return the plan's filter for these rows, or None if that is the metric itself."""
    if not (plan.shortcut or plan.narrows or plan.exponent):
        return None
    if plan.shortcut == "whitening":
        return shortcut_for(recipe, plan, x, y, searching=True)
    searched, own, narrow, rounding = x if y is None else y, recipe, None, 0.0
    if plan.narrows:
        own = narrow = _in_float32(recipe)
        if not np.can_cast(x.dtype, _FLOAT32):
            x, rounding = _rounded(recipe, x)
    scale = 2.0**-plan.exponent
    if plan.exponent:
        try:
            with np.errstate(all="ignore", over="raise"):
                x = _passes.scaled(x, scale)
                searched = x if y is None else _passes.scaled(y, scale)
        except FloatingPointError:  # an outlier would hide how near its neighbours are
            return None
    shortcut = None
    if plan.shortcut:
        a, b = sample_pairs(x, searched)
        shortcut = shortcut_for(own, plan, *_native.ready(own, a, b, False), searching=True)
    if not (shortcut or narrow or plan.exponent):
        return None
    shortcut = shortcut or Shortcut(own, x, searched)
    return shortcut._replace(x=x, y=searched, narrow=narrow, rounding=rounding, scale=scale)
