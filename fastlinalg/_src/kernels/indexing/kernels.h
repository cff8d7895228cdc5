/* The loops of indexing, as tables with one copy per instruction set.
 *
 * Data moves between the `array` that is indexed and a `dense` array that is walked in order: the
 * result of a gather, or the values of a scatter. Strides and offsets are in bytes, and no data
 * needs to be aligned. */
#ifndef FL_INDEXING_KERNELS_H
#define FL_INDEXING_KERNELS_H

#include "array/element.h"
#include "runtime/cpu.h"

_Static_assert(sizeof(ptrdiff_t) == 8, "offsets are computed in lanes of 64 bits");

enum {
    FL_MAX_ITEM_SIZE = 16,
    FL_ADDEND_BLOCK = 2048, /* the most values that are converted at a time */
    FL_SCAN_ITEMS = 8192,   /* the most items that are searched for nonzeros at a time */
    FL_SCAN_SLACK = 8,      /* the entries after a list that vector stores may overwrite */
};

typedef struct {
    ptrdiff_t length, array_stride, dense_stride;
} fl_axis;

FL_INLINE bool fl_is_signed_integer(fl_element element)
{
    return fl_native(element) >= FL_INT8 && fl_native(element) <= FL_INT64;
}

/* Moving and reducing. */

typedef enum {
    FL_GATHER, /* the one action that writes to the dense array */
    FL_STORE,
    FL_CHECK, /* writes nothing: only the conversion of the dense array is wanted */
    /* The rest are computed in the dense array's type, which may be the wider, and rounded. */
    FL_ADD,
    FL_ADD_SCALED,
    FL_ADD_TIMES, /* integers of which one value stands for NaT */
    FL_MULTIPLY,
    FL_DIVIDE, /* by doubles, for a mean */
    /* A NaN wins these, and a tie, of two NaNs too, changes nothing. They come last. */
    FL_MIN, /* of times too, since NaT is the least integer */
    FL_MAX,
    FL_MAX_TIMES,
} fl_action;

/* What is done to each item. Only the array may be in the other byte order. */
typedef struct {
    fl_action action;
    fl_element array, dense;
} fl_item_op;

FL_INLINE bool fl_has_copy_op(ptrdiff_t size)
{
    return size <= FL_MAX_ITEM_SIZE && !(size & (size - 1));
}

/* Copies go by such a size, and not by type. */
FL_INLINE fl_item_op fl_copy_op(fl_action action, ptrdiff_t size)
{
    const fl_element element =
        size == 16 ? FL_COMPLEX128 : (fl_element)(FL_UINT8 + (size > 1) + (size > 2) + (size > 4));
    return (fl_item_op){action, element, element};
}

/* Three nested loops: for each row, for each of `count` offsets in order, for each item of a run.
 */
typedef struct {
    fl_item_op op;
    char *array, *dense;
    fl_axis rows, run;
    ptrdiff_t count;
    const ptrdiff_t *offsets;
    const ptrdiff_t *dense_offsets; /* NULL for the multiples of dense_step */
    ptrdiff_t dense_step;
    /* Eight bytes for each offset that will be needed next, to fetch meanwhile; or NULL. */
    const char *upcoming;
    double scale;  /* for FL_ADD_SCALED */
    bool prefetch; /* whether the runs are likely to be out of the cache */
} fl_slices;

typedef struct {
    void (*apply)(const fl_slices *slices);
    /* The same for slices of one item, straight from contiguous indices of 64 bits in the place of
     * the offsets. Returns how many it has done, which may be none: it stops at the latest before
     * an index that is not from 0 to extent - 1, having read each once. */
    ptrdiff_t (*apply_at)(const fl_slices *slices, const char *indices, ptrdiff_t extent,
                          ptrdiff_t stride);
} fl_transfer_kernels;

/* From values to addends. */

/* Conversion in _contract/indexing.py describes these. */
typedef struct {
    fl_element from, to;
    bool from_times, saturates;
    uint64_t divisor, multiplier;
    uint64_t largest[2]; /* in magnitude, of a positive and of a negative value */
    double factor[2];    /* real and imaginary */
} fl_conversion;

