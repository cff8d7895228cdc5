"""The choice among the three ways to a gradient."""

from typing import TYPE_CHECKING

from fastlinalg import _cpu, _progress
from fastlinalg._cpu import _passes
from fastlinalg._cpu.distance import _native, _pairs
from fastlinalg._cpu.distance._native import Recipe
from fastlinalg._cpu.distance._recipes import recipe_for
from fastlinalg._cpu.distance._rows import both_ready
from fastlinalg._validate import Array

if TYPE_CHECKING:
    from fastlinalg.spatial._metrics import Metric

# The grid of a mutual gradient. It sets the order of the sums, so the threads have no say in it.
_BAND_ROWS, _BAND_COLUMNS = 192, 512
_MOST_BANDS = 256
_PART_COLUMNS = 192  # the parts of one set hold at most this many reals per point of both
_PAIRS_PER_PART_REAL, _AMPLE_BANDS = 32, 24  # or, for so many bands, one for so many pairs
# A small result with many partners per row is summed in parts as well, for the threads to share.
_PART_PARTNERS, _MOST_PART_REALS = 512, 1 << 18


def _bands(length: int, other: int, least: int, width: int) -> int:
    """Return the number of bands to cut `length` rows into; each makes a part of `other` rows."""
    affordable = _PART_COLUMNS * (length + other) // (2 * width * other)
    affordable = max(affordable, min(length // (_PAIRS_PER_PART_REAL * width), _AMPLE_BANDS))
    return max(1, min(length // least, affordable, _MOST_BANDS))


def _parts(
    recipe: Recipe, x: Array, y: Array | None, grad: Array, dist: Array | None
) -> tuple[Array, ...]:
    """Return, for each set, parts (..., parts, rows, columns) that add up to its gradient."""
    *batch, m, width = x.shape
    n = m if y is None else y.shape[-2]
    down = _bands(m, n, min(_BAND_ROWS, max(m // 4, _BAND_ROWS // 4)), width)
    across = _bands(n, m, _BAND_COLUMNS, width)
    if y is None:
        both = _cpu.empty((*batch, across + down, m, width), recipe.dtype)
        x_parts, y_parts = both[..., :across, :, :], both[..., across:, :, :]
    else:
        x_parts = _cpu.empty((*batch, across, m, width), recipe.dtype)
        y_parts = _cpu.empty((*batch, down, n, width), recipe.dtype)
    _native.mutual_gradient(recipe, x, y, grad, dist, x_parts, y_parts)
    return (both,) if y is None else (x_parts, y_parts)


def _one_side(
    recipe: Recipe,
    sets: tuple[Array, Array | None, Array],
    grad: Array,
    dist: Array | None,
    out: Array,
    is_paired: bool,
) -> None:
    """Write the gradient of the first of the sets: ready x, ready y, and x as given."""
    (x, _, given), width = sets, recipe.width
    partners = grad.size * width // out.size
    count = min(partners // _PART_PARTNERS, _MOST_PART_REALS // out.size, _MOST_BANDS)
    parts = _cpu.empty((count, *out.shape), out.dtype) if count > 1 else out[None]
    _native.gradient(recipe, *sets, grad, dist, parts, is_paired, None)
    if count > 1:
        x, given, out = (a.reshape(-1, width) for a in (x, given, out))
        _native.join_gradient(recipe, x, given, parts.reshape(count, -1, width), out)


def gradients(
    metric: "Metric", x: Array, y: Array | None, grad: Array, dist: Array | None, is_paired: bool
) -> tuple[Array, ...]:
    """Return the gradients with respect to x and, if there is one, y."""
    recipe = recipe_for(metric, x, y)
    given = [a for a in (x, y) if a is not None]
    results = tuple(_cpu.empty(a.shape, recipe.dtype) for a in given)
    if recipe.term == "DIFFERENT" or grad.size == 0 or recipe.width == 0:
        for result in results:
            _passes.assign(result, 0)
        return results

    x, y = both_ready(recipe, x, y)
    dist = dist if recipe.slope_needs_distance else None
    if dist is not None and recipe.term == "LARGEST" and dist.dtype != recipe.dtype:
        dist = None  # the largest coordinate is found by equality, which needs the same rounding

    broadcast = y is not None and x.shape[:-2] != y.shape[:-2]
    if recipe.width <= _native.MUTUAL_WIDTH and not (is_paired or broadcast):
        for side, parts in enumerate(_parts(recipe, x, y, grad, dist)):
            rows = y if side and y is not None else x
            _native.join_gradient(recipe, rows, given[side], parts, results[side])
        return results

    # Otherwise each side measures its pairs on the way, which takes no memory but twice the time.
    affordable = is_paired or grad.size <= sum(a.size for a in given)
    if dist is None and recipe.slope_needs_distance and affordable:
        dist = _cpu.empty(grad.shape, recipe.dtype)
        (_native.paired if is_paired else _pairs.all_pairs)(recipe, x, y, dist)

    if is_paired and recipe.transform == "AS_IS" and results[0].shape == results[1].shape:
        _native.gradient(recipe, x, y, x, grad, dist, results[0][None], True, results[1])
        return results
    for rows, result in _progress.steps(zip(given, results, strict=True), len(results)):
        _one_side(recipe, (x, y, rows), grad, dist, result, is_paired)
        if y is not None:
            x, y = y, x
            if not is_paired:
                grad, dist = grad.mT, None if dist is None else dist.mT
    return results
