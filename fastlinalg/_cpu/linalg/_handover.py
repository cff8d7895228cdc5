"""The structures that have no kernel here, and go to SciPy."""

import functools
import inspect
import re
import warnings
from contextlib import suppress

import numpy as np

from fastlinalg._cpu import _passes, empty
from fastlinalg._validate import Array, Shape

Findings = tuple[Array, Array | None, bool] | None

_NOT_FINITE, _ILL_CONDITIONED = -1, -2
_PIECE_ELEMENTS = 1 << 15  # soon done, even if the matrices have to go to SciPy one by one
_THIS_MODULE = re.compile(re.escape(__name__))


def _meant(a: Array, structure: str, lower: bool) -> Array:
    """Return the matrices that the used part of `a` stands for."""
    if structure in ("sym", "her"):
        mirror = a.mT.conj() if structure == "her" else a.mT
        used = np.tri(a.shape[-1], dtype=bool)
        return np.where(used if lower else used.T, a, mirror)
    width = {"diagonal": 0, "tridiagonal": 1}.get(structure)
    return a if width is None else np.triu(np.tril(a, width), -width)


@functools.cache
def _scipy_is_at_least(version: str) -> bool:
    import scipy

    return np.lib.NumpyVersion(scipy.__version__) >= version


def _call(a: Array, b: Array | None, structure: str, lower: bool, transposed: bool) -> Array:
    """Solve or invert. SciPy's warning is raised, since it does not say which matrix it means."""
    import scipy.linalg

    # This filter stays, but applies to no other module. catch_warnings would not be thread-safe.
    if all(first[3] != _THIS_MODULE for first in warnings.filters[:1]):
        warnings.filterwarnings("error", "", scipy.linalg.LinAlgWarning, _THIS_MODULE.pattern)
    if not _scipy_is_at_least("1.17.0"):
        # SciPy 1.15 divides by a zero on a diagonal, and refuses small tridiagonal matrices.
        if structure == "diagonal" and not a.diagonal(0, -2, -1).all():
            raise np.linalg.LinAlgError("singular matrix")
        if structure == "tridiagonal" and a.shape[-1] < 3:
            structure = "gen"
    options = {"lower": lower, "assume_a": structure, "check_finite": False}
    if b is None and structure in ("sym", "her", "diagonal") and _scipy_is_at_least("1.17.0"):
        x = scipy.linalg.inv(a, **options)  # type: ignore[call-overload]
    else:
        b = np.eye(a.shape[-1], dtype=a.dtype) if b is None else b
        x = inspect.unwrap(scipy.linalg.solve)(a, b, transposed=transposed, **options)
    return np.asarray(x)


def _examine(
    a: Array, b: Array | None, x: Array, structure: str, lower: bool, transposed: bool
) -> tuple[int, float]:
    """Solve with one matrix; return its `info` and, if it is ill-conditioned, its rcond."""
    from scipy.linalg import LinAlgWarning

    try:
        try:
            x[...] = _call(a, b, structure, lower, transposed)
        except LinAlgWarning:
            a = _meant(a, structure, lower)
            a = a.T if transposed else a
            x[...] = np.linalg.inv(a) if b is None else np.linalg.solve(a, b)
            return _ILL_CONDITIONED, 1 / abs(np.linalg.cond(a, 1))
    except np.linalg.LinAlgError:
        return 1, 0
    return 0, 1


def not_finite(a: Array, structure: str = "banded", lower: bool = False) -> Array:
    """Return the `info` that marks each matrix whose used part is not finite."""
    info = np.zeros(a.shape[:-2], np.int32)
    for part, marks in _passes.slabs(a, info, core=2):
        if not np.isfinite(part).all():
            marks[~np.isfinite(_meant(part, structure, lower)).all((-2, -1))] = _NOT_FINITE
    return info


def solve(
    a: Array,
    b: Array | None,
    batch: Shape,
    structure: str,
    lower: bool,
    transposed: bool,
    check: int,
    check_b: bool,
) -> tuple[Array, Findings]:
    """Solve, or invert if `b` is None, and find which matrices fail or are ill-conditioned."""
    from scipy.linalg import LinAlgWarning

    x = empty(batch + (a if b is None else b).shape[-2:], a.dtype)
    rcond = np.zeros(a.shape[:-2])
    used = structure if check == 1 else "banded"
    info = not_finite(a, used, lower) if check else np.zeros(rcond.shape, np.int32)
    if check_b and b is not None and not all(np.isfinite(s).all() for (s,) in _passes.slabs(b)):
        return x, (info, None, True)
    if batch and structure == "banded" and not _scipy_is_at_least("1.18.0"):
        options = "gen", lower, transposed  # its banded solver warns from a module of its own
    else:
        options = structure, lower, transposed

    # Writing through these views marks a matrix that several systems share.
    infos, rconds = (
        np.lib.stride_tricks.as_strided(v, batch, np.broadcast_to(v, batch).strides)
        for v in (info, rcond)
    )
    every_a = np.broadcast_to(a, batch + a.shape[-2:])
    is_vector = b is not None and b.ndim == 1
    every_x = x[..., None] if is_vector else x
    every_b = x if b is None else np.broadcast_to(b[:, None] if is_vector else b, every_x.shape)
    arrays = every_a, every_b, every_x, infos, rconds
    for a, given, result, infos, rconds in _passes.slabs(*arrays, core=2, size=_PIECE_ELEMENTS):
        if a.ndim > 2 and not infos.any() and _scipy_is_at_least("1.17.0"):
            with suppress(np.linalg.LinAlgError, LinAlgWarning):
                result[...] = _call(a, None if b is None else given, *options)
                continue
        for i in np.ndindex(infos.shape):
            if infos[i] in (0, _ILL_CONDITIONED):
                one_b = None if b is None else given[i]
                infos[i], rconds[i] = _examine(a[i], one_b, result[i], *options)
    return x, (info, rcond, False) if info.any() else None
