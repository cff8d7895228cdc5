/* The gradient of long rows. Each lane owns one column of one row of the result, and the other
 * rows pass by in order, so a result does not depend on how the work was divided. */
#include "kernels/distance/slopes.h"
#include "simd/sign.h"

/* Each vector of a tile takes a register for its coordinates and one for its sums. Where those are
 * few, only FL_SQUARE has room for two vectors, of half the rows, which saves it some loads. */
enum { ROWS = FL_STRIP_ROWS, VECS = 2, WIDE_ROWS = VEC_REGISTERS > 16 ? ROWS : ROWS / 2 };

typedef struct {
    fl_term term;
    bool periodic;
    bool by_twice_sign; /* for FL_ABS, if Y is finite */
} tile_kind;

/* `height` rows from `first` on, and `vecs` vectors of columns from `k` on: one, if periodic. */
FL_INLINE void add_tile(tile_kind kind, int height, int vecs, const fl_gradient_block *block,
                        ptrdiff_t first, ptrdiff_t k, ptrdiff_t left, const real *panel, power p,
                        const real *box)
{
    const vec boundary = boundary_of(kind.periodic ? vec_load_upto(box + k, left) : vec_zero());
    const ptrdiff_t rows = fl_min(height, block->rows - first), count = block->count;
    const real *factors = (const real *)block->factors + first * FL_GRADIENT_STRIDE;
    const real *scales = (const real *)block->scales + first * FL_GRADIENT_STRIDE;
    vec x[ROWS][VECS], sum[ROWS][VECS];
    FL_UNROLL_FOR (int i = 0; i < height; i++)
        FL_UNROLL_FOR (int v = 0; v < vecs; v++) {
            const real *row = fl_row(&block->x, first + fl_min(i, rows - 1));
            x[i][v] = vec_load_upto(row + k + v * VEC_LANES, left - v * VEC_LANES);
            sum[i][v] = vec_zero();
            if (kind.by_twice_sign) { /* which must meet no negative zero, and drops a NaN */
                x[i][v] = vec_add(x[i][v], vec_zero());
                sum[i][v] = vec_keep(vec_isnan(x[i][v]), x[i][v]);
            }
            FL_PREFETCH(row + k + v * VEC_LANES + FL_GRADIENT_DEPTH);
            FL_PREFETCH((real *)fl_row(&block->out, first + i) + k + v * VEC_LANES);
        }
    /* Spare rows repeat the last one, unless the term costs more than skipping them. */
    const ptrdiff_t summed = fl_term_cycles(kind.term) == 1 ? height : rows;
    for (ptrdiff_t j = 0; j < count; j++)
        FL_UNROLL_FOR (int i = 0; i < height; i++)
            FL_UNROLL_FOR (int v = 0; v < vecs; v++) {
                if (i >= summed)
                    continue;
                const vec y = vec_load(panel + (v * FL_GRADIENT_STRIDE + j) * VEC_LANES);
                const vec diff =
                    kind.periodic ? periodic_difference(x[i][v], y, boundary) : vec_sub(x[i][v], y);
                const vec factor = vec_splat(factors[i * FL_GRADIENT_STRIDE + j]);
                const vec scale = vec_splat(scales[i * FL_GRADIENT_STRIDE + j]);
                sum[i][v] = kind.by_twice_sign
                                ? vec_muladd(vec_twice_sign(diff), factor, sum[i][v])
                                : add_slope(kind.term, sum[i][v], diff, factor, scale, p);
            }
    FL_UNROLL_FOR (int i = 0; i < height; i++)
        FL_UNROLL_FOR (int v = 0; v < vecs; v++)
            if (i < rows) {
                real *out = (real *)fl_row(&block->out, first + i) + k + v * VEC_LANES;
                const ptrdiff_t lanes = left - v * VEC_LANES;
                const vec own =
                    kind.by_twice_sign ? vec_mul(sum[i][v], vec_splat(0.5f)) : sum[i][v];
                vec_store_upto(out, vec_add(vec_load_upto(out, lanes), own), lanes);
            }
}

