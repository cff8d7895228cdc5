/* Real matrices of orders 2 to 8, one in each lane, by steps that are unrolled.
 *
 * Their arithmetic takes less time than loops and the runner's way from step to step. So a kernel
 * here takes a whole block of groups from loading to storing, and every address is a constant.
 * A step is mostly one chain of dependent instructions, so a *round* of a few groups takes each
 * step together, and the processor overlaps their chains. */
#include "kernels/linalg/unrolled.h"

#include "kernels/linalg/operations/determinant.h"
#include "kernels/linalg/unrolled_steps.h"

enum {
    ROW_STEP = sizeof(row) / sizeof(real),
    ROUND_ROWS = sizeof(vec) > 32 ? 16 : 32, /* which leave half of the first cache free */
};

/* Runs of memory that are fetched in slices between the steps, too small to stall them. */
enum { RUNS = 3, SHORT_STEP = 4, MOVED_PER_SLICE = 16 };
typedef struct {
    const char *next[RUNS];
    int slice[RUNS];
} prefetcher;

typedef struct {
    fl_unrolled_work *w;
    int n, first;      /* the order, and the round's first matrix */
    row *start, *stop; /* the groups, each of n rows */
    prefetcher *ahead;
} round_of_groups;

/* Points `top` to the last m rows of each group. */
#define FOR_GROUPS(top, r, m) for (row *top = (r).start + (r).n - (m); top < (r).stop; top += (r).n)

FL_INLINE vec get(const fl_packed *a, int i, int j) { return vec_load(element(a, i, j)); }

/* Plans to fetch the next round's operands and results, in so many passes of steps and
 * moves of square matrices. That takes matrices that lie close together. */
FL_INLINE void look_beyond(const round_of_groups *r, int passes, int moves)
{
    const fl_unrolled_work *w = r->w;
    const int n = r->n, groups = ROUND_ROWS / n;
    const int slices =
        n <= SHORT_STEP ? passes * (n - 1)
                        : passes * (SHORT_STEP - 1) + groups * (passes * (n - SHORT_STEP) +
                                                                moves * (n * n / MOVED_PER_SLICE));
    const fl_block_operand *operands[RUNS] = {&w->outputs[0], &w->a, &w->b};
    FL_UNROLL_FOR (int run = 0; run < RUNS; run++) {
        r->ahead->slice[run] = 0;
        if (w->count <= VEC_LANES || (run == 2 && (w->inverts || !w->columns)))
            continue;
        char *const *data = operands[run]->data + r->first;
        const ptrdiff_t spacing = data[1 % VEC_LANES] - data[0];
        if (spacing > 0 && spacing <= 2 * n * fl_max(n, w->columns) * (int)sizeof(real)) {
            const int bytes = (int)spacing * VEC_LANES * groups;
            r->ahead->next[run] = data[0] + bytes;
            r->ahead->slice[run] = (bytes + slices - 1) / slices;
        }
    }
}

/* A long step fetches for each group, and a short one for the round. */
FL_INLINE void fetch_slice(prefetcher *ahead, int m, bool for_a_group)
{
    FL_UNROLL_FOR (int run = 0; run < RUNS; run++)
        if (m > 1 && for_a_group == (m > SHORT_STEP)) {
            const char *next = ahead->next[run], *end = ahead->next[run] += ahead->slice[run];
            for (; next < end; next += FL_CACHE_LINE)
                FL_PREFETCH_FAR(next);
        }
}

/* Moves on to the next round of the block, if there is one. The first follows an empty one. */
FL_INLINE bool next_round(round_of_groups *r, int passes, int moves)
{
    r->first += r->stop == r->start ? 0 : ROUND_ROWS / r->n * VEC_LANES;
    if (r->first >= r->w->count)
        return false;
    const ptrdiff_t left = fl_ceil_div(r->w->count - r->first, VEC_LANES);
    r->stop = r->start + fl_min(left, ROUND_ROWS / r->n) * r->n;
    look_beyond(r, passes, moves);
    return true;
}

