from fastlinalg._contract.index_plan cimport IndexPlan


cdef tuple first_axes(int count)
cpdef checked_axis(axis, Py_ssize_t ndim)
cpdef IndexPlan plan_axes(a, indices, tuple axes)
cpdef IndexPlan plan_key(backend, a, key)
