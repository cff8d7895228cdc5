/* From sums to distances, and the test for which of them to flag. */
#include "kernels/distance/terms.h"
#include "simd/bytes.h"

FL_INLINE vec combined(fl_combine how, const vec sum[FL_MAX_SUMS], vec total, bool weighted)
{
    const vec differ = sum[0], twice = vec_add(differ, differ), zero = vec_zero();
    switch (how) {
    case FL_SUM:
    case FL_SCALED: return sum[0];
    case FL_FRACTION: return vec_div(sum[0], total);
    case FL_HALF: return vec_min(vec_mul(sum[0], vec_splat(0.5f)), vec_splat(2));
    case FL_RATIO: return vec_div(sum[0], sum[1]);
    case FL_DICE: return vec_div(differ, vec_add(differ, vec_add(sum[1], sum[1])));
    case FL_JACCARD:
        return vec_keep(vec_ne(differ, zero), vec_div(differ, vec_add(differ, sum[1])));
    case FL_ROGERS_TANIMOTO: return vec_div(twice, vec_add(total, differ));
    case FL_SOKAL_SNEATH: return vec_div(twice, vec_add(twice, sum[1]));
    default: break;
    }
    const vec one_only = vec_add(sum[0], sum[1]);
    const vec neither = weighted ? sum[3] : vec_sub(total, vec_add(one_only, sum[2]));
    if (how == FL_RUSSELL_RAO)
        return vec_div(vec_add(one_only, neither), vec_add(vec_add(one_only, neither), sum[2]));
    const vec against = vec_mul(sum[0], sum[1]);
    return vec_keep(vec_ne(against, zero),
                    vec_div(vec_add(against, against), vec_muladd(sum[2], neither, against)));
}

/* An fl_run and its metric, in a form that stays in registers. */
typedef struct {
    const real *sums, *y_sizes;
    ptrdiff_t plane;
    int planes;
    fl_combine combine;
    bool weighted, expanded;
    /* The result for a row with an infinite size is that too: always, or if its sum is. */
    bool always_infinite, infinite_sums;
    bool infinite_alone; /* or if the other row is finite */
    vec x_size, slack, floor, total, greatest, full;
} reader;

/* A constant `plain` promises FL_SUM, the case that has to be quick. */
FL_INLINE reader reader_of(const fl_metric *metric, const fl_run *run, bool plain)
{
    return (reader){
        .sums = run->sums,
        .y_sizes = run->y_sizes,
        .plane = run->plane,
        .planes = plain ? 1 : fl_term_sums(metric->term),
        .combine = plain ? FL_SUM : metric->combine,
        .weighted = metric->weights != NULL,
        .expanded = run->expanded,
        .always_infinite = !plain && metric->transform == FL_TO_PROBABILITY,
        .infinite_sums = run->scanned && fl_is_power(metric->term),
        .infinite_alone = run->scanned && metric->term == FL_LARGEST && !metric->weights,
        .x_size = vec_splat(run->x_size ? *(const real *)run->x_size : 0),
        .slack = vec_splat((real)run->slack),
        .floor = vec_splat((real)run->floor),
        .total = vec_splat((real)metric->total),
        .greatest = vec_splat((real)metric->greatest),
        .full = vec_splat((real)metric->full),
    };
}

/* Reads a vector of pairs' sums; returns the bound below which they are flagged. */
FL_INLINE vec read_sums(const reader *r, ptrdiff_t j, ptrdiff_t left, vec sum[FL_MAX_SUMS])
{
    FL_UNROLL_FOR (int s = 0; s < FL_MAX_SUMS; s++)
        sum[s] = s < r->planes ? vec_load_upto(r->sums + s * r->plane + j, left) : vec_zero();
    if (!r->y_sizes)
        return r->floor;
    const vec size = vec_add(r->x_size, vec_load_upto(r->y_sizes + j, left));
    if (r->expanded)
        sum[0] = vec_negmuladd(sum[0], vec_splat(2), size);
    return vec_muladd(size, r->slack, r->floor);
}

FL_INLINE mask between(vec low, vec a)
{
    return mask_and(vec_le(low, a), vec_le(a, vec_splat(REAL_MAX)));
}

