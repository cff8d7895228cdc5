/* Applying successive row swaps, and turning them into permutations. */
#include "drivers/linalg/linalg.h"

/* The columns of a large matrix are shared out in slabs that are this wide. */
enum { SLAB_BYTES = 4 << 10, STRIDED_SLAB_COLUMNS = 32, IDENTITY_PIECE_BYTES = 64 << 10 };

typedef struct {
    const fl_swaps *swaps;
    const fl_stack *from, *to;
    const void *one;
    ptrdiff_t piece_length, pieces; /* columns of a slab or rows of the identity; per matrix */
} job;

/* Swap number `step` in the order of application exchanges rows *k and the result. */
FL_INLINE ptrdiff_t read_swap(const fl_swaps *swaps, const char *pivots, ptrdiff_t step,
                              ptrdiff_t *k)
{
    const fl_stack *stack = swaps->pivots;
    *k = swaps->inverse ? stack->rows - 1 - step : step;
    const char *at = pivots + *k * stack->row_stride;
    return (stack->item_size == 4 ? *(const int32_t *)at : (ptrdiff_t)*(const int64_t *)at) -
           swaps->base;
}

/* Sets order[i] to the row that ends up in row i, unless it holds that for these pivots. */
FL_INLINE void find_order(const job *j, ptrdiff_t matrix, const char **held,
                          ptrdiff_t *restrict order)
{
    const char *pivots = fl_matrix(j->swaps->pivots, matrix);
    if (pivots == *held)
        return;
    *held = pivots;
    for (ptrdiff_t i = 0; i < j->to->rows; i++)
        order[i] = i;
    for (ptrdiff_t step = 0, k; step < j->swaps->pivots->rows; step++) {
        const ptrdiff_t other = read_swap(j->swaps, pivots, step, &k), row = order[other];
        order[other] = order[k];
        order[k] = row;
    }
}

/* Steps through the pieces of successive matrices without dividing. */
typedef struct {
    ptrdiff_t matrix, piece;
} cursor;

FL_INLINE void advance(const job *j, cursor *c)
{
    if (++c->piece == j->pieces)
        *c = (cursor){c->matrix + 1, 0};
}

FL_INLINE void swap_bytes(char *first, char *second, ptrdiff_t size)
{
    char held[32];
    ptrdiff_t i = 0;
    FL_UNROLL for (size_t width = sizeof held; width > 0; width /= 2)
        for (; i + (ptrdiff_t)width <= size; i += (ptrdiff_t)width) {
            memcpy(held, first + i, width);
            memcpy(first + i, second + i, width);
            memcpy(second + i, held, width);
        }
}

/* Moves `count` columns of items of `size`; a slab of adjacent columns is one such column. */
FL_INLINE void move_columns(const job *j, ptrdiff_t matrix, ptrdiff_t first, ptrdiff_t count,
                            const ptrdiff_t *order, ptrdiff_t size)
{
    const ptrdiff_t rows = j->to->rows, to_stride = j->to->row_stride;
    for (ptrdiff_t col = first; col < first + count; col++) {
        char *to = fl_matrix(j->to, matrix) + col * j->to->col_stride;
        if (j->from) {
            const char *from = fl_matrix(j->from, matrix) + col * j->from->col_stride;
            const ptrdiff_t from_stride = j->from->row_stride;
            for (ptrdiff_t i = 0; i < rows; i++)
                memcpy(to + i * to_stride, from + order[i] * from_stride, (size_t)size);
            continue;
        }
        const char *pivots = fl_matrix(j->swaps->pivots, matrix);
        for (ptrdiff_t step = 0, k; step < j->swaps->pivots->rows; step++) {
            const ptrdiff_t other = read_swap(j->swaps, pivots, step, &k);
            if (other != k)
                swap_bytes(to + k * to_stride, to + other * to_stride, size);
        }
    }
}

static bool has_adjacent_columns(const job *j)
{
    const ptrdiff_t size = j->to->item_size;
    return j->to->col_stride == size && (!j->from || j->from->col_stride == size);
}

static void swap_slabs(const void *untyped, ptrdiff_t begin, ptrdiff_t end, fl_worker *worker)
{
    const job *j = untyped;
    const bool adjacent = has_adjacent_columns(j);
    const char *held = NULL;
    cursor c = {begin / j->pieces, begin % j->pieces};
    for (ptrdiff_t item = begin; item < end; item++, advance(j, &c)) {
        const ptrdiff_t first = c.piece * j->piece_length;
        const ptrdiff_t cols = fl_min(j->piece_length, j->to->cols - first);
        if (j->from)
            find_order(j, c.matrix, &held, worker->scratch);
#define MOVE(size) move_columns(j, c.matrix, first, adjacent ? 1 : cols, worker->scratch, size)
        FL_WITH_CONSTANT_SIZE(j->to->item_size * (adjacent ? cols : 1), MOVE)
#undef MOVE
    }
}

