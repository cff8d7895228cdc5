"""The distance drivers over NumPy arrays. Callers have checked all shapes and dtypes."""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.float cimport DBL_MAX
from libc.math cimport fabs
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from fastlinalg._cpu._array cimport (
    FL_FLOAT64,
    attach_operand,
    data_of,
    element_of,
    empty,
    fl_matrix,
    start_batch,
)
from fastlinalg._cpu._runtime cimport (
    current_isa,
    finish,
    fl_context,
    fl_status,
    new_context,
    release_gil,
)
from fastlinalg._cpu.distance cimport _drivers as c

from numpy import ndarray

from fastlinalg import _cpu

cnp.import_array()

cdef enum:
    SIZED_ROWS = 5

ctypedef fl_status (*driver)(fl_context *context, c.fl_job *job) noexcept nogil


cdef dict numbered(const char *const *names):
    codes = {}
    while names[len(codes)]:
        codes[names[len(codes)].decode()] = len(codes)
    return codes


cdef dict METHODS = {
    "stream": c.FL_BY_STREAM,
    "moments": c.FL_BY_MOMENTS,
    "unpacked tiles": c.FL_BY_UNPACKED_TILES,
    "packed tiles": c.FL_BY_PACKED_TILES,
}
cdef dict TRANSFORMS = numbered(c.fl_transform_names)
cdef dict TERMS = numbered(c.fl_term_names)
cdef dict COMBINATIONS = numbered(c.fl_combine_names)


cdef const c.fl_distance_kernels *kernels_of(Recipe recipe) noexcept:
    return c.fl_distance_kernels_for(current_isa(), recipe.metric.single)


cdef double largest_in_row(cnp.ndarray a, Py_ssize_t row, double enough) noexcept:
    """Return the largest finite magnitude in a row, which is counted through the whole batch.

    The rest of a long row is not read once some is above `enough`.
    """
    cdef double values[256]
    cdef double largest = 0, size
    cdef Py_ssize_t columns = a.shape[a.ndim - 1], start = 0, count, k
    cdef fl_matrix source = fl_matrix(a.data, 0, a.strides[a.ndim - 1], element_of(a.descr))
    cdef fl_matrix target = fl_matrix(<char *>values, 0, sizeof(double), FL_FLOAT64)
    kernels = c.fl_distance_kernels_for(current_isa(), False)
    for k in range(a.ndim - 2, -1, -1):
        source.data += row % a.shape[k] * a.strides[k]
        row //= a.shape[k]
    while start < columns and largest <= enough:
        count = min(columns - start, 256)
        kernels.convert(&source, 1, count, &target)
        for k in range(count):
            size = fabs(values[k])
            largest = size if largest < size <= DBL_MAX else largest
        source.data += count * source.column_stride
        start += count
    return largest