/* Spreads the fetching of the next columns of Y over the strips of X. */
FL_INLINE void prefetch_share(const fl_gradient_block *block, ptrdiff_t first, ptrdiff_t start,
                              ptrdiff_t end)
{
    for (ptrdiff_t j = block->count * first / block->rows;
         j < fl_min(block->count, block->count * (first + ROWS) / block->rows); j++)
        for (ptrdiff_t k = start; k < end; k += FL_CACHE_LINE / sizeof(real))
            FL_PREFETCH_FAR((real *)fl_row(&block->y, j) + k);
}

FL_INLINE void add_tiles(fl_term term, bool by_twice_sign, const fl_metric *metric,
                         const fl_gradient_block *block, ptrdiff_t start, ptrdiff_t end)
{
    const power p = power_of(metric->slope_power, term);
    const tile_kind kind = {term, false, by_twice_sign}, periodic = {term, true, false};
    const bool has_room = VEC_REGISTERS > 16 ? fl_term_cycles(term) == 1 : term == FL_SQUARE;
    const int vecs = has_room && !metric->box ? VECS : 1;
    for (ptrdiff_t first = 0; first < block->rows; first += ROWS) {
        prefetch_share(block, first, end, fl_min(end + FL_GRADIENT_DEPTH, metric->width));
        for (ptrdiff_t k = start; k < end; k += vecs * VEC_LANES) {
            const real *panel = (const real *)block->panels + (k - start) * FL_GRADIENT_STRIDE;
            if (!by_twice_sign && metric->box)
                add_tile(periodic, ROWS, 1, block, first, k, end - k, panel, p, metric->box);
            else if (vecs == 1 || end - k <= VEC_LANES)
                add_tile(kind, ROWS, 1, block, first, k, end - k, panel, p, NULL);
            else
                FL_UNROLL_FOR (int i = 0; i < ROWS; i += WIDE_ROWS)
                    if (first + i < block->rows)
                        add_tile(kind, WIDE_ROWS, VECS, block, first + i, k, end - k, panel, p,
                                 NULL);
        }
    }
}

/* Whether twice the sum of a row of factors is sure to be finite. */
static bool has_moderate_factors(const fl_gradient_block *block)
{
    const vec most = vec_splat(REAL_MAX / (4 * FL_GRADIENT_STRIDE));
    vec largest = vec_zero();
    for (ptrdiff_t i = 0; i < block->rows; i++) {
        const real *factors = (const real *)block->factors + i * FL_GRADIENT_STRIDE;
        for (ptrdiff_t j = 0; j < block->count; j += VEC_LANES)
            largest =
                vec_max_or_nan(largest, vec_abs(vec_load_upto(factors + j, block->count - j)));
    }
    return mask_all(vec_lt(largest, most));
}

void KERNEL(add_block_gradient)(const fl_metric *metric, const fl_gradient_block *block,
                                ptrdiff_t start)
{
    const ptrdiff_t end = fl_min(start + FL_GRADIENT_DEPTH, metric->width);
    vec zero = vec_zero(); /* or NaN, once an entry is not finite */
    for (ptrdiff_t j = 0; j < block->count; j++) {
        const real *y = fl_row(&block->y, j);
        real *to = (real *)block->panels + j * VEC_LANES;
        for (ptrdiff_t k = start; k < end; k += VEC_LANES) {
            const vec a = vec_load_upto(y + k, end - k);
            vec_store(to + (k - start) * FL_GRADIENT_STRIDE, a);
            zero = vec_or(zero, vec_sub(a, a));
        }
    }
    if (VEC_HAS_TWICE_SIGN && metric->term == FL_ABS && !metric->box &&
        !mask_any(vec_isnan(zero)) && has_moderate_factors(block)) {
        add_tiles(FL_ABS, true, metric, block, start, end);
        return;
    }

#define ADD_TILES(term)                                                                            \
    if (slope_term(metric) == term)                                                                \
        add_tiles(term, false, metric, block, start, end);
    SLOPE_TERMS(ADD_TILES)
}

void KERNEL(add_reals)(const void *from, ptrdiff_t count, void *to)
{
    for (ptrdiff_t k = 0; k < count; k++)
        ((real *)to)[k] += ((const real *)from)[k];
}

/* A zero stays positive. */
void KERNEL(negate_reals)(const void *from, ptrdiff_t count, void *to)
{
    for (ptrdiff_t k = 0; k < count; k++)
        ((real *)to)[k] = 0 - ((const real *)from)[k];
}
