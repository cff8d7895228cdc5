/* The LU factorization with partial pivoting, and systems solved by it: getrf, getrs and gesv.
 *
 * Both kernels go by panels, in Crout's order. A panel of columns is brought up to date, factored,
 * and then gives the rows of U beside it. Each element is updated once, by one long product. */
#include "kernels/linalg/operations/lu.h"

#include "kernels/linalg/lanes.h"
#include "kernels/linalg/operations/triangular.h"
#include "kernels/linalg/tile.h"
#include "kernels/linalg/unrolled.h"

/* In lanes. */

/* Eliminates column k in the `width` columns after it, and searches the first of those. */
FL_INLINE pivot_search eliminate_in_lanes(const fl_packed *a, ptrdiff_t k, shared_divisor d,
                                          int width)
{
    num u[LANES_PANEL];
    FL_UNROLL_FOR (int c = 1; c <= width; c++)
        u[c] = num_read(element(a, k, k + c));
    pivot_search next = start_search(k + 1, num_zero());
    real *row = element(a, k + 1, k);
    for (ptrdiff_t i = k + 1; i < a->rows; i++, row += a->row_step) {
        const num factor = num_divide_shared(num_read(row), d);
        num_write(row, factor);
        FL_UNROLL_FOR (int c = 1; c <= width; c++) {
            const num rest = num_negmuladd(factor, u[c], num_read(row + c * NUM_REALS));
            num_write(row + c * NUM_REALS, rest);
            if (c == 1 && i == k + 1)
                next = start_search(i, rest);
            else if (c == 1)
                consider(&next, rest);
        }
    }
    return next;
}

void lu_lanes(fl_work *w)
{
    const fl_packed copy = {w->a.data, w->a.rows, w->a.cols, w->a.row_step, NUM_REALS}, *a = &copy;
    const fl_triangle l = {copy, .lower = true, .unit_diagonal = true};
    for (ptrdiff_t corner = 0; corner < fl_min(a->rows, a->cols); corner += LANES_PANEL) {
        const ptrdiff_t right = fl_min(corner + LANES_PANEL, a->cols), end = fl_min(right, a->rows);
        if (corner > 0)
            update_in_lanes(&l, &w->a, corner, a->rows, corner, right, corner);
        pivot_search search = start_search(corner, num_read(element(a, corner, corner)));
        for (ptrdiff_t i = corner + 1; i < a->rows; i++)
            consider(&search, num_read(element(a, i, corner)));

        for (ptrdiff_t k = corner; k < end; k++) {
            int32_t *pivots = w->pivots + k * VEC_LANES;
            vec_store_int32(pivots, search.choice);
            report(w, mask_bits(vec_eq(search.largest, vec_zero())), k + 1);
            look_ahead(w, k);
            if (k + 1 == a->rows)
                break;
            const shared_divisor d = num_shared_divisor(nonzero(search.pivot));
            swap_in_lanes(&w->a, k, pivots);
            FL_UNROLL_FOR (int width = 0; width < LANES_PANEL; width++)
                if (right - 1 - k == width)
                    search = eliminate_in_lanes(a, k, d, width);
        }
        update_in_lanes(&l, &w->a, corner, end, right, a->cols, SUBSTITUTE);
    }
}

/* Blocked. */

/* Columns copied so that vectors run down them, which is how pivots are searched for. Their rows
 * stay where they are: a swap only changes their places, which are their numbers after all swaps.
 */
typedef struct {
    real *data;
    ptrdiff_t vecs, cols; /* vectors per column, the last one padded with zeros */
    real *ranks;   /* of each row: its place counted back from the end, or 0 after its step */
    int32_t *rows; /* in each place */
    real *sizes;   /* of the candidates for the next pivot, or else 0 */
    real *factors;
} panel;

enum { PANEL_SPARE_COLUMNS = 4, ELIMINATED_COLUMNS = 4 };

FL_INLINE real *panel_vec(const panel *p, ptrdiff_t v, ptrdiff_t col)
{
    return p->data + (col * p->vecs + v) * NUM_REALS;
}

FL_INLINE num panel_splat(const panel *p, size_t row, ptrdiff_t col)
{
    return num_splat_lane(panel_vec(p, (ptrdiff_t)(row / VEC_LANES), col) + row % VEC_LANES);
}

/* Copies between vector v of a panel and so many rows of `a`. */
FL_INLINE void copy_rows(real *outside, ptrdiff_t row_step, ptrdiff_t rows, const panel *p,
                         ptrdiff_t v, bool to_panel)
{
    const ptrdiff_t col_step = p->vecs * NUM_REALS;
    for (size_t j = 0; j < (size_t)p->cols * PARTS; j += VEC_LANES, outside += VEC_LANES) {
        vec square[VEC_LANES];
        real *first = panel_vec(p, v, (ptrdiff_t)(j / PARTS)) + j % PARTS * VEC_LANES;
        FL_UNROLL_FOR (int i = 0; i < VEC_LANES; i++)
            square[i] = !to_panel  ? vec_load(first + slot(i, col_step))
                        : i < rows ? vec_load(outside + i * row_step)
                                   : vec_zero();
        vec_transpose(square);
        FL_UNROLL_FOR (int i = 0; i < VEC_LANES; i++)
            if (to_panel)
                vec_store(first + slot(i, col_step), square[i]);
            else if (i < rows)
                vec_store(outside + i * row_step, square[i]);
    }
}