fl_status fl_swap_rows(fl_context *context, const fl_swaps *swaps, const fl_stack *from,
                       const fl_stack *to)
{
    if (to->cols == 0 || to->item_size == 0)
        return FL_OK;
    if (!from)
        context->interrupted = NULL;
    job j = {.swaps = swaps, .from = from, .to = to};
    const bool adjacent = has_adjacent_columns(&j);
    j.piece_length = fl_min(adjacent ? fl_ceil_div(SLAB_BYTES, to->item_size) : STRIDED_SLAB_COLUMNS, to->cols);
    j.pieces = fl_ceil_div(to->cols, j.piece_length);
    const double item_cycles = (double)to->item_size / 4 + (adjacent ? 0 : 1);
    const double cycles = 20 + (double)to->rows * (5 + (double)j.piece_length * item_cycles);
    return fl_parallel_for(context, &(fl_loop){swap_slabs, &j, to->count * j.pieces, cycles,
                                               from ? (size_t)to->rows * sizeof(ptrdiff_t) : 0});
}

static void write_indices(const void *untyped, ptrdiff_t begin, ptrdiff_t end, fl_worker *worker)
{
    const job *j = untyped;
    const ptrdiff_t n = j->to->rows;
    ptrdiff_t *order = worker->scratch;
    const char *held = NULL;
    for (ptrdiff_t matrix = begin; matrix < end; matrix++) {
        find_order(j, matrix, &held, order);
        void *to = fl_matrix(j->to, matrix);
        if (j->to->item_size == 4)
            for (ptrdiff_t i = 0; i < n; i++)
                ((int32_t *)to)[i] = (int32_t)order[i];
        else
            for (ptrdiff_t i = 0; i < n; i++)
                ((int64_t *)to)[i] = order[i];
    }
}

FL_INLINE void write_identities_of_size(const job *j, ptrdiff_t begin, ptrdiff_t end,
                                        ptrdiff_t *order, ptrdiff_t size)
{
    const ptrdiff_t n = j->to->rows, row_bytes = n * size;
    const char *held = NULL, *last = j->to->data + j->to->count * n * row_bytes;
    cursor c = {begin / j->pieces, begin % j->pieces};
    char *row = fl_matrix(j->to, c.matrix) + c.piece * j->piece_length * row_bytes, *zeroed = row;
    if (end < j->to->count * j->pieces)
        last = fl_matrix(j->to, end / j->pieces) + end % j->pieces * j->piece_length * row_bytes;

    for (ptrdiff_t item = begin; item < end; item++, advance(j, &c)) {
        const ptrdiff_t top = c.piece * j->piece_length, bottom = fl_min(top + j->piece_length, n);
        /* Zeros go ahead in long runs, however small the matrices are. */
        if (row + (bottom - top) * row_bytes > zeroed) {
            const ptrdiff_t bytes = fl_min(fl_max(SLAB_BYTES, (bottom - top) * row_bytes), last - zeroed);
            memset(zeroed, 0, (size_t)bytes);
            zeroed += bytes;
        }
        find_order(j, c.matrix, &held, order);
        for (ptrdiff_t i = top; i < bottom; i++, row += row_bytes)
            memcpy(row + order[i] * size, j->one, (size_t)size);
    }
}

static void write_identities(const void *untyped, ptrdiff_t begin, ptrdiff_t end, fl_worker *worker)
{
    const job *j = untyped;
#define WRITE(size) write_identities_of_size(j, begin, end, worker->scratch, size)
    FL_WITH_CONSTANT_SIZE(j->to->item_size, WRITE)
#undef WRITE
}

fl_status fl_write_permutation(fl_context *context, const fl_swaps *swaps, const fl_stack *to,
                               const void *one)
{
    const ptrdiff_t n = to->rows, row_bytes = to->cols * to->item_size;
    if (n == 0)
        return FL_OK;
    job j = {.swaps = swaps, .to = to, .one = one};
    j.piece_length = one ? fl_min(fl_ceil_div(IDENTITY_PIECE_BYTES, row_bytes), n) : n;
    j.pieces = fl_ceil_div(n, j.piece_length);
    const double cycles = 20 + (double)j.piece_length * (5 + (double)row_bytes / 8);
    return fl_parallel_for(context, &(fl_loop){one ? write_identities : write_indices, &j,
                                               to->count * j.pieces, cycles, (size_t)n * sizeof(ptrdiff_t)});
}
