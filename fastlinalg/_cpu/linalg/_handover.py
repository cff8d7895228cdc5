"""The structures that have no kernel here, and go to SciPy."""

import functools

import numpy as np

from fastlinalg._cpu import empty
from fastlinalg._validate import Array, Shape

Findings = tuple[Array, Array | None, bool] | None


def _used_part(a: Array, structure: str, lower: bool) -> Array:
    if structure in ("sym", "her"):
        return np.tril(a) if lower else np.triu(a)
    if structure == "banded":
        return a
    offsets = (-1, 0, 1) if structure == "tridiagonal" else (0,)
    return np.concatenate([np.diagonal(a, k, -2, -1) for k in offsets], -1)[..., None]


def _call(a: Array, b: Array | None, structure: str, lower: bool, transposed: bool) -> Array:
    """Solve or invert the whole batch. SciPy itself warns of ill-conditioned matrices."""
    import scipy.linalg

    options = {"lower": lower, "assume_a": structure, "check_finite": False}
    if b is None and structure in ("sym", "her", "diagonal") and _has_batches():
        x = scipy.linalg.inv(a, **options)  # type: ignore[call-overload]
    else:
        b = np.eye(a.shape[-1], dtype=a.dtype) if b is None else b
        x = scipy.linalg.solve(a, b, transposed=transposed, **options)  # type: ignore[call-overload]
    return np.asarray(x)


@functools.cache
def _has_batches() -> bool:
    import scipy

    return np.lib.NumpyVersion(scipy.__version__) >= "1.17.0"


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
    """Solve, or invert if `b` is None, and find which matrices fail."""
    info = np.zeros(a.shape[:-2], np.int32)
    if check:
        checked = _used_part(a, structure, lower) if check == 1 else a
        if not np.isfinite(checked).all():
            info[~np.isfinite(checked).all((-2, -1))] = -1
    b_not_finite = check_b and b is not None and not np.isfinite(b).all()
    if not info.any() and not b_not_finite and (not batch or _has_batches()):
        try:
            return _call(a, b, structure, lower, transposed), None
        except np.linalg.LinAlgError:
            pass

    core = (a if b is None else b).shape[-2:]
    x = empty(batch + core, a.dtype)
    origins = np.broadcast_to(np.arange(info.size).reshape(info.shape), batch)
    every_a = np.broadcast_to(a, batch + a.shape[-2:])
    every_b = None if b is None else np.broadcast_to(b, x.shape)
    for index in np.ndindex(batch):
        if not info.flat[origins[index]] and not b_not_finite:
            one_b = None if every_b is None else every_b[index]
            try:
                x[index] = _call(every_a[index], one_b, structure, lower, transposed)
            except np.linalg.LinAlgError:
                info.flat[origins[index]] = 1
    return x, (info, None, b_not_finite)
