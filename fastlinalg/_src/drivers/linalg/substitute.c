/* Solving with factors: which triangles, in which order. */
#include "drivers/linalg/plan.h"

static void solve(const fl_factors *f, const fl_triangle *t, const fl_block *x, bool x_is_lower)
{
    const fl_systems *s = f->plan->systems;
    /* A few columns are bound by memory, and our own pass over the triangle is the faster. */
    if (s->regime == FL_LAPACK && x->row_step != fl_parts(s->type))
        fl_lapack_solve(s->lapack, t, x);
    else
        f->plan->engine->solve(t, x, x_is_lower);
}

/* What follows the solve with U^T in a transposed system. */
static void finish_transposed(const fl_factors *f, bool conjugate, const fl_block *x)
{
    const fl_method method = f->plan->systems->method;
    if (method == FL_CHOLESKY) {
        /* The last rows of X depend on no others, so an inverse can ask for them alone. */
        const ptrdiff_t skipped = f->factor.rows - x->rows;
        const fl_triangle u = {fl_corner(f, f->factor, skipped, skipped), .conjugate = !conjugate};
        solve(f, &u, x, false);
    }
    if (method == FL_LU) {
        const fl_triangle l = {fl_transposed(f->factor), false, true, conjugate};
        solve(f, &l, x, false);
        f->plan->engine->swap_rows(x, f->pivots, true);
    }
}

void fl_substitute(const fl_factors *f, bool transpose, bool conjugate, const fl_block *x)
{
    const fl_systems *s = f->plan->systems;
    if (transpose) {
        const fl_triangle u = {fl_transposed(f->factor), true, s->unit_diagonal, conjugate};
        solve(f, &u, x, false);
        finish_transposed(f, conjugate, x);
        return;
    }
    if (s->method == FL_CHOLESKY)
        solve(f, &(fl_triangle){fl_transposed(f->factor), true, false, !conjugate}, x, false);
    if (s->method == FL_LU) {
        f->plan->engine->swap_rows(x, f->pivots, false);
        solve(f, &(fl_triangle){f->factor, true, true, conjugate}, x, false);
    }
    solve(f, &(fl_triangle){f->factor, false, s->unit_diagonal, conjugate}, x, false);
}

/* The transposed system starts with a lower triangle and swaps last, so that its first solve can
 * skip the zeros of the identity. It also makes X A - I small, as LAPACK's inverse does. */
void fl_invert(const fl_factors *f, ptrdiff_t first_col, const fl_block *x)
{
    f->plan->engine->set_identity(x, first_col);
    const fl_triangle u = {fl_corner(f, fl_transposed(f->factor), first_col, first_col),
                           .lower = true};
    const fl_block nonzero = fl_corner(f, *x, first_col, 0);
    solve(f, &u, &nonzero, true);
    finish_transposed(f, false, f->plan->systems->method == FL_CHOLESKY ? &nonzero : x);
}
