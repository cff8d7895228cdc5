cimport numpy as cnp

from fastlinalg._cpu.distance cimport _drivers as c


cdef class Recipe:
    cdef c.fl_metric metric
    cdef readonly object steps
    cdef readonly cnp.dtype dtype
    cdef readonly cnp.ndarray weights, root_weights, form, box
    cdef readonly Py_ssize_t width
    cdef readonly bint slope_needs_distance

    cpdef bint is_ready(self, cnp.ndarray a) noexcept


cdef class Plan:
    cdef readonly:
        # For the drivers.
        str method  # "stream", "moments", "unpacked tiles" or "packed tiles"
        bint raw_y  # Y is not copied: each block makes its own rows ready
        bint raw_x  # the same for X, in a search
        Py_ssize_t block_rows, block_columns
        double pair_cycles
        bint segmented  # the columns are divided, unless a pair has to be recomputed
        Py_ssize_t parts  # of Y, which are searched apart
        # For the code around them.
        bint as_paired  # one set has a row or two, which are broadcast against the other
        bint swapped  # X and Y change places
        bint copies  # of rows, or for a shortcut
        str shortcut  # of _shortcuts.py, or None; a sample of the pairs may still turn it down
        bint narrows  # a search filters in float32
        double quantized_error  # of its products in 16-bit integers; 0 if it is not to try those
        int exponent  # of the points' scale, for the shortcut "scaling"
        tuple slab  # the shape of the pairs that are done at a time to bound the copies, or None


cdef const c.fl_distance_kernels *kernels_of(Recipe recipe) noexcept
cdef double typical_size(cnp.ndarray a, double enough) noexcept
cpdef tuple ready(Recipe recipe, cnp.ndarray x, cnp.ndarray y, bint raw_y)
cpdef paired(Recipe recipe, Plan plan, cnp.ndarray x, cnp.ndarray y, cnp.ndarray out)
cpdef all_pairs(Recipe recipe, Plan plan, cnp.ndarray x, cnp.ndarray y, cnp.ndarray out, shortcut)
