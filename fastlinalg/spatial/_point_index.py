"""What a KDTree searches: its copy of the points, as a tree or, if none would pay, as rows."""

import itertools
import math
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastlinalg import _cpu, _progress
from fastlinalg._contract import Array
from fastlinalg._contract.distance import Metric, Neighbours, Wanted
from fastlinalg._cpu import _passes
from fastlinalg._cpu._limits import check_size
from fastlinalg._cpu.distance import _radius, _trees
from fastlinalg._cpu.distance._native import LEAF, Recipe, Tree
from fastlinalg._cpu.distance._recipes import recipe_for
from fastlinalg.spatial import _calls, _wide, _within
from fastlinalg.spatial._metrics import checked_box
from fastlinalg.spatial._nearest import nearest

_TYPICAL_K = 4
FEW_COLUMNS = 8  # up to here a tree always pays
_LISTED_AT_ONCE = 1 << 17  # pairs, for a histogram
_PAIRS_PER_COUNT = 50  # listing so many for each point costs as much as a pass that only counts


def check_finite(rows: Array, name: str) -> None:
    """Refuse points with a NaN or an infinity."""
    for (part,) in _passes.slabs(rows):
        if np.count_nonzero(np.isfinite(part)) < part.size:
            raise ValueError(f"{name} must be finite; it has a NaN or an infinity")


def _read_only(a: Array) -> Array:
    view = a.view()
    view.flags.writeable = False
    return view


