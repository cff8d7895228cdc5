/* The vocabulary of simd.h on 64-bit Arm. */
#ifndef FL_SIMD_NEON_H
#define FL_SIMD_NEON_H

#include <arm_neon.h>

#define VEC_LANES BY_TYPE(4, 2)
#define VEC_REGISTERS 32
#define NEON_REAL(name) BY_TYPE(name##_f32, name##_f64)
#define NEON_INT(name) BY_TYPE(name##_u32, name##_u64)

typedef BY_TYPE(float32x4_t, float64x2_t) vec;
typedef BY_TYPE(uint32x4_t, uint64x2_t) ivec;
typedef ivec mask;

FL_INLINE ivec as_ints(vec a) { return BY_TYPE(vreinterpretq_u32_f32, vreinterpretq_u64_f64)(a); }
FL_INLINE vec as_reals(ivec a) { return BY_TYPE(vreinterpretq_f32_u32, vreinterpretq_f64_u64)(a); }

FL_INLINE vec vec_splat(real a) { return NEON_REAL(vdupq_n)(a); }
FL_INLINE vec vec_load(const real *from) { return NEON_REAL(vld1q)(from); }
FL_INLINE void vec_store(real *to, vec a) { NEON_REAL(vst1q)(to, a); }

FL_INLINE vec vec_load_first(const real *from, int count)
{
    real lanes[VEC_LANES];
    FL_UNROLL_FOR (int i = 0; i < VEC_LANES; i++)
        lanes[i] = i < count ? from[i] : 0;
    return vec_load(lanes);
}

FL_INLINE void vec_store_first(real *to, vec a, int count)
{
    real lanes[VEC_LANES];
    vec_store(lanes, a);
    FL_UNROLL_FOR (int i = 0; i < VEC_LANES; i++)
        if (i < count)
            to[i] = lanes[i];
}

FL_INLINE vec vec_add(vec a, vec b) { return NEON_REAL(vaddq)(a, b); }
FL_INLINE vec vec_sub(vec a, vec b) { return NEON_REAL(vsubq)(a, b); }
FL_INLINE vec vec_mul(vec a, vec b) { return NEON_REAL(vmulq)(a, b); }
FL_INLINE vec vec_div(vec a, vec b) { return NEON_REAL(vdivq)(a, b); }
FL_INLINE vec vec_sqrt(vec a) { return NEON_REAL(vsqrtq)(a); }
FL_INLINE vec vec_min(vec a, vec b) { return NEON_REAL(vminq)(a, b); }
FL_INLINE vec vec_max(vec a, vec b) { return NEON_REAL(vmaxq)(a, b); }
FL_INLINE vec vec_abs(vec a) { return NEON_REAL(vabsq)(a); }
FL_INLINE vec vec_muladd(vec a, vec b, vec c) { return NEON_REAL(vfmaq)(c, a, b); }
FL_INLINE vec vec_negmuladd(vec a, vec b, vec c) { return NEON_REAL(vfmsq)(c, a, b); }

FL_INLINE mask mask_and(mask a, mask b) { return NEON_INT(vandq)(a, b); }
FL_INLINE mask mask_or(mask a, mask b) { return NEON_INT(vorrq)(a, b); }
FL_INLINE mask mask_not(mask a) { return NEON_INT(vceqzq)(a); }

FL_INLINE unsigned mask_bits(mask a)
{
    static const real_bits bit[] = {1, 2, 4, 8};
    return (unsigned)NEON_INT(vaddvq)(mask_and(a, NEON_INT(vld1q)(bit)));
}

FL_INLINE mask vec_lt(vec a, vec b) { return NEON_REAL(vcltq)(a, b); }
FL_INLINE mask vec_le(vec a, vec b) { return NEON_REAL(vcleq)(a, b); }
FL_INLINE mask vec_eq(vec a, vec b) { return NEON_REAL(vceqq)(a, b); }
FL_INLINE mask vec_ne(vec a, vec b) { return mask_not(vec_eq(a, b)); }

FL_INLINE vec vec_keep(mask m, vec a) { return as_reals(mask_and(m, as_ints(a))); }
FL_INLINE vec vec_select(mask m, vec a, vec b) { return NEON_REAL(vbslq)(m, a, b); }

FL_INLINE vec vec_and(vec a, vec b) { return as_reals(NEON_INT(vandq)(as_ints(a), as_ints(b))); }
FL_INLINE vec vec_or(vec a, vec b) { return as_reals(NEON_INT(vorrq)(as_ints(a), as_ints(b))); }
FL_INLINE vec vec_xor(vec a, vec b) { return as_reals(NEON_INT(veorq)(as_ints(a), as_ints(b))); }

FL_INLINE vec vec_int_add(vec a, vec b)
{
    return as_reals(NEON_INT(vaddq)(as_ints(a), as_ints(b)));
}

FL_INLINE vec vec_int_sub(vec a, vec b)
{
    return as_reals(NEON_INT(vsubq)(as_ints(a), as_ints(b)));
}

FL_INLINE vec vec_shift_left(vec a, int n)
{
    return as_reals(NEON_INT(vshlq)(as_ints(a), BY_TYPE(vdupq_n_s32, vdupq_n_s64)(n)));
}

FL_INLINE vec vec_shift_right(vec a, int n) { return vec_shift_left(a, -n); }

FL_INLINE vec vec_count_bits(vec a)
{
    const uint32x4_t words = vpaddlq_u16(vpaddlq_u8(vcntq_u8(NEON_REAL(vreinterpretq_u8)(a))));
    return as_reals(BY_TYPE(words, vpaddlq_u32(words)));
}

/* Interleaving the two halves log2(VEC_LANES) times transposes them. */
FL_INLINE void vec_transpose(vec v[VEC_LANES])
{
    enum { HALF = VEC_LANES / 2 };
    FL_UNROLL_FOR (int round = 1; round < VEC_LANES; round *= 2) {
        vec mixed[VEC_LANES];
        FL_UNROLL_FOR (int i = 0; i < HALF; i++) {
            mixed[2 * i] = NEON_REAL(vzip1q)(v[i], v[i + HALF]);
            mixed[2 * i + 1] = NEON_REAL(vzip2q)(v[i], v[i + HALF]);
        }
        FL_UNROLL_FOR (int i = 0; i < VEC_LANES; i++)
            v[i] = mixed[i];
    }
}

#endif
