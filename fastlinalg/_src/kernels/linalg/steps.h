/* What the kernels of several operations have in common. */
#ifndef FL_LINALG_STEPS_H
#define FL_LINALG_STEPS_H

#include "kernels/linalg/number.h"
#include "kernels/linalg/operation.h"

/* Sets the info of the lanes that have their bits set, unless it is set already. */
FL_INLINE void report(fl_work *w, unsigned lanes, ptrdiff_t info)
{
    for (int lane = 0; lanes && lane < w->engine->lanes; lane++)
        if (lanes >> lane & 1 && w->info[lane] == 0)
            w->info[lane] = (int32_t)info;
}

/* For each step of a factorization, so that waiting for memory overlaps with its arithmetic. */
FL_INLINE void look_ahead(const fl_work *w, ptrdiff_t step)
{
    FL_UNROLL_FOR (int run = 0; run < FL_FETCHED_RUNS; run++)
        for (ptrdiff_t at = 0; at < w->ahead.share[run]; at += FL_CACHE_LINE)
            FL_PREFETCH(w->ahead.start[run] + step * w->ahead.share[run] + at);
}

/* The work of a dense factorization, roughly. */
static inline double third_of_a_cube(const fl_work *w)
{
    return (double)w->a.rows * (double)w->a.cols * (double)fl_min(w->a.rows, w->a.cols) / 3;
}

/* Loads columns [first, end) of a row of the source, as it was given, into the first vector. */
FL_INLINE void load_source_row(const fl_work *w, ptrdiff_t row, ptrdiff_t first, ptrdiff_t end,
                               double sums[])
{
    const fl_group from = fl_subgroup(&w->source, w->engine->lanes, row, first);
    const ptrdiff_t step = w->vectors.row_step;
    w->engine->load(&from, &(fl_packed){w->vectors.data, 1, end - first, step, step}, sums);
}

/* LAPACK takes its integers by address. */
#define INTEGER(value) ((fl_int[]){to_lapack(w, value)})

FL_INLINE fl_int to_lapack(const fl_work *w, ptrdiff_t value)
{
    return w->lapack->has_wide_integers ? (fl_int){.wide = value}
                                        : (fl_int){.narrow = (int32_t)value};
}

FL_INLINE int32_t from_lapack(const fl_work *w, const void *integers, ptrdiff_t index)
{
    const size_t size = w->lapack->has_wide_integers ? sizeof(int64_t) : sizeof(int32_t);
    fl_int value;
    memcpy(&value, (const char *)integers + (size_t)index * size, size);
    return w->lapack->has_wide_integers ? (int32_t)value.wide : value.narrow;
}

/* Of a single matrix. Fortran sees one that is stored by rows as its transpose. */
FL_INLINE bool is_stored_by_rows(const fl_packed *a) { return a->row_step != PARTS; }
#define LEADING(a) INTEGER(fl_max((a)->row_step, (a)->col_step) / PARTS)

/* LAPACK conjugates a matrix only along with transposing it, so we conjugate X instead. */
FL_INLINE void conjugate_if(bool conjugate, const fl_packed *x)
{
    for (ptrdiff_t j = 0; PARTS == 2 && conjugate && j < x->cols; j++)
        for (ptrdiff_t i = 0; i < x->rows; i++)
            element(x, i, j)[1] = -element(x, i, j)[1];
}

#endif
