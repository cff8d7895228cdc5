/* The entry points of batched linear algebra. All the stacks of one call have the same count, but
 * that right-hand sides and their solutions may have a multiple of it. */
#ifndef FL_LINALG_H
#define FL_LINALG_H

#include "drivers/linalg/stack.h"
#include "kernels/linalg/operation.h"
#include "runtime/parallel.h"

/* Where to look for infinities and NaN. For FL_BAND, the band is all that is ever looked at. */
typedef enum { FL_CHECK_NOTHING, FL_CHECK_READ_PART, FL_CHECK_ALL } fl_finite_check;

/* One operation on a batch. An input may be of any numeric type, and an output is aligned. */
typedef struct {
    /* What the choice of kernels depends on. */
    fl_element type; /* of the work */
    fl_options options;
    fl_stack a;
    ptrdiff_t columns; /* of the solution */

    /* Set by fl_choose_kernels. */
    fl_regime regime;
    const fl_operation *operation, *for_triangles;
    const fl_engine *engine;
    fl_condition_check *condition_check;
    /* False at first. If an unrolled call sets it, triangles are solved as such. */
    bool finds_triangles;

    fl_lapack lapack; /* for that regime */
    int input_count, output_count;
    fl_stack inputs[FL_MAX_INPUTS], outputs[FL_MAX_OUTPUTS]; /* a matrix output may be `a` */
    fl_stack b, x; /* for an operation that solves; `x` may be `b`, or `a` if it inverts */
    bool inverts;  /* and has no `b` */
    fl_finite_check check;
    bool check_b;

    /* Over the whole batch, and written only where there is something to report and was none. */
    int32_t *info;
    double *rcond; /* asks for FL_ILL_CONDITIONED, unless it is NULL */
    volatile bool any_info, b_not_finite;
    volatile bool overflow, underflow, invalid; /* the exceptions that a direct kernel met */
} fl_linalg_call;

FL_INLINE bool fl_reads_band(const fl_operation *operation) { return operation->reads >= FL_BAND; }

/* NULL past the last one. */
const char *fl_operation_name(int index);
/* `allowed` has a bit for each regime. It is ignored if the operation has none of those. */
void fl_choose_kernels(const fl_context *context, fl_linalg_call *call, int index,
                       unsigned allowed);
/* Whether the chosen kernels hold `a` by rows. Factors are the quicker to store in that order. */
bool fl_packs_by_rows(const fl_linalg_call *call);
/* Whether an unrolled kernel takes the call, which must have its operands. */
bool fl_is_unrolled(const fl_linalg_call *call);
fl_status fl_run_operation(fl_context *context, fl_linalg_call *call);

/* In order of preference. Elimination would pivot a bidiagonal matrix, so triangles come first. */
enum {
    FL_DIAGONAL = 1,
    FL_UPPER = 2,
    FL_LOWER = 4,
    FL_TRIDIAGONAL = 8,
    FL_HERMITIAN = 16,
    FL_GENERAL = 32,
};

/* Sets `found` to the first of the `wanted` structures that each square matrix has, or else to
 * FL_GENERAL, and `present` to the union of those. It may transpose the description `a`. */
fl_status fl_find_structures(fl_context *context, fl_stack *a, int wanted, uint8_t found[],
                             int *present);

/* One triangle of the source's first rows and columns, with zero bytes in the rest. */
typedef struct {
    const fl_stack *to; /* contiguous; the last copy of a call may be the source itself */
    bool lower;
    ptrdiff_t diagonal; /* the last one kept, counted as by np.triu; at most the shape in size */
    const void *one;    /* NULL, or an item to put on the main diagonal, which must not be kept */
} fl_triangle_copy;

/* Writes one or two triangles in a single pass over the source. */
fl_status fl_split_triangles(fl_context *context, const fl_stack *from,
                             const fl_triangle_copy parts[], int count);

/* Successive swaps of row k with row pivots[k] - base, which the caller has checked. */
typedef struct {
    const fl_stack *pivots; /* of any integer type */
    int base;
    bool inverse;
} fl_swaps;

/* `from` may be NULL, to swap the rows of `to` in place. */
fl_status fl_swap_rows(fl_context *context, const fl_swaps *swaps, const fl_stack *from,
                       const fl_stack *to);

/* Writes the swapped sequence 0, 1, ... to the contiguous `to`: as int32 or int64 vectors, or,
 * given a float or double `one`, as the swapped rows of the identity. */
fl_status fl_write_permutation(fl_context *context, const fl_swaps *swaps, const fl_stack *to,
                               const void *one);

#endif
