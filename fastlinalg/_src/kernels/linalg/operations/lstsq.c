/* Least squares of least norm, by QR and the singular values of R, as in Chan's R-SVD.
 *
 * A matrix of full rank is solved by substitution, and only one that is not needs the singular
 * vectors. The kernels get a wide matrix transposed. The outputs are the singular values and the
 * rank, and the solution of a tall system has its sum of squared residuals as a last row. */
#include "kernels/linalg/operations/qr.h"
#include "kernels/linalg/operations/svd.h"
#include "kernels/linalg/operations/triangular.h"

/* The parameter is the cutoff. Where that is negative it is epsilon, and columns of unit length
 * count as dependent within this. */
#define DEPENDENT (32 * REAL_EPSILON)
#define HEADROOM (REAL_EPSILON * REAL_EPSILON)

enum { GEMM = 3, GESDD, GESVD };
enum {
    LAPACK_RUN = 512, /* about the most terms that an optimised BLAS adds in turn */
    SHORT_RUN = 8,
};

/* The start of the workspace, where `solve` finds what the factorization has left. */
typedef struct {
    vec scale;     /* of A and B alike */
    vec rank;      /* a whole number */
    vec truncates; /* 1 in the lanes that are solved by the SVD */
    spectrum svd;  /* of R, if any lane is, with zeros for the values that are dropped */
    qr_factors qr;
} factors;

FL_INLINE bool is_wide(const fl_work *w) { return w->options->transpose; }

/* The work of decomposing R, in the place of `a`. */
static fl_work inner_work(const fl_work *w, fl_lapack *lapack)
{
    fl_work inner = *w;
    *lapack = (fl_lapack){w->lapack->has_wide_integers,
                          {w->lapack->routines[GESDD], w->lapack->routines[GESVD]}};
    inner.lapack = lapack;
    inner.a = (fl_packed){NULL, w->a.cols, w->a.cols, PARTS, w->a.cols * PARTS};
    return inner;
}

static ptrdiff_t decomposition_bytes(const fl_work *w, svd_vectors wanted)
{
    const ptrdiff_t n = w->a.cols;
    if (!w->lapack)
        return svd_bytes(is_single(w), n, n, wanted);
    fl_lapack lapack;
    const fl_work inner = inner_work(w, &lapack);
    return columns_bytes(true, n, n) + lapack_svd_bytes(&inner, wanted);
}

/* Reports a failure only of the `wanted` lanes, since the others are there by chance. */
static spectrum decompose(fl_work *w, const fl_packed *a, svd_vectors vectors, unsigned wanted,
                          vec *room)
{
    spectrum f;
    if (w->lapack) {
        const ptrdiff_t size = sizeof(real);
        fl_lapack lapack;
        fl_work inner = inner_work(w, &lapack);
        inner.source =
            (fl_group){{a->data}, a->row_step * size, a->col_step * size, NUM_ELEMENT, false};
        inner.a.data = take_columns(&room, true, a->rows, a->cols).data;
        inner.workspace = room;
        copy_single(a, &inner.a);
        f = lapack_svd(&inner, vectors);
    } else {
        f = factor_svd(is_single(w), a, vectors, room);
    }
    report(w, f.failed & wanted, FL_NOT_CONVERGED);
    return f;
}

/* How many values exceed this share of the largest. */
FL_INLINE vec count_above_each(const spectrum *f, ptrdiff_t n, vec share)
{
    const vec cutoff = vec_mul(f->values[0], share);
    vec count = vec_zero();
    for (ptrdiff_t i = 0; i < n; i++)
        count = vec_add(count, vec_keep(vec_lt(cutoff, f->values[i]), vec_splat(1)));
    return count;
}

FL_INLINE vec count_above(const spectrum *f, ptrdiff_t n, real share)
{
    return count_above_each(f, n, vec_splat(share));
}

/* A generous bound on what QR adds to a singular value, relative to the largest. The rounding
 * errors of a sum over a constant column all fall the same way, so they grow with its length. */
