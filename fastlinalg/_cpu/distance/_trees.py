"""The k-d tree as a source of neighbours: building one, asking it, and whether it would pay."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from fastlinalg import _progress
from fastlinalg._contract import Array, Shape
from fastlinalg._cpu import _passes, _runtime
from fastlinalg._cpu.distance import _native
from fastlinalg._cpu.distance._native import LEAF, Recipe, Tree
from fastlinalg._cpu.distance._planner import plan_tree
from fastlinalg._cpu.distance._shortcuts import spread
from fastlinalg._cpu.distance._tuning import TUNING

_ALL = slice(None)
_PROBES = 16
_FEWEST_ORDERED = 1 << 11  # queries; fewer share too few leaves for their order to matter


def _filled(recipe: Recipe, rows: Array, has_boxes: bool) -> Tree:
    tree = Tree(recipe, len(rows), has_boxes)
    if recipe.steps.transform == "AS_IS":
        tree.load(recipe, rows, tree.points)
    else:
        for points, part in _passes.slabs(tree.points, rows, core=1):
            tree.load(recipe, _native.ready(recipe, part, None, False)[0], points)
    return tree


def build(recipe: Recipe, rows: Array) -> Tree:
    """Return a tree of these rows, which any recipe with the same transform can search."""
    tree = _filled(recipe, rows, True)
    tree.build(recipe, LEAF)
    return tree


def _ordered(recipe: Recipe, rows: Array) -> Tree:
    """Return queries in an order that keeps the leaves they share in cache."""
    queries = _filled(recipe, rows, False)
    queries.build(recipe, len(rows) if len(rows) < _FEWEST_ORDERED else 8 * LEAF)
    return queries


def _queries(recipe: Recipe, x: Array | None) -> Iterable[tuple[slice, Tree | None]]:
    """Return slabs of such queries, each made when its turn comes."""
    if x is None or (0 < len(x) < _FEWEST_ORDERED and x.size < _passes.SLAB):
        return [(_ALL, None if x is None else _ordered(recipe, x))]
    step = 1 + TUNING[_runtime.simd()].slab_bytes // (8 * recipe.width + 8)
    starts = range(0, len(x), step)
    slabs = (slice(start, start + step) for start in _progress.steps(starts, len(starts)))
    return ((rows, _ordered(recipe, x[rows])) for rows in slabs)


def nearest(
    recipe: Recipe,
    tree: Tree,
    x: Array | None,
    distances: Array,
    indices: Array,
    ceiling: float = math.inf,
) -> None:
    """Write the nearest to the rows of x, or to the tree's own. Past `ceiling` some may lack."""
    for rows, queries in _queries(recipe, x):
        _native.nearest_in_tree(recipe, tree, queries, distances[rows], indices[rows], ceiling)


def within(
    recipe: Recipe,
    tree: Tree,
    x: Array | None,
    pairs: bool,
    radii: Array,
    rooms: Array,
    distances: Array | None,
    indices: Array | None,
) -> None:
    """Run one pass of a search by radius, as `_radius.Search` describes it."""
    for rows, queries in _queries(recipe, x):
        _native.within_tree(
            recipe, tree, queries, radii[rows], rooms[rows], distances, indices, pairs
        )


def _leaves_per_query(recipe: Recipe, x: Array, y: Array, k: int, sampled: int) -> float:
    """Estimate how many leaves a query would scan, from a small tree of a sample of y.

    Many columns may hold few dimensions, and then that number hardly grows with the tree. If the
    small tree prunes nothing, it grows in proportion.
    """
    tree = build(recipe, y[spread(sampled, len(y), 2**0.5)])
    probes = x[spread(_PROBES, len(x), 7**0.5)]
    found, leaves = np.empty((_PROBES, min(k + 1, LEAF)), recipe.dtype), np.zeros(_PROBES, np.intp)
    for _, queries in _queries(recipe, probes):
        _native.nearest_in_tree(
            recipe, tree, queries, found, np.empty(found.shape, np.intp), math.inf, leaves
        )
    scanned = max(1, int(leaves.sum()) / _PROBES)
    return float(scanned * (len(y) / sampled) ** math.log(scanned, sampled / LEAF) ** 3)


def _has_ordinary_weights(recipe: Recipe) -> bool:
    """Return whether the weights scale differences by factors far from the ends of the range."""
    if recipe.weights is None:
        return True
    limit = 2.0 ** min(np.finfo(recipe.dtype).maxexp // 5 * recipe.steps.p, 1000)
    weights = recipe.weights[recipe.weights != 0].astype(float)
    return bool(((weights > 1 / limit) & (weights < limit)).all())


def would_pay(
    recipe: Recipe, x: Array, y: Array, k: int, passes: int = 1, queries: float | None = None
) -> bool:
    """Return whether a tree of y finds about `k` neighbours for each row of x sooner than tiles.

    It has to be walked so many times, where tiles need one pass.
    """
    most_leaves, sampled = plan_tree(
        recipe, x, y, k, passes, len(x) if queries is None else queries
    )
    if most_leaves <= 0 or not _has_ordinary_weights(recipe):
        return False
    return not sampled or _leaves_per_query(recipe, x, y, k, sampled) < most_leaves


class Forest:
    """A batch's trees, built one at a time. Each comes with its place and its queries."""

    def __init__(self, recipe: Recipe, x: Array, y: Array | None, batch: Shape) -> None:
        self._recipe, self._batch, self._x, self._y = recipe, batch, x, y
        self._built: dict[int, Tree] = {}  # by the address of its points, which may be broadcast

    def __iter__(self) -> Iterator[tuple[Shape, Tree, Array | None]]:
        x, y = self._x, self._x if self._y is None else self._y
        if self._batch:
            x, y = (np.broadcast_to(a, self._batch + a.shape[-2:]) for a in (x, y))
        for place in _progress.steps(_passes.places(self._batch), math.prod(self._batch)):
            if (address := y[place].ctypes.data if place else 0) not in self._built:
                self._built.clear()
                self._built[address] = build(self._recipe, y[place])
            yield place, self._built[address], None if self._y is None else x[place]


def forest_if_it_pays(
    recipe: Recipe, x: Array, y: Array | None, batch: Shape, k: int, passes: int = 1
) -> Forest | None:
    """Return the batch's trees, if one would pay for its first entry."""
    a, b = x, x if y is None else y
    if batch:
        a, b = a[(0,) * (a.ndim - 2)], b[(0,) * (b.ndim - 2)]
    pays = would_pay(recipe, a, b, k, passes)
    return Forest(recipe, x, y, batch) if pays else None
