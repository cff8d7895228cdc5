"""Any key that NumPy takes, reduced to a view and the indices of some of its axes.

Planning reads only shapes and dtypes, so it serves every back end. It is compiled because for small
arrays it is most of the call.
"""

from operator import index as as_integer

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from fastlinalg._validate import array as as_array

cimport cython
cimport numpy as cnp
from cpython.number cimport PyIndex_Check

from fastlinalg._contract.index_plan cimport IndexPlan, new_plan

cnp.import_array()

cdef tuple FIRST_AXES = tuple([tuple(range(count)) for count in range(65)])
cdef object ALL = slice(None)
cdef object BOOLEANS = (bool, np.bool_)
cdef object ndarray = np.ndarray
cdef str CHANGED = "the key was changed by another thread during the call"
cdef tuple FLAG_INDICES = (np.zeros(0, np.intp), np.zeros(1, np.intp))


def out_of_bounds(index, axis, length):
    return IndexError(f"index {index} is out of bounds for axis {axis} with size {length}")


def selection_error(backend, plan):
    """Return the exception for a plan that the back end found invalid."""
    outside = backend.indexing.first_outside(plan)
    return out_of_bounds(*outside) if outside else RuntimeError(CHANGED)


cdef tuple first_axes(int count):
    return FIRST_AXES[count]


cdef inline tuple shape_of(a):
    if type(a) is ndarray and cnp.PyArray_NDIM(a) == 1:
        return (cnp.PyArray_DIM(a, 0),)
    return a.shape


cpdef IndexPlan plan_axes(a, indices, tuple axes):
    """Plan the selection of `indices`, an array of integers, along one axis or through them all."""
    return new_plan(a, axes, (indices,), shape_of(indices), axes[0])


cpdef checked_axis(axis, Py_ssize_t ndim):
    """Return `axis` counted from the front, or raise NumPy's error for it."""
    if type(axis) is int and 0 <= axis < ndim:
        return axis
    if isinstance(axis, bool) or not PyIndex_Check(axis):
        raise TypeError(f"axis must be an integer; got {axis!r}")
    return normalize_axis_index(as_integer(axis), ndim)


cpdef checked_indices(backend, indices):
    """Return the integers, or the 1-D mask, of an update along an axis."""
    if type(indices) is ndarray and cnp.PyArray_ISINTEGER(indices):
        return indices
    array = as_array(backend, indices, "indices", missing=False)
    if array.size == 0 and array.dtype.kind not in "iu" and not isinstance(indices, ndarray):
        return array.astype(np.intp)
    if array.dtype.kind in "iu" or (array.dtype.kind == "b" and array.ndim == 1):
        return array
    raise IndexError(
        f"indices must be integers or a 1-D mask; got {array.dtype} of shape {array.shape}"
    )


def plan_along(backend, a, indices, axis):
    """Plan an update along an axis."""
    axis, indices = checked_axis(axis, a.ndim), checked_indices(backend, indices)
    if indices.dtype.kind == "b":
        return plan_key(backend, a, (ALL,) * axis + (indices,))
    return plan_axes(a, indices, (axis,))


cdef enum Kind:
    SLICE, NEW_AXIS, ELLIPSIS, INTEGER, FLAG, INDICES, MASK


@cython.final
@cython.freelist(8)
cdef class Entry:
    """One element of a key."""

    cdef Kind kind
    cdef object value
    cdef Py_ssize_t width  # how many axes of the array it uses up
    cdef bint is_array


cdef Entry new_entry(Kind kind, value, Py_ssize_t width, bint is_array):
    cdef Entry entry = Entry.__new__(Entry)
    entry.kind, entry.value, entry.width, entry.is_array = kind, value, width, is_array
    return entry


cdef Entry classify(backend, item):
    if type(item) is not ndarray:
        if type(item) is slice:
            return new_entry(SLICE, item, 1, False)
        if item is None:
            return new_entry(NEW_AXIS, item, 0, False)
        if item is Ellipsis:
            return new_entry(ELLIPSIS, item, 0, False)
        if PyIndex_Check(item) and not isinstance(item, BOOLEANS):
            if type(item) is int or not hasattr(item, "__len__"):
                return new_entry(INTEGER, as_integer(item), 1, False)

    array = as_array(backend, item, "key", missing=False)
    kind, ndim = array.dtype.kind, array.ndim
    if kind == "i" or kind == "u":
        if ndim == 0:
            return new_entry(INTEGER, int(array), 1, True)
        return new_entry(INDICES, array, 1, True)
    if kind == "b":
        if ndim == 0:
            return new_entry(FLAG, FLAG_INDICES[1 if array else 0], 0, True)
        return new_entry(MASK, array, ndim, True)
    if array.size == 0 and not isinstance(item, ndarray):
        return new_entry(INDICES, np.empty(array.shape, np.intp), 1, True)
    got = f"an array of {array.dtype}" if ndim else repr(item)
    raise IndexError(
        f"an index must be an integer, a slice, ..., None, or an array of integers or booleans; "
        f"got {got}"
    )


