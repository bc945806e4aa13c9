/* Chooses what to try next at one shape. It learns by reading the ledger. */
#pragma once

#include "daemon/tune/builds.h"

typedef struct gt_search gt_search;

/* What the job can afford just now. */
typedef struct {
    bool build;   /* a config whose code is missing */
    bool novelty; /* a config with a group's values that the job has not used at any shape */
} gt_means;

typedef struct {
    int config;  /* GT_NONE if there is nothing within the means */
    double gain; /* the share of the shape's time that trying it is expected to save */
} gt_offer;

gt_search *gt_search_new(gt_ledger *ledger, const gt_builds *builds, gt_constraints *constraints,
                         uint64_t seed);
void gt_search_free(gt_search *search);

/* Never a config that is tried at this shape, breaks a constraint, or waits for a build. */
gt_offer gt_search_offer(gt_search *search, int shape, gt_means means);
/* Counts the config's values as used. True if any group's were not. */
bool gt_search_adopt(gt_search *search, int config);