/* Loading and storing. */

typedef struct {
    const fl_block_operand *outside;
    fl_packed packed; /* without data, which starts at `corner` */
    ptrdiff_t corner; /* in reals from the group's first row, as are the slots */
    size_t run; /* the number of its elements if they are adjacent and of the working type, or 0 */
    int slots[MOST * MOST]; /* of those */
} operand;

typedef enum { AS_A, AS_X, AS_TRANSPOSED_X } placement;

FL_NOINLINE void describe(operand *to, const fl_block_operand *a, int rows, int cols, placement as)
{
    const ptrdiff_t size = sizeof(real);
    const bool by_columns = a->row_stride == size && (cols == 1 || a->col_stride == rows * size);
    const bool by_rows = a->col_stride == size && a->row_stride == cols * size;
    const fl_packed plain = {NULL, rows, cols, ROW_STEP, VEC_LANES};
    to->outside = a;
    to->packed = as == AS_TRANSPOSED_X ? fl_transposed(plain) : plain;
    to->corner = (as == AS_A ? MOST - cols : MOST) * VEC_LANES;
    to->run = !a->converts && (by_rows || by_columns) ? (size_t)(rows * cols) : 0;
    const fl_packed lines = by_columns ? fl_transposed(to->packed) : to->packed;
    for (int i = 0, k = 0; i < lines.rows; i++)
        for (int j = 0; j < lines.cols; j++)
            to->slots[k++] = (int)(to->corner + i * lines.row_step + j * lines.col_step);
}

FL_INLINE fl_packed packed_at(const operand *a, row *top)
{
    fl_packed packed = a->packed;
    packed.data = (real *)top + a->corner;
    return packed;
}

FL_INLINE fl_group group_of(const fl_block_operand *a, int first)
{
    fl_group group = {{NULL}, a->row_stride, a->col_stride, a->element, a->converts};
    memcpy(group.data, a->data + first, VEC_LANES * sizeof *a->data);
    return group;
}

FL_NOINLINE vec load_by_engine(const operand *a, int first, row *top)
{
    const fl_group group = group_of(a->outside, first);
    const fl_packed packed = packed_at(a, top);
    double sums[FL_MAX_LANES];
    TYPED(fl_lanes).load(&group, &packed, sums);
    return vec_load_doubles(sums);
}

FL_NOINLINE void store_by_engine(const operand *a, int first, row *top)
{
    const fl_group group = group_of(a->outside, first);
    const fl_packed packed = packed_at(a, top);
    TYPED(fl_lanes).store(&packed, &group);
}

/* As load_square in lanes.h. */
FL_INLINE vec load_slots(char *const from[], size_t k, ptrdiff_t count, const int slots[], real *to,
                         int most)
{
    vec v[VEC_LANES];
    FL_UNROLL_FOR (int lane = 0; lane < VEC_LANES; lane++)
        v[lane] = vec_load_upto((const real *)from[lane] + k, count);
    vec_transpose(v);
    FL_UNROLL_FOR (int i = 0; i < most; i++)
        if (i < count)
            vec_store(to + slots[k + (size_t)i], v[i]);
    return sum_of_sizes(v, most);
}

FL_INLINE void store_slots(const real *from, const int slots[], size_t k, ptrdiff_t count,
                           char *const to[])
{
    vec v[VEC_LANES];
    FL_UNROLL_FOR (int i = 0; i < VEC_LANES; i++)
        v[i] = i < count ? vec_load(from + slots[k + (size_t)i]) : vec_zero();
    vec_transpose(v);
    FL_UNROLL_FOR (int lane = 0; lane < VEC_LANES; lane++)
        vec_store_upto((real *)to[lane] + k, v[lane], count);
}

