/* Finding the structure of each matrix, and making matrices symmetric. Both only compare and copy
 * bits, so they take any type as it is. */
#include "drivers/linalg/runner.h"
#include "runtime/scratch.h"

/* Rows that meet their columns together, which keeps those in cache. */
enum { SLAB = 16 };

typedef struct {
    const fl_stack *a;
    ptrdiff_t slabs; /* per matrix */
    uint64_t signs;  /* the sign bits in 8 bytes of numbers; none for integers */
    uint64_t flip;   /* what turns an imaginary part into that of the mirrored element */
    int wanted;
    uint8_t *of_matrix, *of_slab; /* the structures that are still possible */
} job;

static job job_of(const fl_stack *a)
{
    const ptrdiff_t size = fl_element_size(fl_part_of(a->element));
    unsigned char signs[8] = {0};
    for (ptrdiff_t at = 0; fl_native(a->element) <= FL_FLOAT16 && at < 8; at += size)
        signs[at + fl_byte_place(a->element, size, size - 1)] = 0x80;
    job j = {a, .slabs = fl_ceil_div(a->rows, SLAB)};
    memcpy(&j.signs, signs, sizeof signs);
    memcpy(&j.flip, signs, (size_t)size);
    return j;
}

FL_INLINE uint64_t bits_at(const char *at, ptrdiff_t size)
{
    uint64_t bits = 0;
    memcpy(&bits, at, (size_t)size);
    return bits;
}

/* Whether columns [first, end) of a row hold anything but 0 and -0. */
FL_INLINE bool any_nonzero(const job *j, const char *row, ptrdiff_t first, ptrdiff_t end,
                           ptrdiff_t size)
{
    const ptrdiff_t stride = j->a->col_stride;
    uint64_t bits = 0;
    if (stride == size) {
        const ptrdiff_t words = fl_max(end - first, 0) * size / 8;
        for (ptrdiff_t word = 0; word < words; word++)
            bits |= bits_at(row + first * size + 8 * word, 8);
        first += words * 8 / size;
    }
    for (; first < end; first++)
        for (ptrdiff_t at = 0; at < size; at += 8)
            bits |= bits_at(row + first * stride + at, fl_min(size, 8));
    return bits & ~j->signs;
}

/* Returns which of the `possible` patterns of zeros row i fits. */
FL_INLINE int check_zeros(const job *j, const char *row, ptrdiff_t i, int possible, ptrdiff_t size)
{
    const ptrdiff_t n = j->a->cols;
    const int zero_below = FL_UPPER | FL_DIAGONAL, zero_above = FL_LOWER | FL_DIAGONAL;
    if (i > 0 && any_nonzero(j, row, i - 1, i, size))
        possible &= ~zero_below;
    if (i + 1 < n && any_nonzero(j, row, i + 1, i + 2, size))
        possible &= ~zero_above;
    if (possible & (zero_below | FL_TRIDIAGONAL) && any_nonzero(j, row, 0, i - 1, size))
        possible &= ~(zero_below | FL_TRIDIAGONAL);
    if (possible & (zero_above | FL_TRIDIAGONAL) && any_nonzero(j, row, i + 2, n, size))
        possible &= ~(zero_above | FL_TRIDIAGONAL);
    return possible;
}

/* Whether the rows of a slab mirror their columns, in one part of `size` bytes of each element. */
FL_INLINE bool is_mirrored(const job *j, const char *parts, ptrdiff_t top, uint64_t flip,
                           ptrdiff_t size)
{
    const ptrdiff_t n = j->a->cols, down = j->a->row_stride, right = j->a->col_stride;
    for (ptrdiff_t col = top; col < n; col++)
        for (ptrdiff_t row = top; row < fl_min(top + SLAB, col + 1); row++) {
            const uint64_t upper = bits_at(parts + row * down + col * right, size);
            const uint64_t lower = bits_at(parts + col * down + row * right, size);
            if (upper != (lower ^ flip) && (upper | lower) & ~j->signs)
                return false;
        }
    return true;
}