static real rounding_of_qr(const fl_work *w)
{
    const ptrdiff_t pieces = pieces_for(is_single(w), w->a.rows);
    const ptrdiff_t run = is_single(w) ? fl_min(pieces, RUN_PIECES) : pieces;
    const ptrdiff_t terms = w->lapack ? LAPACK_RUN + w->a.rows / RUN_PIECES : run + pieces / run;
    return (real)terms / 2 * REAL_EPSILON;
}

/* How the columns of A are brought to unit length. */
typedef struct {
    vec unit;     /* a power of two that comes first */
    vec least;    /* the length, after that, of a column that counts as zero */
    vec *factors; /* for each column of a tall matrix */
} column_scaling;

FL_INLINE vec unit_factor(const column_scaling *c, vec squares)
{
    const vec length = vec_sqrt(squares);
    return vec_keep(vec_lt(c->least, length), vec_div(vec_splat(1), length));
}

static vec squares_of_column(bool single, const fl_packed *r, ptrdiff_t j, vec unit)
{
    vec squares = vec_zero();
    for (ptrdiff_t i = 0; i < pieces_for(single, r->rows); i++)
        squares = add_square(num_scale(read_piece(single, piece(r, i, j)), unit), squares);
    return single ? vec_sum_across(squares) : squares;
}

/* The columns of a tall matrix are as long as R's. */
static void find_factors(bool single, const fl_packed *r, const column_scaling *c)
{
    for (ptrdiff_t j = 0; j < r->cols; j++)
        c->factors[j] = unit_factor(c, squares_of_column(single, r, j, c->unit));
}

/* Scales a tall matrix or its R, or the transpose of a wide one. They may be the same memory. */
static void scale_to_unit(const fl_work *w, const column_scaling *c, const fl_packed *from,
                          const fl_packed *to)
{
    const bool single = is_single(w);
    for (ptrdiff_t i = 0; i < pieces_for(single, from->rows); i++) {
        vec squares = vec_zero();
        for (ptrdiff_t j = 0; is_wide(w) && j < from->cols; j++)
            squares =
                add_square(num_scale(read_piece(single, piece(from, i, j)), c->unit), squares);
        const vec factor = unit_factor(c, squares);
        for (ptrdiff_t j = 0; j < from->cols; j++) {
            const num x = num_scale(read_piece(single, piece(from, i, j)), c->unit);
            write_piece(single, piece(to, i, j), num_scale(x, is_wide(w) ? factor : c->factors[j]));
        }
    }
}

/* A = A V, with errors that do not grow with the order: short runs, added by Kahan's method. */
static void multiply_accurately(bool single, const fl_packed *a, const fl_packed *v, num *row)
{
    const vec minus = vec_splat(-1);
    for (ptrdiff_t i = 0; i < pieces_for(single, a->rows); i++) {
        for (ptrdiff_t j = 0; j < a->cols; j++)
            row[j] = read_piece(single, piece(a, i, j));
        for (ptrdiff_t k = 0; k < a->cols; k++) {
            num sum = num_zero(), lost = num_zero();
            for (ptrdiff_t first = 0; first < a->cols; first += SHORT_RUN) {
                num run = num_zero();
                for (ptrdiff_t j = first; j < fl_min(first + SHORT_RUN, a->cols); j++)
                    run = num_muladd(row[j], get(single, v, j, k), run);
                const num term = num_add(run, lost), total = num_add(sum, term);
                lost = num_add(num_add(sum, num_scale(total, minus)), term), sum = total;
            }
            write_piece(single, piece(a, i, k), sum);
        }
    }
}

/* The rank of A with its columns scaled to unit length. A column that is negligible beside the
 * `largest` singular value, times `unit`, counts as zero.
 *
 * A value that could be QR's own rounding is found again from A V, where V holds the singular
 * vectors. Its column there is itself that small, and QR's errors are relative to each column. */
