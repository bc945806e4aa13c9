/* The samples of one trial. A slow candidate gets one; the closer it comes to the shape's best
 * config, the anchor, the more it gets. The anchor is timed alongside to reveal drift. */
#pragma once

#include "daemon/tune/core/types.h"

typedef struct {
    int config;
    int anchor;             /* GT_NONE in a shape's first trial */
    double anchor_log_time; /* on the scale that the shape's trials share */
    gt_timing timing;
    gt_timing anchor_timing;
    gt_timing disturbed; /* of the candidate; used only if it gets nothing cleaner */
    int rounds;
    int order[GT_MAX_MEASURE]; /* the configs of the current round */
} gt_screening;

/* Fills `order` and returns its length, or 0 once enough is known. */
int gt_screening_plan(gt_screening *screen);
void gt_screening_record(gt_screening *screen, const gt_reply *reply);

const gt_timing *gt_screening_timing(const gt_screening *screen);
/* The candidate's time on the shape's scale, that is, with drift taken out. */
double gt_screening_log_time(const gt_screening *screen);
