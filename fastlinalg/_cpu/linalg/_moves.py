"""Functions that move items without computing on them: row swaps and triangles."""

import numpy as np

from fastlinalg._contract import Array, DType, Shape
from fastlinalg._cpu import _passes, empty, may_share_memory
from fastlinalg._cpu.linalg import _drivers

_PIVOT_TYPES = (np.dtype(np.int32), np.dtype(np.int64))
_FEW_PIVOTS = 4096  # for which NumPy's reductions take longer to start than to run
_NO_PIVOTS = np.zeros(0, np.int32)
_ONES = {char: np.ones((), char) for char in "fdFD"}


def _lies_by_columns(a: Array) -> bool:
    return a.strides[-2] == a.itemsize != a.strides[-1]


def can_overwrite(a: Array) -> bool:
    """Return whether `a` is writable and no two of its items share memory."""
    flags = a.flags
    if flags.c_contiguous or not flags.writeable:
        return flags.writeable
    extent = a.itemsize
    for stride, length in sorted(zip(map(abs, a.strides), a.shape, strict=True)):
        if length > 1 and stride < extent:
            return False
        extent += stride * (length - 1)
    return True


def copy_matrices(a: Array, to: Array) -> None:
    """Do ``to[...] = a``, on every thread unless the type changes."""
    if a.dtype == to.dtype:
        _drivers.swap_rows(a, to, _NO_PIVOTS, 0, False)
    else:
        _passes.assign(to, a)


def pivot_range(piv: Array) -> tuple[int, int]:
    """Return the least and the greatest pivot, of at least one."""
    if piv.size > _passes.SLAB:  # broadcast pivots could take hours, and one vector seconds
        parts = _passes.slabs(_passes.distinct(piv))
        least, greatest = zip(*[pivot_range(part) for (part,) in parts], strict=True)
        return min(least), max(greatest)
    if piv.size <= _FEW_PIVOTS and piv.dtype in _PIVOT_TYPES and piv.flags.carray:
        return _drivers.pivot_range(piv)
    return int(piv.min()), int(piv.max())


def permutation(piv: Array, n: int, base: int, inverse: bool = False) -> Array:
    """Return 0, ..., n - 1 with the swaps applied, as intp."""
    order = empty((*piv.shape[:-1], n), np.intp)
    _drivers.write_permutation(order, None, piv, base, inverse)
    return order


def laswp(
    a: Array, piv: Array, batch: Shape, axis: int, inverse: bool, base: int, overwrite: bool
) -> Array:
    """Swap along `axis`, which is -2, or -1 for columns or a vector. `a` has any dtype."""
    shape = batch + a.shape[-2:]
    in_place = overwrite and a.shape == shape and can_overwrite(a)
    if in_place:
        result = a
        if may_share_memory(a, piv):
            piv = piv.copy()
    elif a.ndim > 1 and _lies_by_columns(a):
        result = empty(batch + shape[:-3:-1], a.dtype).mT
    else:
        result = empty(shape, a.dtype)

    if a.ndim == 1:
        source, target = a[:, None], result[..., None]
    else:
        source, target = (a, result) if axis == -2 else (a.mT, result.mT)
    if a.dtype.hasobject:
        order = permutation(piv, source.shape[-2], base, inverse)[..., None]
        target[...] = np.take_along_axis(
            np.broadcast_to(source, target.shape), np.broadcast_to(order, target.shape), -2
        )
    else:
        _drivers.swap_rows(None if in_place else source, target, piv, base, inverse)
    return result


def _write_triangles(a: Array, *parts: tuple[Array, bool, int, Array | None]) -> None:
    """Do as `_drivers.split_triangles`. For another type, convert into each part and work there."""
    if a.dtype == parts[0][0].dtype:
        _drivers.split_triangles(a, parts[0][0].shape[:-2], parts)
        return
    for part in parts:
        to = part[0]
        _passes.assign(to, a[..., : to.shape[-2], : to.shape[-1]])
        _write_triangles(to, part)


def triangle(a: Array, k: int, lower: bool) -> Array:
    """Return `np.tril` or `np.triu` of any dtype; k is at most the shape in size."""
    if a.dtype.hasobject:
        return np.tril(a, k) if lower else np.triu(a, k)
    if a.ndim == 1:
        a = np.broadcast_to(a, a.shape * 2)
    elif _lies_by_columns(a):
        return triangle(a.mT, -k, not lower).mT
    is_plain = a.dtype.isnative and not a.dtype.names  # as NumPy's result is, which has no gaps
    result = empty(a.shape, a.dtype if is_plain else np.result_type(a.dtype))
    _write_triangles(a, (result, lower, k, None))
    return result


def _permutations(piv: Array, shape: Shape, base: int, one: Array | None) -> Array:
    """Return the int32 indices that undo the swaps, or matrices with `one` at those places."""
    p = empty(shape, np.int32) if one is None else empty((*shape, shape[-1]), one.dtype)
    _drivers.write_permutation(p, one, piv, base, True)
    return p


def lu_unpack(
    lu: Array,
    piv: Array,
    dtype: DType,
    batch: Shape,
    base: int,
    indices: bool | None,
    overwrite: bool,
) -> tuple[Array, ...]:
    """Return a real P or its int32 `indices`, L and U; or P @ L and U if `indices` is None."""
    m, n = lu.shape[-2:]
    k = min(m, n)
    one = _ONES[dtype.char]
    if indices is not None:  # first, since P can dwarf the rest
        real_one = None if indices else _ONES[dtype.char.lower()]
        p = _permutations(piv, (*batch, m if k else 0), base, real_one)  # empty, as in SciPy
    # The triangles are written in the order in which the factors lie.
    flip = _lies_by_columns(lu)
    source = lu.mT if flip else lu
    l_shape, u_shape = ((k, m), (n, k)) if flip else ((m, k), (k, n))
    spare = source.shape if overwrite and source.flags.c_contiguous else None
    up = source if spare == batch + u_shape else empty(batch + u_shape, dtype)
    low = source if spare == batch + l_shape and up is not source else empty(batch + l_shape, dtype)
    parts = (low, not flip, 1 if flip else -1, one), (up, flip, 0, None)
    _write_triangles(source, *(parts[::-1] if low is source else parts))
    if flip:
        low, up = low.mT, up.mT

    if indices is None:
        # A swap in place is not interrupted, but this array is our own.
        every_piv = np.broadcast_to(piv, batch + piv.shape[-1:])
        for part, own in _passes.slabs(low, every_piv, core=2):
            _drivers.swap_rows(None, part, own, base, True)
        return low, up
    return p, low, up
