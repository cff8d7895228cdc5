/* The loops that gather, store and reduce: one nest, specialised by action, elements and kind of
 * run. */
#include "kernels/indexing/items.h"
#include "simd/bytes.h"

/* How to go along a run. A positive value is a width: the run is a copy of one to two times as
 * many contiguous bytes, done as two moves that overlap. */
enum { ONE_ITEM = 0, STRIDED = -1, CONTIGUOUS = -2, REPEATED = -3, CHUNKS = -4, LONG_COPY = -5 };

enum {
    ALIGNED_BYTES = 1024,
    SHORT_FILL_BYTES = 512,
    LONG_COPY_BYTES = 16 << 10, /* from here memcpy wins, as it need not read the lines it writes */
    VECTOR_BYTES = 32,
    RUNS_AHEAD = 8,
    PREFETCHED_BYTES = 512
};

FL_INLINE void copy_fixed(char *restrict to, const char *restrict from, int width)
{
    if (width < CHUNK_BYTES)
        memcpy(to, from, (size_t)width);
    FL_UNROLL_FOR (int done = 0; done + CHUNK_BYTES <= width; done += CHUNK_BYTES)
        chunk_store(to + done, chunk_load(from + done));
}

FL_INLINE void copy_ends(char *restrict to, const char *restrict from, ptrdiff_t bytes, int width)
{
    copy_fixed(to, from, width);
    copy_fixed(to + bytes - width, from + bytes - width, width);
}

FL_INLINE ptrdiff_t bytes_to_boundary(const char *address)
{
    return (ptrdiff_t)((0 - (uintptr_t)address) % CHUNK_BYTES);
}

/* For at least two chunks. All stores but those at the ends are aligned. Going by pairs also keeps
 * GCC from turning the loop into a call of memmove. */
FL_INLINE void copy_chunks(char *restrict to, const char *restrict from, ptrdiff_t bytes)
{
    const ptrdiff_t last = bytes - CHUNK_BYTES;
    ptrdiff_t done = 1 + bytes_to_boundary(to + 1);
    chunk_store(to, chunk_load(from));
    for (; done + CHUNK_BYTES < last; done += 2 * CHUNK_BYTES) {
        const chunk first = chunk_load(from + done), second = chunk_load(from + done + CHUNK_BYTES);
        chunk_store(to + done, first);
        chunk_store(to + done + CHUNK_BYTES, second);
    }
    if (done < last)
        chunk_store(to + done, chunk_load(from + done));
    chunk_store(to + last, chunk_load(from + last));
}

/* Between contiguous items, or from one item if `from_stride` is 0. */
FL_INLINE void apply_along(fl_item_op op, int size, char *restrict to, const char *restrict from,
                           ptrdiff_t from_stride, ptrdiff_t length, double scale)
{
    ptrdiff_t i = 0;
    if (op.action == FL_ADD && op.dense == FL_FLOAT16) {
        char repeated[2 * HALF_LANES];
        for (int k = 0; k < HALF_LANES; k++)
            memcpy(repeated + 2 * k, from, 2);
        for (; i + HALF_LANES <= length; i += HALF_LANES)
            add_halves(to + i * size, from_stride ? from + i * size : repeated);
    } else if (length * size >= ALIGNED_BYTES) {
        for (const ptrdiff_t head = bytes_to_boundary(to) / size; i < head; i++)
            apply_to_item(op, size, to + i * size, from + i * from_stride, scale);
    }
    for (; i < length; i++)
        apply_to_item(op, size, to + i * size, from + i * from_stride, scale);
}

