/* The vocabulary of bytes.h on 64-bit Arm. */
#ifndef FL_SIMD_BYTES_NEON_H
#define FL_SIMD_BYTES_NEON_H

#include <arm_neon.h>

#define CHUNK_BYTES 16

typedef uint64x2_t chunk;

FL_INLINE chunk chunk_load(const void *from) { return vreinterpretq_u64_u8(vld1q_u8(from)); }
FL_INLINE void chunk_store(void *to, chunk a) { vst1q_u8(to, vreinterpretq_u8_u64(a)); }
FL_INLINE chunk chunk_and(chunk a, chunk b) { return vandq_u64(a, b); }
FL_INLINE chunk chunk_or(chunk a, chunk b) { return vorrq_u64(a, b); }
FL_INLINE chunk chunk_splat(uint64_t a) { return vdupq_n_u64(a); }
FL_INLINE chunk chunk_add(chunk a, chunk b) { return vaddq_u64(a, b); }
FL_INLINE chunk chunk_sub(chunk a, chunk b) { return vsubq_u64(a, b); }
FL_INLINE chunk chunk_negative(chunk a) { return vcltzq_s64(vreinterpretq_s64_u64(a)); }
FL_INLINE chunk chunk_multiply(chunk a, chunk b) { return vmull_u32(vmovn_u64(a), vmovn_u64(b)); }

FL_INLINE chunk chunk_shift_right(chunk a, int bits) { return vshlq_u64(a, vdupq_n_s64(-bits)); }

FL_INLINE chunk chunk_compress(chunk a, uint64_t bits)
{
    return vbslq_u64(vdupq_n_u64(0 - (bits & 1)), a, vdupq_laneq_u64(a, 1));
}

/* One bit for each of eight bytes that are all zeros or all ones. */
FL_INLINE uint64_t bit_per_byte(uint8x8_t flags)
{
    return vaddv_u8(vand_u8(flags, vcreate_u8(0x8040201008040201)));
}

FL_INLINE uint64_t chunk_zero_bits(chunk a, int size)
{
    const uint8x16_t bytes = vceqzq_u8(vreinterpretq_u8_u64(a));
    const uint16x4_t words = vmovn_u32(vceqzq_u32(vreinterpretq_u32_u64(a)));
    switch (size) {
    case 1: return bit_per_byte(vget_low_u8(bytes)) | bit_per_byte(vget_high_u8(bytes)) << 8;
    case 2: return bit_per_byte(vmovn_u16(vceqzq_u16(vreinterpretq_u16_u64(a))));
    case 4: return vaddv_u16(vand_u16(words, vcreate_u16(0x0008000400020001)));
    default: return vaddv_u32(vand_u32(vmovn_u64(vceqzq_u64(a)), vcreate_u32(0x0000000200000001)));
    }
}

FL_INLINE void store_widened(uint16_t *to, uint64_t bytes, int base)
{
    vst1q_u16(to, vaddw_u8(vdupq_n_u16((uint16_t)base), vcreate_u8(bytes)));
}

#endif