/* Sets each group's `sums` of sizes, and returns whether they are all finite. */
FL_NOINLINE bool load(const round_of_groups *round, const operand *a, vec sums[])
{
    enum { FEW = (VEC_LANES + 3) / 4 };
    const round_of_groups r = *round;
    const size_t rest = a->run % VEC_LANES, whole = a->run - rest;
    vec all = vec_zero();
    int first = r.first;
    FOR_GROUPS (top, r, r.n) {
        char *from[VEC_LANES];
        FL_UNROLL_FOR (int lane = 0; lane < VEC_LANES; lane++)
            from[lane] = a->outside->data[first + lane];
        vec total = vec_zero();
        for (size_t k = 0; k < whole; k += VEC_LANES) {
            total =
                vec_add(total, load_slots(from, k, VEC_LANES, a->slots, (real *)top, VEC_LANES));
            if ((k + VEC_LANES) % MOVED_PER_SLICE == 0)
                fetch_slice(r.ahead, r.n, true);
        }
        if (rest > FEW)
            total = vec_add(total, load_slots(from, whole, (ptrdiff_t)rest, a->slots, (real *)top,
                                              VEC_LANES - 1));
        else if (rest > 0)
            total = vec_add(total,
                            load_slots(from, whole, (ptrdiff_t)rest, a->slots, (real *)top, FEW));
        else if (whole == 0)
            total = load_by_engine(a, first, top);
        all = vec_add(all, *sums++ = total);
        first += VEC_LANES;
    }
    return mask_all(is_finite(all));
}

FL_NOINLINE void store(const round_of_groups *round, const operand *a)
{
    const round_of_groups r = *round;
    const size_t rest = a->run % VEC_LANES, whole = a->run - rest;
    int first = r.first;
    FOR_GROUPS (top, r, r.n) {
        const real *from = (const real *)top;
        char *to[VEC_LANES];
        FL_UNROLL_FOR (int lane = 0; lane < VEC_LANES; lane++)
            to[lane] = a->outside->data[first + lane];
        for (size_t k = 0; k < whole; k += VEC_LANES) {
            store_slots(from, a->slots, k, VEC_LANES, to);
            if ((k + VEC_LANES) % MOVED_PER_SLICE == 0)
                fetch_slice(r.ahead, r.n, true);
        }
        if (rest > (VEC_LANES + 4) / 5)
            store_slots(from, a->slots, whole, (ptrdiff_t)rest, to);
        else if (a->run == 0)
            store_by_engine(a, first, top);
        else
            for (size_t k = whole; k < whole + rest; k++) /* too few to repay the shuffles */
                FL_UNROLL_FOR (int lane = 0; lane < VEC_LANES; lane++)
                    ((real *)to[lane])[k] = from[a->slots[k] + lane];
        first += VEC_LANES;
    }
}

/* Info. */

FL_INLINE int first_of(const round_of_groups *r, const row *any)
{
    return r->first + (int)(any - r->start) / r->n * VEC_LANES;
}

/* Sets the info of these lanes of the group that has this row, unless it is set already. */
FL_NOINLINE void set_info(const round_of_groups *r, const row *any, mask lanes, int info)
{
    int32_t *to = r->w->info + first_of(r, any);
    const vec before = vec_load_int32(to);
    const mask news = mask_and(lanes, vec_eq(before, vec_zero()));
    vec_store_int32(to, vec_select(news, vec_splat((real)info), before));
    r->w->any_info = true;
}

/* For each pivot of a group, in order. */
FL_INLINE void report_pivot(const round_of_groups *r, const row *top, int m, mask lanes)
{
    if (mask_any(lanes))
        set_info(r, top, lanes, r->n - m + 1);
}

/* The lanes with an infinity or a NaN on the diagonal `lowest` or above it. */
FL_NOINLINE mask find_not_finite(fl_packed a, int lowest)
{
    vec zeros = vec_zero();
    for (int i = 0; i < a.rows; i++) {
        vec here = vec_zero();
        for (int j = (int)fl_max(i + lowest, 0); j < a.cols; j++)
            here = vec_or(here, vec_sub(get(&a, i, j), get(&a, i, j)));
        zeros = vec_or(zeros, here);
    }
    return vec_isnan(zeros);
}

