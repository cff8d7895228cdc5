/* Products of rows that are rounded to 16-bit integers, for the filter of a search. One
 * instruction multiplies twice as many of those as of floats, and four times as many as of doubles.
 *
 * Each row has its own *unit*, in which its length is FL_QUANTIZED_LENGTH. So every entry fits in
 * 16 bits and, by the Cauchy-Schwarz inequality, every sum of products in 32. */
#ifndef FL_DISTANCE_QUANTIZED_H
#define FL_DISTANCE_QUANTIZED_H

#include <math.h>

#include "kernels/distance/kernels.h"

enum { FL_QUANTIZED_LENGTH = 32000 };
enum { FL_SHORTS_PER_LINE = FL_CACHE_LINE / 2 }; /* rows are padded with zeros to whole lines */

/* How far x.x + y.y - 2 x.y may be off, as a share of x.x + y.y. Each entry is within half a unit,
 * and a little more for the rounding on the way there. */
FL_INLINE double fl_quantized_error(ptrdiff_t width)
{
    const double error = 0.53 * sqrt((double)width) / FL_QUANTIZED_LENGTH;
    return error * (2 + error);
}

/* The part that depends on the working type. */
typedef struct {
    /* Rounds a ready row less a centre, or NULL, given its squared norm. Writes its unit. A row
     * whose norm is not finite becomes zeros. */
    void (*quantize)(const void *row, const void *centre, ptrdiff_t width, const void *norm,
                     int16_t *to, void *unit);
    /* Turns one row of X's products back into reals. */
    void (*restore)(const int32_t *products, ptrdiff_t count, const void *x_unit,
                    const void *y_units, void *sums);
} fl_quantizer;

/* The part that does not. Rows abut, and are `width` long with their padding. */
typedef struct {
    int columns; /* rows of Y in a panel */
    void (*pack)(const int16_t *y, ptrdiff_t width, int16_t *panel);
    /* Writes [FL_STRIP_ROWS][panels * columns], from the first `depth` columns. */
    void (*multiply)(const int16_t *x, const int16_t *y, ptrdiff_t width, ptrdiff_t depth,
                     ptrdiff_t panels, int32_t *products);
} fl_short_tiles;

#endif
