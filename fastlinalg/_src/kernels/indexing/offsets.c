/* From indices to offsets in bytes. */
#include "kernels/indexing/items.h"
#include "simd/bytes.h"

FL_INLINE void widen_from(int size, bool is_signed, const char *restrict indices, ptrdiff_t count,
                          ptrdiff_t *restrict to)
{
    for (ptrdiff_t i = 0; i < count; i++) {
        const char *index = indices + i * size;
        if (is_signed)
            to[i] = size == 1   ? (int8_t)load_u8(index)
                    : size == 2 ? (int16_t)load_u16(index)
                                : (int32_t)load_u32(index);
        else
            to[i] = size == 1 ? load_u8(index) : size == 2 ? load_u16(index) : load_u32(index);
    }
}

static void widen(const fl_indexed_axis *axis, const char *indices, ptrdiff_t count, ptrdiff_t *to)
{
    switch (axis->is_signed ? -axis->index_size : axis->index_size) {
    case -1: widen_from(1, true, indices, count, to); break;
    case -2: widen_from(2, true, indices, count, to); break;
    case -4: widen_from(4, true, indices, count, to); break;
    case 1: widen_from(1, false, indices, count, to); break;
    case 2: widen_from(2, false, indices, count, to); break;
    default: widen_from(4, false, indices, count, to);
    }
}

static void fold(const fl_indexed_axis *axis, fl_bounds_mode mode, const char *indices,
                 ptrdiff_t count, ptrdiff_t *to)
{
    const uint64_t extent = (uint64_t)axis->extent, sign = axis->is_signed;
    for (ptrdiff_t i = 0; i < count; i++) {
        const uint64_t index = load_u64(indices + 8 * i), negative = 0 - (index >> 63 & sign);
        if (mode == FL_CLIP) {
            to[i] = (ptrdiff_t)((index < extent ? index : extent - 1) & ~negative);
        } else {
            /* Complementing makes a negative index count from the end, starting at 0. */
            const uint64_t distance = index ^ negative;
            const uint64_t wrapped = distance < extent ? distance : distance % extent;
            to[i] = (ptrdiff_t)((wrapped ^ negative) + (extent & negative));
        }
    }
}

/* What is added to an index with its top bit set. Unsigned, it stays out of range. */
FL_INLINE uint64_t turn_of(const fl_indexed_axis *axis)
{
    return axis->is_signed ? (uint64_t)axis->extent : 0;
}

typedef enum { CHECK, SET, ADD } offset_use;

/* An index is in range if neither it nor its distance to the last one is negative. */
FL_INLINE bool convert(offset_use use, const fl_indexed_axis *axis, const char *indices,
                       ptrdiff_t count, ptrdiff_t *offsets)
{
    const uint64_t turn = turn_of(axis), last = (uint64_t)axis->extent - 1;
    const uint64_t stride = (uint64_t)axis->stride;
    const bool multiplies_in_32_bits = use == CHECK || (last | stride) <= UINT32_MAX;
    const ptrdiff_t in_chunks = multiplies_in_32_bits ? count - count % CHUNK_LANES : 0;

    chunk chunk_signs = chunk_splat(0);
    for (ptrdiff_t i = 0; i < in_chunks; i += CHUNK_LANES) {
        chunk index = chunk_load(indices + 8 * i);
        index = chunk_add(index, chunk_and(chunk_negative(index), chunk_splat(turn)));
        chunk_signs = chunk_or(chunk_signs, chunk_or(index, chunk_sub(chunk_splat(last), index)));
        const chunk offset = chunk_multiply(index, chunk_splat(stride));
        if (use != CHECK)
            chunk_store(offsets + i,
                        use == SET ? offset : chunk_add(offset, chunk_load(offsets + i)));
    }
    uint64_t signs = 0;
    for (ptrdiff_t i = in_chunks; i < count; i++) {
        uint64_t index = load_u64(indices + 8 * i);
        index += turn & (0 - (index >> 63));
        signs |= index | (last - index);
        if (use != CHECK)
            offsets[i] = (ptrdiff_t)(index * stride + (use == SET ? 0 : (uint64_t)offsets[i]));
    }
    return !(signs >> 63) && !chunk_any_negative(chunk_signs);
}

