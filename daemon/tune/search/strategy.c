#include "daemon/tune/search/strategy.h"

#include <math.h>

enum { STAGES = 6 };

static const gt_strategy ONE_SHAPE = {.size_weight = 0.9,
                                      .choice_weight = 0.15,
                                      .residual_height = 0.05,
                                      .knee = 0.8,
                                      .pessimism = 0.3,
                                      .extra_variance = 0,
                                      .calibration = 0,
                                      .stray = 0};
static const gt_strategy EARLY_TABLE = {.size_weight = 3.6,
                                        .choice_weight = 1.05,
                                        .residual_height = 0.12,
                                        .knee = 0.13,
                                        .pessimism = 2.3,
                                        .extra_variance = 0.05,
                                        .calibration = 0.7,
                                        .stray = 0.85};
static const gt_strategy LATE_TABLE = {.size_weight = 3.85,
                                       .choice_weight = 1.35,
                                       .residual_height = 0.2,
                                       .knee = 0.07,
                                       .pessimism = 3,
                                       .extra_variance = 0.1,
                                       .calibration = 0.75,
                                       .stray = 1.2};

static double between(double from, double to, double share)
{
    return from + share * (to - from);
}

static gt_strategy blend(gt_strategy from, gt_strategy to, double share)
{
    return (gt_strategy){
        .size_weight = between(from.size_weight, to.size_weight, share),
        .choice_weight = between(from.choice_weight, to.choice_weight, share),
        .residual_height = between(from.residual_height, to.residual_height, share),
        .knee = exp(between(log(from.knee), log(to.knee), share)),
        .pessimism = between(from.pessimism, to.pessimism, share),
        .extra_variance = between(from.extra_variance, to.extra_variance, share),
        .calibration = between(from.calibration, to.calibration, share),
        .stray = between(from.stray, to.stray, share),
    };
}

gt_strategy gt_strategy_for(double sharing, double spent)
{
    double lateness = fmin(1, floor(spent * STAGES) / (STAGES - 1));
    return blend(ONE_SHAPE, blend(EARLY_TABLE, LATE_TABLE, lateness), sharing * sharing);
}

bool gt_strategy_equal(const gt_strategy *a, const gt_strategy *b)
{
    return a->size_weight == b->size_weight && a->choice_weight == b->choice_weight &&
           a->residual_height == b->residual_height && a->knee == b->knee &&
           a->pessimism == b->pessimism && a->extra_variance == b->extra_variance &&
           a->calibration == b->calibration && a->stray == b->stray;
}
