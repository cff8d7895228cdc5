/* Systems, inverses and determinants of orders 2 to 4, from the caller's memory to registers and
 * back, with the order as a constant.
 *
 * The steps are those of unrolled.c, and so are the results' bits. Whatever needs more care than
 * that, such as a zero pivot, a doubtful condition or a NaN, is declined and left to those kernels.
 */
#include "kernels/linalg/unrolled.h"
#include "kernels/linalg/unrolled_steps.h"

enum { ORDER = FL_MAX_FUSED, FETCHED_BYTES = 2048 };

typedef enum { SOLUTION, INVERSE, DETERMINANT } goal;

/* Of a group of matrices, if they lie side by side. */
FL_INLINE void fetch_beyond(const char *first, int elements)
{
    FL_UNROLL_FOR (int at = 0; at < elements * (int)sizeof(vec); at += FL_CACHE_LINE)
        FL_PREFETCH(first + FETCHED_BYTES + at);
}

/* Returns the sum of the sizes. */
FL_INLINE vec load_elements(char *const from[], int count, vec to[])
{
    fetch_beyond(from[0], count);
    vec total = vec_zero();
    FL_UNROLL_FOR (int k = 0; k < count; k += VEC_LANES) {
        const int some = (int)fl_min(count - k, VEC_LANES);
        const vec sizes =
            load_square(from, k * (int)sizeof(real), some, (real *)(to + k), VEC_LANES, some);
        total = k ? vec_add(total, sizes) : sizes;
    }
    return total;
}

FL_INLINE void store_elements(const vec from[], int count, char *const to[])
{
    fetch_beyond(to[0], count);
    FL_UNROLL_FOR (int k = 0; k < count; k += VEC_LANES)
        store_square((const real *)(from + k), VEC_LANES, fl_min(count - k, VEC_LANES), to,
                     k * (int)sizeof(real));
}

FL_INLINE void transpose_if(bool transposes, vec a[], int n)
{
    if (transposes)
        FL_UNROLL_FOR (int i = 0; i < n; i++)
            FL_UNROLL_FOR (int j = 0; j < i; j++) {
                const vec held = a[i * n + j];
                a[i * n + j] = a[j * n + i], a[j * n + i] = held;
            }
}

FL_INLINE void substitute(row *top, int n, triangle t, bool comparison, int columns)
{
    FL_UNROLL_FOR (int step = 0; step < n; step++) {
        const int m = is_lower(t) ? n - step : 1 + step;
        FL_UNROLL_FOR (int j = 0; j < columns; j++)
            if (t != WITH_U_TRANSPOSED || j <= step) /* the rest are zeros of the identity */
                step_column(top + n - m, m, pivots_of(top + n - m, m, t), t, comparison, j);
    }
}

/* Each of these finishes a factored group, and returns the lanes that it is sure of. */

FL_INLINE mask finish_solution(row *top, int n, vec sums, vec x[])
{
    substitute(top, n, WITH_U, false, 1);
    FL_UNROLL_FOR (int i = 0; i < n; i++)
        x[i] = *x_at(top, i, 0), top[i].bound = vec_splat(1);
    substitute(top, n, WITH_U_TRANSPOSED, true, 1);
    substitute(top, n, WITH_L_TRANSPOSED, true, 1);
    vec bound = top->bound;
    FL_UNROLL_FOR (int i = 1; i < n; i++)
        bound = vec_add(bound, top[i].bound);
    return vec_lt(vec_mul(sums, bound), vec_splat(1 / REAL_EPSILON));
}

FL_INLINE mask finish_inverse(row *top, int n, vec sums, vec x[])
{
    FL_UNROLL_FOR (int i = 0; i < n; i++)
        FL_UNROLL_FOR (int j = 0; j < n; j++)
            *x_at(top, i, j) = vec_splat(i == j);
    substitute(top, n, WITH_U_TRANSPOSED, false, n);
    substitute(top, n, WITH_L_TRANSPOSED, false, n);
    FL_UNROLL_FOR (int i = 0; i < n; i++)
        FL_UNROLL_FOR (int j = 0; j < n; j++)
            x[i * n + j] = *x_at(top, j, i);
    return vec_lt(vec_mul(sums, sum_of_sizes(x, n * n)), vec_splat(1 / REAL_EPSILON));
}

/* Leaves the sign and the pivots, whose product must stay within the range of doubles. */
FL_INLINE mask finish_determinant(row *top, int n, vec sums, vec x[])
{
    mask is_sure = vec_lt(sums, vec_splat(BY_TYPE(REAL_MAX, 1e60)));
    x[0] = sign_of_swaps(top, n);
    FL_UNROLL_FOR (int k = 0; k < n; k++) {
        x[1 + k] = *at(top, n, k, k);
        if (FL_REAL_BITS == 64 && k < n - 1)
            is_sure = mask_and(is_sure, vec_lt(vec_splat((real)1e-60), vec_abs(x[1 + k])));
    }
    const vec last = vec_abs(nonzero(x[n]));
    return FL_REAL_BITS == 32 ? is_sure : mask_and(is_sure, vec_lt(vec_splat((real)1e-60), last));
}

