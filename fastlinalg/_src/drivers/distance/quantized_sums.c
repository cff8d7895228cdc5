/* The queries are rounded once, and each block of Y on its way into the panels. */
#include "drivers/distance/quantized_sums.h"

FL_DECLARE_VARIANTS(fl_quantizer, fl_quantizer_f32);
FL_DECLARE_VARIANTS(fl_quantizer, fl_quantizer_f64);
FL_DECLARE_VARIANTS(fl_short_tiles, fl_short_tiles_f32);

fl_quantized fl_plan_quantized(const fl_tiling *tiling, size_t *scratch_bytes)
{
    static const fl_quantizer *const quantizers[2][FL_ISA_COUNT] = {FL_VARIANTS(fl_quantizer_f64),
                                                                    FL_VARIANTS(fl_quantizer_f32)};
    static const fl_short_tiles *const tiles[FL_ISA_COUNT] = FL_VARIANTS(fl_short_tiles_f32);
    const fl_job *job = tiling->job;
    fl_quantized plan = {.tiling = tiling,
                         .quantizer = quantizers[job->metric.single][job->isa],
                         .tiles = tiles[job->isa],
                         .width = fl_round_up(job->metric.width, FL_SHORTS_PER_LINE)};
    const ptrdiff_t row_bytes = plan.width * (ptrdiff_t)sizeof(int16_t);
    const ptrdiff_t columns = fl_round_up(tiling->columns, plan.tiles->columns);
    plan.x = fl_reserve(scratch_bytes, fl_round_up(tiling->rows, FL_STRIP_ROWS) * row_bytes);
    plan.y = fl_reserve(scratch_bytes, plan.tiles->columns * row_bytes);
    plan.panels = fl_reserve(scratch_bytes, columns * row_bytes);
    plan.x_units = fl_reserve(scratch_bytes, tiling->rows * job->kernels->size);
    plan.y_units = fl_reserve(scratch_bytes, columns * job->kernels->size);
    plan.products = fl_reserve(scratch_bytes, FL_STRIP_ROWS * columns * (ptrdiff_t)sizeof(int32_t));
    return plan;
}

/* Rows of zeros fill the last tile, of `side` rows. */
static void quantize_rows(const fl_quantized *plan, fl_matrix rows, ptrdiff_t count, ptrdiff_t side,
                          const void *norms, int16_t *to, void *units)
{
    const fl_job *job = plan->tiling->job;
    for (ptrdiff_t i = 0; i < count; i++, to += plan->width)
        plan->quantizer->quantize(fl_row(&rows, i), job->shortcut->centre, job->metric.width,
                                  fl_real_at(job, norms, i), to, fl_real_at(job, units, i));
    memset(to, 0, (size_t)((fl_round_up(count, side) - count) * plan->width) * sizeof *to);
}

void fl_quantize_queries(const fl_quantized *plan, fl_matrix x, ptrdiff_t rows, fl_worker *worker)
{
    quantize_rows(plan, x, rows, FL_STRIP_ROWS, fl_scratch(worker, plan->tiling->x_sizes),
                  fl_scratch(worker, plan->x), fl_scratch(worker, plan->x_units));
}

void fl_sum_quantized(const fl_quantized *plan, ptrdiff_t rows, fl_matrix y, ptrdiff_t columns,
                      fl_sink *sink, void *argument, fl_worker *worker)
{
    const fl_tiling *tiling = plan->tiling;
    const fl_job *job = tiling->job;
    const ptrdiff_t side = plan->tiles->columns, count = fl_ceil_div(columns, side);
    const void *y_norms = fl_scratch(worker, tiling->y_sizes);
    void *y_units = fl_scratch(worker, plan->y_units), *sums = fl_scratch(worker, tiling->sums);
    int16_t *panels = fl_scratch(worker, plan->panels), *rounded = fl_scratch(worker, plan->y);
    for (ptrdiff_t j = 0; j < columns; j += side) {
        quantize_rows(plan, fl_submatrix(y, j, 0), fl_min(side, columns - j), side,
                      fl_real_at(job, y_norms, j), rounded, fl_real_at(job, y_units, j));
        plan->tiles->pack(rounded, plan->width, panels + j * plan->width);
    }

    const int16_t *x = fl_scratch(worker, plan->x);
    int32_t *products = fl_scratch(worker, plan->products);
    fl_run run = {.sums = sums,
                  .count = columns,
                  .y_sizes = y_norms,
                  .slack = job->shortcut->slack + fl_quantized_error(job->metric.width),
                  .floor = job->metric.floor,
                  .expanded = true};
    for (ptrdiff_t top = 0; top < rows; top += FL_STRIP_ROWS) {
        if (columns * plan->width > FL_POLL_TERMS && fl_cancelled(worker))
            return;
        plan->tiles->multiply(x + top * plan->width, panels, plan->width, job->metric.width, count,
                              products);
        for (ptrdiff_t i = top; i < fl_min(rows, top + FL_STRIP_ROWS); i++) {
            plan->quantizer->restore(products + (i - top) * count * side, columns,
                                     fl_real_at(job, fl_scratch(worker, plan->x_units), i), y_units,
                                     sums);
            run.x_size = fl_real_at(job, fl_scratch(worker, tiling->x_sizes), i);
            sink(argument, i, 0, &run);
        }
    }
}
