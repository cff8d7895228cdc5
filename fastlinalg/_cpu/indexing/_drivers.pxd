from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uint64_t

from fastlinalg._cpu._array cimport fl_element, fl_view
from fastlinalg._cpu._runtime cimport fl_context, fl_status


cdef extern from "drivers/indexing/transfer.h" nogil:
    ctypedef bint c_bool "bool"

    ctypedef enum fl_action:
        FL_GATHER, FL_STORE, FL_CHECK, FL_ADD, FL_ADD_SCALED, FL_ADD_TIMES
        FL_MULTIPLY, FL_DIVIDE, FL_MIN, FL_MAX, FL_MAX_TIMES

    enum: FL_MAX_TRANSFERS

    ctypedef enum fl_bounds_mode:
        FL_CLIP, FL_WRAP, FL_RAISE

    ctypedef struct fl_axis:
        ptrdiff_t length, array_stride, dense_stride

    ctypedef struct fl_nest:
        int ndim

    ctypedef struct fl_part_counts:
        int parts
        ptrdiff_t *before

    ctypedef struct fl_item_op:
        fl_action action
        fl_element array, dense

    ctypedef struct fl_conversion:
        fl_element source "from"
        fl_element to
        c_bool from_times, saturates
        uint64_t divisor, multiplier
        uint64_t largest[2]
        double factor[2]

    ctypedef struct fl_indexed_axis:
        ptrdiff_t extent, stride
        fl_element element

    ctypedef struct fl_index:
        fl_view values
        fl_indexed_axis axis

    ctypedef struct fl_selection:
        ptrdiff_t count
        fl_nest axes
        int index_count
        const fl_index *indices
        fl_bounds_mode mode
        const fl_part_counts *counts
        fl_view mask, flat

    ctypedef struct fl_transfer:
        fl_item_op op
        ptrdiff_t item_size, field_count
        double scale
        c_bool check_first, converts
        fl_conversion conversion
        const ptrdiff_t *fields
        char *array
        char *dense
        fl_selection selection
        fl_nest slice
        fl_view dense_slices

    ctypedef struct fl_outcome:
        c_bool invalid, overflowed, made_nan

    void fl_nest_add(fl_nest *, fl_axis)
    ptrdiff_t fl_nest_size(const fl_nest *)
    c_bool fl_nest_overlaps(const fl_nest *, ptrdiff_t item_size)
    fl_status fl_count_parts(fl_context *, const fl_view *, fl_element, c_bool is_mask,
                             fl_part_counts *)
    fl_status fl_nonzero(fl_context *, const fl_view *, fl_element, const fl_part_counts *,
                         int ndim, const ptrdiff_t *shape, ptrdiff_t **columns, c_bool *changed)
    fl_status fl_count_nonzero(fl_context *, const char *array, fl_element, const fl_nest *,
                               ptrdiff_t *counts, ptrdiff_t outputs)
    fl_status fl_run_transfers(fl_context *, fl_transfer *, int count, fl_outcome *)
