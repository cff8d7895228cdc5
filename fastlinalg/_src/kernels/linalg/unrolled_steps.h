/* The unrolled steps of LU and of substitution, on a group of small real matrices in lanes.
 *
 * Every step works on the last m rows and columns alone, with m as a constant. One sequence of
 * steps then serves all the orders: a smaller matrix enters it later, or leaves it sooner. For
 * that, LU keeps the multipliers where they arose, and its swaps take turns with the substitution,
 * as in LINPACK's gefa and gesl. */
#ifndef FL_LINALG_UNROLLED_STEPS_H
#define FL_LINALG_UNROLLED_STEPS_H

#include "kernels/linalg/lanes.h"
#include "kernels/linalg/operations/lu.h"

enum { MOST = FL_MAX_UNROLLED };

/* A row of a group's systems. */
typedef struct {
    vec elements[2 * MOST]; /* those of A end in the middle, where those of X start */
    vec pivot;              /* counted from this row */
    vec bound;
} row;

/* An element of the last m rows and columns of A, and one of X. */
FL_INLINE vec *at(row *top, int m, int i, ptrdiff_t j) { return &top[i].elements[MOST - m + j]; }
FL_INLINE vec *x_at(row *top, int i, ptrdiff_t j) { return at(top, 0, i, j); }

/* The lanes that hold a lower triangle, or else an upper one. */
FL_INLINE mask find_triangles(row *top, int n, bool lower)
{
    mask lanes = vec_eq(*at(top, n, !lower, lower), vec_zero());
    if (!mask_any(lanes))
        return lanes;
    for (int j = 2; j < n; j++)
        for (int i = 0; i < j; i++)
            lanes = mask_and(lanes, vec_eq(*at(top, n, lower ? i : j, lower ? j : i), vec_zero()));
    return lanes;
}

/* Swaps the first of m elements with the one that each lane's pivot counts to. */
FL_INLINE void swap_first(vec pivots, vec x[], int m)
{
    const vec first = x[0];
    FL_UNROLL_FOR (int i = 1; i < m; i++) {
        const mask chosen = vec_eq(pivots, vec_splat((real)i));
        x[0] = vec_select(chosen, x[i], x[0]);
        x[i] = vec_select(chosen, first, x[i]);
    }
}

/* Chooses the pivot, and turns the rest of its column into multipliers. */
FL_INLINE void find_multipliers(row *top, int m)
{
    vec x[MOST];
    FL_UNROLL_FOR (int i = 0; i < m; i++)
        x[i] = *at(top, m, i, 0);
    pivot_search search = start_search(0, x[0]);
    FL_UNROLL_FOR (int i = 1; i < m; i++)
        consider(&search, x[i]);
    swap_first(search.choice, x, m);
    top->pivot = search.choice;
    *at(top, m, 0, 0) = search.pivot;
    const vec pivot = nonzero(search.pivot);
    FL_UNROLL_FOR (int i = 1; i < m; i++)
        *at(top, m, i, 0) = vec_div(x[i], pivot);
}

/* Swaps and subtracts the pivot's row in column j, which may be beyond A and so one of X. */
FL_INLINE void eliminate(row *top, int m, vec pivots, ptrdiff_t j)
{
    vec x[MOST];
    FL_UNROLL_FOR (int i = 0; i < m; i++)
        x[i] = *at(top, m, i, j);
    swap_first(pivots, x, m);
    FL_UNROLL_FOR (int i = 0; i < m; i++)
        *at(top, m, i, j) = i ? vec_negmuladd(*at(top, m, i, 0), x[0], x[i]) : x[0];
}

typedef enum { WITH_L, WITH_U, WITH_L_TRANSPOSED, WITH_U_TRANSPOSED } triangle;

FL_INLINE bool is_lower(triangle t) { return t == WITH_L || t == WITH_U_TRANSPOSED; }
FL_INLINE bool has_swaps(triangle t) { return t == WITH_L || t == WITH_L_TRANSPOSED; }

FL_INLINE vec pivots_of(const row *top, int m, triangle t)
{
    return has_swaps(t) && m > 1 ? top->pivot : vec_zero();
}

/* Finds the first of m unknowns: from the others, or before it is subtracted from them. */
FL_INLINE void take_step(row *top, int m, vec pivots, triangle t, bool comparison, vec x[])
{
    const vec pivot = comparison ? vec_abs(*at(top, m, 0, 0)) : *at(top, m, 0, 0);
    if (t == WITH_L)
        swap_first(pivots, x, m);
    if (t == WITH_U_TRANSPOSED)
        x[0] = vec_div(x[0], pivot);
    FL_UNROLL_FOR (int i = m - 1; i > 0; i--) {
        const vec factor = has_swaps(t) ? *at(top, m, i, 0) : *at(top, m, 0, i);
        const int to = is_lower(t) ? i : 0;
        x[to] = comparison ? vec_muladd(vec_abs(factor), x[i - to], x[to])
                           : vec_negmuladd(factor, x[i - to], x[to]);
    }
    if (t == WITH_U)
        x[0] = vec_div(x[0], pivot);
    if (t == WITH_L_TRANSPOSED)
        swap_first(pivots, x, m);
}

/* The same on a column of X, or with the comparison matrix on the bounds. */
FL_INLINE void step_column(row *top, int m, vec pivots, triangle t, bool comparison, ptrdiff_t j)
{
    vec x[MOST];
    FL_UNROLL_FOR (int i = 0; i < m; i++)
        x[i] = comparison ? top[i].bound : *x_at(top, i, j);
    take_step(top, m, pivots, t, comparison, x);
    const int changed = t == WITH_U ? 1 : m;
    FL_UNROLL_FOR (int i = 0; i < changed; i++)
        *(comparison ? &top[i].bound : x_at(top, i, j)) = x[i];
}

/* That of the permutation. */
FL_INLINE vec sign_of_swaps(const row *top, int n)
{
    vec sign = vec_splat(1);
    for (int k = 0; k < n - 1; k++)
        sign = vec_xor(sign, vec_keep(vec_ne(top[k].pivot, vec_zero()), vec_splat(-0.0f)));
    return sign;
}

#endif
