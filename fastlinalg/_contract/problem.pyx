"""A problem of linear algebra, compiled for the sake of small calls. Its stub has the fields."""

cimport cython


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class Problem:
    """One call of an operation."""

    def __init__(self, operation, a, dtype, check, batch, results=(), b=None, parameters=()):
        self.operation, self.a, self.b, self.dtype, self.check = operation, a, b, dtype, check
        self.batch, self.results, self.others, self.parameters = batch, results, (), parameters

    @classmethod
    def __class_getitem__(cls, array_type):
        return cls
