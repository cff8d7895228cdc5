"""Quicker ways to a sum, whose error grows with the rows' norms: their own sums from a centre.

Each comes with a `slack`: a sum below ``slack * (x_norm + y_norm)`` may have cancelled, and the
driver computes that pair again without the shortcut. In a search it is the filter's margin instead.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastlinalg import _cpu
from fastlinalg._contract import Array
from fastlinalg._contract.distance import Steps
from fastlinalg._cpu import _passes
from fastlinalg._cpu.distance import _native, _whitening
from fastlinalg._cpu.distance._native import Plan, Recipe
from fastlinalg._cpu.distance._planner import plan_paired
from fastlinalg._cpu.distance._recipes import plain_recipe


class Shortcut(NamedTuple):
    """An fl_shortcut with its arrays. Norms have the shape (..., rows, 1)."""

    recipe: Recipe
    x: Array
    y: Array
    x_norms: Array | None = None
    y_norms: Array | None = None
    centre: Array | None = None
    slack: float = 0
    narrow: Recipe | None = None
    rounding: float = 0
    scale: float = 1
    quantized: bool = False


# In units of half an epsilon of x.x + y.y, the products err by at most 80 (a run of 64, and 16
# runs to a compensated addition), and the norms and the centring by 30 more.
_PRODUCT_ERROR = 110
_INTEGER_SLACK = 1 / 8  # keeps the norms of integers exact wherever their sums must be
_COSINE_SLACK = 1e-3  # the accuracy promised for cosines is absolute
_SEARCH_ERRORS = 150  # in a sum, for the filter to tell it from its neighbours
_QUANTIZED_ERRORS = 16  # likewise, of the errors of products in 16-bit integers
_QUANTIZED_GAP = 2.5  # such errors from a query's near rows to its median one
_CENTRE_SAMPLE, _PAIR_SAMPLE, _QUERY_SAMPLE = 31, 128, 4
_SPLIT_TERMS = 100_000  # of a Mahalanobis job, to repay a sample of its pairs
_MOST_FLAGGED = 0.02  # of the pairs; each costs as much as ten in a tile


@functools.lru_cache(maxsize=64)
def spread(count: int, length: int, seed: float) -> Array:
    """Return positions that follow no period of the data, and are the same in every run."""
    return (np.arange(1, count + 1) * seed % 1 * length).astype(np.intp)


def _sample(rows: Array, batch: tuple[int, ...], count: int, seed: float) -> Array:
    """Return some rows, from the same entries of the batch whatever the seed."""
    if not batch:
        return rows[spread(count, len(rows), seed)]
    entries = np.unravel_index(spread(count, int(np.prod(batch)), 3**0.5), (1, *batch))[1:]
    whole = np.broadcast_to(rows, batch + rows.shape[-2:])
    return np.asarray(whole[(*entries, spread(count, rows.shape[-2], seed))])


def _centre(rows: Array) -> Array:
    """Return a point amid the rows. Each coordinate is one of theirs, so integers stay integers."""
    sample = _sample(rows, rows.shape[:-2], _CENTRE_SAMPLE, 5**0.5)
    return np.ascontiguousarray(np.sort(sample.T)[:, _CENTRE_SAMPLE // 2])


def _sums(term: str, x: Array, y: Array | None, for_nan: float = np.inf) -> Array:
    """Return the sums of a term from rows to rows, or to the origin."""
    out = _cpu.empty(x.shape[:-1], x.dtype)
    y = np.zeros(x.shape[-1], x.dtype) if y is None else y
    recipe = plain_recipe(x.dtype, x.shape[-1], term)
    _native.paired(recipe, plan_paired(recipe, x, y), x, y, out)
    out[np.isnan(out)] = for_nan
    return out


def _with_norms(
    recipe: Recipe,
    term: str,
    x: Array,
    y: Array | None,
    centre: Array | None,
    slack: float,
    searching: bool,
) -> Shortcut:
    if searching:
        return Shortcut(recipe, x, x if y is None else y, centre=centre, slack=slack)
    x_norms = _sums(term, x, centre)[..., None]
    y_norms = x_norms if y is None else _sums(term, y, centre)[..., None]
    return Shortcut(recipe, x, x if y is None else y, x_norms, y_norms, centre, slack)


def sample_pairs(x: Array, y: Array) -> tuple[Array, Array]:
    """Return some rows of each set, to be paired."""
    batch = np.broadcast_shapes(x.shape[:-2], y.shape[:-2]) if x.ndim + y.ndim > 4 else ()
    return _sample(x, batch, _PAIR_SAMPLE, 2**0.5), _sample(y, batch, _PAIR_SAMPLE, 7**0.5)


def _greatest_slack(term: str, x: Array, y: Array, centre: Array | None, searching: bool) -> float:
    """Return the slack from which too many of a sample of the pairs would be flagged."""
    a, b = sample_pairs(x, y)
    sums = _sums(term, a, b)
    with np.errstate(all="ignore"):
        shares = sums / 2 / (_sums(term, a, centre) / 2 + _sums(term, b, centre) / 2)
    shares[~np.isfinite(shares)] = 0
    if searching:  # which passes over repeated rows and those that are not finite
        shares[(sums == 0) | ~(np.isfinite(a) & np.isfinite(b)).all(-1)] = np.inf
    return float(np.sort(shares)[int(_MOST_FLAGGED * len(shares))])


def _by_rotation(x: Array, y: Array | None, searching: bool) -> Shortcut | None:
    """Return cityblock as the larger differences in pairs of columns turned by 45 degrees."""
    other = x if y is None else y
    centre = _centre(other)
    if _greatest_slack("ABS", x, other, centre, searching) <= _INTEGER_SLACK:
        return None
    # Centring and turning each err by half an epsilon of the norms.
    slack = 2 * float(np.finfo(x.dtype).eps) if searching else _INTEGER_SLACK
    rotated = Recipe(x.dtype, x.shape[-1], Steps("ROTATED", "ABS"))
    return _with_norms(rotated, "ABS", x, y, centre, slack, searching)


def _product_error(x: Array) -> float:
    return _PRODUCT_ERROR * float(np.finfo(x.dtype).eps) / 2


def _quantizes(plan: Plan, x: Array, y: Array, centre: Array | None, least_share: float) -> bool:
    """Return whether 16-bit products can tell rows from a query, and a query's from each other."""
    if not 0 < _QUANTIZED_ERRORS * plan.quantized_error < least_share:
        return False
    a, b = sample_pairs(x, y)
    queries = a[:_QUERY_SAMPLE]
    sums = _sums("SQUARE", np.broadcast_to(queries[:, None], (len(queries), *b.shape)), b)
    norms = _sums("SQUARE", queries, centre) + np.sort(_sums("SQUARE", b, centre))[len(b) // 2]
    near, middle = np.sort(sums)[:, [len(b) // 20, len(b) // 2]].T
    with np.errstate(all="ignore"):
        are_alike = middle - near < _QUANTIZED_GAP * plan.quantized_error * norms
    return bool(np.count_nonzero(are_alike) <= _QUERY_SAMPLE // 4)


def _unit_norms(rows: Array) -> Array:
    """Return 1 for each unit row, and NaN for one that had no direction."""
    return np.sign(_sums("ABS", rows, None, np.nan))[..., None]


def _by_cosines(plan: Plan, x: Array, y: Array | None, searching: bool) -> Shortcut | None:
    """Return 1 - x.y for unit rows, if a sample shows that it leaves few pairs to do again.

    Those are the nearly equal ones. The chord leaves the pairs at a right angle, as most of those
    between sparse rows are.
    """
    other, error = x if y is None else y, _product_error(x)
    chords = _sums("SQUARE", *sample_pairs(x, other)) / 2
    products = Recipe(x.dtype, x.shape[-1], Steps("AS_IS", "PRODUCT", "HALF", 2))
    most_flagged = _PAIR_SAMPLE * _MOST_FLAGGED
    if searching:
        least = np.sort(np.where(chords > 0, chords, np.inf))[int(most_flagged)]
        if least < 2 * _SEARCH_ERRORS * error:
            return None
        quantized = _quantizes(plan, x, other, None, least)
        return Shortcut(products, x, other, slack=2 * error, quantized=quantized)

    near_zero = np.count_nonzero(chords <= 2 * _COSINE_SLACK)
    near_one = np.count_nonzero((chords != 1) & (abs(chords - 1) < error))
    if near_zero > near_one + (most_flagged if plan.shortcut == "cosines" else -most_flagged):
        return None
    if np.isfinite(chords).all():
        x_norms = y_norms = np.ones((max(x.shape[-2], other.shape[-2]), 1), x.dtype)
    else:
        x_norms = _unit_norms(x)
        y_norms = x_norms if y is None else _unit_norms(y)
    return Shortcut(products, x, other, x_norms, y_norms, None, _COSINE_SLACK)


def _may_be_sparse(rows: Array) -> bool:
    """Return whether a glance finds entries too small to matter in a product of unit rows."""
    some = rows[(0,) * (rows.ndim - 2)][:: 1 + rows.shape[-2] // 8, :32]
    return bool(4 * np.count_nonzero(some + 1e6 == 1e6) > some.size)


def _by_products(
    recipe: Recipe, plan: Plan, x: Array, y: Array | None, searching: bool
) -> Shortcut | None:
    """Return x.x + y.y - 2 x.y, unless a sample shows that it would often cancel."""
    other = x if y is None else y
    error = _product_error(x)
    if searching:
        slack = _SEARCH_ERRORS * error
    elif x.dtype == np.float32:
        slack = error / 1e-5 / recipe.steps.root
    else:
        slack = _INTEGER_SLACK  # which also meets 1e-13

    centre = _centre(other)
    greatest = _greatest_slack("SQUARE", x, other, centre, searching)
    if greatest <= slack:
        return None
    products = plain_recipe(x.dtype, x.shape[-1], "PRODUCT", recipe.steps.root)
    if searching:
        quantized = _quantizes(plan, x, other, centre, greatest)
        return Shortcut(products, x, other, centre=centre, slack=2 * error, quantized=quantized)
    return _with_norms(products, "SQUARE", x, y, centre, slack, searching)


def _by_scaling(recipe: Recipe, x: Array, y: Array | None, factor: float) -> Shortcut:
    """Return the same metric on rows that are divided by a power of two, to lie near 1."""

    def scaled(rows: Array) -> tuple[Array, Array]:
        with np.errstate(all="ignore"):
            return _passes.scaled(rows, 1 / factor), np.zeros((rows.shape[-2], 1), rows.dtype)

    a, a_norms = scaled(x)
    b, b_norms = (a, a_norms) if y is None or y is x else scaled(y)
    steps = recipe.steps._replace(combine="SCALED")
    metric = Recipe(x.dtype, x.shape[-1], steps, factor, recipe.weights)
    return Shortcut(metric, a, b, a_norms, b_norms, None, 0)


def _by_whitening(form: Array, x: Array, y: Array | None, searching: bool) -> Shortcut:
    """Return the Euclidean distance between rows that were each multiplied by the form's factor."""
    dtype, columns, is_single = x.dtype, x.shape[-1], x.dtype == np.float32
    factor, signs = _whitening.factor(form)
    centre = _centre(x if y is None else y)

    def whitened(whiten: Callable[[Array, Array, Array], Array]) -> tuple[Array, Array | None]:
        return whiten(x, centre, factor), None if y is None or y is x else whiten(y, centre, factor)

    # A whitened row errs by some epsilons of its norm; these keep that within the tolerance.
    slack = (1e-3 if is_single else 1e-7) if searching else 2**-6 if is_single else 2**-14
    a, b = whitened(_whitening.whiten)
    recipe = plain_recipe(dtype, columns, "SQUARE", 2, signs)
    is_large = a.size * (a if b is None else b).shape[-2] >= _SPLIT_TERMS
    is_clustered = is_large and signs is None and _are_in_clusters(a, a if b is None else b, slack)
    if is_clustered and searching:
        shrinkage, least_slack = _whitening.lower_bound(factor, dtype)
        if least_slack < slack:
            del a, b
            factor, slack = factor * shrinkage, least_slack
            a, b = whitened(_whitening.whiten)
    elif is_clustered:
        del a, b
        a, b = whitened(_whitening.whiten_in_two_parts)
        recipe = Recipe(dtype, 2 * columns, recipe.steps._replace(transform="SPLIT"))
        slack = 2**-50 * max(1, columns / 64) ** 2
    shortcut = _with_norms(recipe, "SQUARE", a, b, None, slack, searching)
    for rows, norms in (x, shortcut.x_norms), (x if y is None else y, shortcut.y_norms):
        if norms is not None and norms.max(initial=0) == np.inf:  # a NaN needs no second look
            norms[np.isnan(_sums("ABS", rows, None, np.nan))] = np.nan
    return shortcut


def _are_in_clusters(x: Array, y: Array, slack: float) -> bool:
    """Return whether many pairs of different rows are close, compared with their norms."""
    a, b = sample_pairs(x, y)
    sums, norms = (
        np.einsum("ij,ij->i", a - b, a - b),
        np.einsum("ij,ij->i", a, a) + np.einsum("ij,ij->i", b, b),
    )
    return bool(
        np.count_nonzero((sums < slack * norms) & (a != b).any(-1)) > _MOST_FLAGGED * len(sums)
    )


def shortcut_for(
    recipe: Recipe, plan: Plan, x: Array, y: Array | None, searching: bool = False
) -> Shortcut | None:
    """Return the plan's shortcut for these ready rows, unless a sample turns it down."""
    match plan.shortcut:
        case "products":
            return _by_products(recipe, plan, x, y, searching)
        case "cosines":
            return _by_cosines(plan, x, y, searching)
        case "sparse cosines" if _may_be_sparse(x):
            return _by_cosines(plan, x, y, searching)
        case "rotation":
            return _by_rotation(x, y, searching)
        case "scaling":
            return _by_scaling(recipe, x, y, 2.0**plan.exponent)
        case "whitening" if recipe.form is not None:
            with np.errstate(all="ignore"):
                return _by_whitening(recipe.form, x, y, searching)
    return None
