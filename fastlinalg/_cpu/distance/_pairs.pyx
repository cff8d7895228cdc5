# cython: wraparound=True
"""Running the plans for paired distances, all pairs and nearest neighbours."""

cimport numpy as cnp

from fastlinalg._cpu.distance cimport _native
from fastlinalg._cpu.distance._native cimport Plan, Recipe
from fastlinalg._cpu.distance._planner cimport plan_all_pairs, plan_paired

import numpy as np

from fastlinalg import _cpu, _progress
from fastlinalg._cpu import _passes
from fastlinalg._cpu.distance import _native, _rows
from fastlinalg._cpu.distance._filters import filter_for
from fastlinalg._cpu.distance._planner import plan_search
from fastlinalg._cpu.distance._recipes import recipe_for
from fastlinalg._cpu.distance._shortcuts import shortcut_for

cnp.import_array()


cdef enum:
    KEPT_RECIPES = 8
    KEPT_REALS = 1024  # in each array of a recipe that is kept

cdef dict recent_recipes = {}  # by the identity of their metric, which is kept with them


cpdef Recipe recipe_of(metric, cnp.ndarray x, cnp.ndarray y):
    """Do as `recipe_for` does, sooner for a metric that the front end has remembered."""
    cdef Py_ssize_t columns = x.shape[x.ndim - 1]
    are_bools = cnp.PyArray_ISBOOL(x) and (y is None or cnp.PyArray_ISBOOL(y))
    key = <size_t><void *>metric, columns, are_bools
    if (found := recent_recipes.get(key)) is not None:
        return (<tuple>found)[0]
    cdef Recipe recipe = recipe_for(metric, x, y)
    if all([a is None or a.size <= KEPT_REALS for a in (metric.weights, metric.form, metric.box)]):
        if len(recent_recipes) >= KEPT_RECIPES:
            recent_recipes.clear()
        recent_recipes[key] = recipe, metric
    return recipe


def paired(metric, x, y, out):
    """Write the distance from each row of x to its row of y."""
    recipe = recipe_of(metric, x, y)
    _native.paired(recipe, plan_paired(recipe, x, y), x, y, out)


def all_pairs(metric, x, y, out):
    """Write the distance from every row of x to every row of y."""
    if cnp.PyArray_SIZE(out):
        write_all_pairs(recipe_of(metric, x, y), x, y, out)


cpdef write_all_pairs(Recipe recipe, x, y, out):
    """Do the same for a recipe."""
    cdef Plan plan = plan_all_pairs(recipe, x, y)
    if plan.as_paired:
        if y is None:
            return _native.paired(recipe, plan, x[..., :1, :], x[..., 1:, :], out)
        return _native.paired(recipe, plan, x[..., None, :], y[..., None, :, :], out)
    if plan.swapped:
        x, y, out = y, x, out.mT
    if plan.segmented and _native.all_pairs_by_segments(recipe, plan, x, y, out):
        return
    if not plan.copies:
        return _native.all_pairs(recipe, plan, x, y, out, None)
    if plan.slab is None:
        return write_slab(recipe, plan, x, y, out)
    slabs = _rows.slabs(plan.slab, out.shape, x, y)
    for x_key, y_key, key in _progress.steps(slabs, len(slabs)):
        write_slab(recipe, plan, x[x_key], y if y is None else y[y_key], out[key])


cdef write_slab(Recipe recipe, Plan plan, x, y, out):
    x, y = _native.ready(recipe, x, y, plan.raw_y)
    shortcut = None if plan.shortcut is None else shortcut_for(recipe, plan, x, y)
    _native.all_pairs(recipe, plan, x, y, out, shortcut)


def search(reduce, recipe, x, y, distances, indices, k):
    """Run a reduction for `k` neighbours, or with 0 for any number, past all rows of y.

    It is called as `_native.nearest` is, on each slab's rows of its two arrays.
    """
    plan = plan_search(recipe, x, y, k)
    if plan.parts > 1:
        return search_in_parts(reduce, recipe, plan, x, y, distances, indices)
    if not plan.slab:
        return search_slab(reduce, recipe, plan, x, y, distances, indices, 0)
    pairs = distances.shape[:-1] + (() if y is None else y.shape[-2:-1])
    slabs = _rows.slabs(plan.slab, pairs, x, y)
    for x_key, y_key, box in _progress.steps(slabs, len(slabs)):
        a, b, own = x[x_key], y if y is None else y[y_key], box[:-1]
        search_slab(reduce, recipe, plan, a, b, distances[own], indices[own], box[-1].start)


cdef search_slab(reduce, Recipe recipe, Plan plan, x, y, distances, indices, first):
    if plan.copies:
        x, y = _native.ready(recipe, x, y, plan.raw_y)
    reduce(recipe, plan, x, y, distances, indices, first, filter_for(recipe, plan, x, y))


cdef search_in_parts(reduce, Recipe recipe, Plan plan, x, y, distances, indices):
    k, parts = distances.shape[-1], plan.parts
    shortest, longer = divmod((x if y is None else y).shape[-2], parts)
    each = min(k, shortest + (longer > 0))
    found = _cpu.empty((*distances.shape[:-1], parts * each), distances.dtype)
    where = _cpu.empty(found.shape, indices.dtype)
    search_slab(reduce, recipe, plan, x, y, found, where, 0)
    if each > shortest:
        unfilled = np.arange(longer + 1, parts + 1) * each - 1
        found, where = np.delete(found, unfilled, -1), np.delete(where, unfilled, -1)
    for values, rows, best, best_rows in _passes.slabs(found, where, distances, indices, core=1):
        order = values.argsort(kind="stable")[..., :k]
        order += np.arange(0, values.size, values.shape[-1]).reshape(*values.shape[:-1], 1)
        best[...], best_rows[...] = values.take(order), rows.take(order)
