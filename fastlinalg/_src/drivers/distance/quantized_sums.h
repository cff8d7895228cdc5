/* A filter's products from rows in 16-bit integers: what blocks.h does for the other tiles. */
#ifndef FL_DISTANCE_QUANTIZED_SUMS_H
#define FL_DISTANCE_QUANTIZED_SUMS_H

#include "drivers/distance/blocks.h"
#include "kernels/distance/quantized.h"

/* The layout of a thread's scratch memory, beyond the norms and sums of the tiling. */
typedef struct {
    const fl_tiling *tiling;
    const fl_quantizer *quantizer;
    const fl_short_tiles *tiles;
    ptrdiff_t width; /* with the padding */
    size_t x, y, panels, x_units, y_units, products;
} fl_quantized;

fl_quantized fl_plan_quantized(const fl_tiling *tiling, size_t *scratch_bytes);

/* These take ready rows, whose norms must be in the tiling's sizes. */
void fl_quantize_queries(const fl_quantized *plan, fl_matrix x, ptrdiff_t rows, fl_worker *worker);
void fl_sum_quantized(const fl_quantized *plan, ptrdiff_t rows, fl_matrix y, ptrdiff_t columns,
                      fl_sink *sink, void *argument, fl_worker *worker);

#endif
