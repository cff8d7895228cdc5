/* Operations that move values between lanes, on top of simd.h.
 *
 *   vec_exchange(a, distance)     lane i gets lane i ^ distance, a constant power of two
 *   vec_blend(a, b, distance)     a, but b in the lanes i for which i & distance is set
 *   vec_unzip(v), vec_zip(v)      two vectors of pairs to one of firsts and one of seconds, and
 *                                 back; the pairs land in whichever lanes are cheapest to reach
 *   vec_sum_across, vec_max_across    the reduction, in every lane
 */
#ifndef FL_SIMD_SHUFFLE_H
#define FL_SIMD_SHUFFLE_H

#include "simd/simd.h"

#if defined(FL_SIMD_X86_H)

FL_INLINE vec vec_exchange(vec a, int distance)
{
    const int bytes = distance * (int)sizeof(real);
#if defined(FL_TARGET_AVX512)
    if (bytes >= 16)
        return bytes == 16 ? MM_SHUFFLE_QUARTERS(a, a, 0xb1) : MM_SHUFFLE_QUARTERS(a, a, 0x4e);
#elif defined(FL_TARGET_AVX2)
    if (bytes == 16)
        return MM_REAL(permute2f128)(a, a, 1);
#endif
#if FL_REAL_BITS == 32
    return bytes == 4 ? MM(shuffle_ps)(a, a, 0xb1) : MM(shuffle_ps)(a, a, 0x4e);
#else
    (void)bytes;
    return MM(shuffle_pd)(a, a, 0x55 & ((1 << VEC_LANES) - 1));
#endif
}

FL_INLINE vec vec_blend(vec a, vec b, int distance)
{
#if defined(FL_TARGET_AVX512)
    return vec_select((mask)(0xffff / ((1 << distance) + 1) << distance), b, a);
#elif defined(FL_TARGET_AVX2)
    const int bytes = distance * (int)sizeof(real);
    const ivec x = as_ints(a), y = as_ints(b);
    return as_reals(bytes == 4   ? _mm256_blend_epi32(x, y, 0xaa)
                    : bytes == 8 ? _mm256_blend_epi32(x, y, 0xcc)
                                 : _mm256_blend_epi32(x, y, 0xf0));
#else
    const ivec later =
        distance * sizeof(real) == 4 ? _mm_setr_epi32(0, -1, 0, -1) : _mm_setr_epi32(0, 0, -1, -1);
    return vec_select(as_reals(later), b, a);
#endif
}

FL_INLINE void vec_zip(vec v[2])
{
    const vec low = MM_REAL(unpacklo)(v[0], v[1]);
    v[1] = MM_REAL(unpackhi)(v[0], v[1]);
    v[0] = low;
}

FL_INLINE void vec_unzip(vec v[2])
{
#if FL_REAL_BITS == 32
    const vec firsts = MM(shuffle_ps)(v[0], v[1], 0x88);
    v[1] = MM(shuffle_ps)(v[0], v[1], 0xdd);
    v[0] = firsts;
#else
    vec_zip(v);
#endif
}

#elif defined(FL_SIMD_NEON_H)

FL_INLINE vec vec_exchange(vec a, int distance)
{
#if FL_REAL_BITS == 32
    return distance == 1 ? vrev64q_f32(a) : vextq_f32(a, a, 2);
#else
    (void)distance;
    return vextq_f64(a, a, 1);
#endif
}

FL_INLINE vec vec_blend(vec a, vec b, int distance)
{
    real_bits later[VEC_LANES];
    FL_UNROLL_FOR (int i = 0; i < VEC_LANES; i++)
        later[i] = i & distance ? ~(real_bits)0 : 0;
    return vec_select(BY_TYPE(vld1q_u32, vld1q_u64)(later), b, a);
}

FL_INLINE void vec_zip(vec v[2])
{
    const vec low = NEON_REAL(vzip1q)(v[0], v[1]);
    v[1] = NEON_REAL(vzip2q)(v[0], v[1]);
    v[0] = low;
}

FL_INLINE void vec_unzip(vec v[2])
{
    const vec firsts = NEON_REAL(vuzp1q)(v[0], v[1]);
    v[1] = NEON_REAL(vuzp2q)(v[0], v[1]);
    v[0] = firsts;
}

#else

FL_INLINE vec vec_exchange(vec a, int distance)
{
    (void)distance;
    return a;
}

FL_INLINE vec vec_blend(vec a, vec b, int distance) { return distance ? a : b; }
FL_INLINE void vec_zip(vec v[2]) { (void)v; }
FL_INLINE void vec_unzip(vec v[2]) { (void)v; }

#endif

FL_INLINE vec vec_sum_across(vec a)
{
    FL_UNROLL_FOR (int round = 0; round < 4; round++)
        if (1 << round < VEC_LANES)
            a = vec_add(a, vec_exchange(a, 1 << round));
    return a;
}

FL_INLINE vec vec_max_across(vec a)
{
    FL_UNROLL_FOR (int round = 0; round < 4; round++)
        if (1 << round < VEC_LANES)
            a = vec_max(a, vec_exchange(a, 1 << round));
    return a;
}

#endif
