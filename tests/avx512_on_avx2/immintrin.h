/* The intrinsics of AVX-512 that the kernels use, over AVX2, for `make test-avx512`. As on the CPU,
 * a lane that a mask leaves out touches no memory and raises no exception. */
#pragma once
#pragma GCC system_header

#define _IMMINTRIN_H_INCLUDED /* GCC's headers may then be included one by one */
#include <smmintrin.h>
#include <x86gprintrin.h>

#include <avxintrin.h>

#include <avx2intrin.h>
#include <f16cintrin.h>
#include <fmaintrin.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef union __attribute__((aligned(64))) {
    __m256 ps[2];
    __m256d pd[2];
    __m256i si[2];
    __m128i quarters[4];
    float f32[16];
    double f64[8];
    uint8_t u8[64];
    uint16_t u16[32];
    uint32_t u32[16];
    uint64_t u64[8];
} zmm, __m512, __m512d, __m512i;

typedef uint8_t __mmask8;
typedef uint16_t __mmask16;

#define EMULATED static __attribute__((noinline, unused))
#define EACH(field) for (int i = 0; i < (int)(64 / sizeof(((zmm *)0)->field[0])); i++)
#define IS_SET(k) ((k) >> i & 1)

/* Defines the intrinsic whose result has `value` as element i of `field`. */
#define LANEWISE(name, field, value, ...)                                                          \
    EMULATED zmm _mm512_##name(__VA_ARGS__)                                                        \
    {                                                                                              \
        zmm r;                                                                                     \
        EACH (field)                                                                               \
            r.field[i] = value;                                                                    \
        return r;                                                                                  \
    }

