/* Rows to 16-bit integers and their products back, in loops that compilers turn into vectors. */
#include "kernels/distance/quantized.h"
#include "simd/simd.h"

/* The conversion truncates, which rounds down once the value is positive. */
FL_INLINE int16_t rounded(real value)
{
    return (int16_t)((int32_t)(value + (real)32768.5) - 32768);
}

static void quantize(const void *given, const void *origin, ptrdiff_t width, const void *norm,
                     int16_t *restrict to, void *unit)
{
    const real *row = given, *centre = origin;
    /* With what the squares may have lost to underflow. */
    const real length = BY_TYPE(sqrtf, sqrt)(*(const real *)norm + REAL_MIN * (real)width);
    const real scale = FL_QUANTIZED_LENGTH / length;
    const ptrdiff_t padded = fl_round_up(width, FL_SHORTS_PER_LINE);
    memset(to + padded - FL_SHORTS_PER_LINE, 0, FL_CACHE_LINE);
    *(real *)unit = length * ((real)1 / FL_QUANTIZED_LENGTH);
    if (!(length <= REAL_MAX))
        memset(to, 0, (size_t)width * sizeof *to);
    else if (centre)
        for (ptrdiff_t k = 0; k < width; k++)
            to[k] = rounded((row[k] - centre[k]) * scale);
    else
        for (ptrdiff_t k = 0; k < width; k++)
            to[k] = rounded(row[k] * scale);
}

static void restore(const int32_t *products, ptrdiff_t count, const void *x_unit,
                    const void *y_units, void *restrict sums)
{
    const real unit = *(const real *)x_unit;
    for (ptrdiff_t j = 0; j < count; j++)
        ((real *)sums)[j] = (real)products[j] * unit * ((const real *)y_units)[j];
}

const fl_quantizer FL_VARIANT(fl_quantizer) = {quantize, restore};
