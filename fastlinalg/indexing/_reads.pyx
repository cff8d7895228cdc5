"""The way from the arguments of the functions that read to a back end, compiled for small calls."""

cimport numpy as cnp

from fastlinalg._contract.index_plan cimport IndexPlan
from fastlinalg.indexing._keys cimport checked_axis, first_axes, plan_axes, plan_key

import operator
import warnings

import numpy as np

from fastlinalg import _backend, _containers, _cpu, _validate
from fastlinalg.indexing import _delegation
from fastlinalg.indexing._arguments import writeable
from fastlinalg.indexing._keys import selection_error

cnp.import_array()

FLATTENED_BYTES = 1 << 24  # the most that is copied to give an array one axis

cdef tuple MODES = ("clip", "wrap", "raise")  # in the order of NumPy's numbers for them
cdef object ndarray = np.ndarray, cpu = _cpu


cdef inline backend_for(a):
    return cpu if type(a) is ndarray else _backend.select(a)


cdef inline as_array(backend, a, bint missing):
    return a if type(a) is ndarray else _validate.array(backend, a, "a", missing=missing)


cdef inline int ndim_of(a) except -1:
    return cnp.PyArray_NDIM(a) if type(a) is ndarray else a.ndim


cdef inline bint is_empty(a) except -1:
    return not (cnp.PyArray_SIZE(a) if type(a) is ndarray else a.size)


def index(a, key):
    backend = backend_for(a)
    if type(a) is not ndarray and _delegation.reads_itself(backend, a):
        return a[key]
    array = as_array(backend, a, True)
    if array is not a and isinstance(a, ndarray):
        return index_subclass(a, key)
    cdef IndexPlan plan = plan_key(backend, array, key)
    if plan.is_basic:
        return plan.view[()] if plan.is_scalar else plan.view
    return gathered(backend, plan)


cpdef take(original, indices, axis, out, mode):
    backend = backend_for(original) if out is None else _backend.select(original, out)
    if out is not None and _delegation.updates_itself(backend, out, original, ("out", "a")):
        return assign(out, take(original, indices, axis, None, mode))
    if type(original) is not ndarray and _delegation.takes_itself(backend, original):
        taken = take_from_container(original, integers(backend, indices), axis, mode)
        return taken if out is None else assign(out, taken)
    a = as_array(backend, original, True)
    indices = integers(backend, indices)
    cdef int ndim = ndim_of(a)
    cdef tuple axes = () if axis is None else (checked_axis(axis, ndim or 1),)
    if axis is None or ndim == 0:
        if ndim != 1:
            is_large = a.nbytes > FLATTENED_BYTES and backend is cpu and not a.dtype.hasobject
            a = a if is_large and ndim and not a.flags.c_contiguous else a.reshape(-1)
        axes = first_axes(ndim_of(a))
    bounds = mode if mode == "raise" or mode in MODES else mode_named_by(mode)
    plan = plan_axes(a, indices, axes)
    if is_empty(a) and a.shape[axes[0]] == 0 and 0 not in plan.shape:
        raise IndexError(f"cannot do a non-empty take from axis {axes[0]}, which is empty")
    target = None if out is None else checked_out(backend, out, plan)
    result = backend.indexing.gather(plan, bounds, target, False)
    if result is None:
        raise selection_error(backend, plan)
    if out is not None:
        _validate.mark_written(out)
        return out
    if not ndim_of(result):
        return result[()]
    return result if type(original) is ndarray else like(original, result)


def nonzero(a):
    backend = backend_for(a)
    a = as_array(backend, a, False)
    if not ndim_of(a):
        raise ValueError("a must have at least one axis; got a 0-d array. Use np.atleast_1d(a)")
    return tuple(unchanged(backend.indexing.nonzero(a, False, False)))


def flatnonzero(a):
    backend = backend_for(a)
    return unchanged(backend.indexing.nonzero(as_array(backend, a, False), True, False))[0]


def argwhere(a):
    backend = backend_for(a)
    return unchanged(backend.indexing.nonzero(as_array(backend, a, False), False, True)).T


