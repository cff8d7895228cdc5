/* Finding a structure that a whole stack shares. Most stacks fail every test in their first row. */
#include "drivers/linalg/linalg.h"

/* Rows that are compared with their columns together, which keeps those in cache. */
enum { BAND = 16 };

typedef struct {
    fl_type type;
    const fl_stack *a;
    ptrdiff_t bands;        /* per matrix */
    volatile bool *refuted; /* by the number of a structure's bit */
} job;

FL_INLINE int check_band(fl_type type, const fl_stack *stack, char *matrix, ptrdiff_t top,
                         int possible)
{
    const fl_view a = fl_view_of_memory(type, matrix, stack->row_stride, stack->col_stride);
    const ptrdiff_t end = fl_min(top + BAND, stack->rows);
    for (ptrdiff_t j = top; j < stack->cols && possible; j++) {
        bool above = false, below = false, far = false, differs = false;
        for (ptrdiff_t i = top; i < fl_min(end, j); i++) {
            const fl_scalar upper = fl_get(a, i, j), lower = fl_get(a, j, i);
            const bool in_upper = !fl_is_zero(upper), in_lower = !fl_is_zero(lower);
            above |= in_upper;
            below |= in_lower;
            far |= (in_upper | in_lower) & (i < j - 1);
            differs |= (upper.re != lower.re) | (upper.im != -lower.im);
        }
        if (j < end)
            differs |= fl_get(a, j, j).im != 0;
        possible &=
            ~(below * FL_UPPER | above * FL_LOWER | far * FL_TRIDIAGONAL | differs * FL_HERMITIAN);
    }
    return possible;
}

static int still_possible(const volatile bool refuted[])
{
    int possible = 0;
    for (int bit = 0; bit < 4; bit++)
        possible |= !refuted[bit] << bit;
    return possible;
}

static void check_bands(const void *untyped, ptrdiff_t begin, ptrdiff_t end, fl_worker *worker)
{
    (void)worker;
    const job *j = untyped;
    int possible = still_possible(j->refuted);
    for (ptrdiff_t band = begin; band < end && possible; band++)
    FL_UNROLL for (int type = 0; type < FL_TYPE_COUNT; type++)
            if ((fl_type)type == j->type)
                possible = check_band((fl_type)type, j->a, fl_matrix(j->a, band / j->bands),
                                      band % j->bands * BAND, possible);
    for (int bit = 0; bit < 4; bit++)
        if (!(possible >> bit & 1))
            j->refuted[bit] = true;
}

fl_status fl_find_structure(fl_context *context, fl_type type, const fl_stack *a, int *structure)
{
    volatile bool refuted[4] = {false};
    const job j = {type, a, fl_ceil_div(a->rows, BAND), refuted};
    const fl_loop loop = {check_bands, &j, a->count * j.bands, 2.0 * BAND * (double)a->cols, 0};
    /* One band settles most stacks, without waking any thread. */
    check_bands(&j, 0, fl_min(loop.items, 1), NULL);
    const fl_status status = still_possible(refuted) ? fl_parallel_for(context, &loop) : FL_OK;
    *structure = still_possible(refuted);
    return status;
}
