/* Predicts a config's time at one shape: a Gaussian process over the trials that say most about
 * that shape, whichever shape or job they come from. Its size is capped, and so is its cost. */
#pragma once

#include "daemon/tune/core/ledger.h"
#include "daemon/tune/search/covariance.h"

enum { GT_SURROGATE_SHAPES = 24 };

typedef struct {
    int slot; /* into `shapes` */
    int config;
    gt_feature_vector place;
} gt_row;

typedef struct {
    const gt_ledger *ledger;
    gt_strategy strategy;
    gt_covariance covariance;
    int shapes[GT_SURROGATE_SHAPES]; /* nearest first; the first is the one predicted */
    int shape_count;
    double distances[GT_SURROGATE_SHAPES][GT_SURROGATE_SHAPES];
    float heights[GT_SURROGATE_SHAPES][GT_SURROGATE_SHAPES][GT_TERMS];
    gt_links links[GT_SURROGATE_SHAPES];
    gt_feature_matrix places;
    gt_row rows[GT_MAX_ROWS];
    int count;
    float factor[GT_MAX_ROWS * (GT_MAX_ROWS + 1) / 2];
    float whitened[GT_MAX_ROWS];       /* the scores, solved through the factor */
    double knees[GT_SURROGATE_SHAPES]; /* see `score` in surrogate.c */
    double scale;                      /* of the scores */
    double ruggedness;                 /* scales the uncertainty at this shape */
    double worth;                      /* of one standardised score, in log time */
    double target;                     /* the best score, standardised */
} gt_surrogate;

/* One config's prediction. It stays valid, and is cheap to update, until the next focus. */
typedef struct {
    gt_feature_vector place;
    int solved;
    double variance;
    float solution[GT_MAX_ROWS];
} gt_forecast;

void gt_surrogate_init(gt_surrogate *model, const gt_ledger *ledger);
/* Needed before the first focus. It drops the current one. */
void gt_surrogate_set_strategy(gt_surrogate *model, const gt_strategy *strategy);
/* Chooses the trials for a shape, and takes some steps of learning from them. */
void gt_surrogate_focus(gt_surrogate *model, int shape, int fit_steps);
/* Adds a trial, or one to come: that is taken to turn out as predicted. False if there is no room.
 */
bool gt_surrogate_add(gt_surrogate *model, int shape, int config);
/* Reads the times from the ledger. It must come between adding and predicting. */
void gt_surrogate_update(gt_surrogate *model);

void gt_forecast_start(const gt_surrogate *model, const gt_point *point, gt_forecast *forecast);
/* The expected fall in the shape's best log time if the config were tried. `extra_variance` is
 * added to the variance. */
double gt_forecast_gain(const gt_surrogate *model, gt_forecast *forecast, double extra_variance);
