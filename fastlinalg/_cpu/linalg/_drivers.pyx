"""The C drivers of linear algebra. The callers have checked shapes, types and pivots."""

cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetName, PyCapsule_GetPointer
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, int64_t, uint8_t

from fastlinalg._contract.problem cimport Problem
from fastlinalg._cpu._array cimport (
    data_of,
    element_of,
    empty,
    fl_element,
    fl_view,
    fl_view_append,
    fl_view_size,
    fl_view_start,
)
from fastlinalg._cpu._runtime cimport (
    finish,
    fl_context,
    fl_status,
    new_context,
    release_gil,
)

import numpy as np

from fastlinalg._contract.linalg import Info
from fastlinalg._cpu._limits import check_size

cnp.import_array()

ctypedef fused integer:
    int32_t
    int64_t


cdef extern from "drivers/linalg/linalg.h" nogil:
    enum:
        FL_MAX_INPUTS, FL_MAX_OUTPUTS, FL_MAX_ROUTINES, FL_MAX_UNROLLED
        FL_LANES, FL_SCALAR, FL_BLOCKED, FL_STRIPS, FL_LAPACK
        FL_DIAGONAL, FL_UPPER, FL_LOWER, FL_TRIDIAGONAL, FL_HERMITIAN, FL_GENERAL

    ctypedef enum fl_finite_check:
        pass

    ctypedef struct fl_stack:
        fl_element element
        bint is_aligned
        ptrdiff_t item_size, rows, cols, row_stride, col_stride, count
        fl_view batch
        const ptrdiff_t *chosen

    ctypedef struct fl_options:
        bint transpose, conjugate, unit_diagonal, check_pivots
        ptrdiff_t below, above
        double parameters[4]

    ctypedef void fl_routine() noexcept

    ctypedef struct fl_lapack:
        bint has_wide_integers
        fl_routine *routines[FL_MAX_ROUTINES]

    ctypedef struct fl_operation:
        bint is_factored, reflects
        const char *routines[FL_MAX_ROUTINES]

    ctypedef struct fl_linalg_call:
        fl_element type
        fl_options options
        fl_stack a, b, x
        ptrdiff_t columns
        int regime
        const fl_operation *operation
        fl_lapack lapack
        int input_count, output_count
        fl_stack inputs[FL_MAX_INPUTS]
        fl_stack outputs[FL_MAX_OUTPUTS]
        fl_finite_check check
        bint finds_triangles, inverts, check_b, any_info, b_not_finite, overflow, underflow, invalid
        int32_t *info
        double *rcond

    ctypedef struct fl_triangle_copy:
        const fl_stack *to
        bint lower
        ptrdiff_t diagonal
        const void *one

    ctypedef struct fl_swaps:
        const fl_stack *pivots
        int base
        bint inverse

    void fl_transpose_stack(fl_stack *)
    const char *fl_operation_name(int index)
    void fl_choose_kernels(const fl_context *, fl_linalg_call *, int index, unsigned allowed)
    bint fl_packs_by_rows(const fl_linalg_call *)
    bint fl_is_unrolled(const fl_linalg_call *)
    fl_status fl_run_operation(fl_context *, fl_linalg_call *)
    fl_status fl_find_structures(fl_context *, fl_stack *, int wanted, uint8_t *, int *present)
    fl_status fl_split_triangles(fl_context *, const fl_stack *, const fl_triangle_copy *, int)
    fl_status fl_swap_rows(fl_context *, const fl_swaps *, const fl_stack *, const fl_stack *)
    fl_status fl_write_permutation(fl_context *, const fl_swaps *, const fl_stack *, const void *)


DIAGONAL, TRIDIAGONAL, HERMITIAN = FL_DIAGONAL, FL_TRIDIAGONAL, FL_HERMITIAN
UPPER, LOWER, GENERAL = FL_UPPER, FL_LOWER, FL_GENERAL
LANES, SCALAR, BLOCKED = 1 << FL_LANES, 1 << FL_SCALAR, 1 << FL_BLOCKED
STRIPS, LAPACK = 1 << FL_STRIPS, 1 << FL_LAPACK
MAX_UNROLLED = FL_MAX_UNROLLED
ALLOWED_REGIMES = LANES | SCALAR | BLOCKED | STRIPS | LAPACK  # tests take one at a time

