"""The search for nearest neighbours: its checks, and the choice of who computes it."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastlinalg import _progress
from fastlinalg._contract import Array
from fastlinalg.spatial import _arguments, _calls, _estimates, _handover, _metrics, _wide
from fastlinalg.spatial._metrics import MetricLike


def nearest(
    XA: ArrayLike,
    XB: ArrayLike | None = None,
    k: int = 1,
    metric: MetricLike = "euclidean",
    *,
    dtype: DTypeLike | None = None,
    **kwargs: Any,
) -> tuple[Array, Array]:
    """Find each point's `k` nearest neighbours, exactly, without holding all the distances.

    Parameters
    ----------
    XA : array_like, shape (..., m, d)
        The points whose neighbours are wanted.
    XB : array_like, shape (..., n, d), optional
        The points to search. By default, for each point, the others in `XA`.
    k : int, optional
        The number of neighbours.
    metric, dtype, **kwargs
        As in `cdist`.

    Returns
    -------
    distances : ndarray, shape (..., m, k)
        In increasing order, with NaN last.
    indices : ndarray of intp, shape (..., m, k)
        The neighbours' rows. Of equal distances, the lower index comes first.

    Notes
    -----
    A returned distance depends only on its two points and the metric's parameters, so the results
    for chunks of `XB` can be merged without changing ties.

    Points of float32, float16, small integers or packed bits, memory-mapped ones too, are searched
    as they are stored, without a copy. Candidates are found in single precision, with a margin,
    and then measured in full, so the default `dtype` costs no more than float32.

    Examples
    --------
    >>> from fastlinalg.spatial.distance import nearest
    >>> distances, indices = nearest([[0], [1], [3], [7]], k=2)
    >>> distances
    array([[1., 3.],
           [1., 2.],
           [2., 3.],
           [4., 6.]])
    >>> indices.tolist()
    [[1, 2], [0, 2], [1, 0], [2, 1]]
    """
    backend, x, y = _calls.sets((XA,) if XB is None else (XA, XB), ("XA", "XB"), metric)
    _arguments.check_length((XA, XB), kwargs.get("boxsize"), "boxsize")
    shape = _calls.shape_of_pairs(x, x if y is None else y, ("XA", "XB"))
    batch, k = shape[:-2], _arguments.checked_k(k, shape[-1], y is None)
    parsed, needs_bits, is_direct = _calls.check_call(backend, metric, kwargs, dtype, (x, y))

    distances = backend.empty((*shape[:-1], k), np.dtype(dtype))
    indices = backend.empty(distances.shape, np.intp)
    if distances.size == 0:
        return distances, indices
    if parsed is None or (needs_bits and not _metrics.is_binary(x, y)):
        for index, a, b in _progress.steps(_estimates.entries(x, y, batch), math.prod(batch)):
            _handover.nearest(metric, a, b, distances[index], indices[index], kwargs)
        return distances, indices
    if is_direct:
        backend.distance.nearest(parsed, x, y, distances, indices)
        return distances, indices
    kernels, x, y = _wide.kernels_for(backend, parsed, x, y)
    parts = _estimates.complete(parsed, x, y, batch)
    for place, completed, a, b in _progress.steps(parts, len(parts)):
        kernels.nearest(completed, a, b, distances[place], indices[place])
    return distances, indices