/* Both take values that have been widened, and return whether each has an addend. */
typedef struct {
    bool (*from_integers)(const fl_conversion *, uint64_t *values, ptrdiff_t count, char *addends);
    bool (*from_doubles)(const fl_conversion *, const double *values, ptrdiff_t count,
                         char *addends);
} fl_addend_kernels;

/* From indices to offsets. */

typedef enum { FL_CLIP, FL_WRAP, FL_RAISE } fl_bounds_mode;

typedef struct {
    ptrdiff_t extent, stride;
    fl_element element; /* of the indices */
} fl_indexed_axis;

/* The array is cut into stripes of 2^stripe_bits bytes, each of which one of some threads owns.
 * Stripes seldom share a cache line, and they are assigned by Knuth's multiplicative hash, so that
 * clustered or evenly spaced indices are still shared out evenly. */
typedef struct {
    int owners, stripe_bits;
} fl_striping;

#define FL_STRIPE_HASH 0x9e3779b9

typedef struct {
    /* Converts contiguous integers or booleans to the 64 bits that the next three take. */
    void (*widen)(fl_element element, const char *from, ptrdiff_t count, uint64_t *to);
    /* Maps indices onto an axis that is not empty, in place or not. */
    void (*wrap_or_clip)(const fl_indexed_axis *axis, fl_bounds_mode mode, const char *indices,
                         ptrdiff_t count, ptrdiff_t *to);
    bool (*in_range)(const fl_indexed_axis *axis, const char *indices, ptrdiff_t count);
    /* Sets the offsets along the first axis, or adds those along another. Returns whether the
     * indices were in range, having read each of them once. */
    bool (*offsets)(const fl_indexed_axis *axis, const char *indices, ptrdiff_t count, bool first,
                    ptrdiff_t *offsets);
    /* Sets or adds (start + steps) * stride. */
    void (*scale_steps)(const uint16_t *steps, ptrdiff_t count, ptrdiff_t start, ptrdiff_t stride,
                        bool first, ptrdiff_t *offsets);
    /* Keeps, in order, the offsets of one owner and their dense offsets, and returns their number.
     * The latter are first_and_step[0] + i * first_and_step[1], or with NULL those in the list. */
    ptrdiff_t (*filter)(fl_striping striping, int owner, ptrdiff_t count, ptrdiff_t *offsets,
                        ptrdiff_t *dense_offsets, const ptrdiff_t *first_and_step);
} fl_offset_kernels;

/* Finding nonzeros. */

/* Whether a run is short of 64 items, yet best counted by testing that many. */
FL_INLINE bool fl_is_part_of_a_word(fl_axis run, ptrdiff_t size)
{
    return run.array_stride == size && run.length >= 4 * size && run.length < 64;
}

typedef struct {
    /* Adds 1 to a ptrdiff_t of `counts`, the dense array, for each nonzero of a rectangle. */
    void (*count)(fl_element element, const char *array, char *counts, fl_axis rows, fl_axis run);
    /* Lists the nonzeros among contiguous items, and returns their number. */
    ptrdiff_t (*find)(fl_element element, const char *items, ptrdiff_t count, uint16_t *positions);
    /* One digit of a mixed-radix addition: divides each of start + steps, which ascend, by
     * `length`. The quotients replace the steps, and the remainders are the coordinates, if
     * those are wanted. */
    void (*unravel)(uint16_t *steps, ptrdiff_t count, ptrdiff_t start, ptrdiff_t length,
                    ptrdiff_t *coordinates);
} fl_nonzero_kernels;

FL_DECLARE_VARIANTS(fl_transfer_kernels, fl_transfer);
FL_DECLARE_VARIANTS(fl_addend_kernels, fl_addends);
FL_DECLARE_VARIANTS(fl_offset_kernels, fl_offsets);
FL_DECLARE_VARIANTS(fl_nonzero_kernels, fl_nonzeros);

static const fl_transfer_kernels *const FL_TRANSFER[FL_ISA_COUNT] = FL_VARIANTS(fl_transfer);
static const fl_addend_kernels *const FL_ADDENDS[FL_ISA_COUNT] = FL_VARIANTS(fl_addends);
static const fl_offset_kernels *const FL_OFFSETS[FL_ISA_COUNT] = FL_VARIANTS(fl_offsets);
static const fl_nonzero_kernels *const FL_NONZEROS[FL_ISA_COUNT] = FL_VARIANTS(fl_nonzeros);

#endif
