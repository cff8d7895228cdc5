/* Each metric's transform of its rows. A row's result does not depend on the others, but their
 * sums are taken together, which short rows need to fill vectors. */
#include "kernels/distance/pairs.h"
#include "simd/bytes.h"

typedef struct {
    fl_matrix from, to; /* each step reads the first, and leaves both at the rows it wrote */
    ptrdiff_t count, columns;
    real sums[FL_STREAM_PAIRS];
} row_set;

static void sum_products(row_set *rows, fl_matrix others, const real *weights)
{
    const fl_metric products = {.weights = weights, .width = rows->columns};
    KERNEL(sum_pairs)(&products, FL_PRODUCT, &rows->from, &others, rows->count, rows->sums, 0);
}

static void sum_squares(row_set *rows) { sum_products(rows, rows->from, NULL); }

static void sum_entries(row_set *rows)
{
    const row_pair pair = {.width = rows->columns, .alone = true};
    sum_pairs(kind_of(FL_PRODUCT, false, true),
              (pairs){.x = rows->from, .count = rows->count, .pair = pair, .sums = rows->sums});
}

/* Takes the rows' sums, after scaling any row whose sum is outside [least, most] to near 1. */
static void sum_in_range(row_set *rows, void (*sum)(row_set *), real least, real most)
{
    sum(rows);
    bool rescaled = false;
    for (ptrdiff_t i = 0; i < rows->count; i++) {
        if (rows->sums[i] >= least && rows->sums[i] <= most)
            continue;
        const real prescale =
            normalizing_scale(magnitudes_of(fl_row(&rows->from, i), rows->columns).largest);
        if (prescale == 1)
            continue;
        if (rows->from.data != rows->to.data)
            convert_reals(&rows->from, rows->count, rows->columns, &rows->to);
        rows->from = rows->to;
        scale_row(fl_row(&rows->to, i), prescale, fl_row(&rows->to, i), rows->columns);
        rescaled = true;
    }
    if (rescaled)
        sum(rows);
}

typedef enum { SUBTRACT_SUM, MULTIPLY_BY_SUM, MULTIPLY_BY_WEIGHTS } operation;

FL_INLINE void apply(row_set *rows, operation what, const real *weights)
{
    const fl_matrix from = rows->from, to = rows->to;
    const ptrdiff_t columns = rows->columns;
    for (ptrdiff_t i = 0; i < rows->count; i++) {
        const real *source = fl_row(&from, i);
        real *target = fl_row(&to, i);
        /* In place, a masked store would hold up the next short row's load. */
        if (columns <= SHORT_ROW) {
            for (int k = 0; k < SHORT_ROW && k < columns; k++) {
                const real by = what == MULTIPLY_BY_WEIGHTS ? weights[k] : rows->sums[i];
                target[k] = what == SUBTRACT_SUM ? source[k] - by : source[k] * by;
            }
            continue;
        }
        /* For the same reason, the last vector overlaps the one before it if it can. */
        const ptrdiff_t last = fl_max(0, columns - VEC_LANES);
        const vec sum = vec_splat(rows->sums[i]), tail = vec_load_upto(source + last, columns);
        for (ptrdiff_t next = 0; next < columns; next += VEC_LANES) {
            const ptrdiff_t k = fl_min(next, last);
            const vec a = k == last ? tail : vec_load(source + k);
            const vec by = what == MULTIPLY_BY_WEIGHTS ? vec_load_upto(weights + k, columns) : sum;
            vec_store_upto(target + k, what == SUBTRACT_SUM ? vec_sub(a, by) : vec_mul(a, by),
                           columns);
        }
    }
    rows->from = to;
}

static void subtract_means(const fl_metric *metric, row_set *rows)
{
    const real *roots = metric->root_weights;
    if (roots)
        sum_products(rows, real_matrix(roots, 0, sizeof(real)), roots);
    else
        sum_entries(rows);
    for (ptrdiff_t i = 0; i < rows->count; i++)
        rows->sums[i] /= (real)metric->total;
    apply(rows, SUBTRACT_SUM, NULL);
}

