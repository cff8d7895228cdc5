/* Sums between a few rows of X and packed rows of Y: the micro-kernel of Goto's matrix product,
 * with a metric's term in place of the multiply-add. Each lane owns one pair, so there is no
 * horizontal sum, and packing pads the edges, so there is no tail loop. */
#ifndef FL_DISTANCE_TILE_H
#define FL_DISTANCE_TILE_H

#include "kernels/distance/terms.h"

enum { ROWS = FL_STRIP_ROWS, FEW_REGISTERS = VEC_REGISTERS == 16 };
#ifndef COUNTS_BITS_AT_ONCE
#define COUNTS_BITS_AT_ONCE false
#endif

/* How many terms are added in sequence. In the worst case each costs half a unit in the last
 * place, and the budget is 167 of those in float and 900 in double; a sum of products has to
 * leave room for cancellation, and the two sums of a ratio share one budget. */
FL_INLINE ptrdiff_t run_length(fl_term term)
{
    if (term == FL_BRAY_CURTIS)
        return BY_TYPE(64, FL_DEPTH);
    return term == FL_PRODUCT ? 64 : term == FL_LARGEST ? FL_DEPTH : BY_TYPE(128, FL_DEPTH);
}

typedef struct {
    const real *x; /* [ROWS][FL_DEPTH] */
    const real *y;
    ptrdiff_t panel; /* from one vector of Y's rows to the next */
    const real *weights, *box;
    ptrdiff_t depth;
    real *sums;
    ptrdiff_t stride;
    bool fresh; /* the sums hold nothing yet */
    power p;
} tile;

/* Two columns' step, with half of its work on the multiplier. */
FL_INLINE vec add_rotated(vec sum, const real *x, const real *y)
{
    const vec first = vec_sub(vec_splat(x[0]), vec_load(y));
    const vec second = vec_sub_fused(vec_splat(x[1]), vec_load(y + VEC_LANES));
    return vec_add_fused(sum, vec_max_abs(first, second));
}

/* The square of a difference whose high and low parts are in two columns. */
FL_INLINE vec add_split(vec sum, const real *x, const real *y)
{
    const vec high = vec_sub(vec_splat(x[0]), vec_load(y));
    const vec low = vec_sub(vec_splat(x[1]), vec_load(y + VEC_LANES));
    const vec difference = FEW_REGISTERS ? vec_add_fused(high, low) : vec_add(high, low);
    return vec_muladd(difference, difference, sum);
}

/* With `in_twos`, the rows are rotated for FL_ABS and split for FL_SQUARE. */
FL_INLINE void sum_tile(term_kind kind, bool in_twos, int rows, int vecs, tile t)
{
    const int sums = fl_term_sums(kind.term);
    for (ptrdiff_t k = 0; k < t.depth || t.fresh; t.fresh = false) {
        vec sum[ROWS][TILE_VECS][FL_MAX_SUMS];
        FL_UNROLL_FOR (int i = 0; i < rows; i++)
            FL_UNROLL_FOR (int j = 0; j < vecs; j++)
                FL_UNROLL_FOR (int s = 0; s < sums; s++)
                    sum[i][j][s] = vec_zero();

        for (const ptrdiff_t end = fl_min(k + run_length(kind.term), t.depth); k < end;
             k += 1 + in_twos) {
            const vec weight = vec_splat(reads_weights(kind, t.weights) ? t.weights[k] : 1);
            const vec boundary = boundary_of(vec_splat(kind.periodic ? t.box[k] : 0));
            FL_UNROLL_FOR (int i = 0; i < rows; i++)
                FL_UNROLL_FOR (int j = 0; j < vecs; j++) {
                    const real *x = t.x + i * FL_DEPTH + k, *y = t.y + j * t.panel + k * VEC_LANES;
                    if (in_twos)
                        sum[i][j][0] = kind.term == FL_ABS ? add_rotated(sum[i][j][0], x, y)
                                                           : add_split(sum[i][j][0], x, y);
                    else if (kind.periodic)
                        step(kind, sum[i][j], periodic_size(vec_splat(*x), vec_load(y), boundary),
                             vec_zero(), weight, t.p);
                    else
                        step(kind, sum[i][j], vec_splat(*x), vec_load(y), weight, t.p);
                }
        }

        FL_UNROLL_FOR (int s = 0; s < sums; s++)
            FL_UNROLL_FOR (int i = 0; i < rows; i++)
                FL_UNROLL_FOR (int j = 0; j < vecs; j++) {
                    real *to = t.sums + (s * ROWS + i) * t.stride + j * VEC_LANES;
                    const vec part = as_real(kind, sum[i][j][s]);
                    vec_store(to, t.fresh ? part : join(kind, vec_load(to), part));
                }
    }
}

FL_INLINE void sum_tiles(term_kind kind, bool in_twos, const fl_strip *strip, tile whole)
{
    /* Terms that need more registers get smaller tiles. */
    const bool crowded =
        FEW_REGISTERS && (kind.term == FL_ABS || kind.term == FL_LARGEST || in_twos);
    const int rows = ROWS / (crowded ? 2 : fl_term_sums(kind.term));
    const bool cheap = (fl_term_cycles(kind.term) <= 2 || COUNTS_BITS_AT_ONCE) && !kind.periodic;
    const int vecs = in_twos && !crowded ? TILE_VECS - 1 : cheap ? TILE_VECS : 1;
    const ptrdiff_t end = fl_ceil_div(strip->count, VEC_LANES);
    for (ptrdiff_t j = strip->first / VEC_LANES, ahead = ROWS; j < end; ahead++) {
        /* Each of the first tiles fetches a row of the next strip. */
        const real *next = (const real *)fl_row(&strip->x, ahead) + strip->start;
        for (ptrdiff_t k = 0; ahead < 2 * ROWS && k < whole.depth;
             k += FL_CACHE_LINE / sizeof(real))
            FL_PREFETCH_FAR(next + k);
        const bool full = vecs > 1 && j + vecs <= end;
        for (int i = 0; i < strip->rows; i += rows) {
            tile t = whole;
            t.x += i * FL_DEPTH;
            t.y += j * t.panel;
            t.sums += i * t.stride + j * VEC_LANES;
            if (full)
                sum_tile(kind, in_twos, rows, vecs, t);
            else
                sum_tile(kind, in_twos, rows, 1, t);
        }
        j += full ? vecs : 1;
    }
}

/* The unweighted tiles that count bits, for a CPU of which fl_has_vector_popcount holds. */
void KERNEL(sum_bit_tiles)(fl_term term, const fl_strip *strip, const tile *whole);

#endif
