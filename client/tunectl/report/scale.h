/* An axis of a chart: its range and its ticks. */
#pragma once

#include <stdbool.h>

enum { GT_MAX_TICKS = 12 };

typedef struct {
    bool log;
    double low, high;
    int tick_count;
    double ticks[GT_MAX_TICKS];
} gt_scale;

/* Has no range until it is widened. */
gt_scale gt_scale_new(bool log);
/* Passes over values that the scale cannot show, such as NAN. */
void gt_scale_widen(gt_scale *scale, double value);
/* Moves both ends out to round numbers, and puts ticks between. */
void gt_scale_round(gt_scale *scale);
/* From 0 at `low` to 1 at `high`. NAN if the value cannot be shown. */
double gt_scale_place(const gt_scale *scale, double value);
