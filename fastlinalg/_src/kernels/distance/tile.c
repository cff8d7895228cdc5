/* The tiles of tile.h for each term, and the packing of their rows. */
#include "kernels/distance/tile.h"

#include "runtime/extensions.h"
#include "simd/shuffle.h"

/* Rotating saves a quarter of the work where the larger magnitude of two is one instruction. */
enum { CAN_ROTATE = VEC_HAS_MAX_ABS };

/* What a shortcut does to the rows on their way into a tile. */
typedef struct {
    const real *centre;
    bool rotated;
} preparation;

FL_INLINE preparation preparation_of(const fl_metric *metric, const fl_strip *strip)
{
    return (preparation){strip->centre, CAN_ROTATE && metric->transform == FL_ROTATED};
}

FL_INLINE vec load_prepared(const real *row, preparation how, ptrdiff_t k, ptrdiff_t left)
{
    const vec values = vec_load_upto(row + k, left);
    if (!how.centre)
        return values;
    const vec a = vec_sub(values, vec_load_upto(how.centre + k, left)), b = vec_exchange(a, 1);
    return how.rotated ? vec_blend(vec_add(a, b), vec_sub(b, a), 1) : a;
}

FL_INLINE void pack_square(const real *const rows[VEC_LANES], preparation how, ptrdiff_t k,
                           ptrdiff_t left, real *to)
{
    vec square[VEC_LANES];
    FL_UNROLL_FOR (int j = 0; j < VEC_LANES; j++)
        square[j] = load_prepared(rows[j], how, k, left);
    vec_transpose(square);
    FL_UNROLL_FOR (int j = 0; j < VEC_LANES; j++)
        vec_store(to + j * VEC_LANES, square[j]);
}

void KERNEL(pack)(const fl_metric *metric, const fl_strip *strip, void *panels)
{
    const fl_matrix y = strip->y;
    const ptrdiff_t count = strip->count, start = strip->start, end = start + strip->depth;
    const preparation how = preparation_of(metric, strip);
    /* Pieces of long rows are too short for the hardware to fetch ahead. */
    const bool far_apart = y.row_stride > FL_DEPTH * (ptrdiff_t)sizeof(real);
    real *to = panels;
    for (ptrdiff_t first = 0; first < count; first += VEC_LANES) {
        const real *rows[VEC_LANES];
        FL_UNROLL_FOR (int j = 0; j < VEC_LANES; j++)
            rows[j] = fl_row(&y, fl_min(first + j, count - 1));
        for (ptrdiff_t k = start; k < end; k += VEC_LANES, to += VEC_LANES * VEC_LANES) {
            if (far_apart && (k - start) * sizeof(real) % FL_CACHE_LINE == 0)
                FL_UNROLL_FOR (int j = 0; j < VEC_LANES; j++)
                    FL_PREFETCH_FAR((const char *)(rows[j] + k) + VEC_LANES * y.row_stride);
            if (end - k >= VEC_LANES)
                pack_square(rows, how, k, VEC_LANES, to);
            else
                pack_square(rows, how, k, end - k, to);
        }
    }
}

#define DEFINE_TILES(term, sums, cycles)                                                           \
    static void tiles_##term(const fl_strip *strip, const tile *whole)                             \
    {                                                                                              \
        if (whole->weights)                                                                        \
            sum_tiles(kind_of(term, true, false), false, strip, *whole);                           \
        else                                                                                       \
            sum_tiles(kind_of(term, false, false), false, strip, *whole);                          \
    }
#define LIST_TILES(term, sums, cycles) tiles_##term,

FL_TERMS(DEFINE_TILES)
static void (*const TILES[])(const fl_strip *, const tile *) = {FL_TERMS(LIST_TILES)};

FL_NOINLINE void periodic_tiles(fl_term term, const fl_strip *strip, const tile *whole)
{
#define SUM_TILES(name, sums, cycles)                                                              \
    if (fl_has_periodic_form(name) && term == name)                                                \
        sum_tiles(periodic_kind(name, false), false, strip, *whole);
    FL_TERMS(SUM_TILES)
}

void KERNEL(compensate_strip)(const fl_metric *metric, const fl_strip *strip)
{
    const ptrdiff_t end = strip->start + strip->depth;
    const bool first = end == FL_COMPENSATED_DEPTH, last = end == metric->width;
    for (int s = 0; s < fl_term_sums(metric->term); s++)
        for (int i = 0; i < strip->rows; i++) {
            real *sums = (real *)strip->sums + (s * ROWS + i) * strip->stride;
            real *totals = (real *)strip->totals + (s * ROWS + i) * strip->stride;
            for (ptrdiff_t j = strip->first / VEC_LANES * VEC_LANES; j < strip->count;
                 j += VEC_LANES) {
                vec sum = vec_load(sums + j), total = first ? vec_zero() : vec_load(totals + j);
                add_compensated(&total, &sum);
                vec_store(totals + j, total);
                vec_store(sums + j, last ? total : sum);
            }
        }
}

void KERNEL(sum_strip)(const fl_metric *metric, const fl_strip *strip)
{
    /* The copy gives X constant offsets, and frees it from its stride's cache conflicts. */
    real x[ROWS * FL_DEPTH];
    const ptrdiff_t start = strip->start, depth = strip->depth;
    const preparation how = preparation_of(metric, strip);
    for (int i = 0; i < ROWS; i++) {
        const real *row = fl_row(&strip->x, fl_min(i, strip->rows - 1));
        ptrdiff_t k = 0;
        for (; k + VEC_LANES <= depth; k += VEC_LANES)
            vec_store(x + i * FL_DEPTH + k, load_prepared(row, how, start + k, VEC_LANES));
        if (k < depth)
            vec_store(x + i * FL_DEPTH + k, load_prepared(row, how, start + k, depth - k));
    }

    const tile whole = {
        .x = x,
        .y = strip->panels,
        .panel = fl_round_up(depth, VEC_LANES) * VEC_LANES,
        .weights = metric->weights ? (const real *)metric->weights + start : NULL,
        .box = metric->box ? (const real *)metric->box + start : NULL,
        .depth = depth,
        .sums = strip->sums,
        .stride = strip->stride,
        .fresh = start == 0,
        .p = power_of(metric->term_power, metric->term),
    };
#ifdef FL_TARGET_AVX512
    if (fl_counts_bits(metric->term) && !metric->weights && fl_has_vector_popcount()) {
        KERNEL(sum_bit_tiles)(metric->term, strip, &whole);
        return;
    }
#endif
    if (how.rotated)
        sum_tiles(kind_of(FL_ABS, false, false), true, strip, whole);
    else if (metric->transform == FL_SPLIT)
        sum_tiles(kind_of(FL_SQUARE, false, false), true, strip, whole);
    else if (metric->box && fl_has_periodic_form(metric->term))
        periodic_tiles(metric->term, strip, &whole);
    else
        TILES[metric->term](strip, &whole);
}
