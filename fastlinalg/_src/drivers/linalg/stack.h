/* A batch of matrices in the caller's memory, with any strides. */
#ifndef FL_LINALG_STACK_H
#define FL_LINALG_STACK_H

#include <string.h>

#include "runtime/common.h"

/* Strides are in bytes. A batch of vectors has one column. */
typedef struct {
    char *data;
    ptrdiff_t item_size, rows, cols, row_stride, col_stride;
    ptrdiff_t count; /* of matrices */
    int axes;        /* of the batch, innermost first; at least one */
    ptrdiff_t shape[FL_MAX_AXES], strides[FL_MAX_AXES];
} fl_stack;

/* Makes a stack of one matrix. */
FL_INLINE void fl_clear_axes(fl_stack *stack)
{
    stack->count = stack->shape[0] = stack->axes = 1;
    stack->strides[0] = 0;
}

/* Adds a batch axis outside the others, merged with the last if one stride serves both. */
FL_INLINE void fl_add_axis(fl_stack *stack, ptrdiff_t length, ptrdiff_t stride)
{
    if (length == 1)
        return;
    const int last = stack->axes - 1;
    if (stack->count == 1)
        stack->strides[0] = stride;
    if (stride == stack->shape[last] * stack->strides[last]) {
        stack->shape[last] *= length;
    } else {
        stack->shape[last + 1] = length;
        stack->strides[stack->axes++] = stride;
    }
    stack->count *= length;
}

FL_INLINE char *fl_matrix(const fl_stack *stack, ptrdiff_t index)
{
    ptrdiff_t offset = 0;
    int axis = 0;
    for (; axis < stack->axes - 1; index /= stack->shape[axis++])
        offset += index % stack->shape[axis] * stack->strides[axis];
    return stack->data + offset + index * stack->strides[axis];
}

/* Whether the whole stack is one run of memory in C order. */
FL_INLINE bool fl_is_contiguous(const fl_stack *s)
{
    return (s->cols == 1 || s->col_stride == s->item_size) &&
           (s->rows == 1 || s->row_stride == s->cols * s->item_size) && s->axes == 1 &&
           (s->count == 1 || s->strides[0] == s->rows * s->cols * s->item_size);
}

/* Runs `CALL(size)` with a constant size for the common ones, so that memcpy becomes a move. */
#define FL_WITH_CONSTANT_SIZE(size, CALL)                                                          \
    switch (size) {                                                                                \
    case 1: CALL(1); break;                                                                        \
    case 2: CALL(2); break;                                                                        \
    case 4: CALL(4); break;                                                                        \
    case 8: CALL(8); break;                                                                        \
    case 16: CALL(16); break;                                                                      \
    case 32: CALL(32); break;                                                                      \
    default: CALL(size);                                                                           \
    }

#endif
