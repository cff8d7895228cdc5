/* Loop nests: sorted and merged as in NumPy's iterator, and numbered tile by tile in mixed radix.
 */
#include "drivers/indexing/nest.h"

static bool continues(fl_axis inner, fl_axis outer)
{
    return fl_axes_merge(2, (ptrdiff_t[]){outer.array_stride, outer.dense_stride}, inner.length,
                         (ptrdiff_t[]){inner.array_stride, inner.dense_stride});
}

void fl_nest_add(fl_nest *nest, fl_axis axis)
{
    if (axis.length == 1)
        return;
    for (int i = 0; i < nest->ndim; i++) {
        const fl_axis other = nest->axes[i];
        if (continues(axis, other) || continues(other, axis)) {
            fl_axis merged = continues(axis, other) ? axis : other;
            merged.length = axis.length * other.length;
            fl_nest_remove(nest, i);
            fl_nest_add(nest, merged);
            return;
        }
    }
    int place = nest->ndim++;
    for (; place > 0 && fl_abs(nest->axes[place - 1].array_stride) > fl_abs(axis.array_stride);
         place--)
        nest->axes[place] = nest->axes[place - 1];
    nest->axes[place] = axis;
}

fl_axis fl_nest_remove(fl_nest *nest, int which)
{
    if (which < 0 || which >= nest->ndim)
        return (fl_axis){1, 0, 0};
    const fl_axis removed = nest->axes[which];
    nest->ndim--;
    for (int i = which; i < nest->ndim; i++)
        nest->axes[i] = nest->axes[i + 1];
    return removed;
}

ptrdiff_t fl_nest_size(const fl_nest *nest)
{
    ptrdiff_t size = 1;
    for (int i = 0; i < nest->ndim; i++)
        size *= nest->axes[i].length;
    return size;
}

bool fl_nest_overlaps(const fl_nest *nest, ptrdiff_t item_size)
{
    ptrdiff_t reach = item_size;
    for (int i = 0; i < nest->ndim; i++) {
        const ptrdiff_t stride = fl_abs(nest->axes[i].array_stride);
        if (stride < reach)
            return true;
        reach += (nest->axes[i].length - 1) * stride;
    }
    return false;
}

ptrdiff_t fl_nest_tile_count(const fl_nest_tiling *tiling)
{
    return fl_ceil_div(tiling->run.length, tiling->run_tile) *
           fl_ceil_div(tiling->rows.length, tiling->rows_tile) * fl_nest_size(&tiling->outer);
}

/* Takes the next digit of a tile's number, moves the tile there and returns its share of `axis`. */
FL_INLINE fl_axis advance(fl_nest_tile *tile, ptrdiff_t *number, fl_axis axis, ptrdiff_t share)
{
    if (share >= axis.length)
        return axis;
    const ptrdiff_t pieces = fl_ceil_div(axis.length, share), start = *number % pieces * share;
    *number /= pieces;
    tile->array_offset += start * axis.array_stride;
    tile->dense_offset += start * axis.dense_stride;
    axis.length = fl_min(share, axis.length - start);
    return axis;
}

fl_nest_tile fl_nest_tile_at(const fl_nest_tiling *tiling, ptrdiff_t number)
{
    fl_nest_tile tile = {0};
    const fl_axis *outer = tiling->outer.axes, *end = outer + tiling->outer.ndim;
    const bool rows_first =
        tiling->by_address && fl_abs(tiling->rows.array_stride) < fl_abs(tiling->run.array_stride);
    for (int turn = 0; turn < 2; turn++) {
        const bool is_run = turn == rows_first;
        const fl_axis axis = is_run ? tiling->run : tiling->rows;
        while (tiling->by_address && outer < end &&
               fl_abs(outer->array_stride) < fl_abs(axis.array_stride))
            advance(&tile, &number, *outer++, 1);
        *(is_run ? &tile.run : &tile.rows) =
            advance(&tile, &number, axis, is_run ? tiling->run_tile : tiling->rows_tile);
    }
    while (outer < end)
        advance(&tile, &number, *outer++, 1);
    return tile;
}
