/* Predicts a config's time at one shape: a Gaussian process over the trials that say most about
 * that shape, whichever shape or job they come from. Its size is capped, and so is its cost. */
#pragma once

#include "daemon/tune/ledger.h"
#include "daemon/tune/search/covariance.h"

enum { GT_MODEL_SHAPES = 24 };

typedef struct {
    int slot; /* into `shapes` */
    int config;
    gt_place place;
} gt_row;

typedef struct {
    const gt_ledger *ledger;
    gt_temper temper;
    gt_covariance covariance;
    int shapes[GT_MODEL_SHAPES]; /* nearest first; the first is the one predicted */
    int shape_count;
    double distances[GT_MODEL_SHAPES][GT_MODEL_SHAPES];
    float heights[GT_MODEL_SHAPES][GT_MODEL_SHAPES][GT_TERMS];
    gt_links links[GT_MODEL_SHAPES];
    gt_places places;
    gt_row rows[GT_MAX_ROWS];
    int count;
    float factor[GT_MAX_ROWS * (GT_MAX_ROWS + 1) / 2];
    float whitened[GT_MAX_ROWS];   /* the scores, solved through the factor */
    double knees[GT_MODEL_SHAPES]; /* see `score` in model.c */
    double scale;                  /* of the scores */
    double ruggedness;             /* scales the uncertainty at this shape */
    double worth;                  /* of one standardised score, in log time */
    double target;                 /* the best score, standardised */
} gt_model;

/* One config's prediction. It stays valid, and is cheap to update, until the next focus. */
typedef struct {
    gt_place place;
    int solved;
    double variance;
    float solution[GT_MAX_ROWS];
} gt_forecast;

void gt_model_init(gt_model *model, const gt_ledger *ledger);
/* Needed before the first focus. It drops the current one. */
void gt_model_set_temper(gt_model *model, const gt_temper *temper);
/* Chooses the trials for a shape, and takes some steps of learning from them. */
void gt_model_focus(gt_model *model, int shape, int lessons);
/* Adds a trial, or one to come: that is taken to turn out as predicted. False if there is no room.
 */
bool gt_model_add(gt_model *model, int shape, int config);
/* Reads the times from the ledger. It must come between adding and predicting. */
void gt_model_update(gt_model *model);

void gt_forecast_start(const gt_model *model, const gt_point *point, gt_forecast *forecast);
/* The expected fall in the shape's best log time if the config were tried. `doubt` is added to
 * the variance. */
double gt_forecast_gain(const gt_model *model, gt_forecast *forecast, double doubt);