FL_INLINE void load_and_check(const round_of_groups *r, const operand *a, vec sums[],
                              bool reads_all)
{
    const fl_unrolled_work *w = r->w;
    if (load(r, a, sums) || !w->check)
        return;
    const int lowest = reads_all || w->check_unread ? -MOST : w->unit_diagonal;
    FOR_GROUPS (top, *r, r->n)
        if (!mask_all(is_finite(*sums++))) {
            const mask lanes = find_not_finite(packed_at(a, top), lowest);
            if (mask_any(lanes))
                set_info(r, top, lanes, FL_NOT_FINITE);
        }
}

/* Factorizations, in place. */

/* Takes the first `columns` of X through L on the way. */
FL_NOINLINE void factor_lu(const round_of_groups *round, int columns)
{
    const round_of_groups r = *round;
    FL_UNROLL_FOR (int m = MOST; m > 1; m--)
        if (m <= r.n) {
            fetch_slice(r.ahead, m, false);
            FOR_GROUPS (top, r, m)
                find_multipliers(top, m);
            FOR_GROUPS (top, r, m) {
                const vec pivots = top->pivot;
                for (ptrdiff_t j = 1; j < m + columns; j++)
                    eliminate(top, m, pivots, j);
                fetch_slice(r.ahead, m, true);
            }
        }
}

FL_NOINLINE void report_zero_pivots(const round_of_groups *r)
{
    const int n = r->n;
    FOR_GROUPS (top, *r, n) {
        row *end = top + n;
        mask any = vec_eq(*at(end - 1, 1, 0, 0), vec_zero());
        FL_UNROLL_FOR (int m = 2; m <= MOST; m++)
            if (m <= n)
                any = mask_or(any, vec_eq(*at(end - m, m, 0, 0), vec_zero()));
        for (int m = n; mask_any(any) && m > 0; m--)
            report_pivot(r, top, m, vec_eq(*at(end - m, m, 0, 0), vec_zero()));
    }
}

/* Returns the lanes whose pivot is not positive. */
FL_INLINE mask cholesky_step(row *top, int m)
{
    vec u[MOST];
    const vec square = *at(top, m, 0, 0), root = vec_sqrt(square);
    const vec scale = vec_div(vec_splat(1), root);
    *at(top, m, 0, 0) = root;
    FL_UNROLL_FOR (int j = 1; j < m; j++) {
        *at(top, m, 0, j) = u[j] = vec_mul(*at(top, m, 0, j), scale);
        *at(top, m, j, 0) = vec_zero();
        FL_UNROLL_FOR (int i = 1; i <= j; i++)
            *at(top, m, i, j) = vec_negmuladd(u[i], u[j], *at(top, m, i, j));
    }
    return mask_not(vec_lt(vec_zero(), square));
}

FL_NOINLINE void factor_cholesky(const round_of_groups *round)
{
    const round_of_groups r = *round;
    FL_UNROLL_FOR (int m = MOST; m > 0; m--)
        if (m <= r.n) {
            fetch_slice(r.ahead, m, false);
            FOR_GROUPS (top, r, m) {
                report_pivot(round, top, m, cholesky_step(top, m));
                fetch_slice(r.ahead, m, true);
            }
        }
}

/* Substitution. */