FL_INLINE void store_products(const vec factors[], int count, char *const to[], bool is_single)
{
    real lanes[1 + ORDER][VEC_LANES];
    FL_UNROLL_FOR (int k = 0; k < count; k++)
        vec_store(lanes[k], factors[k]);
    double products[VEC_LANES];
    for (int lane = 0; lane < VEC_LANES; lane++) {
        double product = lanes[0][lane];
        FL_UNROLL_FOR (int k = 1; k < count; k++)
            product *= lanes[k][lane];
        products[lane] = product + 0.0;
    }
    for (int lane = 0; lane < VEC_LANES; lane++)
        if (FL_REAL_BITS == 32 && is_single)
            *(float *)to[lane] = (float)products[lane];
        else
            *(double *)to[lane] = products[lane];
}

FL_INLINE int take_block(fl_unrolled_work *w, ptrdiff_t declined[FL_UNROLLED_BLOCK], int n,
                         goal wanted)
{
    const bool a_by_columns = w->a.col_stride != sizeof(real);
    const bool x_by_columns = w->outputs[0].col_stride != sizeof(real);
    const bool avoids_triangles = w->stops_at_triangle;
    double nowhere[ORDER * ORDER];
    int count = 0;
    for (int first = 0; first < w->count; first += VEC_LANES) {
        row top[ORDER];
        vec x[ORDER * ORDER];
        vec sums = load_elements(w->a.data + first, n * n, x);
        transpose_if(a_by_columns, x, n);
        FL_UNROLL_FOR (int i = 0; i < n; i++)
            FL_UNROLL_FOR (int j = 0; j < n; j++)
                *at(top, n, i, j) = x[i * n + j];
        if (wanted == SOLUTION) {
            sums = vec_muladd(load_elements(w->b.data + first, n, x), vec_zero(), sums);
            FL_UNROLL_FOR (int i = 0; i < n; i++)
                *x_at(top, i, 0) = x[i];
        }
        unsigned doubtful = 0;
        if (wanted == DETERMINANT || avoids_triangles)
            doubtful |= mask_bits(find_triangles(top, n, true));
        if (wanted != DETERMINANT && avoids_triangles)
            doubtful |= mask_bits(find_triangles(top, n, false));

        FL_UNROLL_FOR (int m = n; m > 1; m--) {
            find_multipliers(top + n - m, m);
            FL_UNROLL_FOR (int j = 1; j < m + (wanted == SOLUTION); j++)
                eliminate(top + n - m, m, top[n - m].pivot, j);
        }
        doubtful |= mask_bits(mask_not(wanted == SOLUTION  ? finish_solution(top, n, sums, x)
                                       : wanted == INVERSE ? finish_inverse(top, n, sums, x)
                                                           : finish_determinant(top, n, sums, x)));

        /* A result may take the place of an operand, which a declined matrix still needs. */
        char **to = w->outputs[0].data + first;
        for (int lane = 0; doubtful && lane < VEC_LANES; lane++) {
            const bool declines = doubtful >> lane & 1;
            to[lane] = declines ? (char *)nowhere : to[lane];
            declined[count] = first + lane;
            count += declines && first + lane < w->count;
        }
        transpose_if(wanted == INVERSE && x_by_columns, x, n);
        if (wanted == DETERMINANT)
            store_products(x, 1 + n, to, fl_is_single(w->outputs[0].element));
        else
            store_elements(x, wanted == INVERSE ? n * n : n, to);
    }
    return count;
}

FL_INLINE int take_any_order(fl_unrolled_work *w, ptrdiff_t declined[FL_UNROLLED_BLOCK],
                             goal wanted)
{
    return w->order == 2   ? take_block(w, declined, 2, wanted)
           : w->order == 3 ? take_block(w, declined, 3, wanted)
                           : take_block(w, declined, 4, wanted);
}

int FUSED_KERNEL(solve_general)(fl_unrolled_work *w, ptrdiff_t declined[FL_UNROLLED_BLOCK])
{
    return w->inverts ? take_any_order(w, declined, INVERSE)
                      : take_any_order(w, declined, SOLUTION);
}

int FUSED_KERNEL(det)(fl_unrolled_work *w, ptrdiff_t declined[FL_UNROLLED_BLOCK])
{
    return take_any_order(w, declined, DETERMINANT);
}
