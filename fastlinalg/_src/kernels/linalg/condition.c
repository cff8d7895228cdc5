/* Finding ill-conditioned matrices from their factors, one in each lane, whatever the operation.
 *
 * A bound from comparison matrices clears most, and a small matrix that it does not clear gets its
 * exact condition number. For larger ones the bound is often too crude: a randomized screen clears
 * more of them, and the rest get the Hager-Higham estimate, as in LAPACK's xLACN2. */
#include "kernels/linalg/steps.h"

enum { MAX_EXACT_ORDER = 8, SCREEN_STEPS = 2, MAX_ITERATIONS = 4 };
/* What clears a matrix after each step of the screen. The chance that k solves all fall short by a
 * factor m is about m^-k, so later steps need less of a margin. */
static const real SCREEN_LIMITS[SCREEN_STEPS] = {BY_TYPE(3e4f, 1e10), BY_TYPE(1.5e6f, 1e14)};

FL_INLINE real *entry(const fl_work *w, ptrdiff_t i)
{
    return (real *)w->vectors.data + i * NUM_REALS;
}

/* x = A^-1 x, or with the adjoint, for the matrix A of the system that was asked for. */
static void solve(const fl_work *w, bool adjoint, bool comparison)
{
    fl_packed x = w->vectors;
    x.cols = 1;
    const fl_system system = {.transpose = !comparison && w->options->transpose != adjoint,
                              .conjugate = adjoint,
                              .comparison = comparison};
    w->operation->solve(w, system, &x);
}

/* Sets x to `scale` times the unit vector of each lane's `index`. */
static void set_unit_vector(const fl_work *w, vec index, vec scale)
{
    for (ptrdiff_t i = 0; i < w->a.cols; i++)
        num_write(entry(w, i), num_from_real(vec_keep(vec_eq(vec_splat((real)i), index), scale)));
}

static void set_constant(const fl_work *w, vec value)
{
    for (ptrdiff_t i = 0; i < w->a.cols; i++)
        num_write(entry(w, i), num_from_real(value));
}

/* The 1-norm of x, or with `roughly` a bound on it. Infinity stands for NaN. */
FL_INLINE vec norm_of_x(const fl_work *w, bool roughly)
{
    vec sum = vec_zero();
    for (ptrdiff_t i = 0; i < w->a.cols; i++) {
        const num z = num_read(entry(w, i));
        sum = vec_add(sum, roughly ? num_abs1(z) : num_abs(z));
    }
    return vec_select(is_finite(sum), sum, vec_splat((real)INFINITY));
}

static vec find_largest(const fl_work *w, vec *index)
{
    vec largest = *index = vec_zero();
    for (ptrdiff_t i = 0; i < w->a.cols; i++) {
        const vec size = num_abs(num_read(entry(w, i)));
        const mask larger = vec_lt(largest, size);
        *index = vec_select(larger, vec_splat((real)i), *index);
        largest = vec_select(larger, size, largest);
    }
    return largest;
}

/* Keeps the sign of every real of x, and gives it a size between 1 and 2: an irregular one, which
 * no structure of a matrix is likely to cancel. */
static void weigh_signs(const fl_work *w, uint32_t *state)
{
    for (ptrdiff_t i = 0; i < w->a.cols; i++) {
        *state = *state * 1664525u + 1013904223u;
        const vec weight = vec_splat((real)(1 + *state * 0x1p-32));
        for (real *part = entry(w, i); part < entry(w, i + 1); part += VEC_LANES)
            vec_store(part, vec_or(weight, vec_sign_bit(vec_load(part))));
    }
}

/* Solves by turns with A and its adjoint, for the signs of the last solution as Hager's method
 * does, but with weights: a duplicate row or column cancels ones. Returns the lanes that remain
 * flagged. For their inverses, it sets `least_norm` to a lower bound on the norm, and `index` to
 * the column that looks the largest. */
static mask screen(const fl_work *w, mask flagged, vec sums, vec *least_norm, vec *index)
{
    uint32_t state = 1;
    set_constant(w, vec_zero());
    for (int step = 0; step < SCREEN_STEPS && mask_any(flagged); step++) {
        for (int adjoint = 0; adjoint < 2; adjoint++) {
            weigh_signs(w, &state);
            solve(w, adjoint, false);
        }
        vec size = norm_of_x(w, true);
        if (step == SCREEN_STEPS - 1) {
            size = vec_select(is_finite(size), find_largest(w, index), size);
            /* No weighed sign was larger than 2, or 3 if complex. Overflow proves nothing. */
            *least_norm = vec_keep(is_finite(size), vec_div(size, vec_splat(1 + PARTS)));
        }
        const mask cleared = vec_lt(vec_mul(sums, size), vec_splat(SCREEN_LIMITS[step]));
        flagged = mask_and(flagged, mask_not(cleared));
    }
    return flagged;
}

/* The norms of inverses are found times `scale`, so that those of tiny matrices do not overflow. */

static vec exact_inverse_norm(const fl_work *w, vec scale)
{
    vec norm = vec_zero();
    for (ptrdiff_t j = 0; j < w->a.cols; j++) {
        set_unit_vector(w, vec_splat((real)j), scale);
        solve(w, false, false);
        norm = vec_max(norm, norm_of_x(w, false));
    }
    return norm;
}

/* Hager's step: the column of the inverse that looks the largest, from the signs of x. */
static vec choose_column(const fl_work *w, vec scale)
{
    for (ptrdiff_t i = 0; i < w->a.cols; i++)
        num_write(entry(w, i), num_scale(num_sign(num_read(entry(w, i))), scale));
    solve(w, true, false);
    vec index;
    find_largest(w, &index);
    return index;
}

