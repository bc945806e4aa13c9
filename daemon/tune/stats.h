/* Robust summaries of timing samples. */
#pragma once

#include "daemon/tune/tuner.h"

enum { GT_MIN_SPREAD_SAMPLES = 5 };

/* These take at most GT_MAX_SAMPLES values, and give 0 for none. */
double gt_stats_median(const double *values, int count);
/* The mean of the middle half: nearly as precise as the mean, and deaf to outliers. */
double gt_stats_midmean(const double *values, int count);

/* Appends entry `index` of a measure reply, unless the timing is full, and updates the summary.
 * {0} is the empty timing. */
void gt_timing_add(gt_timing *timing, const gt_reply *reply, int index);