FL_INLINE void apply_to_run(fl_item_op op, int size, int way, char *array, char *dense, fl_axis run,
                            double scale)
{
    const bool gathers = op.action == FL_GATHER;
    char *restrict to = gathers ? dense : array;
    const char *restrict from = gathers ? array : dense;
    const ptrdiff_t to_stride = gathers ? run.dense_stride : run.array_stride;
    const ptrdiff_t from_stride = gathers ? run.array_stride : run.dense_stride;
    const int from_size = (int)fl_element_size(op.dense);
    char item[FL_MAX_ITEM_SIZE];
    ptrdiff_t i = 0;

    switch (way) {
    case ONE_ITEM: apply_to_item(op, size, to, from, scale); break;
    case CONTIGUOUS: apply_along(op, size, to, from, from_size, run.length, scale); break;
    case REPEATED:
        memcpy(item, from, (size_t)from_size);
        apply_along(op, size, to, item, 0, run.length, scale);
        break;
    case STRIDED:
        for (; i + 4 <= run.length; i += 4)
            FL_UNROLL_FOR (int k = 0; k < 4; k++)
                apply_to_item(op, size, to + (i + k) * to_stride, from + (i + k) * from_stride,
                              scale);
        for (; i < run.length; i++)
            apply_to_item(op, size, to + i * to_stride, from + i * from_stride, scale);
        break;
    case LONG_COPY: memcpy(to, from, (size_t)run.length); break;
    case CHUNKS: copy_chunks(to, from, run.length); break;
    default: copy_ends(to, from, run.length, way);
    }
}

FL_INLINE void prefetch_run(const char *start, ptrdiff_t bytes)
{
    for (ptrdiff_t done = 0; done < bytes; done += FL_CACHE_LINE)
        FL_PREFETCH(start + done);
    FL_PREFETCH(start + bytes - 1);
}

/* Slice by slice. The slices are a copy, which stores cannot alias. */
FL_INLINE void apply_to_runs(fl_item_op op, int size, int way, fl_slices s)
{
    const ptrdiff_t prefetched = way == STRIDED ? 1 : fl_min(s.run.length * size, PREFETCHED_BYTES);
    const ptrdiff_t prefetch_until = s.prefetch ? s.count - RUNS_AHEAD : 0;
    for (ptrdiff_t row = 0; row < s.rows.length; row++) {
        char *array = s.array + row * s.rows.array_stride;
        char *dense = s.dense + row * s.rows.dense_stride;
        for (ptrdiff_t i = 0; i < s.count; i++) {
            if (i < prefetch_until) {
                prefetch_run(array + s.offsets[i + RUNS_AHEAD], prefetched);
                if (s.dense_offsets)
                    prefetch_run(dense + s.dense_offsets[i + RUNS_AHEAD], prefetched);
            }
            const ptrdiff_t dense_offset = s.dense_offsets ? s.dense_offsets[i] : i * s.dense_step;
            apply_to_run(op, size, way, array + s.offsets[i], dense + dense_offset, s.run, s.scale);
        }
    }
}

/* Where the dense array has the items of successive offsets. */
typedef enum { ADJACENT, EVENLY_SPACED, ALL_THE_SAME, LISTED } dense_layout;

FL_INLINE char *dense_item(dense_layout layout, int size, char *dense, const fl_slices *s,
                           ptrdiff_t i)
{
    switch (layout) {
    case ADJACENT: return dense + i * size;
    case EVENLY_SPACED: return dense + i * s->dense_step;
    case ALL_THE_SAME: return dense;
    default: return dense + s->dense_offsets[i];
    }
}

/* Across the indices, for runs of one item. */
FL_INLINE void apply_to_items(fl_item_op op, int size, dense_layout layout, fl_slices s)
{
    enum { GROUP = 8 };
    const char *upcoming = s.upcoming ? s.upcoming : (const char *)s.offsets;
    const int dense_size = (int)fl_element_size(op.dense);
    for (ptrdiff_t row = 0; row < s.rows.length; row++) {
        char *array = s.array + row * s.rows.array_stride;
        char *dense = s.dense + row * s.rows.dense_stride;
        char item[FL_MAX_ITEM_SIZE];
        if (layout == ALL_THE_SAME)
            dense = memcpy(item, dense, (size_t)dense_size);
        /* The row after the last may be another thread's. */
        const char *next_row = array + (row + 1 < s.rows.length) * s.rows.array_stride;
        ptrdiff_t i = 0;
        for (; i + GROUP <= s.count; i += GROUP) {
            if (op.action >= FL_ADD) { /* a copy is too quick to hide them */
                FL_PREFETCH_FAR(upcoming + 8 * i);
                FL_PREFETCH(next_row + s.offsets[i]);
            }
            FL_UNROLL_FOR (int k = 0; k < GROUP; k++)
                apply_to_run(op, size, ONE_ITEM, array + s.offsets[i + k],
                             dense_item(layout, dense_size, dense, &s, i + k), s.run, s.scale);
        }
        for (; i < s.count; i++)
            apply_to_run(op, size, ONE_ITEM, array + s.offsets[i],
                         dense_item(layout, dense_size, dense, &s, i), s.run, s.scale);
    }
}

