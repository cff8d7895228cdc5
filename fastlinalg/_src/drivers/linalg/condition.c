/* Finding ill-conditioned matrices: a cheap screen, and LAPACK's estimate for those it flags. */
#include <float.h>

#include "drivers/linalg/plan.h"

/* The screen is usually well above the condition number, but a probe can be unlucky. It therefore
 * flags matrices long before 1 / epsilon. */
static const double SINGLE_SUSPICION = 1e5, DOUBLE_SUSPICION = 1e11, SHARP_SUSPICION = 1e6;
enum { MAX_ITERATIONS = 4 };

/* Runs a statement for each `lane` of `f` that has its bit set. */
#define EACH(lanes)                                                                                \
    for (int lane = 0; lane < f->count; lane++)                                                    \
        if ((lanes) >> lane & 1)

/* Irregular sizes and signs, which no structure of a matrix is likely to cancel. */
void fl_fill_probe(const fl_factors *f)
{
    uint32_t state = 1;
    for (ptrdiff_t i = 0; i < f->probe.rows; i++) {
        state = state * 1664525u + 1013904223u;
        const double size = 0.5 + (state >> 8 & 0xffff) / 131072.0;
        for (int lane = 0; lane < f->plan->engine->lanes; lane++)
            fl_set(fl_block_scalars(f, &f->probe, lane), i, 0,
                   (fl_scalar){state >> 31 ? -size : size, 0});
    }
}

static void start_from_probe(const fl_factors *f)
{
    const ptrdiff_t bytes = f->probe.col_step * fl_real_size(f->plan->systems->type);
    memcpy(f->column.data, f->probe.data, (size_t)bytes);
}

/* Sets `growth` to the size of T^-1 times the probe, which is near the 1-norm of a large T^-1. */
static void probe(const fl_factors *f, const fl_triangle *t, double growth[])
{
    start_from_probe(f);
    f->plan->engine->solve(t, &f->column, false);
    f->plan->engine->sum(&f->column, growth);
}

/* Returns a bit for each lane that may be ill-conditioned. Each factor is probed on its own, so
 * that a tiny last pivot, the usual sign of a singular matrix, shows whatever the probe is. */
static unsigned screen(const fl_factors *f)
{
    const fl_systems *s = f->plan->systems;
    double upper[FL_MAX_LANES], lower[FL_MAX_LANES];
    probe(f, &(fl_triangle){f->factor, .lower = false}, upper);
    if (s->method == FL_LU)
        probe(f, &(fl_triangle){f->factor, .lower = true, .unit_diagonal = true}, lower);

    const double n = (double)f->factor.rows;
    const double limit = n * (fl_is_single(s->type) ? SINGLE_SUSPICION : DOUBLE_SUSPICION);
    unsigned flagged = 0;
    for (int lane = 0; lane < f->count; lane++) {
        const double other = s->method == FL_LU         ? lower[lane]
                             : s->method == FL_CHOLESKY ? upper[lane]
                                                        : n;
        if (!(f->sums[lane] * upper[lane] * other < limit) && s->info[f->first + lane] == 0)
            flagged |= 1u << lane;
    }
    return flagged;
}

FL_INLINE double sum_of_column(fl_type type, fl_scalars a, ptrdiff_t col, ptrdiff_t first,
                               ptrdiff_t end, double scale)
{
    a.type = type;
    double sum = 0;
    for (ptrdiff_t i = first; i < end; i++) {
        const fl_scalar z = fl_get(a, i, col);
        sum += fl_modulus((fl_scalar){z.re * scale, fl_parts(type) == 2 ? z.im * scale : 0});
    }
    return sum;
}

/* The 1-norm of `scale` times the system's matrix, or NaN. */
FL_INLINE double norm_of_type(fl_type type, const fl_factors *f, int lane, double scale)
{
    const fl_systems *s = f->plan->systems;
    const fl_scalars a = fl_source_scalars(f, lane);
    const fl_scalars transposed = {type, a.data, a.col_step, a.row_step, 1};
    const ptrdiff_t n = f->source.rows;
    double largest = 0;
    for (ptrdiff_t j = 0; j < n; j++) {
        double sum = 0;
        if (s->method == FL_CHOLESKY || !s->transpose)
            sum += sum_of_column(type, a, j, 0, s->method == FL_LU ? n : j + 1, scale);
        if (s->method == FL_CHOLESKY || s->transpose) {
            const ptrdiff_t first = s->method == FL_LU ? 0 : j + (s->method == FL_CHOLESKY);
            sum += sum_of_column(type, transposed, j, first, n, scale);
        }
        if (isnan(sum))
            return sum;
        largest = sum > largest ? sum : largest;
    }
    return largest;
}

static double norm(const fl_factors *f, int lane, double scale)
{
    switch (f->plan->systems->type) {
    case FL_FLOAT32: return norm_of_type(FL_FLOAT32, f, lane, scale);
    case FL_FLOAT64: return norm_of_type(FL_FLOAT64, f, lane, scale);
    case FL_COMPLEX64: return norm_of_type(FL_COMPLEX64, f, lane, scale);
    default: return norm_of_type(FL_COMPLEX128, f, lane, scale);
    }
}

/* One lane's search for the vector that the inverse stretches most. */
typedef struct {
    fl_scalars x;
    double scale;    /* of every vector, so that the inverse of a tiny matrix does not overflow */
    double estimate; /* of scale times the inverse's norm */
} search;

