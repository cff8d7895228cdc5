/* Cholesky's factorization, a few rows of U at a time. */
#ifndef FL_LINALG_BLOCKED_CHOLESKY_H
#define FL_LINALG_BLOCKED_CHOLESKY_H

#include "kernels/linalg/blocked_tile.h"

/* Finishes `rows` rows from `first` on, from which the rows above have been subtracted.
 * Returns false if a pivot is not positive, and leaves that on the diagonal. */
FL_INLINE bool finish_rows(const fl_block *a, ptrdiff_t first, int rows)
{
    /* The square on the diagonal, with the same value in every lane. */
    num u[TILE_ROWS][TILE_ROWS];
    vec root[TILE_ROWS], scale[TILE_ROWS];
    bool positive = true;
    FL_UNROLL_FOR (int i = 0; i < rows; i++) {
        FL_UNROLL_FOR (int j = i; j < rows; j++) {
            u[i][j] = num_splat(element(a, first + i, first + j));
            FL_UNROLL_FOR (int k = 0; k < i; k++)
                u[i][j] = num_negmuladd(num_conjugate_if(true, u[k][i]), u[k][j], u[i][j]);
        }
        positive &= mask_any(vec_lt(vec_zero(), num_real(u[i][i])));
        root[i] = vec_sqrt(num_real(u[i][i]));
        scale[i] = vec_div(vec_splat(1), root[i]);
        FL_UNROLL_FOR (int j = i + 1; j < rows; j++)
            u[i][j] = num_scale(u[i][j], scale[i]);
    }

    for (ptrdiff_t j = first - first % VEC_LANES; j < a->cols; j += VEC_LANES) {
        num row[TILE_ROWS];
        FL_UNROLL_FOR (int i = 0; i < rows; i++) {
            row[i] = num_load(element(a, first + i, j));
            FL_UNROLL_FOR (int k = 0; k < i; k++)
                row[i] = num_negmuladd(num_conjugate_if(true, u[k][i]), row[k], row[i]);
            row[i] = num_scale(row[i], scale[i]);
            num_store(element(a, first + i, j), row[i]);
        }
    }
    FL_UNROLL_FOR (int i = 0; i < rows; i++)
        num_store_one(element(a, first + i, first + i), num_from_real(root[i]));
    return positive;
}

static unsigned cholesky(const fl_block *block, const fl_lookahead *ahead)
{
    const fl_block copy = *block, *a = &copy;
    const fl_triangle adjoint = {fl_transposed(copy), .lower = true, .conjugate = true};
    for (ptrdiff_t first = 0, rows; first < a->rows; first += rows) {
        rows = a->rows - first >= TILE_ROWS ? TILE_ROWS : 1;
        for (ptrdiff_t k = first; k < first + rows; k++)
            fl_look_ahead(ahead, k);
        update_rows(&adjoint, block, first, first + rows, first - first % VEC_LANES, a->cols,
                    first);
        if (!(rows == 1 ? finish_rows(a, first, 1) : finish_rows(a, first, TILE_ROWS)))
            return 1;
    }
    for (ptrdiff_t i = 1; i < a->rows; i++)
        for (ptrdiff_t j = 0; j < i * PARTS; j += VEC_LANES)
            vec_store_upto(element(a, i, 0) + j, vec_zero(), i * PARTS - j);
    return 0;
}

#endif
