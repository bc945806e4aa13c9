/* Robust summaries of timing samples. */
#pragma once

#include "daemon/tune/core/types.h"

enum { GT_MIN_SPREAD_SAMPLES = 5 };

/* These take at most GT_MAX_SAMPLES values, and give 0 for none. */
double gt_stats_median(const double *values, int count);
/* The mean of the middle half: nearly as precise as the mean, and deaf to outliers. */
double gt_stats_midmean(const double *values, int count);

/* Takes entry `index` of a measure reply, unless the timing is full. {0} is the empty timing. */
void gt_timing_append(gt_timing *timing, const gt_reply *reply, int index);
/* Brings the median, the spread and the variation up to date. */
void gt_timing_summarise(gt_timing *timing);
/* Does both. */
void gt_timing_add(gt_timing *timing, const gt_reply *reply, int index);

/* Whether a sample was far slower than the median. */
bool gt_timing_stalled(const gt_timing *timing);

/* Marks samples as disturbed if their clock was well below that of the same config's others. A
 * heavy config that always lowers the clock keeps its samples: that is part of its time. */
void gt_mark_throttled(gt_reply *reply, const int *configs);
