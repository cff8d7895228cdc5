/* A batch of matrices in the caller's memory, of any type and strides. */
#ifndef FL_LINALG_STACK_H
#define FL_LINALG_STACK_H

#include <string.h>

#include "array/element.h"
#include "array/view.h"

/* Strides are in bytes. A batch of vectors has one column. */
typedef struct {
    fl_element element; /* if the items are numbers */
    bool is_aligned;
    ptrdiff_t item_size, rows, cols, row_stride, col_stride;
    ptrdiff_t count;         /* of matrices */
    fl_view batch;           /* of their first elements */
    const ptrdiff_t *chosen; /* NULL, or the places in the batch of the only matrices that count */
} fl_stack;

FL_INLINE char *fl_matrix_at(const fl_stack *stack, ptrdiff_t index)
{
    return (char *)fl_view_at(&stack->batch, stack->chosen ? stack->chosen[index] : index);
}

/* Lists where `count` matrices lie, and repeats the last one up to a multiple of `lanes`. */
FL_INLINE void fl_list_matrices(const fl_stack *stack, ptrdiff_t first, int count, int lanes,
                                char *to[])
{
    const int last = stack->batch.ndim - 1;
    const ptrdiff_t length = stack->batch.shape[last], stride = stack->batch.strides[last];
    for (ptrdiff_t k = 0, end; k < count;) {
        end = stack->chosen ? k + 1
              : last == 0   ? count
                            : fl_min(k + length - (first + k) % length, count);
        for (char *next = fl_matrix_at(stack, first + k); k < end; k++, next += stride)
            to[k] = next;
    }
    for (int k = count; k & (lanes - 1); k++)
        to[k] = to[count - 1];
}

FL_INLINE void fl_transpose_stack(fl_stack *a)
{
    const ptrdiff_t rows = a->rows, row_stride = a->row_stride;
    a->rows = a->cols, a->row_stride = a->col_stride;
    a->cols = rows, a->col_stride = row_stride;
}

FL_INLINE bool fl_lies_by_rows(const fl_stack *a)
{
    return a->rows == 1 || (a->cols > 1 && fl_abs(a->col_stride) <= fl_abs(a->row_stride));
}

/* Whether the whole stack is one run of memory in C order. */
FL_INLINE bool fl_is_contiguous(const fl_stack *s)
{
    return (s->cols == 1 || s->col_stride == s->item_size) &&
           (s->rows == 1 || s->row_stride == s->cols * s->item_size) && s->batch.ndim == 1 &&
           (s->count == 1 || s->batch.strides[0] == s->rows * s->cols * s->item_size);
}

/* Where byte `index` of a number of `size` bytes lies, counting from the least significant. */
FL_INLINE ptrdiff_t fl_byte_place(fl_element element, ptrdiff_t size, ptrdiff_t index)
{
    const bool is_host_little = *(const char *)&(const uint16_t){1};
    return is_host_little == (element < FL_SWAPPED) ? index : size - 1 - index;
}

/* Reads an integer of any type that is known not to be negative. */
FL_INLINE int64_t fl_read_pivot(fl_element element, const char *at)
{
    int32_t narrow;
    if (element == FL_INT32)
        return *(int32_t *)memcpy(&narrow, at, sizeof narrow);
    int64_t value = 0;
    for (ptrdiff_t size = fl_element_size(element), byte = size - 1; byte >= 0; byte--)
        value = value << 8 | (unsigned char)at[fl_byte_place(element, size, byte)];
    return value;
}

#endif