cdef dict operations = {}
while fl_operation_name(len(operations)):
    operations[fl_operation_name(len(operations)).decode()] = len(operations)
operations["solve"] = operations["solve_general"]


cdef fl_stack *describe(
    fl_stack *stack, cnp.ndarray a, int core, tuple batch, cnp.ndarray chosen=None
) except? NULL:
    """Describe items (`core` = 0), vectors (1) or matrices (2), broadcast to `batch`, or None."""
    if a is None:
        return NULL
    cdef int own = a.ndim - core, axis
    stack.item_size = cnp.PyArray_ITEMSIZE(a)
    stack.element, stack.is_aligned = element_of(a.descr), cnp.PyArray_ISALIGNED(a)
    stack.rows = a.shape[own] if core else 1
    stack.cols = a.shape[own + 1] if core == 2 else 1
    # NumPy leaves the stride of a single row or column arbitrary.
    stack.col_stride = a.strides[own + 1] if stack.cols > 1 else stack.item_size
    stack.row_stride = a.strides[own] if stack.rows > 1 else stack.cols * stack.item_size
    fl_view_start(&stack.batch, a.data)
    for axis in range(own - len(batch), own):
        if axis < 0 or a.shape[axis] == 1:
            fl_view_append(&stack.batch, batch[axis - own + len(batch)], 0)
        else:
            fl_view_append(&stack.batch, a.shape[axis], a.strides[axis])
    stack.count = fl_view_size(&stack.batch) if chosen is None else chosen.shape[0]
    stack.chosen = <ptrdiff_t *>data_of(chosen)
    return stack


cdef double size_of(const fl_stack *stack) noexcept:
    return <double>stack.count * stack.rows * stack.cols


cdef int find_routines(fl_linalg_call *call) except -1:
    """Do what a cimport would, but not before SciPy is needed."""
    from scipy.linalg import cython_blas, cython_lapack

    exported, letter = cython_lapack.__pyx_capi__, "sdcz"[<int>call.type]
    # A capsule's name is the routine's signature, which has int64_t for int in an ILP64 build.
    call.lapack.has_wide_integers = b" int *" not in <bytes>PyCapsule_GetName(exported["dgetrf"])
    for k in range(FL_MAX_ROUTINES):
        if call.operation.routines[k]:
            names = call.operation.routines[k].decode().split("/")
            name = letter + names[len(names) - 1 if letter in "cz" else 0]
            capsule = exported.get(name) or cython_blas.__pyx_capi__[name]
            call.lapack.routines[k] = <fl_routine *>PyCapsule_GetPointer(
                capsule, PyCapsule_GetName(capsule)
            )


cdef int choose_kernels(
    fl_linalg_call *call, const fl_context *context, Problem problem, cnp.ndarray a, bint lanes
) except -1:
    """Finish the choice, for a call that has its `a` and `columns`."""
    call.type = element_of(problem.dtype)
    call.options.below = call.options.above = 0
    if problem.bandwidths:
        call.options.below, call.options.above = problem.bandwidths
    if problem.lower:  # the kernels know only upper triangles
        fl_transpose_stack(&call.a)
    cdef unsigned allowed = ALLOWED_REGIMES if lanes else ALLOWED_REGIMES & ~LANES or BLOCKED
    fl_choose_kernels(context, call, operations[problem.operation], allowed)
    cdef bint is_factored = call.operation.is_factored and not call.operation.reflects
    if not is_factored and max(call.a.rows, call.a.cols) >= 2LL**31:
        raise ValueError(f"a is too large for 32-bit pivots; got shape {(<object>a).shape}")


cdef bint packs_by_columns(Problem problem, cnp.ndarray a) except -1:
    cdef fl_context context = new_context()
    cdef fl_linalg_call call
    describe(&call.a, a, 2, (<object>a).shape[: a.ndim - 2])
    call.columns = call.output_count = 0
    choose_kernels(&call, &context, problem, a, True)
    return fl_packs_by_rows(&call) == problem.lower


