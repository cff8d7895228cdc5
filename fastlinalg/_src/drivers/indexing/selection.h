/* The slices that index arrays or a mask select, as blocks of offsets into the array. */
#ifndef FL_INDEXING_SELECTION_H
#define FL_INDEXING_SELECTION_H

#include "drivers/indexing/nonzero.h"

typedef struct {
    fl_view values; /* broadcast to the shape of all the indices */
    fl_indexed_axis axis;
} fl_index;

/* A position is a place in the broadcast indices or in the mask, in C order. Each position of
 * the indices selects a slice; one of the mask selects one or none. */
typedef struct {
    ptrdiff_t count; /* of selected slices */
    fl_nest axes;    /* that are indexed */

    int index_count; /* with no index and no mask, the array is the one slice */
    const fl_index *indices;
    fl_bounds_mode mode;

    const fl_part_counts *counts; /* NULL without a mask */
    fl_view mask;
    /* The indexed axes, if a mask or one index goes through them all in C order; else ndim is 0. */
    fl_view flat;
} fl_selection;

FL_INLINE ptrdiff_t fl_positions(const fl_selection *selection)
{
    return selection->counts ? selection->counts->size : selection->count;
}

/* How many positions to give fl_select at a time. */
ptrdiff_t fl_block_length(const fl_selection *selection);

/* Writes the offsets that `length` positions select, and returns their number, or -1 if an index
 * is out of range. `work` has room for FL_WORK_BYTES(length). */
ptrdiff_t fl_select(fl_isa isa, const fl_selection *selection, ptrdiff_t begin, ptrdiff_t length,
                    ptrdiff_t *offsets, void *work);

/* Returns contiguous indices of 64 bits: in place, or in the first or second half of `work`. */
const char *fl_read_indices(fl_isa isa, const fl_view *values, const fl_indexed_axis *axis,
                            ptrdiff_t begin, ptrdiff_t length, ptrdiff_t *work);

#define FL_WORK_BYTES(length) (2 * ((length) + FL_SCAN_SLACK) * (ptrdiff_t)sizeof(ptrdiff_t))

/* Sets `*invalid` if an index is out of range. */
fl_status fl_check_indices(fl_context *context, const fl_selection *selection, bool *invalid);

#endif