/* Goes on from the column where the screen ended, until the estimate settles or is `enough`. */
static vec hager_higham(const fl_work *w, mask flagged, vec scale, vec index, vec enough)
{
    const ptrdiff_t n = w->a.cols;
    vec estimate = vec_zero();
    mask active = flagged;
    for (int iteration = 1; mask_any(active); iteration++) {
        set_unit_vector(w, index, scale);
        solve(w, false, false);
        const vec stretch = norm_of_x(w, false), before = index;
        active = mask_and(active, vec_lt(estimate, stretch));
        estimate = vec_select(active, stretch, estimate);
        active = mask_and(active, vec_le(estimate, enough));
        if (iteration == MAX_ITERATIONS || !mask_any(active))
            break;
        index = choose_column(w, scale);
        active = mask_and(active, vec_ne(index, before));
    }
    const mask is_open = mask_and(flagged, vec_le(estimate, enough));
    if (!mask_any(is_open))
        return estimate;

    /* Alternating signs catch the matrices that the iteration is known to misjudge. */
    for (ptrdiff_t i = 0; i < n; i++) {
        const real size = 1 + (real)i / (real)(n - 1);
        num_write(entry(w, i), num_from_real(vec_mul(scale, vec_splat(i % 2 ? -size : size))));
    }
    solve(w, false, false);
    const vec stretch = vec_div(norm_of_x(w, false), vec_splat((real)1.5 * (real)n));
    return vec_max(estimate, vec_keep(is_open, stretch));
}

FL_INLINE void add_size(real *total, const real *at, vec unit)
{
    vec_store(total, vec_add(vec_load(total), num_abs(num_scale(num_read(at), unit))));
}

/* The 1-norm of `unit` times the system's matrix, or infinity if that is not finite. */
static vec norm_of_a(const fl_work *w, vec unit)
{
    const ptrdiff_t n = w->a.cols;
    const fl_read_part part = w->operation->reads;
    const bool mirrors = part == FL_SYMMETRIC_UPPER || part == FL_HERMITIAN_UPPER;
    const bool transpose = w->options->transpose;
    real *totals = element(&w->vectors, 0, 1);
    memset(totals, 0, (size_t)n * sizeof(vec));
    for (ptrdiff_t i = 0; i < n; i++) {
        const ptrdiff_t first = fl_max(i + w->lowest, 0), end = fl_min(i + w->highest + 1, n);
        load_source_row(w, i, first, end, (double[FL_MAX_LANES]){0});
        const real *row = entry(w, 0);
        if (mirrors || !transpose)
            for (ptrdiff_t j = mirrors ? i + 1 : first; j < end; j++)
                add_size(totals + j * VEC_LANES, row + (j - first) * NUM_REALS, unit);
        if (mirrors || transpose)
            for (ptrdiff_t j = first; j < end; j++)
                add_size(totals + i * VEC_LANES, row + (j - first) * NUM_REALS, unit);
    }
    vec norm = vec_zero();
    for (ptrdiff_t j = 0; j < n; j++) {
        const vec total = vec_load(totals + j * VEC_LANES);
        norm = vec_max(norm, vec_select(is_finite(total), total, vec_splat((real)INFINITY)));
    }
    return norm;
}

/* A bound on the sum of the sizes of the inverse's elements, in which no term can cancel. */
static vec bound_inverse(const fl_work *w)
{
    set_constant(w, vec_splat(1));
    solve(w, false, true);
    return norm_of_x(w, true);
}

static unsigned check_condition(const fl_work *w, const double inverse_sums[], double rcond[])
{
    const vec sums = vec_load_doubles(w->sums), one = vec_splat(1);
    mask flagged = vec_eq(vec_load_int32(w->info), vec_zero());
    if (mask_any(flagged) && !w->lapack) {
        const vec bound =
            vec_mul(sums, inverse_sums ? vec_load_doubles(inverse_sums) : bound_inverse(w));
        flagged = mask_and(flagged, mask_not(vec_lt(bound, vec_splat(1 / REAL_EPSILON))));
    }
    const bool is_small = w->a.cols <= MAX_EXACT_ORDER;
    vec least_norm = vec_zero(), index = vec_zero();
    if (mask_any(flagged) && !is_small)
        flagged = screen(w, flagged, sums, &least_norm, &index);
    if (!mask_any(flagged))
        return 0;

    /* The smaller unit keeps the norm of any finite matrix finite. */
    const vec unit = vec_select(is_finite(sums), one, vec_splat((real)0x1p-40));
    const vec norm = norm_of_a(w, unit), scale = vec_min(norm, one);
    flagged = mask_and(flagged, is_finite(norm));
    const mask overflowed = mask_and(flagged, vec_eq(least_norm, vec_zero()));
    if (!is_small && mask_any(overflowed)) { /* the screen, whose column then means nothing */
        set_constant(w, scale);
        solve(w, false, false);
        index = vec_select(overflowed, choose_column(w, scale), index);
    }
    const vec enough = vec_mul(vec_div(scale, norm), vec_mul(unit, vec_splat(2 / REAL_EPSILON)));
    const vec found =
        is_small ? exact_inverse_norm(w, scale) : hager_higham(w, flagged, scale, index, enough);
    real factors[3][VEC_LANES];
    vec_store(factors[0], unit);
    vec_store(factors[1], vec_div(norm, scale));
    vec_store(factors[2], vec_max(found, vec_mul(scale, least_norm)));
    unsigned ill = 0;
    for (int lane = 0; lane < VEC_LANES; lane++) {
        rcond[lane] = factors[0][lane] / ((double)factors[1][lane] * factors[2][lane]);
        ill |= (unsigned)(rcond[lane] < REAL_EPSILON) << lane;
    }
    return ill & mask_bits(flagged);
}

fl_condition_check *const TYPED(fl_check_condition) = check_condition;