/* With `is_identity`, X is as yet a lower triangle. */
FL_INLINE void substitute(const round_of_groups *round, triangle t, bool comparison, int columns,
                          bool is_identity)
{
    const round_of_groups r = *round;
    FL_UNROLL_FOR (int step = 0; step < MOST; step++) {
        const int m = is_lower(t) ? MOST - step : 1 + step;
        if (m > r.n || (m == 1 && has_swaps(t)))
            continue;
        if (!comparison)
            fetch_slice(r.ahead, m, false);
        FOR_GROUPS (top, r, m) {
            const vec pivots = pivots_of(top, m, t);
            for (ptrdiff_t j = 0; j < (is_identity ? r.n - m + 1 : columns); j++)
                step_column(top, m, pivots, t, comparison, j);
            if (!comparison)
                fetch_slice(r.ahead, m, true);
        }
    }
}

FL_NOINLINE void solve_with(const round_of_groups *r, triangle t, int columns, bool is_identity)
{
    switch (t) {
    case WITH_L: break; /* factor_lu has */
    case WITH_U: substitute(r, WITH_U, false, columns, false); break;
    case WITH_L_TRANSPOSED: substitute(r, WITH_L_TRANSPOSED, false, columns, false); break;
    case WITH_U_TRANSPOSED: substitute(r, WITH_U_TRANSPOSED, false, columns, is_identity); break;
    }
}

FL_NOINLINE void bound_with(const round_of_groups *r, triangle t)
{
    FL_UNROLL_FOR (int constant = WITH_L; constant <= WITH_U_TRANSPOSED; constant++)
        if (t == (triangle)constant)
            substitute(r, (triangle)constant, true, 1, false);
}

typedef enum { BY_LU, BY_CHOLESKY, GIVEN_CHOLESKY, GIVEN_TRIANGLE } method;

/* The triangles to solve with, in turn. */
typedef struct {
    int count;
    triangle triangles[2];
} product;

FL_INLINE product factors_of(method by, bool transpose)
{
    if (by == GIVEN_TRIANGLE)
        return (product){1, {transpose ? WITH_U_TRANSPOSED : WITH_U}};
    if (by != BY_LU)
        return (product){2, {WITH_U_TRANSPOSED, WITH_U}};
    return transpose ? (product){2, {WITH_U_TRANSPOSED, WITH_L_TRANSPOSED}}
                     : (product){2, {WITH_L, WITH_U}};
}

FL_INLINE void solve(const round_of_groups *r, product p, int columns, bool is_identity)
{
    for (int k = 0; k < p.count; k++)
        solve_with(r, p.triangles[k], columns, is_identity && k == 0);
}

/* The transpose of `scale` times the inverse, for the reasons given in lu.c. */
FL_NOINLINE void invert(const round_of_groups *r, method by, vec scale)
{
    const int n = r->n;
    FOR_GROUPS (top, *r, n)
        for (int i = 0; i < n; i++) {
            FL_UNROLL_FOR (int j = 0; j < MOST; j++)
                if (j < MOST / 2 || n > MOST / 2)
                    *x_at(top, i, j) = vec_zero();
            *x_at(top, i, i) = scale;
        }
    solve(r, factors_of(by, true), n, true);
}

/* Condition numbers, as in condition.c: a bound, and for what that does not clear, the inverse. */

/* The 1-norm of `unit` times a matrix, or infinity if that is not finite. */
FL_NOINLINE vec one_norm(const real *data, ptrdiff_t rows, ptrdiff_t cols, bool transposed,
                         vec unit)
{
    const ptrdiff_t down = transposed ? VEC_LANES : ROW_STEP;
    vec norm = vec_zero(), all = vec_zero();
    for (; cols > 0; cols--, data += ROW_STEP + VEC_LANES - down) {
        vec total = vec_zero();
        FL_UNROLL_FOR (int i = 0; i < MOST; i++)
            if (i < rows)
                total = vec_muladd(vec_abs(vec_load(data + i * down)), unit, total);
        norm = vec_max(norm, total), all = vec_add(all, total);
    }
    return vec_select(vec_isnan(all), vec_splat((real)INFINITY), norm);
}

/* The 1-norm of the system's inverse, when X is the transpose of that of A. */
FL_INLINE vec norm_of_inverse(const round_of_groups *r, row *top)
{
    return one_norm((real *)x_at(top, 0, 0), r->n, r->n, !r->w->transpose, vec_splat(1));
}

