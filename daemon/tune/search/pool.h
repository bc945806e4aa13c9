/* The candidates for one shape, each with what trying it is worth: the gain that the model
 * expects, discounted for the chance of failure, for novelty, for straying from the leaders and for
 * lying on a plateau. */
#pragma once

#include "daemon/tune/core/builds.h"
#include "daemon/tune/search/odds.h"
#include "daemon/tune/search/plateau.h"
#include "daemon/tune/search/surrogate.h"
#include "schema/ops/constraints.h"

enum { GT_POOL_SIZE = 2048, GT_MAX_LEADERS = 4 };

typedef struct {
    gt_point point;
    double jitter; /* near 1; it lets the seed decide between near equals */
    double worth;  /* negative while it is not available */
    gt_forecast forecast;
} gt_candidate;

typedef struct {
    const gt_builds *builds;
    gt_constraints *constraints;
    const gt_surrogate *model; /* its shape is the pool's */
    const gt_odds *refusals;
    const gt_odds *failures;
    uint64_t seed;
    gt_hash_index used_parts;

    gt_means means;
    gt_point leaders[GT_MAX_LEADERS]; /* the shape's leader comes first */
    int leader_count;
    gt_plateau plateau;
    gt_candidate candidates[GT_POOL_SIZE];
    int count;
    double best_worth;
    gt_hash_index considered;
} gt_pool;

void gt_pool_free(gt_pool *pool);
/* Needed whenever the model takes a new focus. */
void gt_pool_clear(gt_pool *pool);
/* Values every candidate anew, after the model or the means have changed. */
void gt_pool_appraise(gt_pool *pool, gt_means means);
/* Adds the point if it is new, available and allowed, and there is room. */
void gt_pool_consider(gt_pool *pool, const gt_point *point);
/* Writes the best available candidates, best first, and returns their number. */
int gt_pool_best(const gt_pool *pool, gt_point *points, int limit);
int gt_pool_adopt(gt_pool *pool, const gt_point *point);