FL_INLINE int check_slab(const job *j, const char *matrix, ptrdiff_t top, int possible,
                         ptrdiff_t size)
{
    for (ptrdiff_t i = top; i < fl_min(top + SLAB, j->a->rows) && possible & ~FL_HERMITIAN; i++)
        possible = check_zeros(j, matrix + i * j->a->row_stride, i, possible, size);
    if (!(possible & FL_HERMITIAN))
        return possible;
    const bool is_hermitian = size >= 8 && (size > 8 || fl_is_complex(j->a->element))
                                  ? is_mirrored(j, matrix, top, 0, size / 2) &&
                                        is_mirrored(j, matrix + size / 2, top, j->flip, size / 2)
                                  : is_mirrored(j, matrix, top, 0, size);
    return is_hermitian ? possible : possible & ~FL_HERMITIAN;
}

/* Runs `CALL(size)` for the size of a number, as a constant. */
#define WITH_NUMBER_SIZE(size, CALL)                                                               \
    (size == 8    ? CALL(8)                                                                        \
     : size == 4  ? CALL(4)                                                                        \
     : size == 16 ? CALL(16)                                                                       \
     : size == 2  ? CALL(2)                                                                        \
                  : CALL(1))

/* Which of the `possible` triangles a small matrix is. It reads all, since in sparse matrices an
 * early end could not be predicted. */
FL_INLINE int check_triangles(const job *j, const char *matrix, int possible, ptrdiff_t size)
{
    const ptrdiff_t down = j->a->row_stride, right = j->a->col_stride;
    uint64_t below = 0, above = 0;
    for (ptrdiff_t row = 1; row < j->a->rows; row++)
        for (ptrdiff_t col = 0; col < row; col++)
            for (ptrdiff_t at = 0; at < size; at += 8) {
                below |= bits_at(matrix + row * down + col * right + at, fl_min(size, 8));
                above |= bits_at(matrix + col * down + row * right + at, fl_min(size, 8));
            }
    const int excluded = !!(below & ~j->signs) * (FL_UPPER | FL_DIAGONAL) |
                         !!(above & ~j->signs) * (FL_LOWER | FL_DIAGONAL);
    return possible & ~excluded;
}

void fl_find_triangles(const fl_stack *a, char *const matrices[], int count, uint8_t found[])
{
    const job j = job_of(a);
    for (int k = 0; k < count; k++) {
#define CHECK(size) check_triangles(&j, matrices[k], FL_UPPER | FL_LOWER, size)
        const int bits = WITH_NUMBER_SIZE(a->item_size, CHECK) | FL_GENERAL;
#undef CHECK
        found[k] = (uint8_t)(bits & -bits);
    }
}

FL_INLINE void check_tops_of_size(job j, ptrdiff_t begin, ptrdiff_t end, ptrdiff_t size)
{
    const ptrdiff_t down = j.a->row_stride, right = j.a->col_stride;
    const bool only_triangles = !(j.wanted & (FL_TRIDIAGONAL | FL_HERMITIAN));
    const bool is_small = only_triangles && j.a->rows <= FL_MAX_UNROLLED;
    for (ptrdiff_t index = begin; index < end; index++) {
        const char *matrix = fl_matrix_at(j.a, index);
        /* Two elements settle most small matrices, where even a loop over rows would show. */
        const bool is_general =
            j.a->rows == 1 ||
            (only_triangles && bits_at(matrix + right, fl_min(size, 8)) & ~j.signs &&
             bits_at(matrix + down, fl_min(size, 8)) & ~j.signs);
        j.of_matrix[index] = (uint8_t)(is_general ? 0
                                       : is_small ? check_triangles(&j, matrix, j.wanted, size)
                                                  : check_slab(&j, matrix, 0, j.wanted, size));
    }
}

/* The first slab of each matrix. */
static void check_tops(const void *untyped, ptrdiff_t begin, ptrdiff_t end, fl_worker *worker)
{
    (void)worker;
    const job *j = untyped;
#define CHECK(size) check_tops_of_size(*j, begin, end, size)
    WITH_NUMBER_SIZE(j->a->item_size, CHECK);
#undef CHECK
}

static void check_slabs(const void *untyped, ptrdiff_t begin, ptrdiff_t end, fl_worker *worker)
{
    (void)worker;
    const job *j = untyped;
    for (ptrdiff_t slab = begin; slab < end; slab++) {
        const ptrdiff_t index = slab / j->slabs, top = slab % j->slabs * SLAB;
        const int possible = slab > begin && top ? j->of_slab[slab - 1] : j->of_matrix[index];
#define CHECK(size) check_slab(j, fl_matrix_at(j->a, index), top, possible, size)
        j->of_slab[slab] = (uint8_t)(top ? WITH_NUMBER_SIZE(j->a->item_size, CHECK) : possible);
#undef CHECK
    }
}