/* Leaves bounds on the sums of the sizes in each column of the system's inverse. */
FL_INLINE void bound_inverse(const round_of_groups *r, method by)
{
    for (row *each = r->start; each < r->stop; each++)
        each->bound = vec_splat(1);
    const product p = factors_of(by, !r->w->transpose);
    for (int k = 0; k < p.count; k++)
        bound_with(r, p.triangles[k]);
}

/* The 1-norm of `unit` times the system's matrix, which is loaded again. */
FL_INLINE vec norm_of_a(round_of_groups r, const operand *a, method by, vec unit)
{
    row top[MOST];
    vec sums;
    const int n = r.n;
    r.start = top, r.stop = top + n;
    load(&r, a, &sums);
    for (int i = 0; by != BY_LU && i < n; i++) {
        for (int j = 0; j < i; j++)
            *at(top, n, i, j) = by == BY_CHOLESKY ? *at(top, n, j, i) : vec_zero();
        if (r.w->unit_diagonal)
            *at(top, n, i, i) = vec_splat(1);
    }
    return one_norm((real *)at(top, n, 0, 0), n, n, r.w->transpose, unit);
}

/* For a round of one group, whose X it overwrites unless `stretch`, the inverse's norm, is finite.
 */
FL_NOINLINE void check_group(round_of_groups r, const operand *a, method by, mask flagged, vec sums,
                             vec stretch)
{
    /* The unit keeps the norm of a huge matrix finite, and the scale that of a tiny one's inverse.
     */
    const vec one = vec_splat(1), unit = vec_select(is_finite(sums), one, vec_splat(1.f / 16));
    const vec norm = norm_of_a(r, a, by, unit);
    const mask is_known = is_finite(stretch);
    const vec scale = vec_select(is_known, one, vec_min(norm, one));
    if (mask_any(mask_and(flagged, mask_not(is_known)))) {
        row copy[MOST];
        round_of_groups other = r;
        if (r.w->inverts) {
            other.start = memcpy(copy, r.start, (size_t)r.n * sizeof(row));
            other.stop = copy + r.n;
        }
        invert(&other, by, scale);
        stretch = vec_select(is_known, stretch, norm_of_inverse(&other, other.start));
    }
    const vec rcond = vec_div(unit, vec_mul(vec_div(norm, scale), stretch));
    flagged = mask_and(flagged, mask_and(is_finite(norm), vec_lt(rcond, vec_splat(REAL_EPSILON))));
    if (!mask_any(flagged))
        return;
    set_info(&r, r.start, flagged, FL_ILL_CONDITIONED);
    real lanes[VEC_LANES];
    vec_store(lanes, rcond);
    for (int lane = 0; lane < VEC_LANES; lane++)
        r.w->rcond[r.first + lane] = lanes[lane];
}

/* A solution must have been stored, and an inverse, which may replace A, must not. */
FL_INLINE void check_condition(const round_of_groups *r, const operand *a, method by,
                               const vec sums[])
{
    fl_unrolled_work *w = r->w;
    const int n = r->n;
    const vec limit = vec_splat(1 / REAL_EPSILON);
    if (!w->inverts)
        bound_inverse(r, by);
    int first = r->first;
    FOR_GROUPS (top, *r, n) {
        const vec stretch = w->inverts ? norm_of_inverse(r, top) : vec_splat((real)INFINITY);
        mask cleared = vec_lt(vec_mul(*sums, w->inverts ? stretch : top->bound), limit);
        for (int i = 1; i < n && !w->inverts; i++)
            cleared = mask_and(cleared, vec_lt(vec_mul(*sums, top[i].bound), limit));
        if (!mask_all(cleared)) {
            const mask is_sound = vec_eq(vec_load_int32(w->info + first), vec_zero());
            const mask flagged = mask_and(mask_not(cleared), is_sound);
            if (mask_any(flagged))
                check_group(
                    (round_of_groups){w, n, first, top, top + n, &(prefetcher){{NULL}, {0}}}, a, by,
                    flagged, *sums, stretch);
        }
        first += VEC_LANES, sums++;
    }
}

