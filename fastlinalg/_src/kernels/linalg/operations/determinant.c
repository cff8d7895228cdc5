/* Determinants as the product of LU's pivots, in double precision and with the exponent kept
 * apart, as in LINPACK's gedi. */
#include "kernels/linalg/operations/determinant.h"

#include "kernels/linalg/operations/lu.h"
#include "kernels/linalg/unrolled.h"

static const double LOG_2 = 0.6931471805599453;

typedef struct {
    double re, im;
} scalar;

FL_INLINE scalar multiply(scalar a, scalar b)
{
    if (PARTS == 1)
        return (scalar){a.re * b.re, 0};
    return (scalar){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

FL_INLINE double modulus(scalar z)
{
    const double square = z.re * z.re + z.im * z.im;
    return z.im == 0                           ? fabs(z.re)
           : square > 1e-290 && square < 1e290 ? sqrt(square)
                                               : hypot(z.re, z.im);
}

/* Moves a power of two from z to the exponent, if need be, to bring it within 2^400 of 1. */
FL_INLINE scalar normalize(scalar z, int64_t *exponent)
{
    const double size = fabs(z.re) + fabs(z.im);
    const double factor = size > 0x1p400 ? 0x1p-624 : size < 0x1p-400 ? 0x1p674 : 1;
    *exponent += size > 0x1p400 ? 624 : size < 0x1p-400 ? -674 : 0;
    return (scalar){z.re * factor, z.im * factor};
}

FL_INLINE double size_of(scalar z) { return PARTS == 1 ? fabs(z.re) : fabs(z.re) + fabs(z.im); }

FL_INLINE bool is_in_range(scalar z) { return size_of(z) > 1e-280 && size_of(z) < 1e280; }

FL_INLINE scalar pivot_at(const pivot_runs *pivots, ptrdiff_t k, int lane, int lanes)
{
    const real *at = pivots->first + k * pivots->step + lane;
    return (scalar){at[0], PARTS == 2 ? at[lanes] : 0};
}

/* Returns the determinant over 2 to the `exponent`. */
FL_INLINE scalar multiply_pivots(const pivot_runs *pivots, int lane, int lanes, int64_t *exponent)
{
    scalar product = {pivots->signs[lane], 0};
    for (ptrdiff_t k = 0; k < pivots->length; k++) {
        const scalar pivot = pivot_at(pivots, k, lane, lanes), next = multiply(product, pivot);
        if (is_in_range(next) || !(size_of(pivot) > 0 && size_of(product) > 0)) {
            product = next;
        } else {
            product = normalize(product, exponent);
            product = multiply(product, normalize(pivot, exponent));
        }
    }
    return (scalar){product.re + 0.0, product.im + 0.0}; /* which turns -0 into 0 */
}

FL_INLINE void put(void *to, bool is_single, scalar z, int parts)
{
    for (int part = 0; part < parts; part++)
        if (is_single)
            ((float *)to)[part] = (float)(part ? z.im : z.re);
        else
            ((double *)to)[part] = part ? z.im : z.re;
}

FL_NOINLINE void write_lane(const pivot_runs *pivots, int lane, int lanes, void *result,
                            void *logarithm, bool is_single)
{
    int64_t exponent = 0;
    scalar z = multiply_pivots(pivots, lane, lanes, &exponent);
    if (logarithm) {
        const double size = modulus(z);
        put(logarithm, is_single, (scalar){log(size) + (double)exponent * LOG_2, 0}, 1);
        if (size != 0)
            z = PARTS == 1 ? (scalar){z.re < 0 ? -1 : 1, 0} : (scalar){z.re / size, z.im / size};
    } else if (exponent != 0) {
        const int shift = exponent < -9999 ? -9999 : exponent > 9999 ? 9999 : (int)exponent;
        z = (scalar){ldexp(z.re, shift), ldexp(z.im, shift)};
    }
    put(result, is_single, z, PARTS);
}

/* Whether no lane's product of real pivots can leave the range of doubles on its way. */
FL_INLINE bool stays_in_range(const pivot_runs *pivots)
{
    if (FL_REAL_BITS == 32 && pivots->length <= 6)
        return true;
    const vec one = vec_splat(1);
    vec small = one, large = one;
    for (ptrdiff_t k = 0; k < pivots->length; k++) {
        const vec size = num_abs1(nonzero(num_read(pivots->first + k * pivots->step)));
        small = vec_mul(small, vec_min(size, one)), large = vec_mul(large, vec_max(size, one));
    }
    return mask_all(mask_and(vec_le(vec_splat(BY_TYPE(REAL_MIN, 1e-279)), small),
                             vec_le(large, vec_splat(BY_TYPE(REAL_MAX, 1e279)))));
}

void write_determinants(const pivot_runs *pivots, char *const results[], char *const logarithms[],
                        bool is_single)
{
    if (PARTS == 2 || logarithms || !stays_in_range(pivots)) {
        for (int lane = 0; lane < VEC_LANES; lane++)
            write_lane(pivots, lane, VEC_LANES, results[lane], logarithms ? logarithms[lane] : NULL,
                       is_single);
        return;
    }
    double products[VEC_LANES];
    for (int lane = 0; lane < VEC_LANES; lane++)
        products[lane] = pivots->signs[lane];
    for (ptrdiff_t k = 0; k < pivots->length; k++)
        for (int lane = 0; lane < VEC_LANES; lane++)
            products[lane] *= pivot_at(pivots, k, lane, VEC_LANES).re;
    for (int lane = 0; lane < VEC_LANES; lane++)
        put(results[lane], is_single, (scalar){products[lane] + 0.0, 0}, 1);
}

/* Of another type, a look at the first and the last byte spares most conversions. */
FL_INLINE bool may_be_zero(const fl_group *a, const char *at)
{
    if (!a->converts)
        return *(const real *)at == 0;
    return ((at[0] | at[fl_element_size(fl_part_of(a->element)) - 1]) & 0x7f) == 0;
}

/* Elimination leaves an upper triangle as it is, but loses the digits of a lower one. For such a
 * matrix, this puts its own diagonal in the place of the pivots. */
static void restore_lower_triangles(fl_work *w)
{
    const int lanes = w->engine->lanes;
    const ptrdiff_t n = w->a.rows, corner = (n - 1) * w->source.col_stride;
    unsigned lower = 0;
    for (int lane = 0; n > 1 && lane < lanes; lane++)
        lower |= (unsigned)may_be_zero(&w->source, w->source.data[lane] + corner) << lane;
    double sums[FL_MAX_LANES];
    for (ptrdiff_t i = 0; lower && i + 1 < n; i++) {
        load_source_row(w, i, i + 1, n, sums);
        for (int lane = 0; lane < lanes; lane++)
            lower &= ~((unsigned)(sums[lane] != 0 || isnan(w->sums[lane])) << lane);
    }
    for (ptrdiff_t k = 0; lower && k < n; k++) {
        load_source_row(w, k, k, k + 1, sums);
        for (int at = 0; at < PARTS * lanes; at++)
            if (lower >> at % lanes & 1) {
                element(&w->a, k, k)[at] = element(&w->vectors, 0, 0)[at];
                w->pivots[k * lanes + at % lanes] = (int32_t)k;
            }
    }
}

/* A zero pivot is no failure here. */
FL_INLINE void finish(fl_work *w, bool logarithm)
{
    restore_lower_triangles(w);
    const ptrdiff_t size = fl_element_size(fl_part_of(w->output_types[0]));
    const int lanes = w->engine->lanes;
    real signs[VEC_LANES] = {0};
    char *results[VEC_LANES] = {NULL}, *logarithms[VEC_LANES] = {NULL};
    for (int lane = 0; lane < lanes; lane++) {
        int swaps = 0;
        for (ptrdiff_t k = 0; k < w->a.rows; k++)
            swaps += w->pivots[k * lanes + lane] != k;
        signs[lane] = (real)(1 - 2 * (swaps & 1));
        results[lane] = (char *)w->outputs[0].data + lane * PARTS * size;
        logarithms[lane] = logarithm ? (char *)w->outputs[1].data + lane * size : NULL;
        w->info[lane] = w->info[lane] > 0 ? 0 : w->info[lane];
    }
    const pivot_runs pivots = {w->a.data, w->a.rows, w->a.row_step + w->a.col_step, signs};
    if (lanes == 1)
        write_lane(&pivots, 0, 1, results[0], logarithms[0], size == 4);
    else
        write_determinants(&pivots, results, logarithm ? logarithms : NULL, size == 4);
}

static void finish_det(fl_work *w) { finish(w, false); }
static void finish_slogdet(fl_work *w) { finish(w, true); }

const fl_operation TYPED(fl_det) = {
    LU_FACTORIZATION,      UNROLLED(det),           FUSED(det),
    .outputs = {FL_ITEMS}, .takes_transpose = true, .finish = finish_det,
};

const fl_operation TYPED(fl_slogdet) = {
    LU_FACTORIZATION,        UNROLLED(slogdet),        .outputs = {FL_ITEMS, FL_ITEMS},
    .takes_transpose = true, .finish = finish_slogdet,
};