/* Copies between a panel and the part of `a` from (corner, corner) on. */
FL_NOINLINE void copy_panel(const fl_packed *a, ptrdiff_t corner, panel p, bool to_panel)
{
    const ptrdiff_t step = a->row_step;
    real *outside = element(a, corner, corner);
    for (ptrdiff_t v = 0, rows = a->rows - corner; rows > 0; v++, rows -= VEC_LANES)
        if (rows < VEC_LANES)
            copy_rows(outside + v * VEC_LANES * step, step, rows, &p, v, to_panel);
        else if (to_panel)
            copy_rows(outside + v * VEC_LANES * step, step, VEC_LANES, &p, v, true);
        else
            copy_rows(outside + v * VEC_LANES * step, step, VEC_LANES, &p, v, false);
}

/* Passes over a `size` that is NaN. */
FL_INLINE vec larger_number(vec largest, vec size)
{
    return vec_select(vec_lt(largest, size), size, largest);
}

/* Numbers the rows, and returns the largest candidates in the first column. */
FL_INLINE vec start_panel(const panel *p)
{
    vec places = lane_numbers(), largest = vec_zero();
    for (ptrdiff_t v = 0; v < p->vecs; v++, places = vec_add(places, vec_splat(VEC_LANES))) {
        const vec size = num_abs1(num_read(panel_vec(p, v, 0)));
        vec_store(p->ranks + v * VEC_LANES,
                  vec_sub(vec_splat((real)(p->vecs * VEC_LANES)), places));
        vec_store_int32(p->rows + v * VEC_LANES, places);
        vec_store(p->sizes + v * VEC_LANES, size);
        largest = larger_number(largest, size);
    }
    return largest;
}

/* The first place from k on whose candidate is the largest of all lanes. */
FL_INLINE ptrdiff_t find_pivot(const panel *p, ptrdiff_t k, vec largest)
{
    largest = vec_max_across(largest);
    vec rank = vec_zero();
    for (ptrdiff_t i = 0; i < p->vecs * VEC_LANES; i += VEC_LANES)
        rank = vec_max(rank,
                       vec_keep(vec_eq(vec_load(p->sizes + i), largest), vec_load(p->ranks + i)));
    if (vec_first(largest) == 0)
        return k;
    return p->vecs * VEC_LANES - (ptrdiff_t)vec_first(vec_max_across(rank));
}

/* Turns column k into multipliers, and subtracts those times the pivot's row in the `width` columns
 * after it. Returns the largest candidates in the first of them. */
FL_INLINE vec eliminate_first(const panel *p, size_t row, ptrdiff_t k, shared_divisor d, int width)
{
    const ptrdiff_t col_step = p->vecs * NUM_REALS;
    num u[1 + ELIMINATED_COLUMNS];
    FL_UNROLL_FOR (int c = 1; c <= width; c++)
        u[c] = panel_splat(p, row, k + c);
    vec largest = vec_zero();
    real *at = panel_vec(p, 0, k);
    for (ptrdiff_t i = 0; i < p->vecs * VEC_LANES; i += VEC_LANES, at += NUM_REALS) {
        const mask below = vec_lt(vec_zero(), vec_load(p->ranks + i));
        const num column = num_read(at);
        const num factors = num_keep(below, num_divide_shared(column, d));
        num_write(at, num_select(below, factors, column));
        if (width > 0)
            num_write(p->factors + i * PARTS, factors);
        FL_UNROLL_FOR (int c = 1; c <= width; c++) {
            const num rest = num_negmuladd(factors, u[c], num_read(at + c * col_step));
            num_write(at + c * col_step, rest);
            if (c == 1) {
                const vec size = vec_keep(below, num_abs1(rest));
                vec_store(p->sizes + i, size);
                largest = larger_number(largest, size);
            }
        }
    }
    return largest;
}

/* Subtracts the same in the columns from j on. */
FL_INLINE void eliminate_more(const panel *p, size_t row, ptrdiff_t j)
{
    num u[ELIMINATED_COLUMNS];
    FL_UNROLL_FOR (int c = 0; c < ELIMINATED_COLUMNS; c++)
        u[c] = panel_splat(p, row, j + c);
    for (ptrdiff_t v = 0; v < p->vecs; v++) {
        const num factors = num_read(p->factors + v * NUM_REALS);
        FL_UNROLL_FOR (int c = 0; c < ELIMINATED_COLUMNS; c++) {
            real *at = panel_vec(p, v, j + c);
            num_write(at, num_negmuladd(factors, u[c], num_read(at)));
        }
    }
}