/* The kernels. */

typedef struct {
    row rows[ROUND_ROWS];
    vec sums[ROUND_ROWS / 2]; /* of the sizes in each group's A */
    prefetcher ahead;
} room;

FL_INLINE round_of_groups no_round(fl_unrolled_work *w, room *in)
{
    in->ahead = (prefetcher){{NULL}, {0}};
    return (round_of_groups){w, w->order, 0, in->rows, in->rows, &in->ahead};
}

FL_INLINE bool has_triangle(round_of_groups r)
{
    FOR_GROUPS (top, r, r.n)
        if (mask_any(find_triangles(top, r.n, true)) || mask_any(find_triangles(top, r.n, false)))
            return true;
    return false;
}

FL_INLINE void load_b(const round_of_groups *r, const operand *b)
{
    vec sums[ROUND_ROWS / 2];
    if (!load(r, b, sums) && r->w->check_b)
        FOR_GROUPS (top, *r, r->n)
            r->w->b_not_finite |= mask_any(find_not_finite(packed_at(b, top), -MOST));
}

static void solve_block(fl_unrolled_work *w, method by)
{
    const int n = w->order, columns = w->columns;
    const product system = factors_of(by, w->inverts || w->transpose);
    operand a, b, x;
    describe(&a, &w->a, n, n, AS_A);
    describe(&x, &w->outputs[0], n, columns, w->inverts ? AS_TRANSPOSED_X : AS_X);
    if (!w->inverts)
        describe(&b, &w->b, n, columns, AS_X);

    const bool solves_on_the_way = system.triangles[0] == WITH_L;
    const int passes = (by <= BY_CHOLESKY) + system.count - solves_on_the_way;
    room in;
    for (round_of_groups r = no_round(w, &in); next_round(&r, passes, 1 + w->inverts);) {
        load_and_check(&r, &a, in.sums, by == BY_LU);
        if (w->stops_at_triangle && has_triangle(r)) {
            w->count = r.first;
            return;
        }
        if (!w->inverts)
            load_b(&r, &b);
        if (by == BY_LU)
            factor_lu(&r, solves_on_the_way ? columns : 0);
        if (by == BY_CHOLESKY)
            factor_cholesky(&r);
        else if (by == BY_LU || w->check_pivots)
            report_zero_pivots(&r);
        for (int m = 1; by == GIVEN_TRIANGLE && w->unit_diagonal && m <= n; m++)
            FOR_GROUPS (top, r, m)
                *at(top, m, 0, 0) = vec_splat(1);

        if (w->inverts) {
            invert(&r, by, vec_splat(1));
        } else {
            solve(&r, system, columns, false);
            store(&r, &x);
        }
        if (w->check_condition)
            check_condition(&r, &a, by, in.sums);
        if (w->inverts)
            store(&r, &x);
    }
}

void UNROLLED_KERNEL(solve_general)(fl_unrolled_work *w) { solve_block(w, BY_LU); }
void UNROLLED_KERNEL(solve_positive)(fl_unrolled_work *w) { solve_block(w, BY_CHOLESKY); }
void UNROLLED_KERNEL(cho_solve)(fl_unrolled_work *w) { solve_block(w, GIVEN_CHOLESKY); }
void UNROLLED_KERNEL(solve_triangular)(fl_unrolled_work *w) { solve_block(w, GIVEN_TRIANGLE); }

