"""The plan of a key, compiled for the sake of small calls. Its stub describes the fields."""

cimport cython
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM


cdef inline void set_item(tuple new, Py_ssize_t place, item) noexcept:
    Py_INCREF(item)
    PyTuple_SET_ITEM(new, place, item)


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class IndexPlan:
    """The slices of an array that a key selects."""

    @classmethod
    def __class_getitem__(cls, array_type):
        return cls

    @property
    def shape(self):
        return self.result_shape()

    cdef tuple result_shape(self):
        if self.known_shape is not None:
            return self.known_shape
        cdef tuple lengths = self.view.shape
        if self.axes and <Py_ssize_t>self.axes[len(self.axes) - 1] >= len(lengths):
            raise ValueError(f"an array of shape {lengths} lacks one of the axes {self.axes}")
        cdef Py_ssize_t axis, indexed = 0, rank = len(self.index_shape)
        cdef tuple shape = PyTuple_New(len(lengths) - len(self.axes) + rank)
        for axis in range(rank):
            set_item(shape, self.position + axis, self.index_shape[axis])
        for axis in range(len(lengths)):
            if indexed < len(self.axes) and axis == <Py_ssize_t>self.axes[indexed]:
                indexed += 1
            else:
                place = axis - indexed
                set_item(shape, place + rank * (place >= self.position), lengths[axis])
        self.known_shape = shape
        return shape

    def with_view(self, view):
        cdef IndexPlan plan = copy_of(self)
        plan.view = view
        return plan

    def with_indices(self, tuple indices, tuple index_shape):
        cdef IndexPlan plan = copy_of(self)
        plan.indices, plan.index_shape, plan.mask, plan.counts = indices, index_shape, None, None
        return plan

    def with_mask(self, mask, counts):
        cdef IndexPlan plan = copy_of(self)
        plan.indices, plan.index_shape, plan.mask, plan.counts = (), (counts.total,), mask, counts
        return plan

    def of_vector(self, vector):
        cdef IndexPlan plan = copy_of(self)
        plan.view, plan.axes, plan.position = vector, (0,), 0
        return plan


cdef IndexPlan copy_of(IndexPlan old):
    cdef IndexPlan plan = new_plan(old.view, old.axes, old.indices, old.index_shape, old.position)
    plan.caller_axes, plan.mask, plan.counts = old.caller_axes, old.mask, old.counts
    plan.is_basic, plan.is_scalar = old.is_basic, old.is_scalar
    return plan