#define UNARY(name, f) LANEWISE(name, f, _mm256_##name(a.f[i]), zmm a)
#define BINARY(name, f) LANEWISE(name, f, _mm256_##name(a.f[i], b.f[i]), zmm a, zmm b)
#define TERNARY(name, f)                                                                           \
    LANEWISE(name, f, _mm256_##name(a.f[i], b.f[i], c.f[i]), zmm a, zmm b, zmm c)
#define SHIFT(name) LANEWISE(name, si, _mm256_##name(a.si[i], count), zmm a, int count)

/* Bit i of the result is `holds`. */
#define TEST(name, field, holds, ...)                                                              \
    EMULATED uint64_t _mm512_##name(__VA_ARGS__)                                                   \
    {                                                                                              \
        uint64_t k = 0;                                                                            \
        EACH (field)                                                                               \
            k |= (uint64_t)(holds) << i;                                                           \
        return k;                                                                                  \
    }

static inline int compare_quietly(double a, double b, int predicate)
{
    switch (predicate) {
    case _CMP_LT_OQ: return isless(a, b);
    case _CMP_LE_OQ: return islessequal(a, b);
    case _CMP_EQ_OQ: return a == b;
    case _CMP_NEQ_UQ: return a != b;
    default: abort();
    }
}

/* Only the larger magnitude, without its sign. The instruction passes over a NaN, as fmax does. */
static inline double larger_magnitude(double a, double b, int control)
{
    if (control != 11)
        abort();
    return isnan(a) || isless(fabs(a), fabs(b)) ? fabs(b) : fabs(a);
}

static inline double fix_up(double kept, double a, uint32_t table)
{
    const int token = isnan(a) ? 0
                      : a == 0 ? 2
                      : a == 1 ? 3
                               : (isinf(a) ? 4 + (a > 0) : 6 + (a > 0));
    switch (table >> 4 * token & 15) {
    case 0: return kept;
    case 9: return -1;
    case 10: return 1;
    default: abort();
    }
}

/* To 14 bits after the first. The instruction's own last bits differ. */
static inline double rough_inverse_sqrt(double a)
{
    int exponent;
    const double fraction = frexp(1 / sqrt(a), &exponent);
    return ldexp(rint(fraction * 0x1p15), exponent - 15);
}

/* clang-format off */
#define FOR_REALS(s, f, real)                                                                      \
    BINARY(add_##s, s) BINARY(sub_##s, s) BINARY(mul_##s, s) BINARY(div_##s, s)                    \
    BINARY(min_##s, s) BINARY(max_##s, s) UNARY(sqrt_##s, s)                                       \
    BINARY(and_##s, s) BINARY(andnot_##s, s) BINARY(or_##s, s) BINARY(xor_##s, s)                  \
    BINARY(unpacklo_##s, s) BINARY(unpackhi_##s, s) TERNARY(fmadd_##s, s) TERNARY(fnmadd_##s, s)   \
    LANEWISE(set1_##s, f, a, real a)                                                               \
    LANEWISE(loadu_##s, s, _mm256_loadu_##s((const real *)from + 32 / sizeof(real) * i),           \
             const void *from)                                                                     \
    LANEWISE(maskz_loadu_##s, f, IS_SET(k) ? from[i] : 0, unsigned k, const real *from)            \
    LANEWISE(maskz_mov_##s, f, IS_SET(k) ? a.f[i] : 0, unsigned k, zmm a)                          \
    LANEWISE(mask_blend_##s, f, IS_SET(k) ? b.f[i] : a.f[i], unsigned k, zmm a, zmm b)             \
    LANEWISE(mask_add_##s, f, IS_SET(k) ? a.f[i] + b.f[i] : kept.f[i],                             \
             zmm kept, unsigned k, zmm a, zmm b)                                                   \
    LANEWISE(range_##s, f, larger_magnitude(a.f[i], b.f[i], how), zmm a, zmm b, int how)           \
    LANEWISE(rsqrt14_##s, f, rough_inverse_sqrt(a.f[i]), zmm a)                                    \
    LANEWISE(fixupimm_##s, f, fix_up(kept.f[i], a.f[i], table.u32[sizeof(real) / 4 * i]),          \
             zmm kept, zmm a, zmm table, int faults)                                               \
    TEST(cmp_##s##_mask, f, compare_quietly(a.f[i], b.f[i], how), zmm a, zmm b, int how)           \
    EMULATED void _mm512_mask_storeu_##s(real *to, unsigned k, zmm a)                              \
    {                                                                                              \
        EACH (f)                                                                                   \
            if (IS_SET(k))                                                                         \
                to[i] = a.f[i];                                                                    \
    }

#define FOR_INTEGERS(bits)                                                                         \
    BINARY(add_epi##bits, si) BINARY(sub_epi##bits, si)                                            \
    LANEWISE(set1_epi##bits, u##bits, a, uint##bits##_t a)                                         \
    LANEWISE(max_epu##bits, u##bits, (a.u##bits[i] > b.u##bits[i] ? a : b).u##bits[i],             \
             zmm a, zmm b)                                                                         \
    LANEWISE(popcnt_epi##bits, u##bits, __builtin_popcountll(a.u##bits[i]), zmm a)                 \
    TEST(cmpeq_epi##bits##_mask, u##bits, a.u##bits[i] == b.u##bits[i], zmm a, zmm b)

FOR_REALS(ps, f32, float) FOR_REALS(pd, f64, double)
FOR_INTEGERS(8) FOR_INTEGERS(16) FOR_INTEGERS(32) FOR_INTEGERS(64)
BINARY(madd_epi16, si) BINARY(maddubs_epi16, si) BINARY(mul_epu32, si) BINARY(sad_epu8, si)
BINARY(shuffle_epi8, si)
SHIFT(slli_epi32) SHIFT(slli_epi64) SHIFT(srli_epi32) SHIFT(srli_epi64)

LANEWISE(and_si512, u64, a.u64[i] & b.u64[i], zmm a, zmm b)
LANEWISE(or_si512, u64, a.u64[i] | b.u64[i], zmm a, zmm b)
LANEWISE(srl_epi64, si, _mm256_srl_epi64(a.si[i], count), zmm a, __m128i count)
LANEWISE(srai_epi64, u64, (int64_t)a.u64[i] >> count, zmm a, int count)
LANEWISE(setzero_si512, u64, 0, void)
LANEWISE(loadu_si512, si, _mm256_loadu_si256((const __m256i_u *)from + i), const void *from)
LANEWISE(broadcast_i32x4, quarters, a, __m128i a)
LANEWISE(castps256_ps512, ps, a, __m256 a)
LANEWISE(insertf32x8, ps, i == half ? b : a.ps[i], zmm a, __m256 b, int half)
LANEWISE(shuffle_ps, f32, (i & 2 ? b : a).f32[(i & ~3) + (picks >> 2 * (i & 3) & 3)],
         zmm a, zmm b, int picks)
LANEWISE(shuffle_pd, f64, (i & 1 ? b : a).f64[(i & ~1) + IS_SET(picks)], zmm a, zmm b, int picks)
LANEWISE(shuffle_f32x4, quarters, (i & 2 ? b : a).quarters[picks >> 2 * i & 3],
         zmm a, zmm b, int picks)
LANEWISE(cvtepi32_ps, ps, _mm256_cvtepi32_ps(a.si[i]), zmm a)
LANEWISE(cvttps_epi32, si, _mm256_cvttps_epi32(a.ps[i]), zmm a)
LANEWISE(cvtepi32_pd, f64, ((__v8si)a)[i], __m256i a)
LANEWISE(cvtepi8_epi32, u32, ((__v16qs)a)[i], __m128i a)
LANEWISE(cvtepu8_epi32, u32, ((__v16qu)a)[i], __m128i a)
LANEWISE(cvtph_ps, f32, _cvtsh_ss(((__v16hu)a)[i]), __m256i a)
    /* clang-format on */

    EMULATED __m256 _mm512_cvtpd_ps(zmm a)
{
    return _mm256_set_m128(_mm256_cvtpd_ps(a.pd[1]), _mm256_cvtpd_ps(a.pd[0]));
}

EMULATED __m256i _mm512_cvttpd_epi32(zmm a)
{
    return _mm256_set_m128i(_mm256_cvttpd_epi32(a.pd[1]), _mm256_cvttpd_epi32(a.pd[0]));
}

EMULATED zmm _mm512_mask_compress_epi64(zmm kept, unsigned k, zmm a)
{
    int count = 0;
    EACH (u64)
        if (IS_SET(k))
            kept.u64[count++] = a.u64[i];
    return kept;
}

EMULATED void _mm512_storeu_si512(void *to, zmm a) { memcpy(to, &a, sizeof a); }

static inline zmm same_bits(zmm a) { return a; }

#define _mm512_storeu_ps _mm512_storeu_si512
#define _mm512_storeu_pd _mm512_storeu_si512
#define _mm512_shuffle_f64x2 _mm512_shuffle_f32x4
#define _mm512_castps_si512 same_bits
#define _mm512_castpd_si512 same_bits
#define _mm512_castsi512_ps same_bits
#define _mm512_castsi512_pd same_bits