class PointIndex:
    """Finite points, perhaps in a periodic box, and their searches by a Minkowski distance."""

    def __init__(self, rows: Array, boxsize: ArrayLike | None) -> None:
        self._count, self._no_rows = len(rows), np.empty((0, rows.shape[1]))
        box = checked_box(boxsize, rows.shape[1])
        self.box: Any = None if box is None else _read_only(box.astype(float))
        self._euclidean = recipe_for(self._metric(2), self._no_rows, None)
        self._tree: Tree | None = None
        self._rows: Array | None = None

        # The tree is of float64, and it wraps what lies outside the box.
        is_wide = _wide.is_wide(_cpu, rows, None)
        if not is_wide and (
            rows.shape[1] <= FEW_COLUMNS
            or _trees.would_pay(self._euclidean, rows, rows, _TYPICAL_K, queries=1e12)
        ):
            self._tree = _trees.build(self._euclidean, rows)
        if not (self._tree and self._tree.is_regular):
            check_finite(rows, "data")
        if not (self._tree and self._lies_in_box(rows)):
            self._rows = _cpu.copy(rows, None if is_wide else float)

    def _lies_in_box(self, rows: Array) -> bool:
        if self.box is None:
            return True
        parts = _passes.slabs(rows, core=1)
        return all((((a >= 0) & (a < self.box)) | (self.box == 0)).all() for (a,) in parts)

    def _options(self, p: float) -> dict[str, Any]:
        return {"p": p} if self.box is None else {"p": p, "boxsize": self.box}

    def _metric(self, p: float) -> Metric:
        metric = _calls.check_call(
            _cpu, "minkowski", self._options(p), None, (self._no_rows,)
        ).metric
        assert metric, "float64 has kernels"
        return metric

    def _recipe(self, p: float) -> Recipe:
        return self._euclidean if p == 2 else recipe_for(self._metric(p), self._no_rows, None)

    def _unwrapped(self, points: Array) -> Array:
        return points if self.box is None else points + (points < 0) * self.box

    def points(self) -> Array:
        """Return the points as given, without keeping them."""
        if self._rows is not None or self._tree is None:
            return np.asarray(self._rows)
        out = _cpu.empty(self._tree.points.shape, float)
        for points, rows in _passes.slabs(self._tree.points, self._tree.indices, core=1):
            out[rows] = self._unwrapped(points)
        return out

    @cached_property
    def data(self) -> Array:
        """The same, kept and read-only."""
        return _read_only(self.points())

    @property
    def order(self) -> Array:
        """The points' rows in the order of the leaves."""
        return _read_only(self._tree.indices if self._tree else np.arange(self._count))

    @property
    def nodes(self) -> int:
        """The number of ranges that the building splits or leaves whole."""
        return max(1, 2 * -(-self._count // LEAF) - 1) if self._tree else 1

    def extreme(self, choose: np.ufunc) -> Array:
        """Return the least or the greatest of each coordinate, and 0 if there are no points."""
        if not self._count:
            return np.zeros(self._no_rows.shape[1])
        if self._rows is not None or self._tree is None:
            return np.asarray(choose.reduce(self.points()), float)
        parts = _passes.slabs(self._tree.points, core=1)
        return np.asarray(choose.reduce([choose.reduce(self._unwrapped(a)) for (a,) in parts]))

    def _tree_for(self, x: Array) -> Tree | None:
        return None if _wide.is_wide(_cpu, x, None) else self._tree

    def nearest(self, x: Array, k: int, p: float, ceiling: float) -> tuple[Array, Array]:
        """Return the `k` nearest below a ceiling, with inf and the count of points for the rest."""
        tree = self._tree_for(x)
        if tree or not k:
            distances, indices = _cpu.empty((len(x), k), float), _cpu.empty((len(x), k), np.intp)
            if ceiling < math.inf:
                _passes.assign(distances, np.inf)
            if tree and k and ceiling > 0:
                _trees.nearest(self._recipe(p), tree, x, distances, indices, ceiling)
        else:
            distances, indices = nearest(x, self.points(), k, "minkowski", **self._options(p))
        if ceiling < math.inf:
            for part, rows in _passes.slabs(distances, indices):
                is_missing = ~(part < ceiling)
                part[is_missing], rows[is_missing] = np.inf, self._count
        return distances, indices

    def within(self, x: Array, radii: Array, p: float, wanted: Wanted) -> Neighbours:
        """Return the points within a radius of each row of x."""
        if tree := self._tree_for(x):
            return _radius.collect(
                partial(_trees.within, self._recipe(p), tree, x, False), radii, wanted
            )
        return _within.search(
            (x, self.points()), radii, "minkowski", None, self._options(p), wanted
        )

    def pairs(self, radii: Array, p: float) -> Array:
        """Return the pairs i < j of points that are within one radius, given for each."""
        if self._tree:
            search = partial(_trees.within, self._recipe(p), self._tree, None, True)
            return np.asarray(_radius.collect(search, radii, "pairs").indices)
        _, j, offsets = _within.search(
            (self._rows,), radii, "minkowski", None, self._options(p), "indices"
        )
        check_size((len(j), 4), np.intp)
        i = np.repeat(np.arange(self._count), np.diff(offsets))
        return np.stack([i[i < j], j[i < j]], axis=1)

    def histogram(
        self, x: Array, radii: Array, p: float, x_weights: Array | None, weights: Array | None
    ) -> Array:
        """Return the weight of the pairs with x in each shell between these rising radii."""
        is_weighted = x_weights is not None or weights is not None
        bins = np.zeros(len(radii), float if is_weighted else np.intp)

        def search(rows: Array, radius: float, wanted: Wanted) -> Neighbours:
            return self.within(rows, np.broadcast_to(radius, len(rows)), p, wanted)

        if not len(radii):
            return bins
        offsets = search(x, radii[-1], "counts").offsets
        if not is_weighted and offsets[-1] >= _PAIRS_PER_COUNT * len(x) * (len(radii) - 1):
            smaller = _progress.steps(radii[:-1], len(radii) - 1)
            counts = [search(x, radius, "counts").offsets[-1] for radius in smaller]
            return np.diff([0, *counts, offsets[-1]])
        cuts = np.searchsorted(offsets, np.arange(0, offsets[-1], _LISTED_AT_ONCE), "right") - 1
        cuts = np.unique(np.append(cuts, len(x)))
        for start, stop in _progress.steps(itertools.pairwise(cuts), len(cuts) - 1):
            distances, indices, own = search(x[start:stop], radii[-1], "distances")
            products = None if weights is None else weights[indices]
            if x_weights is not None:
                factors = np.repeat(x_weights[start:stop], np.diff(own))
                products = factors if products is None else factors * products
            bins += np.bincount(np.searchsorted(radii, distances), products, len(radii))
        return bins
