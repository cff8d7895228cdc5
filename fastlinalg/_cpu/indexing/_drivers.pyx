"""Describes NumPy arrays to the C drivers, and calls those without the GIL."""

import numpy as np

from fastlinalg._cpu import _limits, _passes, may_share_memory

cimport numpy as cnp
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.float cimport DBL_MAX

from fastlinalg._contract.index_plan cimport IndexPlan, new_plan
from fastlinalg._cpu._array cimport (
    data_of,
    describe_view,
    element_of,
    empty,
    fl_view_append,
    fl_view_size,
    fl_view_start,
)
from fastlinalg._cpu._runtime cimport (
    FL_MAX_AXES,
    finish,
    new_context,
    release_gil,
)

cnp.import_array()

cdef enum:
    FEW_INDICES = 4  # whose description fits on the stack
cdef double READS_PER_COPY = 4  # of each scattered slice, that repay putting them in C order first
cdef dict ACTIONS = {
    "store": FL_STORE, "sum": FL_ADD, "prod": FL_MULTIPLY, "min": FL_MIN, "max": FL_MAX,
    "divide": FL_DIVIDE,
}


cdef bint is_time(cnp.dtype dtype) noexcept:
    return dtype.type_num in (cnp.NPY_DATETIME, cnp.NPY_TIMEDELTA)


cpdef bint is_number(cnp.dtype dtype) noexcept:
    """Tell whether the kernels can add items of this type, and test them for zero."""
    cdef int number = dtype.type_num
    if number == cnp.NPY_LONGDOUBLE or number == cnp.NPY_CLONGDOUBLE:
        return False
    return cnp.PyTypeNum_ISNUMBER(number) or is_time(dtype)


cpdef bint may_overlap(cnp.ndarray a, cnp.ndarray b) except -1:
    """Tell whether two arrays may share a byte. Columns of one table do not."""
    if cnp.PyArray_FLAGS(a) & cnp.PyArray_FLAGS(b) & cnp.NPY_ARRAY_OWNDATA:
        return a is b
    return may_share_memory(a, b) and np.may_share_memory(a, b, 100)


cdef cnp.ndarray apart(cnp.ndarray array, cnp.ndarray written):
    """Return `array`, or a copy of it if a write to `written` could change it."""
    if written is not None and may_overlap(array, written):
        return _passes.converted(array, array.dtype)
    return array


cdef ptrdiff_t broadcast_stride(cnp.ndarray array, int axis, int ndim) noexcept:
    """Return the stride that `array` has along an axis once it is broadcast to `ndim` axes."""
    axis -= ndim - array.ndim
    return array.strides[axis] if axis >= 0 and array.shape[axis] != 1 else 0


cdef void describe_nest(fl_nest *nest, cnp.ndarray array, cnp.ndarray dense) noexcept:
    nest.ndim = 0
    for axis in range(array.ndim):
        step = broadcast_stride(dense, axis, array.ndim)
        fl_nest_add(nest, fl_axis(array.shape[axis], array.strides[axis], step))


def overlaps_itself(cnp.ndarray a):
    """Tell whether two items may share a byte."""
    cdef fl_nest nest
    describe_nest(&nest, a, a)
    return fl_nest_overlaps(&nest, cnp.PyArray_ITEMSIZE(a))


include "_nonzero.pxi"


def whole(a):
    """Return the plan that selects all of an array, as one slice."""
    return new_plan(a, (), (), (), 0)


cdef new_result(IndexPlan plan, bint keep_order):
    """Allocate a result in C order, or with its axes in memory as those that they come from are."""
    cdef cnp.ndarray view = plan.view
    cdef tuple shape = plan.result_shape()
    if not keep_order or cnp.PyArray_IS_C_CONTIGUOUS(view):
        return empty(shape, view.descr)
    cdef list steps = [abs(view.strides[i]) or np.inf for i in range(view.ndim)]
    indexed = min([steps.pop(axis) for axis in reversed(plan.axes)], default=0)
    steps[plan.position:plan.position] = [indexed] * len(plan.index_shape)
    cdef list order = sorted(range(len(steps)), key=steps.__getitem__, reverse=True)
    result = empty(tuple([shape[axis] for axis in order]), view.dtype)
    return result.transpose([order.index(axis) for axis in range(len(order))])


