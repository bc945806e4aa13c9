/* How far afield the search looks. One shape has trials enough to explore widely. A table has few
 * new configs for each shape, so it keeps nearer to its leaders, and the more so towards the end.
 */
#pragma once

#include <stdbool.h>

typedef struct {
    /* What is expected of a parameter before any trial: the more weight, the more it changes. */
    double size_weight;
    double choice_weight;   /* of one whose values have no order */
    double residual_height; /* the variance that belongs to few configs and shapes */

    double knee;           /* as a share of the typical lag; see `score` in surrogate.c */
    double pessimism;      /* how many deviations an unknown config is behind the mean trial */
    double extra_variance; /* added variance: the model is too sure beside a trial */
    double calibration;    /* how far a shape's own surprises scale its uncertainty, from 0 to 1 */
    double stray; /* the cost, in log, of each parameter that differs from the nearest leader */
} gt_strategy;

/* `sharing` is 0 for one shape and nearly 1 for many; `spent` is the share of the effort used. The
 * result changes only a few times in a search, as each change makes the model start afresh. */
gt_strategy gt_strategy_for(double sharing, double spent);
bool gt_strategy_equal(const gt_strategy *a, const gt_strategy *b);

/* What the job can afford just now. A config is novel if the job has not used it at any shape;
 * with several groups, if it has not used the code of one of them. */
typedef struct {
    bool build;     /* a config whose code is missing */
    double novelty; /* what the gain of a novel config counts for, from 0 to 1 */
    gt_strategy strategy;
} gt_means;
