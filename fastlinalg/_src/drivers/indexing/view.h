/* Strided arrays, read by their flat positions in C order. */
#ifndef FL_INDEXING_VIEW_H
#define FL_INDEXING_VIEW_H

#include "kernels/indexing/kernels.h"

typedef struct {
    const char *data;
    int ndim;
    ptrdiff_t shape[FL_MAX_AXES], strides[FL_MAX_AXES];
} fl_view;

FL_INLINE ptrdiff_t fl_abs(ptrdiff_t a) { return a < 0 ? -a : a; }

/* Makes a view of one item. */
void fl_view_start(fl_view *view, const char *data);

/* Adds a last axis, merged into the one before where that keeps the order. */
void fl_view_append(fl_view *view, ptrdiff_t length, ptrdiff_t stride);

ptrdiff_t fl_view_size(const fl_view *view);

/* Returns `count` items from position `begin`, contiguous: in place, or copied to `buffer`. */
const char *fl_view_read(fl_isa isa, const fl_view *view, int item_size, ptrdiff_t begin,
                         ptrdiff_t count, char *buffer);

/* Lists the offsets of `count` items from position `begin`. */
void fl_view_offsets(const fl_view *view, ptrdiff_t begin, ptrdiff_t count, ptrdiff_t *offsets);

#endif