def count_nonzero(a, axis, keepdims):
    backend = backend_for(a)
    a = as_array(backend, a, False)
    if axis is None:
        axes = first_axes(ndim_of(a))
    elif isinstance(axis, tuple):
        axes = tuple([checked_axis(each, a.ndim) for each in axis])
        if len(set(axes)) < len(axes):
            raise ValueError(f"axis must not repeat a value; got {axis}")
    else:
        # NumPy's reductions let a scalar have an axis 0.
        axes = (checked_axis(axis, a.ndim or 1),)[: a.ndim]
    counts = backend.indexing.count_nonzero(a, axes)
    if backend is cpu and len(axes) == ndim_of(a) and not (keepdims and axes):
        return cnp.PyArray_ToScalar(cnp.PyArray_DATA(counts), counts)  # a GPU has no scalars
    return counts if keepdims else counts.squeeze(axes)


cdef unchanged(result):
    if result is None:
        raise RuntimeError("a was changed by another thread during the call")
    return result


cdef take_from_container(a, indices, axis, mode):
    """Call `numpy.take`, but where the container is known not to answer it."""
    if hasattr(type(a), "magnitude") and not isinstance(a, np.ndarray):  # Pint's
        return type(a)(take(a.magnitude, indices, axis, None, mode), a.units)
    if _containers.is_table(a):
        axis = 0 if axis is None and getattr(a, "ndim", None) == 1 else axis
        if axis is None or indices.ndim != 1 or mode != "raise":  # the result is no table
            return take(_validate.array(_cpu, a, "a"), indices, axis, None, mode)
    elif axis is None and not isinstance(a, np.ndarray):  # Dask's takes neither that nor a mode
        a, axis = np.ravel(a), 0
    return np.take(a, indices, axis) if mode == "raise" else np.take(a, indices, axis, mode=mode)


cdef assign(out, taken):
    """Store a result through the brackets of `out`."""
    if not _delegation.updates_itself(_cpu, out, taken, ("out", "a")):
        return take(_validate.array(_cpu, taken, "a")[np.newaxis], 0, 0, out, "raise")
    check_shape(out, np.shape(taken))
    out[...] = taken
    return out


cdef check_shape(out, shape):
    if out.shape != shape:
        raise ValueError(f"out must have the shape of the result, {shape}; got {out.shape}")


cdef index_subclass(a, key):
    plan = plan_key(_cpu, np.asarray(a), key)
    if plan.is_basic:
        return a[key]
    result = gathered(_cpu, plan)
    is_plain = isinstance(a, np.memmap) or (isinstance(a, np.recarray) and not a.dtype.names)
    return result if is_plain else like(a, result)


cdef gathered(backend, plan):
    result = backend.indexing.gather(plan, "raise", None, True)
    if result is None:
        raise selection_error(backend, plan)
    return result


cdef like(original, result):
    """Give `result` the class of `original`, and its attributes, if that is a kind of ndarray."""
    if not isinstance(original, np.ndarray):
        return result
    return np.ndarray.__array_wrap__(original, result)


cdef mode_named_by(mode):
    """Read NumPy's other names for the modes: None, bytes and numbers."""
    if mode is None:
        return "raise"
    is_named = isinstance(mode, str | bytes | int | np.integer) and not isinstance(mode, bool)
    for number, name in enumerate(MODES):
        if is_named and mode == (name.encode() if isinstance(mode, bytes) else number):
            return name
    error = ValueError if is_named else TypeError
    raise error(f"mode must be 'raise', 'wrap' or 'clip'; got {mode!r}")


cdef integers(backend, indices):
    if type(indices) is ndarray and cnp.PyArray_ISINTEGER(indices):
        return indices
    array = _validate.array(backend, indices, "indices", missing=False)
    if array.dtype.kind in "iub":
        return array
    if array.size == 0 and not isinstance(indices, np.ndarray):
        return array.astype(np.int8)
    if not hasattr(indices, "shape"):
        # Integers of several types can have none in common.
        items = np.array(indices, object)
        if all(hasattr(item, "__index__") for item in items.flat):
            values = [operator.index(item) for item in items.flat]
            for value in values:
                if not -(2**63) <= value < 2**63:
                    raise IndexError(f"index {value} is out of bounds for any array")
            return np.array(values, np.int64).reshape(items.shape)
    raise TypeError(f"indices must be integers; got {array.dtype}")


cdef checked_out(backend, out, plan):
    out = writeable(backend, out, "out")
    check_shape(out, plan.shape)
    if out.dtype != plan.view.dtype and not np.can_cast(plan.view.dtype, out.dtype, "same_kind"):
        warnings.warn(
            f"casting {plan.view.dtype} to out of another kind, {out.dtype}, is deprecated",
            DeprecationWarning,
            stacklevel=2,  # compiled functions have no frames
        )
    return out