FL_INLINE unsigned lanes_upto(ptrdiff_t left) { return (1u << fl_min(left, VEC_LANES)) - 1; }

typedef enum { NO_ROOT, SQUARE_ROOT, ANY_ROOT } root_kind;

FL_INLINE int finish_vector(const reader *r, root_kind root, split_exponent root_power, ptrdiff_t j,
                            ptrdiff_t left, real *out, int *flagged)
{
    vec sum[FL_MAX_SUMS];
    const vec low = read_sums(r, j, left, sum);
    mask trusted = between(low, vec_abs(sum[0]));
    if (r->combine == FL_RATIO)
        trusted = mask_and(trusted, between(low, sum[1]));

    if (r->combine == FL_FRACTION || r->combine == FL_ROGERS_TANIMOTO)
        sum[0] = vec_select(vec_lt(r->full, sum[0]), r->greatest, sum[0]);
    /* At a right angle the chord errs by the rounding of the rows' lengths; their product, which
     * `recompute` takes, does not. */
    if (r->combine == FL_HALF && !r->expanded) {
        const vec off = vec_abs(vec_sub(sum[0], vec_splat(2)));
        trusted = mask_and(trusted,
                           mask_or(vec_eq(off, vec_zero()), vec_lt(vec_splat(4 * SUM_ERROR), off)));
    }

    vec distance = combined(r->combine, sum, r->total, r->weighted);
    if (root == SQUARE_ROOT) {
        distance = vec_sqrt(distance);
    } else if (root == ANY_ROOT) {
        distance = vec_pow(distance, root_power);
        trusted = mask_and(
            trusted, mask_or(between(vec_splat(REAL_MIN), distance), vec_eq(sum[0], vec_zero())));
    }

    if (r->combine == FL_SCALED)
        distance = vec_mul(distance, r->total);

    int found = 0;
    if (~mask_bits(trusted) & lanes_upto(left)) {
        const vec infinity = vec_splat((real)INFINITY);
        mask open = vec_le(low, r->always_infinite ? vec_splat(REAL_MAX) : infinity);
        if (r->infinite_sums)
            open = mask_and(open, mask_or(vec_ne(low, infinity), vec_ne(sum[0], infinity)));
        if (r->infinite_alone)
            open = mask_and(open, mask_or(vec_ne(low, infinity),
                                          vec_eq(r->x_size, vec_load_upto(r->y_sizes + j, left))));
        distance = vec_select(open, distance, low);
        unsigned flags = mask_bits(open) & ~mask_bits(trusted) & lanes_upto(left);
        for (; flags; flags &= flags - 1)
            flagged[found++] = (int)j + lowest_bit(flags);
    }
    vec_store_upto(out + j, distance, left);
    return found;
}

FL_INLINE int finish(const fl_metric *metric, const fl_run *run, bool plain, root_kind root,
                     real *out, int *flagged)
{
    const reader r = reader_of(metric, run, plain);
    const split_exponent root_power = exponent_of(metric->root_power);
    const ptrdiff_t count = run->count;
    int found = 0;
    ptrdiff_t j = 0;
    for (; j + VEC_LANES <= count; j += VEC_LANES)
        found += finish_vector(&r, root, root_power, j, VEC_LANES, out, flagged + found);
    if (j < count)
        found += finish_vector(&r, root, root_power, j, count - j, out, flagged + found);
    return found;
}

int KERNEL(finish)(const fl_metric *metric, const fl_run *run, void *out, int *flagged)
{
    const root_kind root = metric->root == 1 ? NO_ROOT : metric->root == 2 ? SQUARE_ROOT : ANY_ROOT;
    if (metric->combine == FL_SUM && root == NO_ROOT)
        return finish(metric, run, true, NO_ROOT, out, flagged);
    if (metric->combine == FL_SUM && root == SQUARE_ROOT)
        return finish(metric, run, true, SQUARE_ROOT, out, flagged);
    return finish(metric, run, false, root, out, flagged);
}

