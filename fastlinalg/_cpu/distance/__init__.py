"""Distances on the CPU. Throughout, ``y=None`` means the rows of x among themselves."""

from typing import TYPE_CHECKING

import numpy as np

from fastlinalg import _cpu
from fastlinalg._cpu import _runtime
from fastlinalg._cpu.distance import _native
from fastlinalg._cpu.distance._native import Recipe
from fastlinalg._cpu.distance._recipes import recipe_for
from fastlinalg._cpu.distance._shortcuts import shortcut_for
from fastlinalg._validate import Array

if TYPE_CHECKING:
    from fastlinalg.spatial._metrics import Metric

_MOST_ROWS_STREAMED = 2  # against so few rows, packing the others costs more than it saves
_QUERIES_PER_THREAD = 96  # with fewer, a search divides the rows searched instead
_ROWS_PER_NEIGHBOUR = 256  # in a part of the rows searched, so that its filter has time to tighten


def _readable(a: Array) -> Array:
    """Return the array in a dtype that the kernels can read."""
    dtype = a.dtype
    if dtype.char == "e":
        return a.astype(np.float32)
    return a if dtype.isnative else a.astype(dtype.newbyteorder())


def _ready(recipe: Recipe, a: Array) -> Array:
    """Return rows as tiles need them: the array itself if possible, or else the one copy."""
    a = _readable(a)
    if recipe.is_ready(a):
        return a
    out = _cpu.empty((*a.shape[:-1], recipe.width), recipe.dtype)
    _native.prepare(recipe, a, out)
    return out


def _both_ready(recipe: Recipe, x: Array, y: Array | None) -> tuple[Array, Array | None]:
    ready = _ready(recipe, x)
    return ready, None if y is None else ready if y is x else _ready(recipe, y)


def paired(metric: "Metric", x: Array, y: Array, out: Array) -> None:
    """Write the distance from each row of x to its row of y."""
    _native.paired(recipe_for(metric, x, y), _readable(x), _readable(y), out)


def all_pairs(metric: "Metric", x: Array, y: Array | None, out: Array) -> None:
    """Write the distance from every row of x to every row of y; condensed, if y is None."""
    if out.size == 0:
        return
    if y is None and x.shape[-2] == 2:
        paired(metric, x[..., :1, :], x[..., 1:, :], out)
    elif y is not None and min(x.shape[-2], y.shape[-2]) <= _MOST_ROWS_STREAMED:
        paired(metric, x[..., None, :], y[..., None, :, :], out)
    else:
        recipe = recipe_for(metric, x, y)
        x, y = _both_ready(recipe, x, y)
        _native.all_pairs(recipe, x, y, out, shortcut_for(recipe, x, y))


def nearest(metric: "Metric", x: Array, y: Array | None, distances: Array, indices: Array) -> None:
    """Write each row's nearest rows, as many as the results have columns. There is no batch."""
    (m, k), n = distances.shape, len(x if y is None else y)
    recipe = recipe_for(metric, x, y)
    tiled = m > _MOST_ROWS_STREAMED
    if tiled:
        x, y = _both_ready(recipe, x, y)
    else:
        x, y = _readable(x), None if y is None else _readable(y)
    shortcut = shortcut_for(recipe, x, y, searching=True) if tiled else None

    threads = _runtime.threads()
    segments = min(threads // -(-m // _QUERIES_PER_THREAD), n // (k * _ROWS_PER_NEIGHBOUR))
    if segments <= 1:
        _native.nearest(recipe, x, y, distances, indices, 1, tiled, shortcut)
        return
    found = _cpu.empty((m, segments * k), distances.dtype)
    where = _cpu.empty(found.shape, indices.dtype)
    _native.nearest(recipe, x, y, found, where, segments, tiled, shortcut)
    best = np.argsort(found, kind="stable")[:, :k]
    distances[...] = np.take_along_axis(found, best, axis=1)
    indices[...] = np.take_along_axis(where, best, axis=1)


def gradients(
    metric: "Metric", x: Array, y: Array | None, grad: Array, dist: Array | None, is_paired: bool
) -> tuple[Array, ...]:
    """Return the gradients with respect to x and, if there is one, y."""
    recipe = recipe_for(metric, x, y)
    results = tuple(_cpu.empty(a.shape, recipe.dtype) for a in (x, y) if a is not None)
    if recipe.term == "DIFFERENT" or grad.size == 0 or recipe.width == 0:
        for result in results:
            result.fill(0)
        return results

    grad = _readable(grad)
    dist = _readable(dist) if dist is not None and recipe.slope_needs_distance else None
    if dist is not None and recipe.term == "LARGEST" and dist.dtype != recipe.dtype:
        dist = None  # the largest coordinate is found by equality, which needs the same rounding
    if dist is None and recipe.slope_needs_distance and is_paired and y is not None:
        dist = _cpu.empty(grad.shape, recipe.dtype)
        paired(metric, x, y, dist)

    x_ready, y_ready = _both_ready(recipe, x, y)
    _native.gradient(recipe, x_ready, y_ready, _readable(x), grad, dist, results[0], is_paired)
    if y is not None and y_ready is not None:
        if not is_paired:
            grad, dist = grad.mT, None if dist is None else dist.mT
        _native.gradient(recipe, y_ready, x_ready, _readable(y), grad, dist, results[1], is_paired)
    return results


def to_square(condensed: Array, square: Array) -> None:
    """Write the symmetric matrix that a condensed array stands for."""
    _native.convert_form(np.ascontiguousarray(condensed), square, True)


def to_condensed(square: Array, condensed: Array) -> None:
    """Write the entries above the diagonal of a C-contiguous matrix."""
    _native.convert_form(condensed, square, False)


def is_symmetric(square: Array) -> bool:
    """Return whether a C-contiguous matrix equals its transpose."""
    dtype = square.dtype
    if dtype.kind in "iu" or (dtype.char in "fd" and dtype.isnative):
        return _native.is_symmetric(square, dtype.kind == "f")
    if dtype.kind == "b" and _native.is_symmetric(square, False):
        return True
    return bool((square == square.T).all())