FL_INLINE void copy_runs(fl_action action, fl_slices s, ptrdiff_t bytes)
{
    const fl_item_op op = fl_copy_op(action, 1);
    s.run.length = bytes;
    if (bytes >= LONG_COPY_BYTES)
        apply_to_runs(op, 1, LONG_COPY, s);
    else if (bytes > 128)
        apply_to_runs(op, 1, CHUNKS, s);
    else if (bytes > 64)
        apply_to_runs(op, 1, 64, s);
    else if (bytes > 32)
        apply_to_runs(op, 1, 32, s);
    else if (bytes > 16)
        apply_to_runs(op, 1, 16, s);
    else if (bytes > 8)
        apply_to_runs(op, 1, 8, s);
    else if (bytes > 4)
        apply_to_runs(op, 1, 4, s);
    else
        apply_to_runs(op, 1, 2, s);
}

FL_NOINLINE void gather_bytes(const fl_slices *s, ptrdiff_t bytes)
{
    copy_runs(FL_GATHER, *s, bytes);
}
FL_NOINLINE void store_bytes(const fl_slices *s, ptrdiff_t bytes)
{
    copy_runs(FL_STORE, *s, bytes);
}

/* One value for every item of short runs, where copying a row of it beats a loop. */
FL_INLINE bool is_short_fill(fl_item_op op, int size, const fl_slices *s)
{
    return op.action == FL_STORE && s->run.length * size <= SHORT_FILL_BYTES &&
           !s->run.dense_stride && !s->rows.dense_stride && !s->dense_step && !s->dense_offsets &&
           s->count * s->rows.length > 4;
}

FL_INLINE void fill_short_runs(int size, fl_slices s)
{
    char row[SHORT_FILL_BYTES];
    for (ptrdiff_t i = 0; i < s.run.length; i++)
        memcpy(row + i * size, s.dense, (size_t)size);
    s.dense = row;
    store_bytes(&s, s.run.length * size);
}

/* Rows of a few coordinates are common, and starting a loop would cost more than their steps.
 * Returns whether these contiguous runs were such. */
FL_INLINE bool apply_to_short_runs(fl_item_op op, int size, fl_slices s)
{
    const bool is_common = (op.action == FL_ADD || op.action == FL_MIN || op.action == FL_MAX) &&
                           op.array == op.dense && op.array <= FL_FLOAT64;
    FL_UNROLL_FOR (int length = 2; length <= 4; length++)
        if (is_common && s.run.length == length) {
            s.run.length = length;
            apply_to_runs(op, size, CONTIGUOUS, s);
            return true;
        }
    return false;
}

FL_INLINE void apply_to_slices(fl_item_op op, const fl_slices *s)
{
    const int size = (int)fl_element_size(op.array);
    const bool gathers = op.action == FL_GATHER;
    const ptrdiff_t to_stride = gathers ? s->run.dense_stride : s->run.array_stride;
    const ptrdiff_t from_stride = gathers ? s->run.array_stride : s->run.dense_stride;
    const int dense_size = (int)fl_element_size(op.dense);
    if (s->run.length == 1) {
        if (s->dense_offsets)
            apply_to_items(op, size, LISTED, *s);
        else if (s->dense_step == dense_size)
            apply_to_items(op, size, ADJACENT, *s);
        else if (s->dense_step == 0 && !gathers)
            apply_to_items(op, size, ALL_THE_SAME, *s);
        else
            apply_to_items(op, size, EVENLY_SPACED, *s);
    } else if (to_stride != size || (from_stride != dense_size && from_stride != 0))
        apply_to_runs(op, size, STRIDED, *s);
    else if (is_short_fill(op, size, s))
        fill_short_runs(size, *s);
    else if (from_stride == 0)
        apply_to_runs(op, size, REPEATED, *s);
    else if (op.action == FL_GATHER || op.action == FL_STORE)
        (gathers ? gather_bytes : store_bytes)(s, s->run.length * size);
    else if (!apply_to_short_runs(op, size, *s))
        apply_to_runs(op, size, CONTIGUOUS, *s);
}

