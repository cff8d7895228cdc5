/* Packed matrices, and the steps on them that every operation shares.
 *
 * Two engines provide the steps. The lanes engine works on a group of small matrices at once, one
 * in each vector lane. The blocked engine works on one matrix, with vectors along its rows. */
#ifndef FL_LINALG_ENGINE_H
#define FL_LINALG_ENGINE_H

#include "array/element.h"
#include "runtime/cpu.h"

enum { FL_MAX_LANES = 16 };

/* Matrices in the caller's memory, one per lane. Strides are in bytes. */
typedef struct {
    char *data[FL_MAX_LANES];
    ptrdiff_t row_stride, col_stride;
    fl_element element;
    bool
        converts; /* they are of another type than the work, or unaligned: only `load` takes that */
} fl_group;

/* Matrices as an engine works on them. An element is the real part of every lane, and then any
 * imaginary parts. Steps count reals, and along rows or along columns the elements are adjacent. */
typedef struct {
    void *data;
    ptrdiff_t rows, cols, row_step, col_step;
} fl_packed;

/* Runs of memory that will be needed soon, with the bytes of each to fetch at every step. */
enum { FL_FETCHED_RUNS = 3 };
typedef struct {
    const char *start[FL_FETCHED_RUNS];
    ptrdiff_t share[FL_FETCHED_RUNS];
} fl_lookahead;

typedef struct {
    fl_packed matrix;
    bool lower, unit_diagonal, conjugate;
    /* Stands for its comparison matrix M: the sizes of the elements, negated off the diagonal. No
     * element of T^-1 is larger than that of M^-1. It takes one right-hand side. */
    bool comparison;
    fl_lookahead *ahead; /* NULL, or moved on by a step for each unknown that is found */
} fl_triangle;

FL_INLINE void fl_fetch_steps(fl_lookahead *ahead, ptrdiff_t steps)
{
    for (int run = 0; ahead && run < FL_FETCHED_RUNS; run++) {
        const char *at = ahead->start[run], *end = ahead->start[run] += steps * ahead->share[run];
        for (; at < end; at += FL_CACHE_LINE)
            FL_PREFETCH(at);
    }
}

typedef struct {
    int lanes;
    /* A matrix that is written to along its rows needs them padded to a multiple of this. */
    int padding;
    int strip_width; /* columns that fill whole register tiles, and whole panels of LU */

    /* Sets `sums` to each lane's sum of |re| + |im|: a bound on its norm, and finite only if all
     * its elements are. */
    void (*sum)(const fl_packed *a, double sums[]);
    /* Copies, and sums on the way. */
    void (*load)(const fl_group *from, const fl_packed *to, double sums[]);
    void (*store)(const fl_packed *from, const fl_group *to);
    void (*set_identity)(const fl_packed *x, ptrdiff_t first_row);

    /* Swaps row k of each lane with row pivots[k * lanes + lane]. */
    void (*swap_rows)(const fl_packed *x, const int32_t *pivots, bool backwards);
    /* X = T^-1 X. `x_is_lower` lets a lower T skip the zeros above the diagonal of X. */
    void (*solve)(const fl_triangle *t, const fl_packed *x, bool x_is_lower);
    /* C -= A B, with A conjugated if asked. Only the blocked engine has it, for parts of strips,
     * whose rows are `strip_width` apart. B has that many rows. */
    void (*subtract)(const fl_packed *a, bool conjugate, const fl_packed *b, const fl_packed *c);
} fl_engine;

FL_INLINE fl_packed fl_transposed(fl_packed a)
{
    return (fl_packed){a.data, a.cols, a.rows, a.col_step, a.row_step};
}

/* The part of a matrix from a row and a column on, for reals of `size` bytes. */
FL_INLINE fl_packed fl_corner(fl_packed a, ptrdiff_t row, ptrdiff_t col, ptrdiff_t size)
{
    return (fl_packed){(char *)a.data + (row * a.row_step + col * a.col_step) * size, a.rows - row,
                       a.cols - col, a.row_step, a.col_step};
}

/* The same of the matrices in the caller's memory. */
FL_INLINE fl_group fl_subgroup(const fl_group *a, int lanes, ptrdiff_t row, ptrdiff_t col)
{
    fl_group part = *a;
    for (int lane = 0; lane < lanes; lane++)
        part.data[lane] += row * a->row_stride + col * a->col_stride;
    return part;
}

#endif
