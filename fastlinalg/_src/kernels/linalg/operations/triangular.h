/* Substitution, for the operations whose factors are triangles. */
#ifndef FL_LINALG_TRIANGULAR_H
#define FL_LINALG_TRIANGULAR_H

#include "kernels/linalg/steps.h"

/* The part of a descriptor for factors that the caller gives. */
#define GIVEN_FACTORS                                                                              \
    .is_factored = true, .lanes = find_zero_pivots, .blocked = find_zero_pivots,                   \
    .lapack = find_zero_pivots, .routines = {"trsm"}

#define find_zero_pivots TYPED(fl_find_zero_pivots)
fl_linalg_kernel find_zero_pivots;

/* As the engine's `solve`, but for LAPACK it takes the operation's first routine to be trsm. */
#define solve_triangle TYPED(fl_solve_triangle)
void solve_triangle(const fl_work *w, const fl_triangle *t, const fl_packed *x, bool x_is_lower);

/* Solves with the upper triangle of `a`, and leaves the rows of X above `first_row` alone. */
FL_INLINE void solve_upper(const fl_work *w, fl_system s, const fl_packed *x)
{
    const fl_packed u = fl_corner(w->a, s.first_row, s.first_row, sizeof(real));
    const fl_packed rest = fl_corner(*x, s.first_row, 0, sizeof(real));
    const fl_triangle t = {s.transpose ? fl_transposed(u) : u,
                           s.transpose,
                           w->options->unit_diagonal,
                           s.conjugate,
                           s.comparison,
                           s.ahead};
    solve_triangle(w, &t, &rest, s.is_identity && s.transpose);
}

#endif