static bool in_range(const fl_indexed_axis *axis, const char *indices, ptrdiff_t count)
{
    return convert(CHECK, axis, indices, count, NULL);
}

static bool offsets_along(const fl_indexed_axis *axis, const char *indices, ptrdiff_t count,
                          bool first, ptrdiff_t *offsets)
{
    return first ? convert(SET, axis, indices, count, offsets)
                 : convert(ADD, axis, indices, count, offsets);
}

FL_INLINE void scale(offset_use use, const uint16_t *restrict steps, ptrdiff_t count,
                     uint64_t start, uint64_t stride, uint64_t *restrict offsets)
{
    const int32_t narrow = INT32_MAX / FL_SCAN_ITEMS;
    if (stride + narrow <= 2 * (uint64_t)narrow)
        for (ptrdiff_t i = 0; i < count; i++)
            offsets[i] = (use == SET ? 0 : offsets[i]) + start * stride +
                         (uint64_t)(steps[i] * (int32_t)stride);
    else
        for (ptrdiff_t i = 0; i < count; i++)
            offsets[i] = (use == SET ? 0 : offsets[i]) + (start + steps[i]) * stride;
}

static void scale_steps(const uint16_t *steps, ptrdiff_t count, ptrdiff_t start, ptrdiff_t stride,
                        bool first, ptrdiff_t *offsets)
{
    if (first)
        scale(SET, steps, count, (uint64_t)start, (uint64_t)stride, (uint64_t *)offsets);
    else
        scale(ADD, steps, count, (uint64_t)start, (uint64_t)stride, (uint64_t *)offsets);
}

/* Owners get whole granules, so that they seldom share a cache line, and get them by a hash, so
 * that clustered or evenly spaced indices are still shared out evenly. */
FL_INLINE uint64_t owned_lanes(chunk offsets, fl_owner owner)
{
    const chunk golden_ratio = chunk_splat(0x9e3779b9);
    const chunk hash = chunk_multiply(chunk_shift_right(offsets, owner.granule_bits), golden_ratio);
    const chunk owners =
        chunk_shift_right(chunk_multiply(hash, chunk_splat((uint64_t)owner.of)), 32);
    return chunk_zero_bits(chunk_sub(owners, chunk_splat((uint64_t)owner.number)), 8);
}

static ptrdiff_t keep_owned(fl_owner owner, ptrdiff_t count, ptrdiff_t *offsets,
                            ptrdiff_t *dense_offsets, const fl_progression *dense)
{
    ptrdiff_t lanes[CHUNK_LANES];
    for (int i = 0; i < CHUNK_LANES; i++)
        lanes[i] = dense ? dense->first + i * dense->step : 0;
    const chunk advance = chunk_splat(dense ? (uint64_t)dense->step * CHUNK_LANES : 0);
    chunk terms = chunk_load(lanes);
    ptrdiff_t kept = 0;
    for (ptrdiff_t i = 0; i < count; i += CHUNK_LANES, terms = chunk_add(terms, advance)) {
        const chunk next = chunk_load(offsets + i);
        uint64_t bits = owned_lanes(next, owner);
        if (count - i < CHUNK_LANES)
            bits &= ((uint64_t)1 << (count - i)) - 1;
        chunk_store(offsets + kept, chunk_compress(next, bits));
        chunk_store(dense_offsets + kept,
                    chunk_compress(dense ? terms : chunk_load(dense_offsets + i), bits));
        kept += CHUNK_LANES > 2 ? count_bits(bits) : (ptrdiff_t)(bits - bits / 2);
    }
    return kept;
}

static uint64_t differing_bits(const ptrdiff_t *offsets, ptrdiff_t count)
{
    uint64_t bits = 0;
    for (ptrdiff_t i = 0; i < count; i++)
        bits |= (uint64_t)(offsets[i] ^ offsets[0]);
    return bits;
}

const fl_offset_kernels FL_VARIANT(fl_offset_kernels) = {
    widen, fold, in_range, offsets_along, scale_steps, keep_owned, differing_bits};