static vec rank_of_unit_columns(fl_work *w, const factors *f, vec unit, vec largest, mask wanted,
                                vec *room)
{
    const bool single = is_single(w);
    const ptrdiff_t n = w->a.cols;
    const vec further = inverse_of_power(power_of_two_below(largest)); /* LAPACK has no unit */
    const column_scaling c = {vec_mul(unit, further),
                              vec_mul(vec_mul(largest, further), vec_splat(REAL_EPSILON)),
                              take_vectors(&room, n)};
    num *row = take_vectors(&room, n * PARTS);
    const qr_factors scaled = {f->qr.v, take_columns(&room, single, n, n), f->qr.rest};
    if (is_wide(w)) {
        load_qr(w, f->scale, &scaled);
        scale_to_unit(w, &c, &scaled.v, &scaled.v);
        factor_qr(w, &scaled);
    } else {
        find_factors(single, &f->qr.r, &c);
        scale_to_unit(w, &c, &f->qr.r, &scaled.r);
    }
    spectrum s = decompose(w, &scaled.r, SVD_NO_VECTORS, mask_bits(wanted), room);
    vec rank = count_above(&s, n, DEPENDENT);
    wanted = mask_and(wanted, vec_lt(count_above(&s, n, DEPENDENT + rounding_of_qr(w)), rank));
    if (mask_any(wanted)) {
        s = decompose(w, &scaled.r, SVD_THIN, mask_bits(wanted), room);
        load_qr(w, f->scale, &scaled);
        scale_to_unit(w, &c, &scaled.v, &scaled.v);
        multiply_accurately(single, &scaled.v, &s.v, row);
        factor_qr(w, &scaled);
        s = decompose(w, &scaled.r, SVD_NO_VECTORS, mask_bits(wanted), room);
        rank = vec_select(wanted, count_above(&s, n, DEPENDENT), rank);
    }
    if (is_wide(w) || mask_any(wanted)) { /* the reflectors have made room */
        load_qr(w, f->scale, &f->qr);
        factor_qr(w, &f->qr);
    }
    return rank;
}

/* The ratio of the longest column of R to the shortest that is not zero. Bringing them to unit
 * length changes no singular value's share of the largest by more than this factor. */
static vec spread_of_columns(bool single, const fl_packed *r, vec unit)
{
    vec least = vec_splat((real)INFINITY), most = vec_zero();
    for (ptrdiff_t j = 0; j < r->cols; j++) {
        const vec squares = squares_of_column(single, r, j, unit);
        least = vec_select(vec_eq(squares, vec_zero()), least, vec_min(least, squares));
        most = vec_max(most, squares);
    }
    return vec_sqrt(vec_div(most, least));
}

/* Whether a column of a single matrix is plainly a combination of those before it. */
static bool looks_deficient(const fl_packed *r)
{
    for (ptrdiff_t j = 0; j < r->cols; j++) {
        vec largest = vec_zero();
        for (ptrdiff_t i = 0; i < pieces_for(true, r->rows); i++)
            largest = vec_max(largest, num_abs1(read_piece(true, piece(r, i, j))));
        if (mask_any(vec_le(num_abs1(get(true, r, j, j)), vec_mul(largest, vec_splat(DEPENDENT)))))
            return true;
    }
    return false;
}

/* A power of two that keeps the norms from overflowing, and small values of R normal. */
FL_INLINE vec safe_scale(const fl_work *w)
{
    real sums[VEC_LANES];
    FL_UNROLL_FOR (int lane = 0; lane < VEC_LANES; lane++)
        sums[lane] = (real)w->sums[is_single(w) ? 0 : lane];
    const vec sum = vec_load(sums);
    const mask tiny =
        mask_and(vec_lt(vec_zero(), sum), vec_lt(sum, vec_splat(REAL_MIN / REAL_EPSILON)));
    return vec_select(vec_lt(vec_splat(REAL_MAX / 16), sum), vec_splat(0x1p-20f),
                      vec_select(tiny, vec_splat(1 / REAL_EPSILON / REAL_EPSILON), vec_splat(1)));
}

