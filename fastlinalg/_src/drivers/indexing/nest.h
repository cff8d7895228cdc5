/* Axes that may be walked in any order, and their division into tiles of two axes. */
#ifndef FL_INDEXING_NEST_H
#define FL_INDEXING_NEST_H

#include "drivers/indexing/range.h"

typedef struct {
    int ndim;
    fl_axis axes[FL_MAX_AXES + 1]; /* one more, for the bytes of an item */
} fl_nest;

/* Adds an axis. They stay sorted by the array's strides, the smallest first, and merged. */
void fl_nest_add(fl_nest *nest, fl_axis axis);

/* Removes an axis and returns it; for a `which` that is not there, an axis of length 1. */
fl_axis fl_nest_remove(fl_nest *nest, int which);

ptrdiff_t fl_nest_size(const fl_nest *nest);

/* Whether two items of the array may share a byte. Never so for a slice of an ordinary array. */
bool fl_nest_overlaps(const fl_nest *nest, ptrdiff_t item_size);

typedef struct {
    fl_axis run, rows;
    ptrdiff_t run_tile, rows_tile; /* how much of each goes into a tile */
    fl_nest outer;
    bool by_address; /* tiles are numbered as they lie in the array, not by run, rows and outer */
} fl_nest_tiling;

typedef struct {
    ptrdiff_t array_offset, dense_offset;
    fl_axis run, rows;
} fl_nest_tile;

ptrdiff_t fl_nest_tile_count(const fl_nest_tiling *tiling);
fl_nest_tile fl_nest_tile_at(const fl_nest_tiling *tiling, ptrdiff_t number);

#endif