cdef list parse(backend, key, Py_ssize_t ndim):
    """Return the key's entries, with the width of its ellipsis set."""
    cdef Entry entry, ellipsis = None
    cdef Py_ssize_t used = 0
    cdef list entries = [
        classify(backend, item) for item in (key if isinstance(key, tuple) else (key,))
    ]
    for entry in entries:
        used += entry.width
        if entry.kind == ELLIPSIS:
            if ellipsis is not None:
                raise IndexError("an index can only have a single ellipsis ('...')")
            ellipsis = entry
    if used > ndim:
        raise IndexError(
            f"too many indices for array: array is {ndim}-dimensional, but {used} were indexed"
        )
    if ellipsis is not None:
        ellipsis.width = ndim - used
    return entries


cdef check_entry(Entry entry, tuple shape, Py_ssize_t first_axis):
    if entry.kind == INTEGER and not -shape[first_axis] <= entry.value < shape[first_axis]:
        raise out_of_bounds(entry.value, first_axis, shape[first_axis])
    if entry.kind == MASK:
        for axis, length in enumerate(entry.value.shape, first_axis):
            # NumPy lets an empty mask stand for an empty list of indices.
            if length != shape[axis] and length != 0:
                raise IndexError(
                    f"boolean index did not match indexed array along axis {axis}; size of axis "
                    f"is {shape[axis]} but size of corresponding boolean axis is {length}"
                )


cdef tuple broadcast_indices(tuple indices):
    if len(indices) == 1:
        return shape_of(indices[0])
    cdef list shapes = [array.shape for array in indices]
    if shapes and shapes.count(shapes[0]) == len(shapes):
        return shapes[0]
    cdef list lengths = []
    cdef Py_ssize_t axis
    for shape in shapes:
        for axis, length in enumerate(shape[::-1]):
            if axis == len(lengths):
                lengths.append(length)
            elif lengths[axis] == 1:
                lengths[axis] = length
            elif length != 1 and length != lengths[axis]:
                raise IndexError(
                    "shape mismatch: indexing arrays could not be broadcast together with "
                    f"shapes {' '.join(map(str, shapes))}"
                )
    return tuple(lengths[::-1])


cdef bint names_fields(key):
    return isinstance(key, str) or (
        isinstance(key, list) and len(key) > 0 and all([isinstance(name, str) for name in key])
    )


cdef bint are_integer_arrays(tuple items) noexcept:
    for item in items:
        if not (type(item) is ndarray and cnp.PyArray_ISINTEGER(item) and cnp.PyArray_NDIM(item)):
            return False
    return True


cpdef IndexPlan plan_key(backend, a, key):
    """Plan ``a[key]``, and raise NumPy's errors for all but the values in index arrays."""
    cdef tuple items = key if type(key) is tuple else (key,)
    if are_integer_arrays(items) and 0 < len(items) <= a.ndim:  # the commonest key
        return new_plan(a, FIRST_AXES[len(items)], items, broadcast_indices(items), 0)
    if names_fields(key) and a.dtype.names is not None:
        a, key = a[key], Ellipsis
    cdef tuple shape = a.shape
    cdef list entries = parse(backend, key, len(shape))

    cdef list basic_key = [], arrays = [], axes = [], caller_axes = []
    cdef Py_ssize_t axis = 0, view_axis = 0, position = 0, groups = 0, integers = 0, i
    cdef bint in_group = False, changes_view = False, copies = False
    cdef Entry entry
    for entry in entries:
        check_entry(entry, shape, axis)
        copies |= entry.is_array
        # The indices' axes replace them if they, and any integers, are all adjacent.
        if entry.kind >= INTEGER and not in_group:
            groups += 1
            position = view_axis if groups == 1 else 0
        in_group = entry.kind >= INTEGER

        if entry.kind == INTEGER:
            basic_key.append(entry.value)
            integers += 1
            changes_view = True
        elif entry.kind == NEW_AXIS or entry.kind == FLAG:
            basic_key.append(None)
            changes_view = True
        elif entry.kind == SLICE:
            basic_key.append(entry.value)
            changes_view |= not is_whole(entry.value)
        else:
            basic_key.extend([ALL] * entry.width)

        if entry.kind > INTEGER:
            arrays.append(entry)
            for i in range(max(entry.width, 1)):
                axes.append(view_axis + i)
                caller_axes.append(axis + i)
        axis += entry.width
        view_axis += (entry.width - (entry.kind == INTEGER)
                      + (entry.kind == NEW_AXIS or entry.kind == FLAG))

    basic_key.append(Ellipsis)
    view = a[tuple(basic_key)] if changes_view or not copies else a
    cdef bint is_scalar = integers == len(entries) == len(shape)
    cdef list indices = []
    mask = counts = None
    for entry in arrays:
        if entry.kind != MASK:
            indices.append(entry.value)
        elif len(arrays) == 1 and entry.value.size:
            mask, counts = entry.value, backend.indexing.count_mask(entry.value)
        elif (found := backend.indexing.nonzero(entry.value, False, False)) is not None:
            indices.extend(found)
        else:
            raise RuntimeError(CHANGED)
    index_shape = broadcast_indices(tuple(indices)) if mask is None else (counts.total,)
    cdef IndexPlan plan = new_plan(view, tuple(axes), tuple(indices), index_shape, position)
    plan.caller_axes, plan.mask, plan.counts = tuple(caller_axes), mask, counts
    plan.is_basic, plan.is_scalar = is_scalar or not copies, is_scalar
    return plan


cdef bint is_whole(slice part):
    return part.start is None and part.stop is None and part.step is None