cdef describe_axes(fl_transfer *transfer, cnp.ndarray view, cnp.ndarray dense, tuple axes,
                   tuple index_shape, int position):
    cdef fl_selection *selection = &transfer.selection
    cdef int index_ndim = len(index_shape)
    cdef int dense_ndim = view.ndim - len(axes) + index_ndim, axis, kept = 0

    count = 1  # a Python integer, since broadcast indices can have a size past 64 bits
    fl_view_start(&transfer.dense_slices, NULL)
    for axis in range(index_ndim):
        selection.count = count = count * index_shape[axis]
        step = broadcast_stride(dense, position + axis, dense_ndim)
        fl_view_append(&transfer.dense_slices, index_shape[axis], step)
    selection.count = count

    transfer.slice.ndim = selection.axes.ndim = 0
    fl_view_start(&selection.flat, view.data)
    for axis in range(view.ndim):
        if axis - kept < len(axes) and axis == <int>axes[axis - kept]:
            fl_nest_add(&selection.axes, fl_axis(view.shape[axis], view.strides[axis], 0))
            fl_view_append(&selection.flat, view.shape[axis], view.strides[axis])
        else:
            step = broadcast_stride(dense, kept + (kept >= position) * index_ndim, dense_ndim)
            fl_nest_add(&transfer.slice, fl_axis(view.shape[axis], view.strides[axis], step))
            kept += 1


cdef describe_index(fl_index *index, cnp.ndarray values, tuple shape, cnp.ndarray view, int axis):
    index.axis = fl_indexed_axis(view.shape[axis], view.strides[axis], element_of(values.descr))
    fl_view_start(&index.values, values.data)
    for axis in range(len(shape)):
        fl_view_append(&index.values, shape[axis], broadcast_stride(values, axis, len(shape)))


cdef list describe(fl_transfer *transfer, fl_index *described, IndexPlan plan, cnp.ndarray dense,
                   cnp.ndarray target):
    """Complete the description of a transfer, with room for its indices in `described`.

    `target` is what is written, or None if the caller will not see that after a failure. Return the
    arrays that must outlive the transfer, or None if a mask no longer fits the plan.
    """
    cdef fl_selection *selection = &transfer.selection
    cdef cnp.ndarray view = plan.view, mask = plan.mask
    cdef list arrays = [apart(each, target) for each in plan.indices]
    cdef tuple axes = plan.axes, index_shape = plan.index_shape
    transfer.check_first = target is not None
    transfer.array, transfer.dense = view.data, dense.data
    transfer.item_size = cnp.PyArray_ITEMSIZE(view)
    describe_axes(transfer, view, dense, axes, index_shape, plan.position)
    if len(arrays) == len(axes):
        selection.flat.ndim = 0
    selection.index_count, selection.indices, selection.counts = len(arrays), described, NULL
    for i in range(selection.index_count):
        describe_index(&described[i], arrays[i], index_shape, view, axes[i])
        if selection.flat.ndim:
            described[i].axis.extent, described[i].axis.stride = cnp.PyArray_SIZE(view), 1
    if mask is not None:
        mask = apart(mask, target)
        describe_view(&selection.mask, mask)
        selection.counts = &(<PartCounts?>plan.counts).sums
        if selection.count != plan.counts.total:
            return None
        arrays.append(mask)
    return arrays