static void factor(fl_work *w)
{
    const bool single = is_single(w);
    const ptrdiff_t n = w->a.cols;
    const vec one = vec_splat(1), order = vec_splat((real)n);
    vec *room = w->workspace;
    factors *f = take_vectors(&room, vectors_for(sizeof *f));
    f->qr.v = take_columns(&room, single, w->a.rows, n);
    f->qr.r = take_columns(&room, single, n, n);
    f->qr.rest = take_vectors(&room, qr_vectors(w));
    f->scale = safe_scale(w);
    load_qr(w, f->scale, &f->qr);
    factor_qr(w, &f->qr);

    bool has_vectors = single && looks_deficient(&f->qr.r);
    spectrum s = decompose(w, &f->qr.r, has_vectors ? SVD_THIN : SVD_NO_VECTORS, ~0u, room);
    const double cutoff = w->options->parameters[0];
    f->rank = count_above(&s, n, cutoff < 0 ? REAL_EPSILON : (real)fmin(cutoff, 1));
    /* Scaling the columns raises the condition number by at most the root of their number. */
    const vec largest = s.values[0], unit = s.scale;
    const real margin = 2 * DEPENDENT * (real)sqrt((double)(is_wide(w) ? w->a.rows : n));
    mask is_near = vec_lt(count_above(&s, n, margin + rounding_of_qr(w)), f->rank);
    if (cutoff < 0 && mask_any(is_near) && !is_wide(w)) {
        /* If the columns are of much the same length, a wide gap in the values settles the rank. */
        const vec further = inverse_of_power(power_of_two_below(largest));
        const vec spread = spread_of_columns(single, &f->qr.r, vec_mul(unit, further));
        const vec most = count_above_each(&s, n, vec_div(vec_splat(DEPENDENT), spread));
        const vec least =
            count_above_each(&s, n, vec_mul(vec_splat(DEPENDENT + rounding_of_qr(w)), spread));
        const mask is_settled =
            mask_and(is_near, mask_and(vec_eq(least, most),
                                       vec_lt(spread, vec_splat(DEPENDENT / REAL_EPSILON))));
        f->rank = vec_select(is_settled, least, f->rank);
        is_near = mask_and(is_near, mask_not(is_settled));
    }
    for (ptrdiff_t i = 0; i < n; i++)
        s.values[i] = vec_mul(s.values[i], inverse_of_power(unit));
    s.scale = f->scale;
    write_values(w, &s, &w->outputs[0]);

    if (cutoff < 0 && mask_any(is_near)) {
        const vec rank = rank_of_unit_columns(w, f, unit, largest, is_near, room);
        f->rank = vec_select(is_near, vec_min(f->rank, rank), f->rank);
        has_vectors = false; /* their room has been used */
    }
    real ranks[VEC_LANES];
    vec_store(ranks, f->rank);
    for (int lane = 0; lane < w->engine->lanes; lane++)
        ((ptrdiff_t *)w->outputs[1].data)[lane] = (ptrdiff_t)ranks[lane];

    mask truncates = vec_lt(f->rank, order);
    for (ptrdiff_t k = 0; k < n; k++) /* which a cutoff of 0 can let pass */
        truncates = mask_or(truncates, vec_eq(num_real(get(single, &f->qr.r, k, k)), vec_zero()));
    f->truncates = vec_keep(truncates, one);
    if (!mask_any(truncates))
        return;
    f->svd = has_vectors ? s : decompose(w, &f->qr.r, SVD_THIN, mask_bits(truncates), room);
    const vec unscale = has_vectors ? one : inverse_of_power(f->svd.scale);
    for (ptrdiff_t i = 0; i < n; i++)
        f->svd.values[i] =
            vec_keep(vec_lt(vec_splat((real)i), f->rank), vec_mul(f->svd.values[i], unscale));
}

static ptrdiff_t workspace(const fl_work *w)
{
    const bool single = is_single(w);
    const ptrdiff_t n = w->a.cols;
    return (vectors_for(sizeof(factors)) + qr_vectors(w) + (1 + PARTS) * n) *
               (ptrdiff_t)sizeof(vec) +
           columns_bytes(single, w->a.rows, n) + 2 * columns_bytes(single, n, n) +
           fl_max(decomposition_bytes(w, SVD_THIN), decomposition_bytes(w, SVD_NO_VECTORS));
}

/* Solving. */

typedef void gemm(const char *transa, const char *transb, fl_int *m, fl_int *n, fl_int *k,
                  real *alpha, void *a, fl_int *lda, void *b, fl_int *ldb, real *beta, void *c,
                  fl_int *ldc);

