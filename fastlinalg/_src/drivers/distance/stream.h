/* Distances between rows that are read where they lie, and made ready on the way. */
#ifndef FL_DISTANCE_STREAM_H
#define FL_DISTANCE_STREAM_H

#include "drivers/distance/job.h"

enum { FL_LONG_ROW = 1 << 10 };

/* The layout of a thread's scratch memory. */
typedef struct {
    const fl_job *job;
    ptrdiff_t chunk;  /* the most pairs in a call: few enough that their rows stay in cache */
    ptrdiff_t stride; /* of the rows that are made ready, in reals */
    double floor;     /* the metric's, or 0 if the rows' types rule out underflow */
    bool ready;       /* the rows are known to be so */
    bool x_working, y_working; /* they need no conversion */
    size_t x_rows, y_rows, sums, recompute;
    size_t results; /* room for a chunk of distances, for the caller */
} fl_stream;

fl_stream fl_plan_stream(const fl_job *job, bool ready, ptrdiff_t most_pairs,
                         size_t *scratch_bytes);

/* The place for a chunk of rows at `x_rows` or `y_rows`. */
FL_INLINE fl_matrix fl_room_at(const fl_stream *stream, fl_worker *worker, size_t offset)
{
    return fl_working_matrix(stream->job, fl_scratch(worker, offset), stream->stride);
}

/* The reals that a row needs on its way to being ready. */
FL_INLINE ptrdiff_t fl_room_of(const fl_metric *metric)
{
    return metric->transform == FL_PACKED_BITS ? metric->width : metric->columns;
}

/* The rough cost of fetching a row and making it ready. */
double fl_read_cycles(const fl_job *job);

/* Returns `count` rows of X or Y, ready: in place if they are, and otherwise in `room`. */
fl_matrix fl_ready_rows(const fl_stream *stream, fl_operand operand, fl_matrix rows,
                        ptrdiff_t count, void *room, fl_worker *worker);

/* Points x and y at a chunk of their rows in the working type, which may be copies in scratch. */
void fl_convert_pairs(const fl_stream *stream, fl_matrix *x, fl_matrix *y, ptrdiff_t count,
                      fl_worker *worker);
/* The same, and transformed. */
void fl_ready_pairs(const fl_stream *stream, fl_matrix *x, fl_matrix *y, ptrdiff_t count,
                    fl_worker *worker);

/* Writes the distances between `count` rows of x and of y, side by side. */
void fl_stream_pairs(const fl_stream *stream, fl_matrix x, fl_matrix y, ptrdiff_t count, void *out,
                     fl_worker *worker);

/* The same for any count, into the first row of a matrix with any strides. */
void fl_stream_into(const fl_stream *stream, fl_matrix x, fl_matrix y, ptrdiff_t count,
                    fl_matrix out, fl_worker *worker);

/* A distance between two ready rows whose sum was flagged. */
void fl_recompute(const fl_stream *stream, const void *x, const void *y, void *out,
                  fl_worker *worker);

/* The same for the pairs that are listed, in order, among the first `count` of x and y. */
void fl_recompute_listed(const fl_stream *stream, fl_matrix x, fl_matrix y, ptrdiff_t count,
                         const int *listed, int found, void *out, fl_worker *worker);

#endif