cdef double steps_of(const fl_transfer *transfer) noexcept:
    cdef double words = <double>fl_nest_size(&transfer.slice) * (transfer.item_size // 8 + 1)
    cdef double scanned = fl_view_size(&transfer.selection.mask) if transfer.selection.counts else 0
    return scanned + transfer.selection.count * (words + transfer.selection.index_count)


cdef bint run_described(fl_transfer *transfers, int count) except -1:
    """Run transfers in turn, and return whether their input was valid."""
    cdef fl_context context = new_context()
    cdef fl_outcome outcome = fl_outcome(False, False, False)
    cdef double steps = 0
    for i in range(count):
        steps += steps_of(&transfers[i])
    if transfers.check_first:
        context.interrupted = NULL
    released = release_gil(steps)
    finish(released, fl_run_transfers(&context, transfers, count, &outcome))
    if outcome.invalid or transfers.op.action == FL_CHECK:
        return not outcome.invalid
    # Repeating an exception in NumPy has it reported as `np.errstate` asks.
    if outcome.overflowed:
        np.add(DBL_MAX, DBL_MAX)
    if outcome.made_nan:
        np.add(np.inf, -np.inf)
    return True


cdef bint run(
    fl_transfer *transfer, IndexPlan plan, cnp.ndarray dense, cnp.ndarray target
) except -1:
    cdef fl_index few[FEW_INDICES]
    cdef fl_index *described = few
    if len(plan.indices) > FEW_INDICES:
        described = <fl_index *>PyMem_Malloc(len(plan.indices) * sizeof(fl_index))
        if not described:
            raise MemoryError()
    try:
        arrays = describe(transfer, described, plan, dense, target)
        return arrays is not None and run_described(transfer, 1)
    finally:
        if described != few:
            PyMem_Free(described)


cdef void prepare(fl_transfer *transfer, fl_action action, cnp.ndarray fields) noexcept:
    transfer.op.action = action
    transfer.selection.mode = FL_RAISE
    transfer.scale = 1
    transfer.converts = False
    transfer.fields = <const ptrdiff_t *>data_of(fields)
    transfer.field_count = 0 if fields is None else fields.shape[0] // 2


cpdef bint gather(IndexPlan plan, cnp.ndarray out, mode, bint is_new, fields=None) except -1:
    """Copy the selected slices to `out`, which overlaps neither their array nor itself."""
    cdef fl_transfer transfer
    prepare(&transfer, FL_GATHER, fields)
    if mode != "raise":
        transfer.selection.mode = FL_WRAP if mode == "wrap" else FL_CLIP
    return run(&transfer, plan, out, None if is_new else out)


def gather_new(IndexPlan plan, mode, bint keep_order):
    """Return the selected slices in a new array, or None if an index is bad."""
    cdef cnp.ndarray view = plan.view, result = new_result(plan, keep_order)
    is_reread = cnp.PyArray_SIZE(result) > READS_PER_COPY * cnp.PyArray_SIZE(view)
    if is_reread and not keep_order and has_scattered_slices(view, plan.axes):
        plan = plan.with_view(empty((<object>view).shape, view.descr))
        gather(whole(view), plan.view, mode, True)
    return result if gather(plan, result, mode, True) else None


cdef bint has_scattered_slices(cnp.ndarray view, tuple axes) except -1:
    cdef ptrdiff_t items = 1
    for axis in range(<int>axes[len(axes) - 1] + 1, view.ndim):
        items *= view.shape[axis]
    return view.strides[view.ndim - 1] != cnp.PyArray_ITEMSIZE(view) and items >= 8


cdef describe_conversion(fl_transfer *transfer, conversion, cnp.ndarray values):
    cdef fl_conversion *result = &transfer.conversion
    transfer.converts = True
    result.source = element_of(values.descr)
    result.to = transfer.op.dense = element_of(conversion.dtype)
    result.from_times = is_time(values.descr)
    result.divisor, result.multiplier = conversion.divisor, conversion.multiplier
    result.factor[0], result.factor[1] = conversion.factor.real, conversion.factor.imag
    result.largest[0] = min(conversion.largest, conversion.highest)
    result.largest[1] = min(conversion.largest, -conversion.lowest)
    result.saturates = conversion.saturates


def is_convertible(cnp.ndarray values, conversion):
    """Tell whether every value has an addend."""
    cdef fl_transfer transfer
    prepare(&transfer, FL_CHECK, None)
    describe_conversion(&transfer, conversion, values)
    return run(&transfer, whole(values), values, None)


def store(IndexPlan plan, cnp.ndarray values, conversion, fields):
    """Store values or their addends; or only the bytes that `fields` lists as starts and ends."""
    cdef fl_transfer transfer
    prepare(&transfer, FL_STORE, fields)
    if conversion is not None:
        describe_conversion(&transfer, conversion, values)
    return run(&transfer, plan, apart(values, plan.view), plan.view)


cdef prepare_step(fl_transfer *transfer, fl_action action, cnp.ndarray view, cnp.ndarray values,
                  conversion):
    if is_time(view.descr) and (action == FL_ADD or action == FL_MAX):
        action = FL_ADD_TIMES if action == FL_ADD else FL_MAX_TIMES
    prepare(transfer, action, None)
    transfer.op.array, transfer.op.dense = element_of(view.descr), element_of(values.descr)
    if conversion is None:
        return
    if action == FL_ADD and conversion.only_scales(values.dtype, view.dtype):
        transfer.op.action, transfer.scale = FL_ADD_SCALED, conversion.factor
    else:
        describe_conversion(transfer, conversion, values)


def mark(IndexPlan plan):
    """Store True in a new array of booleans, which a bad index or Ctrl-C may leave half done."""
    cdef fl_transfer transfer
    prepare(&transfer, FL_STORE, None)
    return run(&transfer, plan, np.array(True), None)


def add(IndexPlan plan, cnp.ndarray values, conversion):
    """Add `values`: by way of a conversion, or with None as they are."""
    cdef fl_transfer transfer
    cdef cnp.ndarray view = plan.view
    prepare_step(&transfer, FL_ADD, view, values, conversion)
    return run(&transfer, plan, apart(values, view), view)


def update(list steps):
    """Run steps on one axis of one array, with no error or Ctrl-C between two of them.

    Each is an action's name, a plan, values and their conversion. Only the indices of the
    first are checked before the write: the others' must be the same, or have been checked.
    """
    cdef fl_transfer transfers[FL_MAX_TRANSFERS]
    cdef fl_index described[FL_MAX_TRANSFERS]
    cdef list arrays = []
    cdef int i
    if not 0 < len(steps) <= FL_MAX_TRANSFERS or any([len(step[1].axes) != 1 for step in steps]):
        raise ValueError(f"expected 1 to {FL_MAX_TRANSFERS} steps, each along one axis")
    for i, (action, plan, values, conversion) in enumerate(steps):
        values = apart(values, plan.view)
        prepare_step(&transfers[i], ACTIONS[action], plan.view, values, conversion)
        if (keys := describe(&transfers[i], &described[i], plan, values, plan.view)) is None:
            return False
        transfers[i].check_first = i == 0
        arrays.append((keys, values))
    return run_described(transfers, len(steps))