static fl_status loop_over_slabs(fl_context *context, fl_task *task, const job *j)
{
    const double cycles = SLAB * (10 + (double)j->a->cols);
    return fl_parallel_for(context, &(fl_loop){task, j, j->a->count * j->slabs, cycles, 0});
}

static fl_status check_other_slabs(fl_context *context, job j)
{
    j.of_slab = fl_allocate((size_t)(j.a->count * j.slabs));
    if (!j.of_slab)
        return FL_NO_MEMORY;
    const fl_status status = loop_over_slabs(context, check_slabs, &j);
    for (ptrdiff_t index = 0; index < j.a->count && status == FL_OK; index++)
        for (ptrdiff_t slab = 0; slab < j.slabs; slab++)
            j.of_matrix[index] &= j.of_slab[index * j.slabs + slab];
    fl_free(j.of_slab);
    return status;
}

fl_status fl_find_structures(fl_context *context, fl_stack *a, int wanted, uint8_t found[],
                             int *present)
{
    /* Rows are the faster to read if they are adjacent. */
    const bool flip = a->row_stride == a->item_size;
    if (flip)
        fl_transpose_stack(a);
    const ptrdiff_t count = a->count;
    job j = job_of(a);
    j.wanted = wanted, j.of_matrix = found;
    fl_status status =
        fl_parallel_for(context, &(fl_loop){check_tops, &j, count, 4 * (double)a->cols, 0});
    uint8_t any = 0;
    for (ptrdiff_t index = 0; index < count && status == FL_OK; index++)
        any |= found[index];
    if (any && j.slabs > 1)
        status = check_other_slabs(context, j);

    any = 0;
    for (ptrdiff_t index = 0; index < count && status == FL_OK; index++) {
        uint8_t bits = found[index] | FL_GENERAL;
        if (flip && !(bits & FL_UPPER) != !(bits & FL_LOWER))
            bits ^= FL_UPPER | FL_LOWER;
        any |= found[index] = bits & -bits;
    }
    *present = any;
    return status;
}

/* Writes the rows of a slab up to the diagonal, in one part of `size` bytes of each element. A part
 * that changes its sign is 0 on the diagonal. */
FL_INLINE void mirror_slab(const fl_stack *a, char *parts, ptrdiff_t top, uint64_t flip,
                           ptrdiff_t size)
{
    const ptrdiff_t end = fl_min(top + SLAB, a->rows), down = a->row_stride, right = a->col_stride;
    for (ptrdiff_t left = 0; left < end; left += SLAB)
        for (ptrdiff_t row = top; row < end; row++)
            for (ptrdiff_t col = left, stop = fl_min(left + SLAB, row); col < stop; col++) {
                const uint64_t bits = bits_at(parts + col * down + row * right, size) ^ flip;
                memcpy(parts + row * down + col * right, &bits, (size_t)size);
            }
    for (ptrdiff_t row = top; flip && row < end; row++)
        memset(parts + row * (down + right), 0, (size_t)size);
}

static void mirror_slabs(const void *untyped, ptrdiff_t begin, ptrdiff_t end, fl_worker *worker)
{
    (void)worker;
    const job *j = untyped;
    for (ptrdiff_t slab = begin; slab < end; slab++) {
        char *matrix = fl_matrix_at(j->a, slab / j->slabs);
        const ptrdiff_t top = slab % j->slabs * SLAB;
        for (ptrdiff_t part = 0; part < fl_parts(j->a->element); part++)
            if (fl_is_single(j->a->element))
                mirror_slab(j->a, matrix + 4 * part, top, part ? j->flip : 0, 4);
            else
                mirror_slab(j->a, matrix + 8 * part, top, part ? j->flip : 0, 8);
    }
}

fl_status fl_mirror_upper(fl_context *context, const fl_stack *a, bool conjugate)
{
    job j = job_of(a);
    j.flip *= conjugate;
    return loop_over_slabs(context, mirror_slabs, &j);
}