/* Raises the estimate to |x| / size. Returns whether it grew. */
static bool improve(search *s, ptrdiff_t n, double size)
{
    double sum = 0;
    for (ptrdiff_t i = 0; i < n; i++)
        sum += fl_modulus(fl_get(s->x, i, 0));
    const double stretch = isnan(sum) ? INFINITY : sum / size;
    const bool grew = stretch > s->estimate;
    s->estimate = grew ? stretch : s->estimate;
    return grew;
}

static void keep_signs(const search *s, ptrdiff_t n)
{
    for (ptrdiff_t i = 0; i < n; i++) {
        const fl_scalar z = fl_get(s->x, i, 0);
        const double size = fl_modulus(z);
        fl_set(s->x, i, 0,
               z.im == 0 ? (fl_scalar){copysign(s->scale, z.re), 0}
                         : (fl_scalar){z.re / size * s->scale, z.im / size * s->scale});
    }
}

/* Keeps only the largest element, whose size it returns. */
static double keep_largest(const search *s, ptrdiff_t n)
{
    ptrdiff_t index = 0;
    double largest = 0;
    for (ptrdiff_t i = 0; i < n; i++) {
        const double size = fl_modulus(fl_get(s->x, i, 0));
        index = size > largest ? i : index;
        largest = size > largest || isnan(size) ? size : largest;
        fl_set(s->x, i, 0, (fl_scalar){0, 0});
    }
    fl_set(s->x, index, 0, (fl_scalar){s->scale, 0});
    return largest;
}

/* In single precision the first screen flags many ordinary matrices. One step of Hager's method
 * from the probe is sharper, and needs no norm. Returns the lanes that remain flagged. */
static unsigned screen_again(const fl_factors *f, unsigned flagged)
{
    const fl_systems *s = f->plan->systems;
    const ptrdiff_t n = f->factor.rows;
    start_from_probe(f);
    fl_substitute(f, s->transpose, false, &f->column);
    EACH(flagged)
    keep_signs(&(search){fl_block_scalars(f, &f->column, lane), 1, 0}, n);
    fl_substitute(f, !s->transpose, true, &f->column);
    EACH(flagged)
    {
        const double largest =
            keep_largest(&(search){fl_block_scalars(f, &f->column, lane), 1, 0}, n);
        if (f->sums[lane] * largest < SHARP_SUSPICION)
            flagged &= ~(1u << lane);
    }
    return flagged;
}

/* Hager's method with Higham's safeguards, as in LAPACK's xLACN2, for the lanes in `wanted`. */
static void estimate_inverse_norms(const fl_factors *f, unsigned wanted, search searches[])
{
    const bool transpose = f->plan->systems->transpose;
    const ptrdiff_t n = f->factor.rows;

    EACH(wanted)
    for (ptrdiff_t i = 0; i < n; i++)
        fl_set(searches[lane].x, i, 0, (fl_scalar){searches[lane].scale, 0});
    fl_substitute(f, transpose, false, &f->column);
    EACH(wanted) improve(&searches[lane], n, (double)n);

    unsigned active = wanted;
    for (int iteration = 0; iteration < MAX_ITERATIONS && active; iteration++) {
        EACH(active) keep_signs(&searches[lane], n);
        fl_substitute(f, !transpose, true, &f->column);
        EACH(active) keep_largest(&searches[lane], n);
        fl_substitute(f, transpose, false, &f->column);
        EACH(active)
        if (!improve(&searches[lane], n, 1))
            active &= ~(1u << lane);
    }

    /* Alternating signs catch the matrices that the iteration is known to misjudge. */
    EACH(wanted)
    for (ptrdiff_t i = 0; i < n; i++) {
        const double size = searches[lane].scale * (1 + (double)i / (double)fl_max(n - 1, 1));
        fl_set(searches[lane].x, i, 0, (fl_scalar){i % 2 ? -size : size, 0});
    }
    fl_substitute(f, transpose, false, &f->column);
    EACH(wanted) improve(&searches[lane], n, 1.5 * (double)n);
}

void fl_check_condition(const fl_factors *f)
{
    unsigned flagged = screen(f);
    if (flagged && fl_is_single(f->plan->systems->type))
        flagged = screen_again(f, flagged);
    if (!flagged)
        return;

    const fl_systems *s = f->plan->systems;
    const double shrink = 0x1p-40; /* keeps the norm of any finite matrix finite */
    search searches[FL_MAX_LANES];
    double norms[FL_MAX_LANES], units[FL_MAX_LANES];
    EACH(flagged)
    {
        norms[lane] = norm(f, lane, units[lane] = 1);
        if (isinf(norms[lane]))
            norms[lane] = norm(f, lane, units[lane] = shrink);
        if (!isfinite(norms[lane]))
            flagged &= ~(1u << lane);
        searches[lane] = (search){fl_block_scalars(f, &f->column, lane), fmin(norms[lane], 1), 0};
    }
    estimate_inverse_norms(f, flagged, searches);

    EACH(flagged)
    {
        const double rcond =
            units[lane] / (norms[lane] / searches[lane].scale * searches[lane].estimate);
        if (rcond < (fl_is_single(s->type) ? FLT_EPSILON : DBL_EPSILON)) {
            s->info[f->first + lane] = FL_ILL_CONDITIONED;
            s->rcond[f->first + lane] = rcond;
        }
    }
}