FL_NOINLINE void factor_panel(fl_work *w, panel copy, ptrdiff_t steps, ptrdiff_t corner)
{
    const panel *p = &copy;
    vec largest = start_panel(p);
    for (ptrdiff_t k = 0; k < steps; k++) {
        const ptrdiff_t place = find_pivot(p, k, largest);
        const size_t row = (size_t)p->rows[place];
        p->rows[place] = p->rows[k];
        p->ranks[p->rows[k]] = p->ranks[row];
        p->ranks[row] = 0;
        w->pivots[corner + k] = (int32_t)(corner + place);
        look_ahead(w, corner + k);

        num pivot = panel_splat(p, row, k);
        if (mask_any(vec_eq(num_abs1(pivot), vec_zero()))) {
            report(w, 1, corner + k + 1);
            pivot = num_one(); /* as in `nonzero` */
        }
        const shared_divisor d = num_shared_divisor(pivot);
        const ptrdiff_t first = (p->cols - k - 2) % ELIMINATED_COLUMNS + 1;
        FL_UNROLL_FOR (int width = 0; width <= ELIMINATED_COLUMNS; width++)
            if (first == width)
                largest = eliminate_first(p, row, k, d, width);
        for (ptrdiff_t j = k + 1 + first; j < p->cols; j += ELIMINATED_COLUMNS)
            eliminate_more(p, row, j);
    }
}

ptrdiff_t lu_workspace(const fl_work *w)
{
    const ptrdiff_t cols = fl_min(fl_round_up(w->a.cols, VEC_LANES), PANEL) + PANEL_SPARE_COLUMNS;
    const bool has_panel = w->regime == FL_BLOCKED || w->regime == FL_STRIPS;
    return has_panel * fl_round_up(w->a.rows, VEC_LANES) * cols * ELEMENT_BYTES;
}

void lu_blocked(fl_work *w)
{
    const fl_packed copy = w->a, *a = &copy;
    const fl_triangle l = {copy, .lower = true, .unit_diagonal = true};
    int32_t *pivots = w->pivots;
    for (ptrdiff_t corner = 0; corner < fl_min(a->rows, a->cols); corner += PANEL) {
        const ptrdiff_t vecs = fl_ceil_div(a->rows - corner, VEC_LANES), length = vecs * NUM_REALS;
        real *columns = w->workspace;
        const panel p = {
            .data = columns + PANEL_SPARE_COLUMNS * length,
            .vecs = vecs,
            .cols = fl_min(PANEL, a->cols - corner),
            .ranks = columns,
            .rows = (int32_t *)(columns + length),
            .sizes = columns + 2 * length,
            .factors = columns + 3 * length,
        };
        const ptrdiff_t steps = fl_min(p.cols, a->rows - corner);
        if (corner > 0)
            update_rows(&l, &w->a, corner, a->rows, corner, corner + p.cols, corner);

        copy_panel(a, corner, p, true);
        factor_panel(w, p, steps, corner);
        copy_panel(a, corner, p, false);
        for (ptrdiff_t k = corner; k < corner + steps; k++)
            if (pivots[k] != k)
                swap_lines(element(a, k, 0), element(a, pivots[k], 0), a->cols);

        update_rows(&l, &w->a, corner, corner + steps, corner + p.cols, a->cols, SUBSTITUTE);
    }
}

typedef void getrf(fl_int *m, fl_int *n, void *a, fl_int *lda, void *pivots, fl_int *info);

void lu_lapack(fl_work *w)
{
    fl_int info;
    ((getrf *)w->lapack->routines[1])(INTEGER(w->a.rows), INTEGER(w->a.cols), w->a.data,
                                      INTEGER(w->a.rows), w->pivots, &info);
    for (ptrdiff_t k = 0; k < fl_min(w->a.rows, w->a.cols); k++)
        w->pivots[k] = from_lapack(w, w->pivots, k) - 1;
    report(w, 1, from_lapack(w, &info, 0));
}

/* The transposed system starts with a lower triangle and swaps last, so that an inverse can skip
 * the zeros of the identity. It also makes X A - I small, as LAPACK's inverse does. */
static void solve(const fl_work *w, fl_system s, const fl_packed *x)
{
    const fl_triangle l = {s.transpose ? fl_transposed(w->a) : w->a,
                           !s.transpose,
                           true,
                           s.conjugate,
                           s.comparison,
                           s.ahead};
    if (s.transpose) {
        solve_upper(w, s, x);
        solve_triangle(w, &l, x, false);
        w->engine->swap_rows(x, w->pivots, true);
    } else {
        if (!s.comparison) /* whose right-hand side is all ones */
            w->engine->swap_rows(x, w->pivots, false);
        solve_triangle(w, &l, x, false);
        solve_upper(w, s, x);
    }
}

const fl_operation TYPED(fl_lu_factor) = {LU_FACTORIZATION, UNROLLED(lu_factor),
                                          .outputs = {FL_FACTORS, FL_PIVOTS}};
const fl_operation TYPED(fl_lu_solve) = {GIVEN_FACTORS, .inputs = {FL_PIVOTS}, .solve = solve};
const fl_operation TYPED(fl_solve_general) = {LU_FACTORIZATION, UNROLLED(solve_general),
                                              FUSED(solve_general), .solve = solve};