static void to_unit(const fl_metric *metric, row_set *rows)
{
    const real least = REAL_MIN / REAL_EPSILON;
    if (metric->root_weights || metric->transform == FL_TO_CENTRED_UNIT)
        sum_in_range(rows, sum_squares, least, REAL_MAX);
    if (metric->transform == FL_TO_CENTRED_UNIT) {
        subtract_means(metric, rows);
        subtract_means(metric, rows); /* the first mean's rounding, which a far-off row feels */
    }
    if (metric->root_weights)
        apply(rows, MULTIPLY_BY_WEIGHTS, metric->root_weights);
    sum_in_range(rows, sum_squares, least, REAL_MAX);
    for (ptrdiff_t i = 0; i < rows->count; i++)
        rows->sums[i] = 1 / BY_TYPE(sqrtf, sqrt)(rows->sums[i]);
    apply(rows, MULTIPLY_BY_SUM, NULL);
}

static bool has_negative(const real *row, ptrdiff_t columns)
{
    mask negative = vec_isnan(vec_zero());
    for (ptrdiff_t k = 0; k < columns; k += VEC_LANES)
        negative = mask_or(negative, vec_lt(vec_load_upto(row + k, columns - k), vec_zero()));
    return mask_any(negative);
}

static void to_probability(row_set *rows)
{
    bool invalid[FL_STREAM_PAIRS];
    for (ptrdiff_t i = 0; i < rows->count; i++)
        invalid[i] = has_negative(fl_row(&rows->from, i), rows->columns);
    sum_in_range(rows, sum_entries, REAL_MIN, 1 / REAL_MIN);
    for (ptrdiff_t i = 0; i < rows->count; i++) {
        invalid[i] = !isnan(rows->sums[i]) && (invalid[i] || rows->sums[i] == 0);
        rows->sums[i] = 1 / rows->sums[i];
    }
    apply(rows, MULTIPLY_BY_SUM, NULL);
    for (ptrdiff_t i = 0; i < rows->count; i++)
        for (ptrdiff_t k = 0; invalid[i] && k < rows->columns; k++)
            ((real *)fl_row(&rows->to, i))[k] = (real)INFINITY;
}

static void to_bits(const fl_metric *metric, const real *from, real *to)
{
    const ptrdiff_t columns = metric->columns;
    if (metric->weights) {
        for (ptrdiff_t k = 0; k < columns; k += VEC_LANES) {
            const mask set = vec_ne(vec_load_upto(from + k, columns - k), vec_zero());
            vec_store_upto(to + k, vec_keep(set, vec_splat_bits(~(real_bits)0)), columns - k);
        }
        return;
    }
    for (ptrdiff_t start = 0; start < columns; start += FL_REAL_BITS) {
        real_bits word = 0;
        for (ptrdiff_t k = start; k < fl_min(start + FL_REAL_BITS, columns); k += VEC_LANES) {
            const mask set = vec_ne(vec_load_upto(from + k, columns - k), vec_zero());
            word |= (real_bits)mask_bits(set) << (k - start);
        }
        memcpy(to++, &word, sizeof word);
    }
}

static void bytes_to_bits(const char *from, ptrdiff_t columns, char *to)
{
    for (ptrdiff_t start = 0; start < columns; start += 64) {
        const ptrdiff_t left = columns - start;
        /* The last bytes overlap those before them, if there are any. */
        const ptrdiff_t overlap = left < 64 && start > 0 ? 64 - left : 0;
        const char *bytes = from + start - overlap;
        char padded[64];
        if (columns < 64)
            bytes = memcpy(memset(padded, 0, sizeof padded), from, (size_t)columns);
        uint64_t zeros = 0;
        FL_UNROLL_FOR (int k = 0; k < 64; k += CHUNK_BYTES)
            zeros |= (uint64_t)chunk_zero_bits(chunk_load(bytes + k), 1) << k;
        for (int k = 0; k < 64 && k < left; k += FL_REAL_BITS) {
            const real_bits word = (real_bits)(~zeros >> overlap >> k);
            memcpy(to + (start + k) / 8, &word, sizeof word);
        }
    }
}

