/* The register tile, which does nearly all the arithmetic of the blocked engine. */
#ifndef FL_LINALG_TILE_H
#define FL_LINALG_TILE_H

#include "kernels/linalg/number.h"

enum {
    TILE_ROWS = 4,
    TILE_VECS = (VEC_REGISTERS == 32 ? 4 : 3) / PARTS,
    PANEL = 2 * VEC_LANES / PARTS > 8 ? 2 * VEC_LANES / PARTS : 8, /* the columns of LU's */
    STRIP_WIDTH = (VEC_REGISTERS == 32 ? 2 : 3) * PANEL,
};

/* For rows i in [first, end) of X, in its columns from `col` to `col_end` and their padding:
 * X[i] -= T[i, :depth] X[:depth], or a step of forward substitution if depth is SUBSTITUTE. */
#define update_rows TYPED(fl_update_rows)
void update_rows(const fl_triangle *t, const fl_packed *x, ptrdiff_t first, ptrdiff_t end,
                 ptrdiff_t col, ptrdiff_t col_end, ptrdiff_t depth);

/* Runs of memory that the tile fetches while it multiplies, `step` bytes for each term. */
typedef struct {
    const char *next[2];
    ptrdiff_t step[2];
} prefetch_runs;

/* Subtracts all the rows above from TILE_ROWS rows, as update_rows does, and fetches meanwhile. */
#define update_and_fetch TYPED(fl_update_and_fetch)
void update_and_fetch(const fl_triangle *t, const fl_packed *x, ptrdiff_t first, ptrdiff_t col,
                      prefetch_runs *ahead);

/* As in fl_engine. */
#define subtract_product TYPED(fl_subtract_product)
void subtract_product(const fl_packed *a, bool conjugate, const fl_packed *b, const fl_packed *c);

/* The vectors of the next strip when `left` remain. A lone one would wait on its own results. */
FL_INLINE ptrdiff_t strip_vecs(ptrdiff_t left)
{
    return left == TILE_VECS + 1 && TILE_VECS > 2 ? TILE_VECS - 1 : fl_min(left, TILE_VECS);
}

FL_INLINE void swap_vectors(real *first, real *second)
{
    const vec held = vec_load(first);
    vec_store(first, vec_load(second));
    vec_store(second, held);
}

/* Swaps two padded rows. */
FL_INLINE void swap_lines(real *first, real *second, ptrdiff_t cols)
{
    const ptrdiff_t reals = cols * PARTS;
    ptrdiff_t j = 0;
    for (; j + 3 * VEC_LANES < reals; j += 4 * VEC_LANES)
        FL_UNROLL_FOR (int v = 0; v < 4; v++)
            swap_vectors(first + j + v * VEC_LANES, second + j + v * VEC_LANES);
    for (; j < reals; j += VEC_LANES)
        swap_vectors(first + j, second + j);
}

#endif
