"""The parameters that can come from the data: `V` of seuclidean and `VI` of mahalanobis."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastlinalg._validate import Array, Shape
from fastlinalg.spatial._metrics import Metric

SCALED_METRICS = ("seuclidean", "mahalanobis")
_LONG_SUM = 128
_TAME_EXPONENTS = {"f": 32, "d": 256}  # a quarter of the range


class Part(NamedTuple):
    """Points that share their parameters, and the index of their place in the result."""

    place: tuple[Any, ...]
    metric: Metric
    x: Array
    y: Array | None


def entries(x: Array, y: Array | None, batch: Shape) -> Iterator[tuple[Shape, Array, Array | None]]:
    """Yield the index and the matrices of each entry of a batch."""
    x = np.broadcast_to(x, batch + x.shape[-2:])
    y = None if y is None else np.broadcast_to(y, batch + y.shape[-2:])
    for index in np.ndindex(batch):
        yield index, x[index], None if y is None else y[index]


def _rows(x: Array, y: Array | None, dtype: np.dtype[Any]) -> Array:
    """Return a copy of all the points, rounded to `dtype`, as one matrix of float64."""
    size = x.shape[-1]
    sets = [a.reshape(-1, size).astype(dtype, copy=False) for a in (x, y) if a is not None]
    count = sum(map(len, sets))
    # NumPy sums pairwise along adjacent values alone, and long sums need that.
    out = np.empty((count, size), order="F" if count > _LONG_SUM else "C")
    return np.concatenate(sets, out=out)


def _scaled(a: Array, exponents: Array) -> Array:
    return np.ldexp(a.astype(np.float64, copy=False), -exponents)


def _centre(rows: Array) -> Array:
    rows -= rows[:1].copy()  # far from the origin, the mean alone would be too coarse
    rows -= np.add.reduce(rows) / len(rows)
    return rows


def _variances(rows: Array) -> Array:
    squares = np.square(_centre(rows), out=rows)
    return np.asarray(np.add.reduce(squares) / (len(rows) - 1))


def _inverse_covariance(rows: Array) -> Array:
    count, size = rows.shape
    if count <= size:
        raise ValueError(
            f"The number of observations ({count}) is too small to estimate VI for {size} "
            f"columns; pass VI, or at least {size + 1} observations"
        )
    try:
        return np.linalg.inv(_centre(rows).T @ rows / (count - 1))
    except np.linalg.LinAlgError:
        raise np.linalg.LinAlgError(
            "Singular matrix: the covariance of the points has no inverse; pass VI"
        ) from None


def _part(place: tuple[Any, ...], metric: Metric, x: Array, y: Array | None) -> Part:
    dtype, variances, form = metric.dtype, metric.variances, metric.form
    if form is not None or not x.shape[-1]:
        return Part(place, metric, x, y)
    limit = _TAME_EXPONENTS[dtype.char]
    if metric.name == "seuclidean":
        found = _variances(_rows(x, y, dtype)) if variances is None else variances
        if 4.0**-limit < found.min() and found.max() < 4.0**limit:
            return Part(place, Metric(metric.name, dtype, weights=(1 / found).astype(dtype)), x, y)

    # Both metrics ignore a column's scale, so one whose square is out of range can be rescaled.
    if variances is not None:
        exponents = np.frexp(variances)[1] // 2
        exponents[np.abs(exponents) < 2 * limit - 2] = 0
        variances = np.ldexp(variances, -2 * exponents)
    else:
        rows = _rows(x, y, dtype)
        exponents = np.frexp(np.abs(rows).max(0, initial=0))[1]
        exponents[np.abs(exponents) < limit] = 0
        rows = _scaled(rows, exponents) if exponents.any() else rows
        if metric.name == "seuclidean":
            variances = _variances(rows)
        else:
            form = _inverse_covariance(rows).astype(dtype)
    if exponents.any():
        x, y = _scaled(x, exponents), None if y is None else _scaled(y, exponents)
    weights = None if variances is None else (1 / variances).astype(dtype)
    return Part(place, Metric(metric.name, dtype, weights=weights, form=form), x, y)


def settle(metric: Metric, x: Array, y: Array | None, batch: Shape) -> list[Part]:
    """Complete the parameters of one of SCALED_METRICS.

    What was not given is estimated for each entry of `batch` from its own points. Everything that
    can fail does so here, before a result is written.
    """
    with np.errstate(all="ignore"):
        if not batch or metric.variances is not None or metric.form is not None:
            return [_part((...,), metric, x, y)]
        return [_part(index, metric, a, b) for index, a, b in entries(x, y, batch)]
