"""The search by radius: its checks, and its way for what has no kernel."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastlinalg import _backend, _cpu, _progress
from fastlinalg._contract import Array, DType, Shape
from fastlinalg._contract.distance import Neighbours, Wanted
from fastlinalg._cpu._limits import check_size
from fastlinalg.spatial import _arguments, _calls, _estimates, _handover, _metrics, _wide
from fastlinalg.spatial._metrics import MetricLike
from fastlinalg.spatial._wide_kernels import ByRounding

_BLOCK_PAIRS = 1 << 20
_SIMPLE_RADII = 1e-30, 1e15  # which any type holds without a warning


def checked_radii(value: object, name: str, shape: Shape, dtype: DType) -> Array:
    """Return a radius for each query, as the greatest number of `dtype` that is no greater."""
    if isinstance(value, float | int) and (
        value == 0 or _SIMPLE_RADII[0] < value < _SIMPLE_RADII[1]
    ):
        radius = np.array(value, dtype)
        if radius.item() > value:
            np.nextafter(radius, radius.dtype.type(0), out=radius)
        return np.ndarray(shape, dtype, radius.tobytes(), 0, (0,) * len(shape))
    given = _arguments.real_array(_cpu, _backend.on_host(value), name).astype(float, copy=False)
    if np.isnan(given).any():
        raise ValueError(f"{name} must not be NaN")
    if dtype != given.dtype:
        with np.errstate(all="ignore"):
            rounded = given.astype(dtype)
            given = np.where(rounded > given, np.nextafter(rounded, dtype.type(-np.inf)), rounded)
    try:
        return np.broadcast_to(np.require(given, requirements="A"), shape)
    except ValueError:
        raise ValueError(
            f"{name} must be a number, or one for each point, with shape {shape}; "
            f"got shape {given.shape}"
        ) from None


def _joined(parts: list[Neighbours]) -> Neighbours:
    """Return the lists of consecutive queries as one graph."""
    if len(parts) == 1:
        return parts[0]
    distances, indices, offsets = zip(*parts, strict=True)
    return Neighbours(
        None if distances[0] is None else np.concatenate(distances),
        None if indices[0] is None else np.concatenate(indices),
        np.concatenate([[0], *map(np.diff, offsets)]).cumsum(),
    )


def _by_blocks(
    measure: Callable[[Array, Array], Array], x: Array, y: Array | None, radii: Array
) -> Neighbours:
    """Search one matrix through blocks of all its distances."""
    searched, parts, total = x if y is None else y, [], 0
    starts = range(0, len(x), max(1, _BLOCK_PAIRS // len(searched)))
    for start in _progress.steps(starts, len(starts)):
        rows = slice(start, start + starts.step)
        block = measure(x[rows], searched).astype(radii.dtype, copy=False)
        is_near = block <= radii[rows, None]
        if y is None:
            np.fill_diagonal(is_near[:, start:], False)
        offsets = np.append(0, is_near.sum(1).cumsum())
        check_size((total := total + offsets[-1], 4), np.intp)  # with the copy that joins them
        parts.append(Neighbours(block[is_near], is_near.nonzero()[1], offsets))
    return _joined(parts)


def search(
    values: tuple[object, ...],
    radius: object,
    metric: MetricLike,
    dtype: DTypeLike | None,
    options: dict[str, Any],
    wanted: Wanted,
) -> Neighbours:
    """Do the work of `within`, for one set or two."""
    backend, x, y = _calls.sets(values, ("XA", "XB"), metric)
    shape = _calls.shape_of_pairs(x, x if y is None else y, ("XA", "XB"))
    parsed, needs_bits, is_direct = _calls.check_call(backend, metric, options, dtype, (x, y))
    if (definition := _metrics.lookup(metric)) and definition.takes_box:  # which gives lengths
        _arguments.check_length(values, options.get("boxsize"), "boxsize")
        _arguments.check_length(values, radius, "radius", 1 + (definition.name == "sqeuclidean"))
    radii, batch = checked_radii(radius, "radius", shape[:-1], np.dtype(dtype)), shape[:-2]
    if 0 in shape:
        return Neighbours(
            np.empty(0, dtype), np.empty(0, np.intp), _cpu.zeros((radii.size + 1,), np.intp)
        )
    if parsed is None or (needs_bits and not _metrics.is_binary(x, y)):
        return _joined(
            [
                _by_blocks(_handover.measurer(metric, a, b, options), a, b, radii[place])
                for place, a, b in _estimates.entries(x, y, batch)
            ]
        )

    if is_direct:
        return backend.distance.within(parsed, x, y, radii, wanted)
    kernels, x, y = _wide.kernels_for(backend, parsed, x, y)
    parts, found, total = _estimates.complete(parsed, x, y, batch), [], 0
    for place, own, a, b in _progress.steps(parts, len(parts)):
        searcher = kernels if isinstance(kernels, ByRounding) else backend.distance
        if kernels is searcher or backend is not _cpu:
            found.append(searcher.within(own, a, b, radii[place], wanted))
            total += found[-1].offsets[-1] * (len(parts) > 1)
            check_size((total, 4), np.intp)  # with the copy that joins them
            continue

        def measure(a: Array, b: Array, own: Any = own) -> Array:
            kernels.all_pairs(own, a, b, out := np.empty((len(a), len(b))))
            return out

        entries = _estimates.entries(a, b, radii[place].shape[:-1])
        found += [_by_blocks(measure, c, d, radii[place][index]) for index, c, d in entries]
    return _joined(found)


def within(
    XA: ArrayLike,
    XB: ArrayLike | None = None,
    *,
    radius: ArrayLike,
    metric: MetricLike = "euclidean",
    dtype: DTypeLike | None = None,
    **kwargs: Any,
) -> tuple[Array, Array, Array]:
    """Find all points within a radius of each point, exactly, as a sparse graph.

    Parameters
    ----------
    XA : array_like, shape (..., m, d)
        The points whose neighbours are wanted. Those of a batch follow each other, in C order.
    XB : array_like, shape (..., n, d), optional
        The points to search. By default, for each point, the others in `XA`.
    radius : float or array_like, shape (..., m)
        A pair is found if its returned distance is at most this.
    metric, dtype, **kwargs
        As in `cdist`.

    Returns
    -------
    distances : ndarray
        Those of point ``i`` are ``distances[offsets[i]:offsets[i + 1]]``.
    indices : ndarray of intp
        The neighbours' rows, in increasing order for each point.
    offsets : ndarray of intp, shape (m + 1,)
        With these, ``scipy.sparse.csr_array(result, shape=(m, n))`` is the graph.

    Raises
    ------
    MemoryError
        If the pairs would not fit. They are counted first.

    Examples
    --------
    >>> from fastlinalg.spatial.distance import within
    >>> distances, indices, offsets = within([[0], [1], [3], [7]], radius=2)
    >>> distances
    array([1., 1., 2., 2.])
    >>> indices.tolist(), offsets.tolist()
    ([1, 0, 2, 1], [0, 1, 3, 4, 4])
    """
    values = (XA,) if XB is None else (XA, XB)
    distances, indices, offsets = search(values, radius, metric, dtype, kwargs, "distances")
    return distances, indices, offsets
