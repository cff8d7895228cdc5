# cython: wraparound=True
"""The one way from a call's arguments to a back end, compiled for the sake of small calls."""

cimport numpy as cnp

from fastlinalg._cpu._array cimport empty

import functools

import numpy as np

from fastlinalg import _cpu, _progress, _validate
from fastlinalg.spatial import _arguments, _estimates, _handover, _metrics, _wide

cnp.import_array()

cdef object cpu = _cpu
cdef Py_ssize_t SIMPLE_BYTES = 4096  # of a parameter that is remembered by its values
# As in SciPy, the other two-vector functions let a single value stand for a vector of it.
cdef tuple NEED_EQUAL_LENGTHS = ("correlation", "cosine", "hamming", "seuclidean")
cdef frozenset SIMPLE_TYPES = frozenset(
    [type(None), int, float, bool, *[np.dtype(char).type for char in "?bBhHiIlLqQefd"]]
)


cpdef tuple sets(tuple values, tuple names, metric):
    """Return the back end, a set of points, and a second or None."""
    for value in values:
        if not (cnp.PyArray_CheckExact(value) and cnp.PyArray_ISNUMBER(value)):
            return _arguments.sets(values, names, _metrics.lookup(metric))
    return cpu, values[0], values[1] if len(values) > 1 else None


cdef Py_ssize_t length(a) except -2:
    """Return the length of the last axis, or -1 if there is none."""
    if cnp.PyArray_Check(a) and cnp.PyArray_NDIM(a):
        return cnp.PyArray_DIM(a, cnp.PyArray_NDIM(a) - 1)
    return a.shape[-1] if a.ndim else -1


cdef tuple checked_shape(a, str name, int axes):
    cdef tuple shape = a.shape
    if len(shape) < axes:
        wanted = "(..., points, coordinates)" if axes == 2 else "(..., coordinates)"
        raise ValueError(
            f"{name} must be at least {axes}-dimensional, with shape {wanted}; got shape {shape}"
        )
    return shape


