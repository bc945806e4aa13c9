#include "daemon/tune/search/temper.h"

#include <math.h>

enum { STAGES = 6 };

static const gt_temper ONE_SHAPE = {.size_weight = 0.9,
                                    .choice_weight = 0.15,
                                    .quirk_height = 0.05,
                                    .knee = 0.8,
                                    .pessimism = 0.3,
                                    .doubt = 0,
                                    .humility = 0,
                                    .stray = 0};
static const gt_temper EARLY_TABLE = {.size_weight = 3.6,
                                      .choice_weight = 1.05,
                                      .quirk_height = 0.12,
                                      .knee = 0.13,
                                      .pessimism = 2.3,
                                      .doubt = 0.05,
                                      .humility = 0.7,
                                      .stray = 0.85};
static const gt_temper LATE_TABLE = {.size_weight = 3.85,
                                     .choice_weight = 1.35,
                                     .quirk_height = 0.2,
                                     .knee = 0.07,
                                     .pessimism = 3,
                                     .doubt = 0.1,
                                     .humility = 0.75,
                                     .stray = 1.2};

static double between(double from, double to, double share)
{
    return from + share * (to - from);
}

static gt_temper blend(gt_temper from, gt_temper to, double share)
{
    return (gt_temper){
        .size_weight = between(from.size_weight, to.size_weight, share),
        .choice_weight = between(from.choice_weight, to.choice_weight, share),
        .quirk_height = between(from.quirk_height, to.quirk_height, share),
        .knee = exp(between(log(from.knee), log(to.knee), share)),
        .pessimism = between(from.pessimism, to.pessimism, share),
        .doubt = between(from.doubt, to.doubt, share),
        .humility = between(from.humility, to.humility, share),
        .stray = between(from.stray, to.stray, share),
    };
}

gt_temper gt_temper_for(double sharing, double spent)
{
    double lateness = fmin(1, floor(spent * STAGES) / (STAGES - 1));
    return blend(ONE_SHAPE, blend(EARLY_TABLE, LATE_TABLE, lateness), sharing * sharing);
}

bool gt_temper_equal(const gt_temper *a, const gt_temper *b)
{
    return a->size_weight == b->size_weight && a->choice_weight == b->choice_weight &&
           a->quirk_height == b->quirk_height && a->knee == b->knee &&
           a->pessimism == b->pessimism && a->doubt == b->doubt && a->humility == b->humility &&
           a->stray == b->stray;
}