def allocate(Problem problem, cnp.ndarray a, bint may_reuse):
    """Return room for a problem's results, but for a solution.

    A first one of the shape of `a` is `a` itself if it may be, or else lies as the kernels hold it,
    unless it is too small to repay the question.
    """
    cdef list results = []
    cdef tuple shape, batch = problem.batch
    for core, dtype in problem.results:
        shape = batch + <tuple>core
        if results or shape != (<object>a).shape:
            results.append(empty(shape, dtype))
        elif may_reuse:
            results.append(a)
        elif cnp.PyArray_SIZE(a) > 256 and not problem.inverts and packs_by_columns(problem, a):
            results.append(empty(batch + core[::-1], dtype).mT)
        else:
            results.append(empty(shape, dtype))
    return results


def run(
    Problem problem,
    list inputs,
    list outputs,
    cnp.ndarray b,
    info=None,
    cnp.ndarray chosen=None,
    *,
    bint lanes=True,
):
    """Run a problem's operation on these arrays, whose batch is that of the first input.

    Any solution is the last output, and its batch may go on in axes that share a matrix. `chosen`
    limits the run to these places in the flattened batch, and `lanes` allows that regime.
    Return `info` with what is new, or None if there is neither. The operation "solve" returns
    NotImplemented unless its kernel is one that finds triangles by itself.
    """
    cdef cnp.ndarray a = inputs[0], array
    cdef int axes = a.ndim - 2, core = 1 if b is not None and b.ndim == 1 else 2, k
    cdef tuple batch = (<object>a).shape[:axes]
    cdef fl_linalg_call call
    call.inverts, call.columns = problem.inverts, 0
    call.input_count, call.output_count = len(inputs) - 1, len(outputs)
    describe(&call.a, a, 2, batch, chosen)
    if call.inverts or b is not None:
        call.output_count -= 1
        array = outputs[call.output_count]
        systems = (<object>array).shape[: array.ndim - core]
        describe(&call.b, b, core, systems, chosen)
        call.columns = describe(&call.x, array, core, systems, chosen).cols
    for k in range(call.input_count):
        describe(&call.inputs[k], inputs[k + 1], 2, batch, chosen)
    for k in range(call.output_count):
        array = outputs[k]
        describe(&call.outputs[k], array, array.ndim - axes, batch, chosen)

    cdef fl_context context = new_context()
    choose_kernels(&call, &context, problem, a, lanes)
    if problem.operation == "solve":
        if not fl_is_unrolled(&call):
            return NotImplemented
        call.finds_triangles = True
    if call.regime == FL_LAPACK:
        find_routines(&call)
    cdef bint is_copied = call.operation.reflects or not call.operation.is_factored
    if call.regime >= FL_STRIPS and is_copied and not problem.bandwidths:
        check_size((call.a.rows, call.a.cols), problem.dtype)  # its workspace
    cdef bint lower = problem.lower
    for k in range(call.input_count if lower else 0):
        fl_transpose_stack(&call.inputs[k])
    if lower and call.inverts:
        fl_transpose_stack(&call.x)
    elif lower and call.output_count and outputs[0].shape == (<object>a).shape:
        fl_transpose_stack(&call.outputs[0])
    call.options.transpose = problem.transpose != lower
    call.options.conjugate = problem.conjugate
    call.options.unit_diagonal = problem.unit_diagonal
    call.options.check_pivots = problem.check_pivots
    for k, parameter in enumerate(problem.parameters):
        call.options.parameters[k] = parameter
    call.check, call.check_b = <fl_finite_check><int>problem.check, problem.check_b

    codes, rcond, b_not_finite = info[:3] if info else (None, None, False)
    # The info of one matrix gets its arrays only if there is something to report.
    cdef bint is_single = axes == 0 and codes is None
    cdef int32_t single_code = 0
    cdef double single_rcond = 0
    if is_single:
        call.info, call.rcond = &single_code, &single_rcond if problem.check_condition else NULL
    else:
        if codes is None:
            codes = cnp.PyArray_ZEROS(axes, a.shape, cnp.NPY_INT32, False)
        if rcond is None and problem.check_condition:
            rcond = cnp.PyArray_EMPTY(axes, a.shape, cnp.NPY_FLOAT64, False)
        call.info, call.rcond = <int32_t *>data_of(codes), <double *>data_of(rcond)
    cdef double steps = size_of(&call.a) + (size_of(&call.x) if call.columns else 0)
    for k in range(call.output_count):
        steps += size_of(&call.outputs[k])
    released = release_gil(steps * max(call.a.rows, call.a.cols))
    finish(released, fl_run_operation(&context, &call))
    cdef bint has_exceptions = call.overflow or call.underflow or call.invalid
    if not (has_exceptions or call.any_info or call.b_not_finite or info):
        return None
    if is_single:
        codes = np.array(single_code, np.int32)
        rcond = np.array(single_rcond) if problem.check_condition else None
    if has_exceptions:
        return Info(codes, None, False, (call.overflow, call.underflow, call.invalid))
    return Info(codes, rcond, b_not_finite or call.b_not_finite)


