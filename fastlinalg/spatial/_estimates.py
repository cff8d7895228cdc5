"""The parameters that can come from the data: `V` of seuclidean and `VI` of mahalanobis."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastlinalg._validate import Array, Shape
from fastlinalg.spatial._metrics import Metric

SCALED_METRICS = ("seuclidean", "mahalanobis")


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


def _columns(x: Array, y: Array | None, dtype: np.dtype[Any]) -> Array:
    """Return the points' coordinates as rows of float64, along which NumPy sums pairwise."""
    sets = [a.reshape(-1, a.shape[-1]).astype(dtype, copy=False).T for a in (x, y) if a is not None]
    out = np.empty((x.shape[-1], sum(a.shape[1] for a in sets)))
    return np.concatenate(sets, axis=1, out=out)


def _scaled(a: Array, exponents: Array) -> Array:
    return np.ldexp(a.astype(np.float64, copy=False), -exponents)


def _estimate(metric: Metric, columns: Array) -> Metric:
    size, count = columns.shape
    columns -= columns[:, :1].copy()  # far from the origin, the mean alone would be too coarse
    columns -= columns.sum(axis=1, keepdims=True) / count
    if metric.name == "seuclidean":
        return metric._replace(variances=np.square(columns, out=columns).sum(axis=1) / (count - 1))
    if count <= size:
        raise ValueError(
            f"The number of observations ({count}) is too small to estimate VI for {size} "
            f"columns; pass VI, or at least {size + 1} observations"
        )
    try:
        form = np.linalg.inv(columns @ columns.T / (count - 1))
    except np.linalg.LinAlgError:
        raise np.linalg.LinAlgError(
            "Singular matrix: the covariance of the points has no inverse; pass VI"
        ) from None
    return metric._replace(form=form.astype(metric.dtype))


def _part(index: tuple[Any, ...], metric: Metric, x: Array, y: Array | None) -> Part:
    # Both metrics ignore a column's scale, so one whose square is out of range can be rescaled.
    limit = np.finfo(metric.dtype).maxexp // 4
    exponents = np.zeros(x.shape[-1], np.int32)
    if metric.variances is not None:
        exponents = np.frexp(metric.variances)[1] // 2
        exponents[np.abs(exponents) < 2 * limit - 2] = 0
        metric = metric._replace(variances=np.ldexp(metric.variances, -2 * exponents))
    elif metric.form is None and x.shape[-1]:
        columns = _columns(x, y, metric.dtype)
        exponents = np.frexp(np.maximum(columns.max(1, initial=0), -columns.min(1, initial=0)))[1]
        exponents[np.abs(exponents) < limit] = 0
        metric = _estimate(metric, _scaled(columns.T, exponents).T if exponents.any() else columns)

    if exponents.any():
        x, y = _scaled(x, exponents), None if y is None else _scaled(y, exponents)
    if metric.variances is not None:
        metric = metric._replace(weights=(1 / metric.variances).astype(metric.dtype))
    return Part(index, metric, x, y)


def settle(metric: Metric, x: Array, y: Array | None, batch: Shape) -> list[Part]:
    """Complete the parameters of one of SCALED_METRICS.

    What was not given is estimated for each entry of `batch` from its own points. Everything that
    can fail does so here, before a result is written.
    """
    with np.errstate(all="ignore"):
        if not batch or metric.variances is not None or metric.form is not None:
            return [_part((...,), metric, x, y)]
        return [_part(index, metric, a, b) for index, a, b in entries(x, y, batch)]
