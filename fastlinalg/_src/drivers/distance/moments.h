/* What follows from the moments of a pair of rows. */
#ifndef FL_DISTANCE_MOMENTS_H
#define FL_DISTANCE_MOMENTS_H

#include "kernels/distance/kernels.h"

/* Moves the shift of a row whose mean drowns its variance. If so, the sums must be taken again. */
bool fl_recentre(const fl_metric *metric, fl_moments *moments);

/* The transform of x (side 0) or y (side 1). Its factor is NaN if the row needs more care. */
fl_row_map fl_map_by_moments(const fl_metric *metric, const fl_moments *moments, int side);

/* The cosine or correlation distance, or NaN if it needs more care. */
double fl_distance_by_moments(const fl_metric *metric, const fl_moments *moments);

#endif
