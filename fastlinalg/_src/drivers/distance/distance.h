/* The entry points of the distance drivers. */
#ifndef FL_DISTANCE_H
#define FL_DISTANCE_H

#include "array/batch.h"
#include "kernels/distance/kernels.h"
#include "runtime/parallel.h"

/* The arrays that a job can have. Each is a batch of matrices. */
typedef enum {
    FL_X,       /* m rows */
    FL_Y,       /* n rows */
    FL_OUT,     /* distances; for a gradient or fl_prepare, the shape of X */
    FL_INDICES, /* of the nearest rows */
    FL_GRAD,    /* of the distances */
    FL_DIST,    /* the distances, if known */
    FL_GIVEN,   /* X before its transform */
    FL_Y_OUT,   /* the parts of a gradient with respect to Y */
    /* For a shortcut: the rows that its tiles read, and their norms (squared, for a sum of
       squares). */
    FL_TILE_X,
    FL_TILE_Y,
    FL_X_NORMS,
    FL_Y_NORMS,
    FL_OPERANDS
} fl_operand;

/* A quicker way to a metric's sums, whose error is in proportion to the rows' norms rather than to
 * the sum: x.x + y.y - 2 x.y, or the differences of rows that were transformed first. */
typedef struct {
    fl_metric metric;   /* for the tiles; with FL_PRODUCT it is the first kind */
    const void *centre; /* subtracted from every row, or NULL */
    double slack;       /* a sum below slack times the norms is computed again, without shortcut */
    /* A search takes the norms itself, and with a slack of 0 needs none. */
    const fl_metric *narrow; /* the job's metric in float, if its filter is to work in that */
    double rounding;         /* the farthest that a row of TILE_X then lies from its row of X */
    double scale;            /* by which the rows of both TILE operands were multiplied */
    bool quantized;          /* its products are taken in 16-bit integers */
} fl_shortcut;

/* Each adds in its own order, so the choice never depends on the threads. */
typedef enum {
    FL_BY_STREAM,  /* pair by pair */
    FL_BY_MOMENTS, /* the same, for angles in one pass */
    FL_BY_UNPACKED_TILES,
    FL_BY_PACKED_TILES,
} fl_distance_method;

enum { FL_MAX_BLOCK_COLUMNS = 512 };

/* What the planner chose, in _cpu/distance/_planner.pyx. The drivers only share it out. */
typedef struct {
    fl_distance_method method;
    bool raw_y; /* Y's rows are not ready; each block makes its own so, while they are in cache */
    bool raw_x; /* the same for X, in a search */
    ptrdiff_t block_rows, block_columns; /* the most rows of X and of Y in a block */
    double pair_cycles;                  /* the rough cost of all pairs, over m n */
} fl_distance_plan;

typedef struct {
    fl_isa isa;
    const fl_distance_kernels *kernels;
    fl_metric metric;
    fl_distance_plan plan;
    const fl_shortcut *shortcut; /* or NULL */
    ptrdiff_t m, n;
    bool same_rows; /* Y is X: arrays over pairs are condensed, and no row is its own neighbour */
    fl_matrix operands[FL_OPERANDS]; /* distances in OUT may be floats for work in double */
    fl_batch batch;
} fl_job;

/* The names of the enumerators without "FL_", by which Python chooses them; each ends in NULL. */
extern const char *const fl_transform_names[], *const fl_term_names[], *const fl_combine_names[];

const fl_distance_kernels *fl_distance_kernels_for(fl_isa isa, bool single);

/* These take any rows. For paired rows, the batch includes the axis of rows. */

/* OUT = X, made ready. */
fl_status fl_prepare(fl_context *context, fl_job *job);
/* The distance from each row of X to its row of Y. */
fl_status fl_paired(fl_context *context, fl_job *job);
/* That, or what fl_all_pairs does, for very long rows. It writes nothing if any pair has to be
 * recomputed whole. */
fl_status fl_by_segments(fl_context *context, fl_job *job, bool is_paired, bool *written);
/* Over the rows of X and Y, OUT gets three rows of doubles: the first row, each column's mean less
 * that, and its sum of squared deviations. There is no batch. */
fl_status fl_column_moments(fl_context *context, fl_job *job);

/* The rest need ready rows, but for raw ones in the first two. */

/* The distance from every row of X to every row of Y. */
fl_status fl_all_pairs(fl_context *context, fl_job *job);
/* For each row of X, its k nearest in each of `parts` equal parts of Y: (m, parts * k). If Y starts
 * at a later `first_index`, OUT and INDICES hold the nearest of the rows before it. */
fl_status fl_nearest(fl_context *context, fl_job *job, ptrdiff_t k, ptrdiff_t parts,
                     ptrdiff_t first_index);
/* Where a search by radius writes what it finds; NULL for what is not wanted. */
typedef struct {
    char *distances; /* of OUT's type */
    ptrdiff_t *indices;
} fl_neighbour_lists;

/* For each row of X, OUT holds a radius, and INDICES a place in the lists and the end of its room
 * there. The place advances for each row of Y within the radius, even past that end. */
fl_status fl_within(fl_context *context, fl_job *job, const fl_neighbour_lists *lists,
                    ptrdiff_t first_index);
/* Sorts each list, from one offset to the next, by index. */
fl_status fl_sort_neighbours(fl_context *context, const fl_neighbour_lists *lists,
                             ptrdiff_t distance_size, const ptrdiff_t offsets[], ptrdiff_t count);

/* The gradients of these with respect to X, summed over the axes on which OUT is broadcast. OUT is
 * C-contiguous and not empty. With several `parts`, each of which takes a share of every row's
 * partners, it is the first of so many arrays, one after the other, for fl_join_gradient.
 * If the first has a Y_OUT, of the same shape, that gets the negative of OUT. They clear `finite`
 * if there is work for fl_recompute_gradient. */
fl_status fl_paired_gradient(fl_context *context, fl_job *job, ptrdiff_t parts, bool *finite);
fl_status fl_all_pairs_gradient(fl_context *context, fl_job *job, ptrdiff_t parts, bool *finite);
/* The second of those with respect to X and Y, in parts, for rows of up to FL_MUTUAL_WIDTH. The
 * pairs are cut into a grid. Each band of its columns writes a part of X's gradient, one below the
 * other in OUT, and each band of its rows does so for Y in Y_OUT. Neither may be broadcast. */
fl_status fl_mutual_gradient(fl_context *context, fl_job *job, ptrdiff_t row_bands,
                             ptrdiff_t column_bands);
/* Completes a gradient from such parts, which are in GRAD along an axis on which OUT is broadcast.
 */
fl_status fl_join_gradient(fl_context *context, fl_job *job, bool *finite);
/* Computes the entries of a complete gradient that are not finite again, whatever the magnitudes.
 * Paired rows are a batch of jobs with m = n = 1. */
fl_status fl_recompute_gradient(fl_context *context, fl_job *job);

#endif