cdef double typical_size(cnp.ndarray a, double enough) noexcept:
    """Return the median size of a few rows that are not zero, which no outlier can sway."""
    cdef double sizes[SIZED_ROWS]
    cdef double rows = cnp.PyArray_SIZE(a) // max(1, a.shape[a.ndim - 1])
    cdef Py_ssize_t count = 0, i, k
    for i in range(SIZED_ROWS if rows else 0):
        size = largest_in_row(a, <Py_ssize_t>(rows * (i + 0.5) / <int>SIZED_ROWS), enough)
        if size > 0:
            k, count = count, count + 1
            while k and sizes[k - 1] > size:
                sizes[k], k = sizes[k - 1], k - 1
            sizes[k] = size
    return sizes[count // 2] if count else 0


cdef class Plan:
    """How to compute distances: see _planner.pyx."""

    def __repr__(self):
        fields = [f"{name}={getattr(self, name)!r}" for name in dir(self) if name[0] != "_"]
        return f"Plan({', '.join(fields)})"


cdef class Recipe:
    """An fl_metric, and the arrays that it points to."""

    def __init__(
        self,
        cnp.dtype dtype,
        Py_ssize_t columns,
        steps,
        double total=1,
        cnp.ndarray weights=None,
        cnp.ndarray root_weights=None,
        cnp.ndarray form=None,
        cnp.ndarray box=None,
    ):
        cdef c.fl_metric *metric = &self.metric
        self.dtype, self.steps = dtype, steps
        self.weights, self.root_weights, self.form, self.box = weights, root_weights, form, box
        transform, term, combine, metric.p, metric.root = steps
        metric.transform, metric.term = TRANSFORMS[transform], TERMS[term]
        metric.combine, metric.total = COMBINATIONS[combine], total
        metric.single, metric.columns = dtype.type_num == cnp.NPY_FLOAT32, columns
        metric.weights, metric.root_weights = data_of(weights), data_of(root_weights)
        metric.form, metric.box = data_of(form), data_of(box)
        kernels_of(self).complete(metric)
        self.slope_needs_distance = c.fl_slope_needs_distance(metric)
        self.width = metric.width

    @property
    def columns(self):
        return self.metric.columns

    cpdef bint is_ready(self, cnp.ndarray a) noexcept:
        """Return whether the tiles can read these rows in place."""
        return (
            self.metric.transform == c.FL_AS_IS
            and a.descr.type_num == self.dtype.type_num
            and cnp.PyArray_ISBEHAVED_RO(a)
            and (a.strides[a.ndim - 1] == cnp.PyArray_ITEMSIZE(a) or a.shape[a.ndim - 1] <= 1)
        )


cdef void start(c.fl_job *job, Recipe recipe, cnp.ndarray shaped, int inner_axes) noexcept:
    """Begin a job whose batch is the shape of an array, less its inner axes."""
    job.metric = recipe.metric
    job.shortcut = NULL
    job.same_rows, job.m, job.n = False, 1, 1
    memset(&job.plan, 0, sizeof(job.plan))
    job.plan.method = c.FL_BY_PACKED_TILES
    start_batch(&job.batch, job.operands, c.FL_OPERANDS, shaped.shape, shaped.ndim - inner_axes)


cdef int follow(c.fl_job *job, Plan plan) except -1:
    job.plan.method = METHODS[plan.method]
    job.plan.raw_x, job.plan.raw_y = plan.raw_x, plan.raw_y
    job.plan.block_rows, job.plan.pair_cycles = plan.block_rows, plan.pair_cycles
    job.plan.block_columns = min(plan.block_columns, <Py_ssize_t>c.FL_MAX_BLOCK_COLUMNS)
    return 0


cdef void attach(c.fl_job *job, c.fl_operand operand, cnp.ndarray a, int inner_axes) noexcept:
    attach_operand(&job.batch, job.operands, operand, a, inner_axes)


cdef void attach_rows(c.fl_job *job, cnp.ndarray x, cnp.ndarray y) noexcept:
    """Add two matrices whose rows all meet; without y, x meets itself."""
    job.same_rows = y is None
    y = x if y is None else y
    job.m, job.n = x.shape[x.ndim - 2], y.shape[y.ndim - 2]
    attach(job, c.FL_X, x, 2)
    attach(job, c.FL_Y, y, 2)


cdef int attach_shortcut(c.fl_job *job, c.fl_shortcut *room, shortcut) except -1:
    if shortcut is not None:
        room.metric = (<Recipe?>shortcut.recipe).metric
        room.centre = data_of(shortcut.centre)
        room.slack, room.rounding = shortcut.slack, shortcut.rounding
        room.narrow = NULL if shortcut.narrow is None else &(<Recipe?>shortcut.narrow).metric
        room.scale, room.quantized = shortcut.scale, shortcut.quantized
        job.shortcut = room
        attach(job, c.FL_TILE_X, shortcut.x, 2)
        attach(job, c.FL_TILE_Y, shortcut.y, 2)
        attach(job, c.FL_X_NORMS, shortcut.x_norms, 2)
        attach(job, c.FL_Y_NORMS, shortcut.y_norms, 2)
    return 0


cdef fl_context context_for(c.fl_job *job) noexcept:
    cdef fl_context context = new_context()
    job.kernels = c.fl_distance_kernels_for(context.isa, job.metric.single)
    job.isa = context.isa
    return context


cdef double steps_of(const c.fl_job *job) noexcept:
    """Count the terms of a job's pairs."""
    cdef double steps = <double>max(job.m, 1) * max(job.n, 1) * (job.metric.columns + 1)
    for axis in range(job.batch.axes):
        steps *= job.batch.shape[axis]
    return steps * job.metric.columns if job.metric.form else steps


cdef int run(driver function, c.fl_job *job) except -1:
    cdef fl_context context = context_for(job)
    released = release_gil(steps_of(job))
    return finish(released, function(&context, job))


cdef cnp.ndarray prepared(Recipe recipe, cnp.ndarray x):
    if recipe.is_ready(x):
        return x
    cdef cnp.ndarray out = empty((<object>x).shape[: x.ndim - 1] + (recipe.width,), recipe.dtype)
    cdef c.fl_job job
    start(&job, recipe, out, 1)
    attach(&job, c.FL_X, x, 1)
    attach(&job, c.FL_OUT, out, 1)
    run(c.fl_prepare, &job)
    return out


cpdef tuple ready(Recipe recipe, cnp.ndarray x, cnp.ndarray y, bint raw_y):
    """Return both sets as tiles need them: each array itself if possible, or else a copy."""
    rows = prepared(recipe, x)
    if y is None or raw_y:
        return rows, y
    return rows, rows if y is x else prepared(recipe, y)


cdef bint by_segments(c.fl_job job, bint is_paired) except -1:
    cdef c.c_bool written = False
    cdef fl_context context = context_for(&job)
    released = release_gil(steps_of(&job))
    finish(released, c.fl_by_segments(&context, &job, is_paired, &written))
    return written


cpdef paired(Recipe recipe, Plan plan, cnp.ndarray x, cnp.ndarray y, cnp.ndarray out):
    cdef c.fl_job job
    start(&job, recipe, out, 0)
    follow(&job, plan)
    attach(&job, c.FL_X, x, 1)
    attach(&job, c.FL_Y, y, 1)
    attach(&job, c.FL_OUT, out, 0)
    if not (plan.segmented and by_segments(job, True)):
        run(c.fl_paired, &job)


def column_moments(Recipe recipe, cnp.ndarray x, cnp.ndarray y, cnp.ndarray out):
    cdef c.fl_job job
    start(&job, recipe, out, 2)
    attach_rows(&job, x, y)
    attach(&job, c.FL_OUT, out, 2)
    run(c.fl_column_moments, &job)


cdef int start_all_pairs(
    c.fl_job *job, Recipe recipe, Plan plan, cnp.ndarray x, cnp.ndarray y, cnp.ndarray out, int axes
) except -1:
    start(job, recipe, out, axes)
    attach_rows(job, x, y)
    attach(job, c.FL_OUT, out, axes)
    return follow(job, plan)


cpdef all_pairs(Recipe recipe, Plan plan, cnp.ndarray x, cnp.ndarray y, cnp.ndarray out, shortcut):
    cdef c.fl_job job
    cdef c.fl_shortcut room
    start_all_pairs(&job, recipe, plan, x, y, out, 1 if y is None else 2)
    attach_shortcut(&job, &room, shortcut)
    run(c.fl_all_pairs, &job)


def all_pairs_by_segments(Recipe recipe, Plan plan, cnp.ndarray x, cnp.ndarray y, cnp.ndarray out):
    """Write the distances and return True, or write none."""
    cdef c.fl_job job
    start_all_pairs(&job, recipe, plan, x, y, out, 1 if y is None else 2)
    return by_segments(job, False)


def nearest(Recipe recipe, Plan plan, x, y, cnp.ndarray distances, indices, first, shortcut):
    cdef c.fl_job job
    cdef c.fl_shortcut room
    cdef Py_ssize_t first_index = first
    cdef Py_ssize_t parts = plan.parts, k = distances.shape[distances.ndim - 1] // parts
    start_all_pairs(&job, recipe, plan, x, y, distances, 2)
    attach(&job, c.FL_INDICES, indices, 2)
    attach_shortcut(&job, &room, shortcut)
    cdef fl_context context = context_for(&job)
    released = release_gil(steps_of(&job))
    finish(released, c.fl_nearest(&context, &job, k, parts, first_index))


cdef int start_gradient(c.fl_job *job, Recipe recipe, side, cnp.ndarray dist, out) except -1:
    x, y, given, grad, is_paired = side
    cdef int pair_axes = 0 if is_paired else 1 if y is None else 2
    cdef int row_axes = 1 if is_paired else 2
    start(job, recipe, grad, pair_axes)
    if is_paired:
        job.m = job.n = 1
        attach(job, c.FL_X, x, 1)
        attach(job, c.FL_Y, y, 1)
    else:
        attach_rows(job, x, y)
    attach(job, c.FL_GIVEN, given, row_axes)
    attach(job, c.FL_OUT, out, row_axes)
    attach(job, c.FL_GRAD, grad, pair_axes)
    attach(job, c.FL_DIST, dist, pair_axes)
    return 0


def gradient(Recipe recipe, side, cnp.ndarray dist, cnp.ndarray parts, cnp.ndarray negated=None):
    """Write the parts of a gradient along the first axis, and return whether they are finite."""
    cdef c.fl_job job
    start_gradient(&job, recipe, side, dist, parts[0])
    attach(&job, c.FL_Y_OUT, negated, 1)
    cdef Py_ssize_t count = parts.shape[0]
    cdef c.c_bool finite = True
    cdef fl_context context = context_for(&job)
    function = c.fl_paired_gradient if side.is_paired else c.fl_all_pairs_gradient
    released = release_gil(steps_of(&job))
    finish(released, function(&context, &job, count, &finite))
    return finite


def recompute_gradient(Recipe recipe, side, cnp.ndarray out):
    """Compute again the entries of a gradient that are not finite."""
    cdef c.fl_job job
    start_gradient(&job, recipe, side, None, out)
    run(c.fl_recompute_gradient, &job)


def mutual_gradient(Recipe recipe, side, cnp.ndarray dist, x_parts, y_parts):
    """Write parts of both gradients, each with the shape (..., parts, rows, columns)."""
    cdef c.fl_job job
    cdef int axis = x_parts.ndim - 3
    cdef Py_ssize_t row_bands = y_parts.shape[axis], column_bands = x_parts.shape[axis]
    start_gradient(&job, recipe, side, dist, x_parts[..., 0, :, :])
    attach(&job, c.FL_Y_OUT, y_parts[..., 0, :, :], 2)
    cdef fl_context context = context_for(&job)
    released = release_gil(steps_of(&job))
    finish(released, c.fl_mutual_gradient(&context, &job, row_bands, column_bands))


def join_gradient(
    Recipe recipe, cnp.ndarray x, cnp.ndarray given, cnp.ndarray parts, cnp.ndarray out
):
    """Write a gradient from its parts, and return whether it is finite."""
    cdef c.fl_job job
    start(&job, recipe, parts, 2)
    attach_rows(&job, x[..., None, :, :], None)
    attach(&job, c.FL_GIVEN, given[..., None, :, :], 2)
    attach(&job, c.FL_GRAD, parts, 2)
    attach(&job, c.FL_OUT, out[..., None, :, :], 2)
    cdef c.c_bool finite = True
    cdef fl_context context = context_for(&job)
    released = release_gil(steps_of(&job))
    finish(released, c.fl_join_gradient(&context, &job, &finite))
    return finite


def has_wide_integers(cnp.ndarray a):
    """Return whether any of a few 64-bit integers takes more than 53 bits."""
    cdef bint is_signed = cnp.PyArray_ISSIGNED(a)
    a = cnp.PyArray_FROM_OTF(a, a.descr.type_num, cnp.NPY_ARRAY_IN_ARRAY)
    cdef const uint64_t *values = <const uint64_t *>cnp.PyArray_DATA(a)
    cdef uint64_t bits = 0, offset = <uint64_t>is_signed << 53
    for i in range(cnp.PyArray_SIZE(a)):
        bits |= values[i] + offset
    return bits >> (53 + is_signed) != 0


def is_binary(cnp.ndarray a):
    """Return whether a few numbers, which float64 can tell from 0 and 1, are all one of those."""
    a = cnp.PyArray_FROM_OTF(a, cnp.NPY_FLOAT64, cnp.NPY_ARRAY_IN_ARRAY)
    cdef const double *values = <const double *>cnp.PyArray_DATA(a)
    cdef Py_ssize_t i, count = 0
    for i in range(cnp.PyArray_SIZE(a)):
        count += (values[i] == 0) | (values[i] == 1)
    return count == cnp.PyArray_SIZE(a)


cdef c.fl_forms forms_of(cnp.ndarray condensed, cnp.ndarray square) noexcept:
    cdef c.fl_forms forms
    forms.condensed = <char *>data_of(condensed)
    forms.square = <char *>data_of(square)
    forms.condensed_stride = 0 if condensed is None else condensed.strides[0]
    forms.row_stride, forms.column_stride = square.strides[0], square.strides[1]
    forms.n = square.shape[0]
    forms.item_size = cnp.PyArray_ITEMSIZE(square)
    return forms


cdef int convert_form(cnp.ndarray condensed, cnp.ndarray square, bint to_square) except -1:
    cdef c.fl_forms forms = forms_of(condensed, square)
    cdef fl_context context = new_context()
    released = release_gil(<double>forms.n * forms.n)
    return finish(released, (c.fl_to_square if to_square else c.fl_to_condensed)(&context, &forms))


def to_square(cnp.ndarray condensed, cnp.ndarray square):
    convert_form(condensed, square, True)


def to_condensed(cnp.ndarray square, cnp.ndarray condensed):
    convert_form(condensed, square, False)


def is_symmetric(cnp.ndarray square, bint floating):
    cdef c.fl_forms forms = forms_of(None, square)
    cdef fl_context context = new_context()
    cdef c.c_bool symmetric = False
    released = release_gil(<double>forms.n * forms.n)
    finish(released, c.fl_is_symmetric(&context, &forms, floating, &symmetric))
    return symmetric


include "_searches.pxi"
include "_rooms.pxi"
