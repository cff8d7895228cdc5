cimport cython


@cython.final
@cython.no_gc
cdef class IndexPlan:
    cdef readonly:
        object view, mask, counts
        tuple axes, caller_axes, indices, index_shape
        Py_ssize_t position
        bint is_basic, is_scalar
    cdef tuple known_shape

    cdef tuple result_shape(self)


cdef inline IndexPlan new_plan(view, tuple axes, tuple indices, tuple index_shape, int position):
    """Return a plan without a mask, whose axes are the caller's."""
    cdef IndexPlan plan = IndexPlan.__new__(IndexPlan)
    plan.view, plan.indices, plan.index_shape, plan.position = view, indices, index_shape, position
    plan.axes = plan.caller_axes = axes
    return plan
