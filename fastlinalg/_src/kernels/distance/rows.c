/* Making rows ready: conversion to the working type, and each metric's transform. */
#include "kernels/distance/row_sum.h"

/* Columns that are converted at a time when they lie apart, so that the cache lines fetched for
 * one row are still there for the next. */
enum { STRIDED_COLUMNS = 64 };

#define DEFINE_CONVERT(name, type)                                                                 \
    FL_INLINE real convert_##name(const char *from)                                                \
    {                                                                                              \
        type value;                                                                                \
        memcpy(&value, from, sizeof value);                                                        \
        return name == FL_BOOL ? (real)(value != 0) : (real)value;                                 \
    }
#define CONVERT(name, type) element == name ? convert_##name(from):
#define SIZE_OF(name, type) element == name ? (ptrdiff_t)sizeof(type):

FL_ELEMENTS(DEFINE_CONVERT)
FL_INLINE real convert(fl_element element, const char *from) { return FL_ELEMENTS(CONVERT) 0; }
FL_INLINE ptrdiff_t size_of(fl_element element) { return FL_ELEMENTS(SIZE_OF) 0; }

/* Copies from adjacent rows to adjacent columns, a square of vectors at a time. */
static void transpose(fl_matrix from, ptrdiff_t rows, ptrdiff_t columns, fl_matrix to)
{
    for (ptrdiff_t start = 0; start < columns; start += STRIDED_COLUMNS)
        for (ptrdiff_t top = 0; top < rows; top += VEC_LANES)
            for (ptrdiff_t left = start; left < fl_min(start + STRIDED_COLUMNS, columns);
                 left += VEC_LANES) {
                /* The last squares overlap their neighbours instead of being cut short. */
                const ptrdiff_t i = fl_min(top, rows - VEC_LANES);
                const ptrdiff_t k = fl_min(left, columns - VEC_LANES);
                vec square[VEC_LANES];
    FL_UNROLL for (int lane = 0; lane < VEC_LANES; lane++)
                    square[lane] = vec_load((real *)fl_from(from, i, k + lane).data);
                vec_transpose(square);
                FL_UNROLL for (int lane = 0; lane < VEC_LANES; lane++)
                    vec_store((real *)fl_from(to, i + lane, k).data, square[lane]);
            }
}

FL_INLINE void load(fl_element element, fl_matrix from, ptrdiff_t rows, ptrdiff_t columns,
                    fl_matrix to)
{
    if (from.column_stride == size_of(element) && to.column_stride == sizeof(real)) {
        for (ptrdiff_t i = 0; i < rows; i++) {
            const char *restrict source = fl_row(&from, i);
            real *restrict target = fl_row(&to, i);
            for (ptrdiff_t k = 0; k < columns; k++)
                target[k] = convert(element, source + k * size_of(element));
        }
        return;
    }
    if (element == BY_TYPE(FL_FLOAT32, FL_FLOAT64) && fl_min(rows, columns) >= VEC_LANES &&
        from.row_stride == sizeof(real) && to.column_stride == sizeof(real) &&
        ((uintptr_t)from.data | (uintptr_t)from.column_stride) % sizeof(real) == 0) {
        transpose(from, rows, columns, to);
        return;
    }
    for (ptrdiff_t start = 0; start < columns; start += STRIDED_COLUMNS)
        for (ptrdiff_t i = 0; i < rows; i++)
            for (ptrdiff_t k = start; k < fl_min(start + STRIDED_COLUMNS, columns); k++) {
                const real value = convert(element, fl_from(from, i, k).data);
                memcpy(fl_from(to, i, k).data, &value, sizeof value);
            }
}

void KERNEL(load)(const fl_matrix *from, ptrdiff_t rows, ptrdiff_t columns, const fl_matrix *to)
{
#define LOAD(name, type)                                                                           \
    case name: load(name, *from, rows, columns, *to); break;
    switch (from->element) {
        FL_ELEMENTS(LOAD)
    }
}

void KERNEL(add_reals)(const void *from, ptrdiff_t count, void *to)
{
    for (ptrdiff_t k = 0; k < count; k++)
        ((real *)to)[k] += ((const real *)from)[k];
}

static void tame(const real *from, real *to, ptrdiff_t columns)
{
    scale_row(from, tamer_of(magnitudes_of(from, columns).largest), to, columns);
}

static void subtract_mean(const fl_metric *metric, real *row)
{
    const ptrdiff_t columns = metric->columns;
    const real *roots = metric->root_weights;
    const row_pair pair = {.x = row, .y = roots, .weights = roots, .width = columns};
    const real sum =
        roots ? sum_of((term_kind){FL_PRODUCT, true, true}, pair) : total_of(row, columns);
    const vec mean = vec_splat(sum / (real)metric->total);
    for (ptrdiff_t k = 0; k < columns; k += VEC_LANES)
        vec_store_upto(row + k, vec_sub(vec_load_upto(row + k, columns - k), mean), columns - k);
}

static void to_unit(const fl_metric *metric, const real *from, real *to)
{
    const ptrdiff_t columns = metric->columns;
    const real *roots = metric->root_weights;
    if (roots || metric->transform == FL_TO_CENTRED_UNIT) {
        tame(from, to, columns);
        from = to;
    }
    if (metric->transform == FL_TO_CENTRED_UNIT) {
        subtract_mean(metric, to);
        subtract_mean(metric, to); /* the first mean's rounding, which a far-off row would feel */
    }
    if (roots)
        for (ptrdiff_t k = 0; k < columns; k++)
            to[k] *= roots[k];

    real square = dot(from, from, columns);
    if (!(square >= REAL_MIN / REAL_EPSILON && square <= REAL_MAX)) {
        tame(from, to, columns);
        from = to;
        square = dot(to, to, columns);
    }
    scale_row(from, (real)(1 / sqrt(square)), to, columns);
}

static void to_probability(const real *from, real *to, ptrdiff_t columns)
{
    mask negative = vec_isnan(vec_zero());
    for (ptrdiff_t k = 0; k < columns; k += VEC_LANES)
        negative = mask_or(negative, vec_lt(vec_load_upto(from + k, columns - k), vec_zero()));

    real sum = total_of(from, columns);
    if (!(sum >= REAL_MIN && sum <= 1 / REAL_MIN)) {
        tame(from, to, columns);
        from = to;
        sum = total_of(to, columns);
    }
    if (!isnan(sum) && (sum == 0 || mask_any(negative)))
        for (ptrdiff_t k = 0; k < columns; k++)
            to[k] = (real)INFINITY;
    else
        scale_row(from, 1 / sum, to, columns);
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

void KERNEL(transform)(const fl_metric *metric, const fl_matrix *from, ptrdiff_t rows,
                       const fl_matrix *to)
{
    for (ptrdiff_t i = 0; i < rows; i++) {
        if (metric->transform == FL_TO_BITS)
            to_bits(metric, fl_row(from, i), fl_row(to, i));
        else if (metric->transform == FL_TO_PROBABILITY)
            to_probability(fl_row(from, i), fl_row(to, i), metric->columns);
        else
            to_unit(metric, fl_row(from, i), fl_row(to, i));
    }
}