/* The stride of the dense array that apply_to_vectors takes. A count serves a whole slice. */
FL_INLINE ptrdiff_t vector_stride(fl_item_op op)
{
    return op.action == FL_DIVIDE ? 0 : fl_element_size(op.dense);
}

/* A loop of a fixed length, which compilers turn into vectors without a remainder. */
FL_INLINE void apply_to_vector(fl_item_op op, int bytes, char *restrict to,
                               const char *restrict from)
{
    const int size = (int)fl_element_size(op.array);
    for (int k = 0; k < bytes / size; k++)
        apply_to_item(op, size, to + k * size, from + k * vector_stride(op), 1);
}

/* The strides of the run are not constants, which keeps compilers from vectorising a second time.
 */
FL_INLINE void apply_along_compactly(fl_item_op op, char *to, const char *from, fl_axis run,
                                     ptrdiff_t vector_length)
{
    const int size = (int)fl_element_size(op.array), lanes = VECTOR_BYTES / size;
    ptrdiff_t i = 0;
    for (; i + lanes <= vector_length; i += lanes)
        apply_to_vector(op, VECTOR_BYTES, to + i * run.array_stride, from + i * run.dense_stride);
    if (op.array <= FL_FLOAT64 && i + lanes / 2 <= vector_length) {
        apply_to_vector(op, VECTOR_BYTES / 2, to + i * size, from + i * vector_stride(op));
        i += lanes / 2;
    }
    for (; i < run.length; i++)
        apply_to_item(op, size, to + i * run.array_stride, from + i * run.dense_stride, 1);
}

/* In a large group few values are a new extreme, and a branch past the others is the quickest. */
FL_INLINE bool surely_loses(fl_item_op op, const char *to, const char *from)
{
    if (op.dense <= FL_FLOAT64) {
        const double old = load_double(op.array, to), value = load_double(op.dense, from);
        return op.action == FL_MAX ? value <= old : value >= old;
    }
    char item[FL_MAX_ITEM_SIZE];
    const size_t size = (size_t)fl_element_size(op.array);
    apply_to_item(op, 0, memcpy(item, to, size), from, 1);
    return !memcmp(item, to, size);
}

/* Making offsets first would take a quarter longer. A minimum or maximum stops once so many values
 * have won that its branch would be slower than none. */
FL_INLINE ptrdiff_t apply_at_indices(fl_item_op op, fl_slices s, const char *indices,
                                     ptrdiff_t extent, ptrdiff_t stride)
{
    enum { GROUP = 4, ITEMS_AHEAD = 256, ITEMS_PER_WIN = 6, FIRST_WINS = 8 };
    const int size = (int)fl_element_size(op.array);
    ptrdiff_t i = 0, wins = 0;
    while (i + GROUP <= s.count && (wins - FIRST_WINS) * ITEMS_PER_WIN <= i) {
        FL_PREFETCH(indices + 8 * (i + ITEMS_AHEAD));
        /* With FL_UNROLL_FOR here, GCC 12 would unroll the outer loop 32 times as well. */
        for (int k = 0; k < GROUP; k++, i++, s.dense += s.dense_step) {
            const uint64_t index = load_u64(indices + 8 * i);
            if (index >= (uint64_t)extent)
                return i;
            char *item = s.array + (ptrdiff_t)index * stride;
            if (op.action >= FL_MIN && surely_loses(op, item, s.dense))
                continue;
            wins += op.action >= FL_MIN;
            apply_to_run(op, size, ONE_ITEM, item, s.dense, s.run, s.scale);
        }
    }
    return i;
}