/* A word at a time, since rows are often shorter than a call of memcpy is worth. */
FL_INLINE void copy_packed_bits(const char *from, ptrdiff_t step, ptrdiff_t columns, char *to)
{
    enum { WORD = sizeof(real) };
    ptrdiff_t k = 0;
    for (; k + WORD <= columns; k += WORD)
        if (step == 1)
            memcpy(to + k, from + k, WORD);
        else
            FL_UNROLL_FOR (int b = 0; b < WORD; b++)
                to[k + b] = from[(k + b) * step];
    real_bits last = 0;
    FL_UNROLL_FOR (int b = 0; b < WORD - 1; b++)
        if (k + b < columns)
            last |= (real_bits)(uint8_t)from[(k + b) * step] << 8 * b;
    if (k < columns)
        memcpy(to + k, &last, WORD);
}

/* Long division in base 2. Each step subtracts a multiple of the length that is within a factor of
 * two of the coordinate, which is exact (Sterbenz). An infinite coordinate becomes NaN. */
FL_INLINE vec wrapped(vec a, vec length)
{
    const vec exponent_bits = vec_splat((real)INFINITY), boundary = boundary_of(length);
    const vec fraction = vec_or(vec_xor(length, vec_and(length, exponent_bits)), vec_splat(1));
    for (mask outside;
         mask_any(outside = vec_lt(boundary, vec_mul(vec_abs(a), vec_splat(0.25f))));) {
        const vec multiple = vec_mul(fraction, vec_and(a, exponent_bits));
        a = vec_sub(a, vec_keep(outside, vec_or(multiple, vec_sign_bit(a))));
    }
    for (int step = 0; step < 2; step++) {
        const vec twice = vec_add(a, a);
        a = vec_sub(a, vec_keep(vec_lt(length, twice), length));
        a = vec_add(a, vec_keep(vec_le(twice, vec_neg(length)), length));
    }
    return a;
}

static void wrap(const real *box, const real *from, ptrdiff_t columns, real *to)
{
    for (ptrdiff_t k = 0, left = columns; left > 0; k += VEC_LANES, left -= VEC_LANES)
        vec_store_upto(to + k, wrapped(vec_load_upto(from + k, left), vec_load_upto(box + k, left)),
                       left);
}

void KERNEL(transform)(const fl_metric *metric, const fl_matrix *from, ptrdiff_t count,
                       const fl_matrix *to)
{
    row_set rows;
    rows.from = real_matrix(from->data, from->row_stride, sizeof(real));
    rows.to = real_matrix(to->data, to->row_stride, sizeof(real));
    rows.count = count;
    rows.columns = metric->columns;
    if (metric->transform == FL_WRAPPED)
        for (ptrdiff_t i = 0; i < count; i++)
            wrap(metric->box, fl_row(from, i), metric->columns, fl_row(to, i));
    else if (metric->transform == FL_PACKED_BITS)
        for (ptrdiff_t i = 0; i < count; i++)
            copy_packed_bits(fl_row(from, i), from->column_stride, rows.columns, fl_row(to, i));
    else if (fl_packs_bytes(metric, from))
        for (ptrdiff_t i = 0; i < count; i++)
            bytes_to_bits(fl_row(from, i), metric->columns, fl_row(to, i));
    else if (metric->transform == FL_TO_BITS)
        for (ptrdiff_t i = 0; i < count; i++)
            to_bits(metric, fl_row(from, i), fl_row(to, i));
    else if (metric->transform == FL_TO_PROBABILITY)
        to_probability(&rows);
    else
        to_unit(metric, &rows);
}
