"""Whether arrays may overlap. NumPy's own test gives up the GIL, however small they are."""

cimport numpy as cnp
from libc.stdint cimport uintptr_t

cnp.import_array()


cdef (uintptr_t, uintptr_t) bounds_of(cnp.ndarray a) noexcept:
    """Return the first byte of an array that has items, and the one after its last."""
    cdef uintptr_t start = <uintptr_t>a.data, end = start + cnp.PyArray_ITEMSIZE(a)
    cdef cnp.npy_intp reach
    for axis in range(a.ndim):
        reach = (a.shape[axis] - 1) * a.strides[axis]
        start += min(reach, 0)
        end += max(reach, 0)
    return start, end


def may_share_memory(cnp.ndarray a not None, cnp.ndarray b not None):
    """Return whether the bounds of two arrays in memory overlap."""
    if not (cnp.PyArray_SIZE(a) and cnp.PyArray_SIZE(b)):
        return False
    a_start, a_end = bounds_of(a)
    b_start, b_end = bounds_of(b)
    return max(a_start, b_start) < min(a_end, b_end)