/* What apply_to_slices does, in a fifth of the code, for the many reductions other than sums. */
FL_INLINE void apply_compactly(fl_item_op op, fl_slices s)
{
    const int size = (int)fl_element_size(op.array);
    const bool is_contiguous =
        s.run.array_stride == size && s.run.dense_stride == vector_stride(op);
    const ptrdiff_t vector_length = is_contiguous ? s.run.length : 0;
    const ptrdiff_t prefetched = fl_min(vector_length * size + !is_contiguous, PREFETCHED_BYTES);
    const ptrdiff_t prefetch_until = s.prefetch ? s.count - RUNS_AHEAD : 0;
    const char *upcoming = s.upcoming ? s.upcoming : (const char *)s.offsets;
    if (is_contiguous && apply_to_short_runs(op, size, s))
        return;
    for (; s.rows.length--; s.array += s.rows.array_stride, s.dense += s.rows.dense_stride) {
        ptrdiff_t i = 0;
        for (; s.run.length == 1 && i < s.count; i++) {
            FL_PREFETCH_FAR(upcoming + 8 * i);
            const ptrdiff_t dense_offset = s.dense_offsets ? s.dense_offsets[i] : i * s.dense_step;
            apply_to_item(op, size, s.array + s.offsets[i], s.dense + dense_offset, 1);
        }
        for (; i < s.count; i++) {
            if (i < prefetch_until) {
                prefetch_run(s.array + s.offsets[i + RUNS_AHEAD], prefetched);
                if (s.dense_offsets)
                    prefetch_run(s.dense + s.dense_offsets[i + RUNS_AHEAD], prefetched);
            }
            const ptrdiff_t dense_offset = s.dense_offsets ? s.dense_offsets[i] : i * s.dense_step;
            apply_along_compactly(op, s.array + s.offsets[i], s.dense + dense_offset, s.run,
                                  vector_length);
        }
    }
}

/* Any action but a copy, on an array of either byte order, for what has no loops of its own. */
static void apply_item_by_item(fl_item_op op, const fl_slices *s)
{
    const bool is_swapped = s->op.array >= FL_SWAPPED;
    char native[FL_MAX_ITEM_SIZE] = {0};
    for (ptrdiff_t row = 0; row < s->rows.length; row++)
        for (ptrdiff_t i = 0; i < s->count; i++) {
            char *to = s->array + row * s->rows.array_stride + s->offsets[i];
            const char *from = s->dense + row * s->rows.dense_stride +
                               (s->dense_offsets ? s->dense_offsets[i] : i * s->dense_step);
            for (ptrdiff_t k = 0; k < s->run.length; k++) {
                char *item = to + k * s->run.array_stride;
                if (is_swapped)
                    swap_bytes(op.array, native, item);
                apply_to_item(op, 0, is_swapped ? native : item, from + k * s->run.dense_stride,
                              s->scale);
                if (is_swapped)
                    swap_bytes(op.array, item, native);
            }
        }
}

/* Each fl_item_op that has loops of its own, from apply_to_slices or apply_compactly. */
/* clang-format off */
#define BY_SIZE(X, action) \
    X(action, FL_UINT8, FL_UINT8) X(action, FL_UINT16, FL_UINT16) X(action, FL_UINT32, FL_UINT32) \
    X(action, FL_UINT64, FL_UINT64) X(action, FL_COMPLEX128, FL_COMPLEX128)
#define KERNELS(X) \
    BY_SIZE(X, FL_GATHER) BY_SIZE(X, FL_STORE) BY_SIZE(X, FL_ADD) \
    X(FL_ADD, FL_BOOL, FL_BOOL) X(FL_ADD, FL_FLOAT16, FL_FLOAT16) \
    X(FL_ADD, FL_FLOAT32, FL_FLOAT32) X(FL_ADD, FL_FLOAT32, FL_FLOAT64) \
    X(FL_ADD, FL_FLOAT64, FL_FLOAT64) \
    X(FL_ADD, FL_COMPLEX64, FL_COMPLEX64) X(FL_ADD, FL_COMPLEX64, FL_COMPLEX128) \
    X(FL_ADD_SCALED, FL_FLOAT32, FL_FLOAT32) X(FL_ADD_SCALED, FL_FLOAT64, FL_FLOAT64) \
    X(FL_ADD_TIMES, FL_UINT64, FL_UINT64)
#define UNSIGNED_AND_REAL(X, action) \
    X(action, FL_UINT8, FL_UINT8) X(action, FL_UINT16, FL_UINT16) X(action, FL_UINT32, FL_UINT32) \
    X(action, FL_UINT64, FL_UINT64) X(action, FL_FLOAT16, FL_FLOAT16) \
    X(action, FL_FLOAT32, FL_FLOAT32) X(action, FL_FLOAT32, FL_FLOAT64) \
    X(action, FL_FLOAT64, FL_FLOAT64)