void UNROLLED_KERNEL(cholesky)(fl_unrolled_work *w)
{
    operand a, u;
    describe(&a, &w->a, w->order, w->order, AS_A);
    describe(&u, &w->outputs[0], w->order, w->order, AS_A);
    room in;
    for (round_of_groups r = no_round(w, &in); next_round(&r, 1, 2);) {
        load_and_check(&r, &a, in.sums, false);
        factor_cholesky(&r);
        store(&r, &u);
    }
}

/* LAPACK swaps the multipliers too. */
FL_INLINE void swap_multipliers(round_of_groups r)
{
    FL_UNROLL_FOR (int m = MOST - 1; m > 1; m--)
        if (m < r.n)
            FOR_GROUPS (top, r, m) {
                const vec pivots = top->pivot;
                for (int j = m - r.n; j < 0; j++) {
                    vec x[MOST];
                    FL_UNROLL_FOR (int i = 0; i < m; i++)
                        x[i] = *at(top, m, i, j);
                    swap_first(pivots, x, m);
                    FL_UNROLL_FOR (int i = 0; i < m; i++)
                        *at(top, m, i, j) = x[i];
                }
            }
}

FL_INLINE void store_pivots(round_of_groups r, const fl_block_operand *to)
{
    const ptrdiff_t stride = to->row_stride;
    char *const *data = to->data + r.first;
    FOR_GROUPS (top, r, r.n) {
        top[r.n - 1].pivot = vec_zero();
        for (int k = 0; k < r.n; k++) {
            int32_t rows[VEC_LANES];
            vec_store_int32(rows, vec_add(top[k].pivot, vec_splat((real)k)));
            for (int lane = 0; lane < VEC_LANES; lane++)
                *(int32_t *)(data[lane] + k * stride) = rows[lane];
        }
        data += VEC_LANES;
    }
}

void UNROLLED_KERNEL(lu_factor)(fl_unrolled_work *w)
{
    operand a, lu;
    describe(&a, &w->a, w->order, w->order, AS_A);
    describe(&lu, &w->outputs[0], w->order, w->order, AS_A);
    room in;
    for (round_of_groups r = no_round(w, &in); next_round(&r, 1, 2);) {
        load_and_check(&r, &a, in.sums, true);
        factor_lu(&r, 0);
        report_zero_pivots(&r);
        swap_multipliers(r);
        store(&r, &lu);
        store_pivots(r, &w->outputs[1]);
    }
}

/* Elimination would lose the digits of a lower triangle, but leaves a diagonal as it is. */
FL_INLINE void clear_lower_triangles(row *top, int n, vec sums)
{
    const mask lanes = mask_and(find_triangles(top, n, true), mask_not(vec_isnan(sums)));
    for (int i = 1; mask_any(lanes) && i < n; i++)
        for (int j = 0; j < i; j++)
            *at(top, n, i, j) = vec_keep(mask_not(lanes), *at(top, n, i, j));
}

static void find_determinants(fl_unrolled_work *w, bool logarithm)
{
    const int n = w->order;
    operand a;
    describe(&a, &w->a, n, n, AS_A);
    room in;
    for (round_of_groups r = no_round(w, &in); next_round(&r, 1, 1);) {
        load_and_check(&r, &a, in.sums, true);
        const vec *sum = in.sums;
        FOR_GROUPS (top, r, n)
            clear_lower_triangles(top, n, *sum++);
        factor_lu(&r, 0);

        int first = r.first;
        FOR_GROUPS (top, r, n) {
            vec sign = sign_of_swaps(top, n);
            write_determinants(
                &(pivot_runs){(real *)at(top, n, 0, 0), n, ROW_STEP + VEC_LANES, (real *)&sign},
                w->outputs[0].data + first, logarithm ? w->outputs[1].data + first : NULL,
                fl_is_single(w->outputs[0].element));
            first += VEC_LANES;
        }
    }
}

void UNROLLED_KERNEL(det)(fl_unrolled_work *w) { find_determinants(w, false); }
void UNROLLED_KERNEL(slogdet)(fl_unrolled_work *w) { find_determinants(w, true); }
