"""The distance functions for integers that lie too far apart for float64 to hold them.

Their differences are taken exactly, a block at a time, and the kernels then measure those from the
origin. A large job first runs on the rounded points, which settles all pairs but the close ones.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastlinalg import _cpu, _progress
from fastlinalg._contract import Array, Backend
from fastlinalg._contract.distance import BY_NAME, Metric, Neighbours, Wanted, steps_of
from fastlinalg._cpu import _passes

RATIOS = ("braycurtis", "canberra")
_BLOCK_VALUES = 1 << 17
_SPARE_NEIGHBOURS = 4  # among which to find one that is surely farther than those wanted
_SPLIT_COLUMNS = 8  # among so few, enough pairs are close to repay tiles of twice the width
_TRUSTED = 2.0**46  # times its error, from which a distance has the accuracy that is promised


def gpu_refusal(what: str) -> NotImplementedError:
    """Return the error for what only the CPU can do."""
    return NotImplementedError(
        f"{what} with integers beyond 2**53 has no GPU kernel; copy the points with "
        "fastlinalg.cuda.to_host"
    )


class ByDifferences:
    """A back end's distance functions, on differences that are rounded only once."""

    def __init__(self, backend: Backend) -> None:
        self.backend, self.kernels = backend, backend.distance

    def _differences(self, metric: Metric, x: Array, y: Array) -> Array:
        if metric.box is not None:
            return _cpu.distance.periodic_differences(x, y, metric.box)
        differences: Array = self.kernels.differences(x, y)
        return differences

    def _rows(self, metric: Metric, x: Array, y: Array) -> tuple[Metric, Array, Array]:
        """Return a metric, an origin and rows that are as far from it as split x is from y."""
        rows = self._differences(metric, x, y)
        origin = self.backend.zeros(rows.shape[-1:], np.float64)
        if metric.name not in RATIOS:
            return metric, origin, rows
        cityblock = metric._replace(name="cityblock")
        with np.errstate(all="ignore"):
            if metric.name == "canberra":
                np.divide(rows, abs(x.real) + abs(y.real), rows, where=rows != 0)
            else:
                sums = np.empty(rows.shape[:-1])
                self.kernels.paired(cityblock, origin, self.kernels.differences(x, -y), sums)
                rows /= sums[..., None]
        return cityblock, origin, rows

    def _blocks(self, x: Array, y: Array, pairs: int) -> Iterator[tuple[slice, Array, Array]]:
        """Yield ranges of the rows of x, and split points that broadcast to all their pairs."""
        m, others = x.shape[-2], self.kernels.split(y)[..., None, :, :]
        step = max(1, _BLOCK_VALUES * m // max(1, pairs * x.shape[-1]))
        for start in _progress.steps(range(0, m, step), -(-m // step)):
            rows = slice(start, min(start + step, m))
            yield rows, self.kernels.split(x[..., rows, None, :]), others

    def paired(self, metric: Metric, x: Array, y: Array, out: Array) -> None:
        """Write the distance from each row of x to its row of y."""
        slabs: Any = [(x, y, out)]
        if self.backend is _cpu:
            slabs = _passes.slabs(*np.broadcast_arrays(x, y), out, core=1, size=_BLOCK_VALUES)
        for a, b, part in slabs:
            self.kernels.paired(*self._rows(metric, *map(self.kernels.split, (a, b))), part)

    def _distances(self, metric: Metric, x: Array, y: Array, like: Array) -> Array:
        metric, origin, rows = self._rows(metric, x, y)
        block: Array = self.backend.empty(rows.shape[:-1], like.dtype)
        self.kernels.paired(metric, origin, rows, block)
        return block

    def all_pairs(self, metric: Metric, x: Array, y: Array | None, out: Array) -> None:
        """Write the distance from every row of x to every row of y; condensed, if y is None."""
        if y is not None:
            if x.shape[-2] < y.shape[-2] and y.size > _BLOCK_VALUES:
                x, y, out = y, x, out.mT
            for rows, a, b in self._blocks(x, y, out.size):
                self.backend.assign(out[..., rows, :], self._distances(metric, a, b, out))
            return
        n, end = x.shape[-2], 0
        for rows, a, b in self._blocks(x, x, 2 * out.size):
            block = self._distances(metric, a, b[..., rows.start :, :], out)
            for i in range(rows.stop - rows.start):
                start, end = end, end + n - 1 - rows.start - i
                self.backend.assign(out[..., start:end], block[..., i, i + 1 :])

    def nearest(
        self, metric: Metric, x: Array, y: Array | None, distances: Array, indices: Array
    ) -> None:
        """Write each row's nearest rows."""
        if self.backend is not _cpu:
            raise gpu_refusal("nearest")
        numbers = np.arange(x.shape[-2]) if y is None else None
        self._nearest(metric, x, x if y is None else y, numbers, distances, indices)

    def _nearest(
        self,
        metric: Metric,
        x: Array,
        searched: Array,
        numbers: Array | None,
        distances: Array,
        indices: Array,
    ) -> None:
        """Do the same. If the rows of x are among those searched, `numbers` says which they are."""
        k = indices.shape[-1]
        for rows, a, b in self._blocks(x, searched, indices.size // k * searched.shape[-2]):
            own, origin, others = self._rows(metric, a, b)
            found = np.empty((*others.shape[:-2], 1, k + (numbers is not None)), distances.dtype)
            where = np.empty(found.shape, np.intp)
            self.kernels.nearest(own, origin[None], others, found, where)
            found, where = found[..., 0, :], where[..., 0, :]
            if numbers is not None:
                is_itself = where == numbers[rows, None]
                kept = np.argsort(is_itself, stable=True)[..., :k]
                found, where = (np.take_along_axis(v, kept, -1) for v in (found, where))
            distances[..., rows, :], indices[..., rows, :] = found, where

    def _gradient(self, metric: Metric, x: Array, y: Array, grad: Array, like: Array) -> Array:
        """Return the gradient for split x, summed to the shape of `like` as a point's would be."""
        origin = self.backend.zeros(like.shape, np.float64)
        rows = self._differences(metric, y, x)
        result: Array = self.kernels.gradients(metric, origin, rows, grad, None, True)[0]
        return result

    def _all_pairs_gradient(self, metric: Metric, x: Array, y: Array, grad: Array) -> Array:
        result: Array = self.backend.empty(x.shape, np.float64)
        for rows, a, b in self._blocks(x, y, grad.size):
            block = self._gradient(metric, a, b, grad[..., rows, :], a)
            self.backend.assign(result[..., rows, :], block[..., 0, :])
        return result

    def gradients(
        self, metric: Metric, x: Array, y: Array | None, grad: Array, _: object, is_paired: bool
    ) -> tuple[Array, ...]:
        """Return the gradients with respect to x and, if there is one, y."""
        if y is None:
            *batch, n, _ = x.shape
            square = self.backend.empty((*batch, n, n), grad.dtype)
            for index in _passes.places(tuple(batch)):
                self.kernels.to_square(grad[index], square[index])
            return (self._all_pairs_gradient(metric, x, x, square),)
        if is_paired:
            a, b = self.kernels.split(x), self.kernels.split(y)
            return self._gradient(metric, a, b, grad, x), self._gradient(metric, b, a, grad, y)
        dx = self._all_pairs_gradient(metric, x, y, grad)
        return dx, self._all_pairs_gradient(metric, y, x, grad.mT)


class ByRounding(ByDifferences):
    """The same for one matrix of pairs on the CPU, given the rounded points and their errors.

    By the triangle inequality, rounding moves a distance by at most the norm of those errors.
    """

    def __init__(self, x: Array, y: Array | None, errors: Array) -> None:
        super().__init__(_cpu)
        self._rounded, self._errors = (x, y), errors

    @staticmethod
    def takes(metric: Metric, errors: Array) -> bool:
        """Return whether the metric is a norm, or its square, and the points are finite."""
        is_norm = BY_NAME[metric.name].takes_box and metric.p >= 1 and metric.box is None
        numbers = errors if metric.weights is None else errors + metric.weights
        return is_norm and bool(np.isfinite(numbers).all())

    def _norm(self, metric: Metric, vector: Array) -> float:
        self.kernels.paired(metric, np.zeros_like(vector), vector, norm := np.empty(()))
        return float(norm)

    def _widened(self, metric: Metric, distances: Array) -> Array:
        """Return the most that pairs at these distances can be apart once they are rounded."""
        power = 2 if metric.name == "sqeuclidean" else 1
        lengths = np.maximum(distances, 0, dtype=float) ** (1 / power)
        lengths += self._norm(metric, self._errors) ** (1 / power)
        with np.errstate(over="ignore"):
            return np.asarray(lengths**power * (1 + 1e-12 + float(np.finfo(distances.dtype).eps)))

    def _listed(self, metric: Metric, x: Array, y: Array, i: Array, j: Array, like: Array) -> Array:
        """Return the exact distances between rows i of x and rows j of y."""
        out, step = _cpu.empty(i.shape, like.dtype), 1 + _BLOCK_VALUES // x.shape[-1]
        for start in range(0, len(i), step):
            part = slice(start, start + step)
            self.paired(metric, x.take(i[part], 0), y.take(j[part], 0), out[part])
        return out

    def all_pairs(self, metric: Metric, x: Array, y: Array | None, out: Array) -> None:
        """Write the distance from every row of x to every row of y; condensed, if y is None."""
        steps = steps_of(metric.name, metric.p)
        is_square = metric.weights is None and (steps.term == "SQUARE" or x.shape[-1] == 1)
        sets = [x] if y is None else [x, y]
        are_few = x.shape[-1] <= _SPLIT_COLUMNS and all(a.size <= _passes.SLAB for a in sets)
        if is_square and are_few and all(a.dtype.kind in "iu" for a in sets):
            root = 1 if metric.name == "sqeuclidean" else 2
            _cpu.distance.all_pairs_of_integers(root, x, y, out)
            return
        self.kernels.all_pairs(metric, *self._rounded, out)
        least, flat = np.float64(self._norm(metric, self._errors * _TRUSTED)), out.reshape(-1)
        rows = np.arange(len(x))
        starts = rows * (2 * len(x) - rows - 1) // 2 if y is None else rows * len(y)
        for start in range(0, len(flat), _passes.SLAB // 2):
            places = start + np.flatnonzero(flat[start : start + _passes.SLAB // 2] < least)
            i = np.searchsorted(starts, places, "right") - 1
            j = places - starts[i] + (i + 1 if y is None else 0)
            flat[places] = self._listed(metric, x, x if y is None else y, i, j, out)

    def nearest(
        self, metric: Metric, x: Array, y: Array | None, distances: Array, indices: Array
    ) -> None:
        """Write each row's nearest rows."""
        searched, k = x if y is None else y, indices.shape[-1]
        shape = len(x), min(k + _SPARE_NEIGHBOURS, available := len(searched) - (y is None))
        rough, where = _cpu.empty(shape, float), _cpu.empty(shape, np.intp)
        self.kernels.nearest(metric, *self._rounded, rough, where)
        operands = where, rough[:, -1], np.arange(len(x)), distances, indices
        for j, last, rows, best, best_rows in _passes.slabs(*operands, core=1):
            j.sort()
            exact = self._listed(metric, x, searched, rows.repeat(shape[1]), j.ravel(), best)
            order = exact.reshape(j.shape).argsort(stable=True)[:, :k]
            order += np.arange(0, j.size, shape[1])[:, None]
            best[...], best_rows[...] = exact.take(order), j.take(order)
            unsure = np.flatnonzero(last <= self._widened(metric, best[:, -1]))
            if unsure.size and shape[1] < available:
                own = rows[unsure] if y is None else None
                found = best[unsure], best_rows[unsure]
                self._nearest(metric, x[rows[unsure]], searched, own, *found)
                best[unsure], best_rows[unsure] = found

    def within(
        self, metric: Metric, x: Array, y: Array | None, radii: Array, wanted: Wanted
    ) -> Neighbours:
        """Return the rows within a radius of each row of x, with their distances."""
        _, j, offsets = self.kernels.within(
            metric, *self._rounded, self._widened(metric, radii), "indices"
        )
        assert j is not None, "they were asked for"
        i = np.arange(len(x)).repeat(np.diff(offsets))
        distances = self._listed(metric, x, x if y is None else y, i, j, radii)
        kept = np.flatnonzero(distances <= radii[i])
        return Neighbours(distances[kept], j[kept], np.searchsorted(kept, offsets))