FL_INLINE mask are_beyond(const reader *r, ptrdiff_t j, ptrdiff_t left, vec limit)
{
    vec sum[FL_MAX_SUMS];
    const vec error = read_sums(r, j, left, sum);
    const vec largest = r->combine == FL_RATIO ? vec_add(sum[0], sum[1]) : sum[0];
    sum[0] = vec_sub(sum[0], error);
    const vec least = combined(r->combine, sum, r->total, r->weighted);
    /* A sum that overflowed, or is NaN, proves nothing. */
    return mask_and(vec_lt(limit, least), vec_le(largest, vec_splat(REAL_MAX)));
}

FL_INLINE unsigned lanes_within(const reader *r, ptrdiff_t j, ptrdiff_t left, vec limit)
{
    return ~mask_bits(are_beyond(r, j, left, limit)) & lanes_upto(left);
}

/* Most pairs are beyond the limit, so they are passed over some vectors to a branch. */
enum { SKIPPED_VECS = 4, SKIPPED = SKIPPED_VECS * VEC_LANES };

/* Advances `*j` past these pairs, or else returns true with it at the first that is not beyond. */
FL_INLINE bool stops_among(const mask beyond[SKIPPED_VECS], ptrdiff_t *j)
{
    if (mask_all(mask_and(mask_and(beyond[0], beyond[1]), mask_and(beyond[2], beyond[3])))) {
        *j += SKIPPED;
        return false;
    }
    uint64_t bits = 0;
    FL_UNROLL_FOR (int v = 0; v < SKIPPED_VECS; v++)
        bits |= (uint64_t)mask_bits(beyond[v]) << v * VEC_LANES;
    *j += lowest_bit(~bits);
    return true;
}

/* Advances `*j`, and returns whether to a pair that may be within rather than to the last few. */
FL_INLINE bool skip_sums(const reader *r, ptrdiff_t *j, ptrdiff_t count, vec limit)
{
    while (*j + SKIPPED <= count) {
        mask beyond[SKIPPED_VECS];
        FL_UNROLL_FOR (int v = 0; v < SKIPPED_VECS; v++)
            beyond[v] = are_beyond(r, *j + v * VEC_LANES, VEC_LANES, limit);
        if (stops_among(beyond, j))
            return true;
    }
    return false;
}

/* The same for x.x + y.y - 2 x.y, with all that does not depend on y moved to the limit's side. */
FL_INLINE bool skip_products(const fl_run *run, ptrdiff_t *j, double limit)
{
    const real *sums = run->sums, *y_sizes = run->y_sizes;
    const double share = (1 - run->slack) / 2;
    const double most = share * *(const real *)run->x_size - (limit + run->floor) / 2;
    while (fabs(most) <= REAL_MAX && *j + SKIPPED <= run->count) {
        mask beyond[SKIPPED_VECS];
        FL_UNROLL_FOR (int v = 0; v < SKIPPED_VECS; v++) {
            const ptrdiff_t k = *j + v * VEC_LANES;
            const vec rest =
                vec_negmuladd(vec_load(y_sizes + k), vec_splat((real)share), vec_load(sums + k));
            beyond[v] =
                mask_and(vec_lt(rest, vec_splat((real)most)), vec_le(vec_splat(-REAL_MAX), rest));
        }
        if (stops_among(beyond, j))
            return true;
    }
    return false;
}

FL_INLINE ptrdiff_t next_within(const reader r, ptrdiff_t j, ptrdiff_t count, vec limit)
{
    unsigned lanes = 0;
    while (j + VEC_LANES <= count && !(lanes = lanes_within(&r, j, VEC_LANES, limit)))
        j += VEC_LANES;
    if (!lanes && (j == count || !(lanes = lanes_within(&r, j, count - j, limit))))
        return count;
    return j + lowest_bit(lanes);
}

ptrdiff_t KERNEL(next_within)(const fl_metric *metric, const fl_run *run, ptrdiff_t start,
                              double limit)
{
    const vec bound = vec_splat((real)limit);
    if (run->expanded && skip_products(run, &start, metric->combine == FL_HALF ? 2 * limit : limit))
        return start;
    if (start == run->count)
        return start;
    if (metric->combine != FL_SUM)
        return next_within(reader_of(metric, run, false), start, run->count, bound);
    const reader plain = reader_of(metric, run, true);
    if (!run->expanded && skip_sums(&plain, &start, run->count, bound))
        return start;
    return next_within(plain, start, run->count, bound);
}