#define ORDERED(X, action) \
    X(action, FL_INT8, FL_INT8) X(action, FL_INT16, FL_INT16) X(action, FL_INT32, FL_INT32) \
    X(action, FL_INT64, FL_INT64) UNSIGNED_AND_REAL(X, action)
#define SMALL_KERNELS(X) \
    X(FL_ADD, FL_BOOL, FL_UINT64) X(FL_ADD, FL_FLOAT16, FL_FLOAT32) \
    X(FL_ADD, FL_FLOAT16, FL_FLOAT64) \
    ORDERED(X, FL_MIN) ORDERED(X, FL_MAX) X(FL_MAX_TIMES, FL_INT64, FL_INT64) \
    UNSIGNED_AND_REAL(X, FL_MULTIPLY) X(FL_MULTIPLY, FL_BOOL, FL_BOOL) \
    X(FL_MULTIPLY, FL_COMPLEX64, FL_COMPLEX64) X(FL_MULTIPLY, FL_COMPLEX128, FL_COMPLEX128) \
    X(FL_DIVIDE, FL_FLOAT32, FL_FLOAT64) X(FL_DIVIDE, FL_FLOAT64, FL_FLOAT64)
/* clang-format on */

#define DEFINE(action, array, dense)                                                               \
    FL_NOINLINE void action##array##dense(const fl_slices *s)                                      \
    {                                                                                              \
        apply_to_slices((fl_item_op){action, array, dense}, s);                                    \
    }
#define DEFINE_SMALL(action, array, dense)                                                         \
    FL_NOINLINE void action##array##dense(const fl_slices *s)                                      \
    {                                                                                              \
        apply_compactly((fl_item_op){action, array, dense}, *s);                                   \
    }
#define DEFINE_AT(action, array, dense)                                                            \
    FL_NOINLINE ptrdiff_t action##array##dense##_at(const fl_slices *s, const char *indices,       \
                                                    ptrdiff_t extent, ptrdiff_t stride)            \
    {                                                                                              \
        return apply_at_indices((fl_item_op){action, array, dense}, *s, indices, extent, stride);  \
    }
#define KEY(action, array, dense) ((action) << 8 | (array) << 4 | (dense))
#define CASE(action, array, dense)                                                                 \
    case KEY(action, array, dense): action##array##dense(s); break;
#define CASE_AT(action, array, dense)                                                              \
    case KEY(action, array, dense): return action##array##dense##_at(s, indices, extent, stride);

KERNELS(DEFINE)
SMALL_KERNELS(DEFINE_SMALL)
KERNELS(DEFINE_AT)
SMALL_KERNELS(DEFINE_AT)

/* Integers wrap around, so the unsigned serve for all but comparisons. Booleans compare as bytes.
 */
FL_INLINE fl_element kernel_element(fl_action action, fl_element element)
{
    if (action >= FL_MIN)
        return element == FL_BOOL ? FL_UINT8 : fl_native(element);
    return (fl_element)(fl_native(element) + fl_is_signed_integer(element) * (FL_UINT8 - FL_INT8));
}

FL_INLINE fl_item_op kernel_op(fl_item_op op)
{
    return (fl_item_op){op.action, kernel_element(op.action, op.array),
                        kernel_element(op.action, op.dense)};
}

FL_INLINE int key_of(fl_item_op given)
{
    const fl_item_op op = kernel_op(given);
    return given.array >= FL_SWAPPED ? -1 : (int)KEY(op.action, op.array, op.dense);
}

static void apply(const fl_slices *s)
{
    switch (key_of(s->op)) {
        KERNELS(CASE)
        SMALL_KERNELS(CASE)
    default: apply_item_by_item(kernel_op(s->op), s);
    }
}

static ptrdiff_t apply_at(const fl_slices *s, const char *indices, ptrdiff_t extent,
                          ptrdiff_t stride)
{
    switch (key_of(s->op)) {
        KERNELS(CASE_AT)
        SMALL_KERNELS(CASE_AT)
    default: return 0;
    }
}

const fl_transfer_kernels FL_VARIANT(fl_transfer) = {apply, apply_at};
