"""Gathering and storing by a plan."""

cimport numpy as cnp

from fastlinalg._contract.index_plan cimport IndexPlan

import functools

import numpy as np

from fastlinalg._contract.indexing import Conversion
from fastlinalg._cpu import _passes
from fastlinalg._cpu.indexing import _by_numpy, _drivers, _pieces

cnp.import_array()

cdef extern from "numpy/arrayobject.h":
    enum: NPY_ITEM_HASOBJECT

# To these the kernels cast as NumPy does.
cdef tuple KERNEL_TYPES = tuple(map(np.dtype, "fdFD"))


def first_outside(IndexPlan plan):
    """Return the first index that is out of range, with the caller's axis and its length."""
    if 0 in plan.index_shape:
        return None
    for indices, axis, caller_axis in zip(plan.indices, plan.axes, plan.caller_axes, strict=False):
        length = plan.view.shape[axis] if len(plan.indices) == len(plan.axes) else plan.view.size
        # NumPy 2.0 can crash when it compares an array with a number outside the array's type.
        wide, least = (np.uint64, 0) if indices.dtype.kind == "u" else (np.int64, -length)
        for (slab,) in _passes.slabs(_passes.distinct(indices)):
            part = slab.astype(wide)  # a copy, which no other thread can change
            if (outside := part[(part < least) | (part >= length)]).size:
                return int(outside[0]), caller_axis, length
    return None


cdef inline bint has_objects(cnp.ndarray a) noexcept:
    return cnp.PyDataType_FLAGS(a.descr) & NPY_ITEM_HASOBJECT


def gather(IndexPlan plan, mode, out, keep_order):
    """Return the selected slices: in `out`, in the memory order of the array, or in C order."""
    if out is not None:
        return out if gather_into(plan, mode, out) else None
    if has_objects(plan.view):
        return None if mode == "raise" and first_outside(plan) else _by_numpy.gather(plan, mode)
    return _drivers.gather_new(plan, mode, keep_order)


def gather_into(IndexPlan plan, mode, out):
    dtype = plan.view.dtype
    overlaps = _pieces.overlap(plan, plan.view, out)
    if out.dtype == dtype and not dtype.hasobject and not overlaps:
        return _drivers.gather(plan, out, mode, False, fields(dtype))

    def step(plan, out, *, writes=True):
        if (result := gather(plan, mode, None, False)) is None:
            return False
        # A cast that fails must not leave `out` half written.
        result = result if result.dtype == out.dtype else _passes.copy(result, out.dtype)
        if writes:
            out[...] = result
        return True

    if overlaps or out.size * max(dtype.itemsize, out.itemsize) <= _pieces.WHOLE_BYTES:
        return step(plan, out)
    if _pieces.can_fail(dtype, out.dtype):
        is_valid = all(step(*piece, writes=False) for piece in _pieces.pieces(plan, out))
    else:
        is_valid = mode != "raise" or not first_outside(plan)
    return is_valid and _pieces.write(plan, out, step)


def cast(values, dtype):
    """Convert `values` as an assignment would; if they are many, only see that `store` can."""
    if type(values) is not np.ndarray:
        return np.asarray(values, dtype)
    if values.dtype == dtype:
        return values
    distinct = _passes.distinct(values)
    if dtype.hasobject or distinct.size * dtype.itemsize <= _pieces.WHOLE_BYTES:
        return _passes.converted(values, dtype)
    if _pieces.can_fail(values.dtype, dtype):
        for (slab,) in _passes.slabs(distinct, size=1 + _pieces.PIECE_BYTES // dtype.itemsize):
            slab.astype(dtype)
    return values


def store(IndexPlan plan, values):
    """Store values that `cast` has returned in the selected slices."""
    dtype = plan.view.dtype
    if has_objects(plan.view):
        return not first_outside(plan) and _by_numpy.store(plan, values)
    if values.dtype == dtype:
        return _drivers.store(plan, values, None, None if dtype.names is None else fields(dtype))
    if dtype in KERNEL_TYPES and values.dtype.kind in "biuf" and _drivers.is_number(values.dtype):
        with np.errstate(all="ignore"):  # `cast` has reported that
            return _drivers.store(plan, values, Conversion(dtype), None)

    def step(plan, values):
        return store(plan, _passes.converted(values, dtype))

    if _pieces.overlap(plan, values, plan.view):
        return step(plan, values)
    return not first_outside(plan) and _pieces.write(plan, values, step)


@functools.lru_cache(64)
def fields(dtype):
    """Return the start and end of each range of bytes that an assignment writes, or None for all.

    A gap in a record may be a field that a view has left out.
    """
    if dtype.names is None or not dtype.itemsize:
        return None
    written = np.zeros(dtype.itemsize, np.int8)
    written.view(dtype)[...] = np.ones_like(written).view(dtype)
    return None if written.all() else np.flatnonzero(np.diff(written, prepend=0, append=0))