cpdef tuple shape_of_pairs(x, y, tuple names, bint is_paired=False):
    """Return the shape of the distances between two sets of points, or within one."""
    cdef int axes = 1 if is_paired else 2
    cdef tuple x_shape = checked_shape(x, names[0], axes), batch = x_shape[:-axes]
    if y is None:
        return batch + (x_shape[-2] * (x_shape[-2] - 1) // 2,)
    cdef tuple y_shape = checked_shape(y, names[1], axes)
    if <Py_ssize_t>x_shape[-1] != <Py_ssize_t>y_shape[-1]:
        raise ValueError(
            f"{names[0]} and {names[1]} must have the same number of columns; "
            f"got {x_shape[-1]} and {y_shape[-1]}"
        )
    if batch != y_shape[:-axes]:
        what = f"the leading axes of {names[0]} and {names[1]}"
        batch = _validate.broadcast(batch, y_shape[:-axes], what)
    return batch if is_paired else batch + (x_shape[-2], y_shape[-2])


cdef frozen(key, value):
    """Return an option in a form that can be hashed, or None if it is not simple."""
    if cnp.PyArray_CheckExact(value) and cnp.PyArray_ISNUMBER(value):
        dtype = (<cnp.ndarray>value).descr
        if cnp.PyArray_NBYTES(value) > SIMPLE_BYTES or dtype.metadata:
            return None
        return key, None, value.shape, dtype, cnp.PyArray_ToString(value, cnp.NPY_CORDER)
    return (key, type(value), value) if type(value) in SIMPLE_TYPES else None


@functools.lru_cache(256)
def remembered(*arguments):
    options = [(x[0], x[2] if x[1] else np.ndarray(*x[2:])) for x in arguments[6:]]
    return _metrics.check_call(*arguments[:6], *options)


cpdef check_call(backend, metric, dict options, dtype, tuple inputs, bint as_vectors=False):
    """Return the `Call` for these arrays. One whose arguments are all simple is remembered."""
    cdef bint is_simple = type(metric) is str
    is_simple &= dtype is None or type(dtype) is type or isinstance(dtype, cnp.dtype)
    cdef tuple types = ()
    cdef cnp.dtype each
    for a in inputs:
        if a is not None:
            each = (<cnp.ndarray>a).descr if cnp.PyArray_CheckExact(a) else a.dtype
            types += (each,)
            # A table's long doubles compare equal to others, but have kernels.
            is_simple &= each.type_num != cnp.NPY_LONGDOUBLE
    cdef tuple arguments = (backend, metric, dtype, length(inputs[0]), as_vectors, types)
    cdef tuple key = arguments
    for name, value in options.items():
        if is_simple and (value is not None or name != "w"):
            option = frozen(name, value)
            key, is_simple = key + (option,), option is not None
    if is_simple:
        return remembered(*key)
    given = [item for item in options.items() if item[1] is not None or item[0] != "w"]
    return _metrics.check_call(*arguments, *given)


cdef tuple stretched(x, y):
    x_end, y_end = x.shape[-1:], y.shape[-1:]
    if y_end and x_end in ((), (1,)):
        return np.broadcast_to(x, x.shape[:-1] + y_end), y
    if y_end in ((), (1,)):
        return x, np.broadcast_to(y, y.shape[:-1] + x_end)
    return x, y


cpdef write_distances(backend, metric, x, y, out, bint is_paired):
    """Run the kernels on checked arguments, which may be too wide or lack a parameter."""
    kernels, x, y = _wide.kernels_for(backend, metric, x, y, is_paired)
    write = kernels.paired if is_paired else kernels.all_pairs
    batch = () if is_paired else out.shape[: -1 if y is None else -2]
    parts = _estimates.complete(metric, x, y, batch)
    for place, completed, a, b in _progress.steps(parts, len(parts)):
        write(completed, a, b, out[place])


def distances(tuple values, tuple names, bint is_paired, metric, out, dtype, dict options):
    """Return pdist, cdist, paired_distances or, for the names u and v, a two-vector function."""
    cdef bint as_vectors = names[0] == "u"
    backend, x, y = sets(values, names, metric)
    if "boxsize" in options:
        _arguments.check_length(values, options["boxsize"], "boxsize")
    if as_vectors and length(x) != length(y) and metric not in NEED_EQUAL_LENGTHS:
        x, y = stretched(x, y)
    cdef tuple shape = shape_of_pairs(x, y, names, is_paired)
    if out is not None and dtype is None:
        dtype = _arguments.dtype_of_out(backend, out)
    call = check_call(backend, metric, options, dtype, (x, y), as_vectors)
    parsed, needs_bits, is_direct = call.metric, call.needs_bits, call.is_direct
    if parsed is None or (needs_bits and not _metrics.is_binary(x, y)):
        if as_vectors:
            return _handover.between_vectors(metric, x, y, shape, options)
        return _handover.distances(metric, x, y, shape, is_paired, out, dtype, options)

    dtype = parsed.result_dtype
    if out is None:
        out = target = empty(shape, dtype) if backend is cpu else backend.empty(shape, dtype)
    else:
        target = _arguments.check_out(backend, out, shape, dtype)
        _validate.mark_written(out)
        x = backend.copy(x) if backend.may_share_memory(x, target) else x
        y = backend.copy(y) if y is not None and backend.may_share_memory(y, target) else y
    if not is_direct:
        write_distances(backend, parsed, x, y, target, is_paired)
    elif is_paired:
        backend.distance.paired(parsed, x, y, target)
    else:
        backend.distance.all_pairs(parsed, x, y, target)
    is_scalar = as_vectors and not shape and backend is cpu  # a GPU has no scalars
    return cnp.PyArray_ToScalar(cnp.PyArray_DATA(out), out) if is_scalar else out
