#include "tests/bench/duel_model.h"

#include <math.h>

const interference INTERFERENCES[INTERFERENCE_COUNT] = {
    {"quiet", 0.004, 0, 0, 1},
    {"2 in 7 slowed by 15%", 0.004, 0, 2, 1.15},
    {"30% slowed by 15%", 0.004, 0.3, 0, 1.15},
    {"30% slowed by 50%", 0.004, 0.3, 0, 1.5},
    {"30% slowed by 100%", 0.004, 0.3, 0, 2},
    {"2% noise", 0.02, 0, 0, 1},
};

static double sample_us(const interference *node, int launch, gt_random *random)
{
    double radius = sqrt(-2 * log(1 - gt_random_unit(random)));
    double time_us = 100 * exp(node->noise * radius * cos(2 * M_PI * gt_random_unit(random)));
    bool slowed = launch % 7 < node->in_seven || gt_random_unit(random) < node->share;
    return slowed ? time_us * node->factor : time_us;
}

duel_rates run_duels(const interference *node, const duel_rival *rival, bool brief, int count)
{
    gt_random random = {.seed = 1};
    int launches = 0;
    int won = 0;
    for (int i = 0; i < count; i++) {
        gt_duel duel = {.brief = brief};
        while (gt_duel_judge(&duel) == GT_DUEL_OPEN) {
            gt_duel_plan(&duel, &random);
            gt_reply reply = {.sample_count = duel.side_count};
            for (int j = 0; j < duel.side_count; j++) {
                reply.time_us[j] = sample_us(node, launches++, &random);
                if (duel.sides[j] == GT_INCUMBENT)
                    reply.time_us[j] *= 1 + rival->gain;
                else if (gt_random_unit(&random) < rival->stall_share)
                    reply.time_us[j] *= rival->stall_factor;
            }
            gt_duel_record(&duel, &reply);
        }
        won += gt_duel_judge(&duel) == GT_DUEL_WON;
    }
    return (duel_rates){(double)won / count, (double)launches / count};
}
