/* Chooses what to try next at one shape, by Bayesian optimisation. It learns by reading the
 * ledger, and knows parameters only by their values. */
#pragma once

#include "daemon/tune/core/builds.h"
#include "daemon/tune/search/strategy.h"

typedef struct gt_search gt_search;

typedef struct {
    bool found;
    gt_point point;
    double gain; /* the share of the shape's time that trying it is expected to save */
} gt_offer;

gt_search *gt_search_new(const gt_builds *builds, gt_constraints *constraints, uint64_t seed);
void gt_search_free(gt_search *search);

/* Never a config that is tried at this shape, breaks a constraint, or waits for a build. */
gt_offer gt_search_offer(gt_search *search, int shape, gt_means means);
/* Counts a config as used, and returns how many of its groups were novel. */
int gt_search_adopt(gt_search *search, int config);