static void call_gemm(const fl_work *w, const char *trans, const fl_packed *a, const fl_packed *b,
                      const fl_packed *c)
{
    ((gemm *)w->lapack->routines[GEMM])(trans, "N", INTEGER(c->rows), INTEGER(c->cols),
                                        INTEGER(b->rows), (real[]){1, 0}, a->data, LEADING(a),
                                        b->data, LEADING(b), (real[]){0, 0}, c->data, LEADING(c));
}

/* Y = diag(values)^+ U^H C. */
static void find_coordinates(const fl_work *w, const fl_packed *u, const vec *values,
                             const fl_packed *c, const fl_packed *y)
{
    const bool single = is_single(w);
    if (w->lapack)
        call_gemm(w, "C", u, c, y);
    for (ptrdiff_t j = 0; j < c->cols; j++)
        for (ptrdiff_t k = 0; k < y->rows; k++) {
            num dot = w->lapack ? get(true, y, k, j) : num_zero();
            for (ptrdiff_t i = 0; !w->lapack && i < pieces_for(single, c->rows); i++)
                dot = num_muladd(num_conjugate(read_piece(single, piece(u, i, k))),
                                 read_piece(single, piece(c, i, j)), dot);
            dot = single && !w->lapack ? num_sum_across(dot) : dot;
            dot = num_divide(dot, num_divisor(num_from_real(values[k])));
            put(single, y, k, j, num_select(vec_eq(values[k], vec_zero()), num_zero(), dot));
        }
}

/* C = V Y, in some lanes. */
static void combine_vectors(const fl_work *w, const fl_packed *v, const fl_packed *y, mask where,
                            const fl_packed *c)
{
    const bool single = is_single(w);
    if (w->lapack) {
        call_gemm(w, "N", v, y, c);
        return;
    }
    for (ptrdiff_t j = 0; j < c->cols; j++)
        for (ptrdiff_t i = 0; i < pieces_for(single, c->rows); i++) {
            num sum = num_zero();
            for (ptrdiff_t k = 0; k < y->rows; k++)
                sum = num_muladd(read_piece(single, piece(v, i, k)), get(single, y, k, j), sum);
            real *at = piece(c, i, j);
            write_piece(single, at, num_select(where, sum, read_piece(single, at)));
        }
}

/* C = R^+ C, or its adjoint times C, with room for as much in Y. */
static void divide_by_r(const fl_work *w, const factors *f, bool adjoint, const fl_packed *c,
                        const fl_packed *y)
{
    const mask truncates = vec_ne(f->truncates, vec_zero());
    if (mask_any(truncates))
        find_coordinates(w, adjoint ? &f->svd.v : &f->svd.u, f->svd.values, c, y);
    if (!mask_all(truncates)) {
        const fl_triangle r = {
            adjoint ? fl_transposed(f->qr.r) : f->qr.r, adjoint, false, adjoint, false, NULL};
        solve_triangle(w, &r, c, false);
    }
    if (mask_any(truncates))
        combine_vectors(w, adjoint ? &f->svd.u : &f->svd.v, y, truncates, c);
}

/* Puts the sum of the squares from `row` down in that row, or NaN if the rank is not full. */
FL_INLINE void sum_residuals(bool single, const factors *f, vec unit, const fl_packed *x,
                             ptrdiff_t row)
{
    const mask is_full = vec_eq(f->rank, vec_splat((real)row));
    for (ptrdiff_t j = 0; j < x->cols; j++) {
        vec sum = vec_zero();
        for (ptrdiff_t i = row; i < x->rows; i += single ? VEC_LANES : 1) {
            const real *at = element(x, i, j);
            const num rest = single ? num_load_upto(at, x->rows - i) : num_read(at);
            sum = add_square(num_scale(rest, unit), sum);
        }
        sum = vec_select(is_full, single ? vec_sum_across(sum) : sum, vec_splat((real)NAN));
        put(single, x, row, j, num_from_real(sum));
    }
}

