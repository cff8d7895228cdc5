/* Finding a structure that a whole stack shares, and making matrices Hermitian. */
#include "drivers/linalg/linalg.h"

/* Rows that meet their columns together, which keeps those in cache. */
enum { BAND = 16, STRUCTURES = 5 };

typedef struct {
    fl_type type;
    const fl_stack *a;
    ptrdiff_t bands;        /* per matrix */
    volatile bool *refuted; /* by the number of a structure's bit */
} job;

/* Whether columns [first, end) of a row hold anything but 0 and -0. */
FL_INLINE bool any_nonzero(fl_type type, const char *row, ptrdiff_t first, ptrdiff_t end,
                           ptrdiff_t stride)
{
    const ptrdiff_t size = fl_real_size(type), parts = fl_parts(type);
    const bool adjacent = stride == size * parts;
    const ptrdiff_t runs = adjacent ? 1 : end - first, reals = parts * (adjacent ? end - first : 1);
    uint32_t narrow = 0;
    uint64_t wide = 0;
    for (ptrdiff_t run = first; run < first + runs; run++)
        for (ptrdiff_t i = 0; i < reals; i++) {
            uint32_t narrow_bits = 0;
            uint64_t wide_bits = 0;
            memcpy(size == 4 ? (void *)&narrow_bits : (void *)&wide_bits,
                   row + run * stride + i * size, (size_t)size);
            narrow |= narrow_bits;
            wide |= wide_bits;
        }
    return narrow << 1 || wide << 1;
}

/* Returns which of the `possible` patterns of zeros row i fits. */
FL_INLINE int check_zeros(fl_type type, const fl_stack *a, const char *row, ptrdiff_t i,
                          int possible)
{
    const ptrdiff_t n = a->cols, stride = a->col_stride;
    const int zero_below = FL_UPPER | FL_DIAGONAL, zero_above = FL_LOWER | FL_DIAGONAL;
    if (i > 0 && any_nonzero(type, row, i - 1, i, stride))
        possible &= ~zero_below;
    if (i + 1 < n && any_nonzero(type, row, i + 1, i + 2, stride))
        possible &= ~zero_above;
    if (possible & (zero_below | FL_TRIDIAGONAL) && any_nonzero(type, row, 0, i - 1, stride))
        possible &= ~(zero_below | FL_TRIDIAGONAL);
    if (possible & (zero_above | FL_TRIDIAGONAL) && any_nonzero(type, row, i + 2, n, stride))
        possible &= ~(zero_above | FL_TRIDIAGONAL);
    return possible;
}

FL_INLINE bool is_hermitian(fl_scalars a, ptrdiff_t top, ptrdiff_t end, ptrdiff_t n)
{
    bool differs = false;
    for (ptrdiff_t j = top; j < n && !differs; j++)
        for (ptrdiff_t i = top; i < fl_min(end, j + 1); i++) {
            const fl_scalar upper = fl_get(a, i, j), lower = fl_get(a, j, i);
            differs |= (upper.re != lower.re) | (upper.im != -lower.im);
        }
    return !differs;
}

FL_INLINE int check_band(fl_type type, const job *j, ptrdiff_t band, int possible)
{
    const fl_stack *a = j->a;
    char *matrix = fl_matrix_at(a, band / j->bands);
    const ptrdiff_t top = band % j->bands * BAND, end = fl_min(top + BAND, a->rows);
    for (ptrdiff_t i = top; i < end && possible & ~FL_HERMITIAN; i++)
        possible = check_zeros(type, a, matrix + i * a->row_stride, i, possible);
    const fl_scalars view = fl_scalars_in_memory(type, matrix, a->row_stride, a->col_stride);
    if (possible & FL_HERMITIAN && !is_hermitian(view, top, end, a->cols))
        possible &= ~FL_HERMITIAN;
    return possible;
}

static int still_possible(const volatile bool refuted[])
{
    int possible = 0;
    for (int bit = 0; bit < STRUCTURES; bit++)
        possible |= !refuted[bit] << bit;
    return possible;
}

static void refute_all_but(volatile bool refuted[], int possible)
{
    for (int bit = 0; bit < STRUCTURES; bit++)
        if (!(possible >> bit & 1))
            refuted[bit] = true;
}

static void check_bands(const void *untyped, ptrdiff_t begin, ptrdiff_t end, fl_worker *worker)
{
    (void)worker;
    const job *j = untyped;
    int possible = still_possible(j->refuted);
    for (ptrdiff_t band = begin; band < end && possible; band++)
        FL_UNROLL_FOR (int type = 0; type < FL_TYPE_COUNT; type++)
            if ((fl_type)type == j->type)
                possible = check_band((fl_type)type, j, band, possible);
    refute_all_but(j->refuted, possible);
}

static fl_loop loop_over_bands(fl_task *task, const job *j)
{
    return (fl_loop){task, j, j->a->count * j->bands, BAND * (10 + (double)j->a->cols), 0};
}

fl_status fl_find_structure(fl_context *context, fl_type type, const fl_stack *a, int *structure)
{
    volatile bool refuted[STRUCTURES] = {false};
    refute_all_but(refuted, *structure);
    const job j = {type, a, fl_ceil_div(a->rows, BAND), refuted};
    const fl_loop loop = loop_over_bands(check_bands, &j);
    /* One band settles most stacks, without waking any thread. */
    check_bands(&j, 0, fl_min(loop.items, 1), NULL);
    const fl_status status = still_possible(refuted) ? fl_parallel_for(context, &loop) : FL_OK;
    *structure = still_possible(refuted);
    return status;
}

/* Writes the rows of a band up to the diagonal. */
FL_INLINE void mirror_band(fl_type type, const job *j, ptrdiff_t band)
{
    const fl_scalars a = fl_scalars_in_memory(type, fl_matrix_at(j->a, band / j->bands),
                                              j->a->row_stride, j->a->col_stride);
    const ptrdiff_t top = band % j->bands * BAND, end = fl_min(top + BAND, j->a->rows);
    for (ptrdiff_t left = 0; left < end; left += BAND)
        for (ptrdiff_t row = top; row < end; row++)
            for (ptrdiff_t col = left; col < fl_min(left + BAND, row + 1); col++) {
                const fl_scalar upper = fl_get(a, col, row);
                fl_set(a, row, col, (fl_scalar){upper.re, col == row ? 0 : -upper.im});
            }
}

static void mirror_bands(const void *untyped, ptrdiff_t begin, ptrdiff_t end, fl_worker *worker)
{
    (void)worker;
    const job *j = untyped;
    for (ptrdiff_t band = begin; band < end; band++)
        FL_UNROLL_FOR (int type = 0; type < FL_TYPE_COUNT; type++)
            if ((fl_type)type == j->type)
                mirror_band((fl_type)type, j, band);
}

fl_status fl_mirror_upper(fl_context *context, fl_type type, const fl_stack *a)
{
    const job j = {type, a, fl_ceil_div(a->rows, BAND), NULL};
    const fl_loop loop = loop_over_bands(mirror_bands, &j);
    return fl_parallel_for(context, &loop);
}
