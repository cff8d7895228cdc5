/* Sums between rows that are read where they lie, for when each is used too seldom to pack.
 * The order of a sum depends on the width alone. */
#ifndef FL_DISTANCE_PAIRS_H
#define FL_DISTANCE_PAIRS_H

#include "kernels/distance/row_sum.h"

/* Row i of x with row i of y, for at most FL_STREAM_PAIRS. */
typedef struct {
    fl_matrix x, y;
    ptrdiff_t count;
    row_pair pair; /* but for its rows */
    real *sums;
    ptrdiff_t plane;
} pairs;

/* The longest rows that would waste too much of a vector, for a cheap term and a dear one. */
enum { SHORT_ROW = VEC_LANES / 2, SHORT_DEAR_ROW = VEC_LANES + VEC_LANES / 2 };
enum { COLUMN_STRIDE = FL_STREAM_PAIRS + 16 };

/* Returns the reals from one vector of pairs to the next: 0 if they all have the same row. */
FL_INLINE ptrdiff_t to_columns(fl_matrix rows, ptrdiff_t count, ptrdiff_t width, real *columns)
{
    if (rows.row_stride == 0 || count == 1) {
        for (ptrdiff_t k = 0; k < width; k++)
            vec_store(columns + k * COLUMN_STRIDE, vec_splat(((real *)rows.data)[k]));
        return 0;
    }
    for (ptrdiff_t k = 0; k < width; k++)
        vec_store(columns + k * COLUMN_STRIDE + (count - 1) / VEC_LANES * VEC_LANES, vec_zero());
    const fl_matrix from = real_matrix(rows.data, sizeof(real), rows.row_stride);
    const fl_matrix to = real_matrix(columns, COLUMN_STRIDE * sizeof(real), sizeof(real));
    KERNEL(load)(&from, width, count, &to);
    return 1;
}

/* A pair in each lane. */
FL_INLINE void sum_short_pairs(term_kind kind, pairs job)
{
    const int sums = fl_term_sums(kind.term);
    const row_pair pair = job.pair;
    real x[SHORT_DEAR_ROW * COLUMN_STRIDE], y[SHORT_DEAR_ROW * COLUMN_STRIDE];
    const ptrdiff_t x_step = to_columns(job.x, job.count, pair.width, x);
    const ptrdiff_t y_step = pair.alone ? 0 : to_columns(job.y, job.count, pair.width, y);
    for (ptrdiff_t i = 0; i < job.count; i += VEC_LANES) {
        vec sum[FL_MAX_SUMS] = {vec_zero(), vec_zero(), vec_zero(), vec_zero()};
        for (ptrdiff_t k = 0; k < pair.width; k++)
            step(kind, sum, vec_load(x + k * COLUMN_STRIDE + i * x_step),
                 pair.alone ? vec_splat(1) : vec_load(y + k * COLUMN_STRIDE + i * y_step),
                 vec_splat(kind.weighted ? pair.weights[k] : 1), pair.p);
        FL_UNROLL_FOR (int s = 0; s < sums; s++)
            vec_store_upto(job.sums + s * job.plane + i, settle(kind, sum[s]), job.count - i);
    }
}

/* A column in each lane. One transposition does the horizontal sums of a vector of pairs. */
FL_INLINE void sum_long_pairs(term_kind kind, pairs job)
{
    const int sums = fl_term_sums(kind.term);
    row_pair pair = job.pair;
    for (ptrdiff_t first = 0; first < job.count; first += VEC_LANES) {
        const ptrdiff_t count = fl_min(VEC_LANES, job.count - first);
        vec spread[FL_MAX_SUMS][VEC_LANES];
        for (ptrdiff_t i = 0; i < count; i++) {
            vec sum[FL_MAX_SUMS] = {vec_zero(), vec_zero(), vec_zero(), vec_zero()};
            pair.x = fl_row(&job.x, first + i);
            pair.y = pair.alone ? NULL : fl_row(&job.y, first + i);
            if (fl_term_cycles(kind.term) == 1 && pair.width < VEC_LANES)
                step_at(kind, sum, &pair, 0, pair.width);
            else
                sum_row(kind, &pair, sum);
            FL_UNROLL_FOR (int s = 0; s < sums; s++)
                spread[s][i] = sum[s];
        }
        for (int s = 0; s < sums; s++) {
            real *out = job.sums + s * job.plane + first;
            if (count == VEC_LANES)
                vec_store(out, join_lanes(kind, spread[s]));
            else
                for (ptrdiff_t i = 0; i < count; i++)
                    out[i] = join_across(kind, spread[s][i]);
        }
    }
}

FL_INLINE void sum_pairs(term_kind kind, pairs job)
{
    if (job.pair.width <= (fl_term_cycles(kind.term) <= 2 ? SHORT_ROW : SHORT_DEAR_ROW))
        sum_short_pairs(kind, job);
    else
        sum_long_pairs(kind, job);
}

#endif