FL_INLINE void conjugate_columns(bool single, const fl_packed *x)
{
    for (ptrdiff_t j = 0; PARTS == 2 && j < x->cols; j++)
        for (ptrdiff_t i = 0; i < pieces_for(single, x->rows); i++)
            write_piece(single, piece(x, i, j), num_conjugate(read_piece(single, piece(x, i, j))));
}

/* B is multiplied by `shrink`, a power of two, until X is found. */
static void solve_scaled(const fl_work *w, fl_system system, const fl_packed *chunk, vec shrink)
{
    const bool single = is_single(w);
    const factors *f = w->workspace;
    const vec scale = vec_mul(f->scale, shrink);
    fl_packed x = *chunk, top = *chunk, spare = *chunk;
    x.rows = w->a.rows, top.rows = spare.rows = w->a.cols;
    spare.data = piece(chunk, pieces_for(single, x.rows), 0);
    scale_columns(single, &x, scale);

    if (system.transpose) { /* A = R^T Q^T, so conj(X) = Q R^-H conj(B) */
        conjugate_columns(single, &top);
        divide_by_r(w, f, true, &top, &spare);
        apply_q(w, &f->qr, false, &x);
        conjugate_columns(single, &x);
        scale_columns(single, &x, inverse_of_power(shrink));
        return;
    }
    apply_q(w, &f->qr, true, &x);
    divide_by_r(w, f, false, &top, &spare);
    if (x.rows > top.rows)
        sum_residuals(single, f, inverse_of_power(scale), &x, top.rows);
    for (ptrdiff_t j = 0; mask_any(vec_ne(shrink, vec_splat(1))) && j < top.cols; j++)
        for (ptrdiff_t i = 0; i < top.rows; i++)
            put(single, &top, i, j, num_scale(get(single, &top, i, j), inverse_of_power(shrink)));
}

/* The lanes where a column of B leaves no room for Q^H B, or for the products of R and X. */
FL_INLINE mask is_huge(const fl_work *w, const fl_packed *b, ptrdiff_t column)
{
    const factors *f = w->workspace;
    vec largest = vec_zero();
    for (ptrdiff_t i = 0; i < pieces_for(is_single(w), w->a.rows); i++)
        largest = vec_max(largest, num_abs_max(num_read(piece(b, i, column))));
    const mask huge = vec_lt(vec_splat(REAL_MAX * HEADROOM), vec_mul(largest, f->scale));
    return is_single(w) ? vec_lt(vec_zero(), vec_splat(mask_any(huge))) : huge;
}

static void solve(const fl_work *w, fl_system system, const fl_packed *chunk)
{
    const vec one = vec_splat(1);
    fl_packed b = *chunk;
    b.rows = w->a.rows;
    bool has_huge = false;
    for (ptrdiff_t j = 0; j < b.cols; j++) {
        clear_below(is_single(w), &b, system.transpose ? w->a.cols : b.rows, j);
        has_huge |= mask_any(is_huge(w, &b, j));
    }
    if (!has_huge)
        solve_scaled(w, system, chunk, one);
    for (ptrdiff_t j = 0; has_huge && j < b.cols; j++) {
        fl_packed column = *chunk;
        column.data = piece(chunk, 0, j), column.cols = 1;
        solve_scaled(w, system, &column, vec_select(is_huge(w, &b, j), vec_splat(HEADROOM), one));
    }
}

static double multiply_adds(const fl_work *w)
{
    const double n = (double)w->a.cols;
    const double rotations = 120 * n * (n + 2) * (is_single(w) ? VEC_LANES : 1) / (PARTS * PARTS);
    return 4 * third_of_a_cube(w) + 2 * n * n * n + rotations;
}

const fl_operation TYPED(fl_lstsq) = {
    .outputs = {FL_ITEMS, FL_ITEMS},
    .is_factored = true,
    .reflects = true,
    .multiply_adds = multiply_adds,
    .workspace = workspace,
    .lanes = factor,
    .blocked = factor,
    .lapack = factor,
    .routines = {"trsm", "geqrf", "ormqr/unmqr", "gemm", "gesdd", "gesvd"},
    .solve = solve,
};