def find_structures(cnp.ndarray a, int wanted):
    """Return a flat array of each matrix's structure, such as UPPER, and the union of them all."""
    cdef fl_stack stack
    describe(&stack, a, 2, (<object>a).shape[: a.ndim - 2])
    cdef cnp.npy_intp count = stack.count
    found = cnp.PyArray_EMPTY(1, &count, cnp.NPY_UINT8, False)
    cdef uint8_t *data = <uint8_t *>data_of(found)
    cdef fl_context context = new_context()
    cdef int present
    released = release_gil(size_of(&stack))
    finish(released, fl_find_structures(&context, &stack, wanted, data, &present))
    return found, present


def split_triangles(cnp.ndarray a, tuple batch, tuple parts):
    """Write one or two triangles of `a`, each given as (to, lower, diagonal, one or None)."""
    cdef fl_stack source
    cdef fl_stack targets[2]
    cdef fl_triangle_copy c_parts[2]
    cdef int count = len(parts), i
    describe(&source, a, 2, batch)
    for i in range(count):
        to, lower, diagonal, one = parts[i]
        c_parts[i].to = describe(&targets[i], to, 2, batch)
        c_parts[i].lower = lower
        c_parts[i].diagonal = diagonal
        c_parts[i].one = data_of(one)
    cdef fl_context context = new_context()
    released = release_gil(size_of(&source))
    finish(released, fl_split_triangles(&context, &source, c_parts, count))


def swap_rows(cnp.ndarray a, cnp.ndarray to, cnp.ndarray pivots, int base, bint inverse):
    """Write the swapped rows of `a` to `to`, or swap those of `to` if `a` is None."""
    batch = (<object>to).shape[: to.ndim - 2]
    cdef fl_stack stacks[3]
    cdef fl_swaps swaps = fl_swaps(describe(&stacks[0], pivots, 1, batch), base, inverse)
    cdef fl_stack *source = describe(&stacks[1], a, 2, batch)
    cdef fl_stack *target = describe(&stacks[2], to, 2, batch)
    cdef fl_context context = new_context()
    released = release_gil(size_of(target))
    finish(released, fl_swap_rows(&context, &swaps, source, target))


def write_permutation(cnp.ndarray to, cnp.ndarray one, cnp.ndarray pivots, int base, bint inverse):
    """Write the swapped rows of the identity, or without `one` the swapped indices."""
    cdef int core = 1 if one is None else 2
    batch = (<object>to).shape[: to.ndim - core]
    cdef fl_stack stacks[2]
    cdef fl_swaps swaps = fl_swaps(describe(&stacks[0], pivots, 1, batch), base, inverse)
    cdef fl_stack *target = describe(&stacks[1], to, core, batch)
    cdef void *item = data_of(one)
    cdef fl_context context = new_context()
    released = release_gil(size_of(target))
    finish(released, fl_write_permutation(&context, &swaps, target, item))


def pivot_range(cnp.ndarray pivots):
    """Return the least and the greatest of a few contiguous int32 or int64 pivots."""
    if cnp.PyArray_ITEMSIZE(pivots) == 4:
        return range_of(<int32_t *>pivots.data, cnp.PyArray_SIZE(pivots))
    return range_of(<int64_t *>pivots.data, cnp.PyArray_SIZE(pivots))


cdef tuple range_of(integer *pivots, ptrdiff_t count):
    cdef integer least = pivots[0], greatest = pivots[0]
    for k in range(count):
        least, greatest = min(least, pivots[k]), max(greatest, pivots[k])
    return least, greatest
