/* Notices which parameters make no difference at one shape. The model's weights are common to all
 * shapes, so by itself it would keep varying one that matters only elsewhere. */
#pragma once

#include "daemon/tune/search/surrogate.h"

enum { GT_PLATEAU_TRIALS = 64 };

/* For a trial and a parameter: how often leaving the trial's value has changed the time, or not. */
typedef struct {
    float steep;
    float flat;
} gt_slope;

typedef struct {
    gt_point points[GT_PLATEAU_TRIALS]; /* the shape's latest trials */
    gt_slope slopes[GT_PLATEAU_TRIALS][GT_MAX_FIELDS];
    int count;
} gt_plateau;

void gt_plateau_survey(gt_plateau *plateau, const gt_surrogate *model);
/* The chance that a point would only repeat the time of a trial. */
double gt_plateau_sameness(const gt_plateau *plateau, const gt_space *space, const gt_point *point);
