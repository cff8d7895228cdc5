# Finding and counting nonzeros: a part of _drivers.pyx.

cdef object INTP = np.dtype(np.intp)
cdef Py_ssize_t ALWAYS_FITS = _limits.ALWAYS_FITS
# malloc recycles blocks of up to 32 MiB, which saves faulting their pages in again.
cdef Py_ssize_t RECYCLED_INDICES = 1 << 22


cdef class PartCounts:
    """How many nonzeros an array has, in all and in each of a few parts."""

    cdef fl_part_counts sums
    cdef readonly ptrdiff_t total


cdef PartCounts count_parts(cnp.ndarray array, bint is_mask):
    cdef PartCounts counts = PartCounts.__new__(PartCounts)
    cdef fl_context context = new_context()
    cdef fl_element element = element_of(array.descr)
    cdef fl_view view
    describe_view(&view, array)
    released = release_gil(cnp.PyArray_SIZE(array))
    finish(released, fl_count_parts(&context, &view, element, is_mask, &counts.sums))
    counts.total = counts.sums.before[counts.sums.parts]
    return counts


def count_mask(cnp.ndarray mask, bint selects=True):
    """Count the nonzeros, so that threads can later each list some, or what it `selects`."""
    # See that the result could fit before counting a broadcast array, which can take hours.
    if cnp.PyArray_SIZE(mask) > ALWAYS_FITS and 0 in (<object>mask).strides:
        distinct = _passes.distinct(mask)
        total = count_parts(distinct, False).total * (mask.size // distinct.size)
        _limits.check_size((total,), np.uint8 if selects else INTP)
    return count_parts(mask, selects)


cdef cnp.ndarray testable(cnp.ndarray a):
    if is_number(a.descr):
        return a
    # Only NumPy knows the truth of objects, text, records and long doubles.
    flags = np.zeros(a.size, bool)
    flags[np.flatnonzero(a)] = True
    return flags.reshape((<object>a).shape)


def nonzero(cnp.ndarray a, bint flat, bint stacked):
    """Return a row of indices for each axis, or one if `flat`; None if the counts do not hold."""
    a = testable(a)
    cdef PartCounts counts = count_mask(a, False)
    cdef tuple shape = (cnp.PyArray_SIZE(a),) if flat else (<object>a).shape
    cdef cnp.npy_intp total = counts.total
    if stacked or total > RECYCLED_INDICES:
        matrix = empty((len(shape), total), INTP)
        return matrix if write_nonzero(a, counts, shape, list(matrix)) else None
    rows = [cnp.PyArray_EMPTY(1, &total, cnp.NPY_INTP, False) for _ in shape]
    return rows if write_nonzero(a, counts, shape, rows) else None


cpdef bint write_nonzero(cnp.ndarray array, PartCounts counts, tuple shape, list rows) except -1:
    """Write the nonzeros' coordinates in `shape` to `rows`; return whether the counts held."""
    cdef fl_context context = new_context()
    cdef fl_element element = element_of(array.descr)
    cdef fl_view view
    cdef ptrdiff_t lengths[FL_MAX_AXES]
    cdef ptrdiff_t *starts[FL_MAX_AXES]
    cdef int ndim = len(shape)
    cdef c_bool changed = False
    describe_view(&view, array)
    for axis in range(ndim):
        lengths[axis] = shape[axis]
        starts[axis] = <ptrdiff_t *>(<cnp.ndarray?>rows[axis]).data
    released = release_gil(cnp.PyArray_SIZE(array))
    status = fl_nonzero(&context, &view, element, &counts.sums, ndim, lengths, starts, &changed)
    finish(released, status)
    return not changed


cdef cnp.ndarray new_counts(cnp.ndarray a, tuple axes):
    """Allocate the counts along `axes`, in the memory order of `a`."""
    cdef tuple shape = tuple([1 if axis in axes else a.shape[axis] for axis in range(a.ndim)])
    if len(axes) < a.ndim and abs(a.strides[0]) < abs(a.strides[a.ndim - 1]):
        return empty(shape[::-1], INTP).T
    return empty(shape, INTP)


def count_nonzero(cnp.ndarray a, tuple axes):
    """Count along `axes`, which stay in the result with length 1."""
    a = testable(a)
    cdef cnp.ndarray counts = new_counts(a, axes)
    if not cnp.PyArray_SIZE(a):
        _passes.assign(counts, 0)
        return counts
    cdef fl_context context = new_context()
    cdef fl_element element = element_of(a.descr)
    cdef ptrdiff_t size = cnp.PyArray_SIZE(counts)
    cdef ptrdiff_t *data = <ptrdiff_t *>counts.data
    cdef fl_nest nest
    describe_nest(&nest, a, counts)
    released = release_gil(cnp.PyArray_SIZE(a) + size)
    finish(released, fl_count_nonzero(&context, a.data, element, &nest, data, size))
    return counts
