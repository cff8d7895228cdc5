"""The gradients of distances."""

import math
from typing import TYPE_CHECKING

import numpy as np

from fastlinalg._cuda import _catalog, _device, _layout
from fastlinalg._cuda._array import DeviceArray, empty, matrix_fields, pointer_of, readable, zeros
from fastlinalg._cuda._device import launch, on_device
from fastlinalg._cuda.distance._pairs import suits_tiles, write_all_pairs, write_row_pairs
from fastlinalg._cuda.distance._recipes import Recipe, ready, recipe_for, run_unit_rows

if TYPE_CHECKING:
    from fastlinalg.spatial._metrics import Metric

_DEPTH, _WIDE_TILE, _NARROW_TILE = 16, (64, 64), (128, 8)  # as in the kernel
_MOST_NARROW_COLUMNS = 24


def _gradient(
    recipe: Recipe,
    x: DeviceArray,
    y: DeviceArray,
    grad: DeviceArray,
    dist: DeviceArray | None,
    is_tiled: bool,
    is_condensed: bool = False,
) -> DeviceArray:
    """Return the gradient with respect to x.

    If `is_tiled`, `grad` and `dist` end in a matrix of pairs. Otherwise they end in an axis of
    length 1, and broadcast with x and y.
    """
    core = 2 if is_tiled else 0
    batch = grad.shape[:-2] if is_tiled else grad.shape[:-1] + x.shape[-1:]
    operands = [
        (0,) * len(batch)
        if a is None
        else _layout.broadcast_strides(a.shape[: a.ndim - core], a.strides[: a.ndim - core], batch)
        for a in (x, y, grad, dist)
    ]
    own = (1,) * (len(batch) + core - x.ndim) + x.shape[: x.ndim - core]
    shared = tuple(length // own_length for length, own_length in zip(batch, own, strict=True))

    m, n, columns = x.shape[-2] if is_tiled else 0, y.shape[-2] if is_tiled else 0, x.shape[-1]
    if is_tiled:
        is_narrow = columns <= _MOST_NARROW_COLUMNS
        kernel, choices = _catalog.ALL_PAIRS_GRADIENT, (*recipe.choices, is_narrow)
        tile_rows, tile_columns = _NARROW_TILE if is_narrow else _WIDE_TILE
        tiles = -(-m // tile_rows) * -(-columns // tile_columns)
        threads = math.prod(own) * tiles * kernel.threads
        steps = math.prod(shared) * -(-n // _DEPTH)
    else:
        kernel, choices = _catalog.ROW_PAIRS_GRADIENT, recipe.choices  # type: ignore[assignment]
        threads, steps = x.size, math.prod(shared)
    # One thread adds up the parts of an element, so there must not be too many of them either.
    wanted_parts = min(_device.current().busy_threads // threads, math.isqrt(4 * steps))
    steps_per_part = -(-steps // max(wanted_parts, 1))
    parts = -(-steps // steps_per_part)

    result = empty(x.shape, recipe.dtype)
    partial = result if parts == 1 else empty((parts, *x.shape), recipe.dtype)
    matrices = [matrix_fields(a) if is_tiled else (pointer_of(a), 0, 0) for a in (x, y, grad, dist)]
    factor = 2.0 if recipe.term == "SQUARE" and not recipe.is_cosine else 1.0
    launch(
        *(kernel, choices, threads * parts, partial.ptr),
        *(field for matrix in matrices for field in matrix),
        *(m, n, columns, is_condensed, recipe.p, factor, parts, steps_per_part),
        *(_layout.walk(own, *operands), _layout.walk(shared, *operands)),
    )
    if parts > 1 or recipe.weights is not None:
        launch(
            *(_catalog.SUM_PARTS, recipe.choices[:1], x.size, result.ptr, partial.ptr),
            *(pointer_of(recipe.weights), recipe.term == "LARGEST", x.size, parts, columns),
        )
    return result


def _gradients(
    recipe: Recipe,
    x: DeviceArray,
    y: DeviceArray | None,
    grad: DeviceArray,
    dist: DeviceArray | None,
    is_paired: bool,
) -> list[DeviceArray]:
    def over_pairs(key: object) -> tuple[DeviceArray, DeviceArray | None]:
        return grad[key], None if dist is None else dist[key]

    if y is None:
        return [_gradient(recipe, x, x, *over_pairs(np.s_[..., None, :]), True, True)]
    if not is_paired and suits_tiles(x.shape[-2], y.shape[-2]):
        return [
            _gradient(recipe, x, y, grad, dist, True),
            _gradient(recipe, y, x, grad.mT, None if dist is None else dist.mT, True),
        ]
    a, b = (x, y) if is_paired else (x[..., None, :], y[..., None, :, :])
    return [
        _gradient(recipe, a, b, *over_pairs(np.s_[..., None]), False).reshape(x.shape),
        _gradient(recipe, b, a, *over_pairs(np.s_[..., None]), False).reshape(y.shape),
    ]


@on_device
def gradients(
    metric: "Metric",
    x: DeviceArray,
    y: DeviceArray | None,
    grad: DeviceArray,
    dist: DeviceArray | None,
    is_paired: bool,
) -> tuple[DeviceArray, ...]:
    """Return the gradients with respect to x and, if there is one, y."""
    recipe = recipe_for(metric, x.shape[-1])
    given = [x] if y is None else [x, y]
    if recipe.term == "DIFFERENT" or grad.size == 0 or x.shape[-1] == 0:
        return tuple(zeros(a.shape, recipe.dtype) for a in given)

    given = [readable(a, recipe.dtype) for a in given]
    x, y = ready(recipe, given[0]), None if y is None else ready(recipe, given[1])
    if recipe.root == 1 and recipe.term in ("ABS", "SQUARE"):
        dist = None
    # The largest coordinate is found by equality, which needs the same rounding.
    elif dist is None or (recipe.term == "LARGEST" and dist.dtype != recipe.dtype):
        dist = empty(grad.shape, recipe.dtype)
        if is_paired and y is not None:
            write_row_pairs(recipe, x[..., None, :], y[..., None, :], dist)
        else:
            write_all_pairs(recipe, x, y, dist)
    else:
        dist = readable(dist, recipe.dtype)

    results = _gradients(recipe, x, y, readable(grad, recipe.dtype), dist, is_paired)
    if recipe.is_cosine:
        for a, result in zip(given, results, strict=True):
            run_unit_rows(recipe, a, result, True)
    return tuple(results)
