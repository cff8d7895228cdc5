cimport cython


@cython.final
@cython.no_gc
cdef class Problem:
    cdef public:
        str operation
        object a, b, dtype, check, unknowns
        tuple batch, results, others, bandwidths, parameters
        bint overwrite, inverts, check_b, check_pivots, check_condition
        bint lower, transpose, conjugate, unit_diagonal
