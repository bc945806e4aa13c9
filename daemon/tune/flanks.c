#include "daemon/tune/flanks.h"

#include <math.h>

#include "daemon/tune/stats.h"

enum { PAIRS = 6, FEWEST_CLEAN_PAIRS = 3 };

/* So few pairs find cliffs and nothing finer. A mean loss below this may be noise. */
static const double MEAN_TOLERANCE = 0.02;
/* A server may run at one size all day, where a gain at the other flank is no comfort. */
static const double FLANK_TOLERANCE = 0.05;

/* The sides take turns to go first. */
static int entry_of(int side, int pair)
{
    return 2 * pair + (side + pair) % 2;
}

int gt_flanks_plan(const int sides[2], int configs[GT_MAX_MEASURE])
{
    for (int pair = 0; pair < PAIRS; pair++)
        for (int side = GT_INCUMBENT; side <= GT_CHALLENGER; side++)
            configs[entry_of(side, pair)] = sides[side];
    return 2 * PAIRS;
}

void gt_flanks_record(gt_flanks *flanks, int shape, const gt_reply *reply)
{
    double losses[PAIRS];
    double fastest[2] = {INFINITY, INFINITY};
    int clean = 0;
    for (int pair = 0; pair < PAIRS; pair++) {
        int incumbent = entry_of(GT_INCUMBENT, pair);
        int challenger = entry_of(GT_CHALLENGER, pair);
        if (reply->disturbed[incumbent] || reply->disturbed[challenger])
            continue;
        losses[clean++] = log(reply->time_us[challenger] / reply->time_us[incumbent]);
        fastest[GT_INCUMBENT] = fmin(fastest[GT_INCUMBENT], reply->time_us[incumbent]);
        fastest[GT_CHALLENGER] = fmin(fastest[GT_CHALLENGER], reply->time_us[challenger]);
    }
    if (clean < FEWEST_CLEAN_PAIRS)
        return;
    /* Interference can mislead the pairs, and drift the fastest samples. A loss shows in both. */
    double loss =
        fmin(gt_stats_midmean(losses, clean), log(fastest[GT_CHALLENGER] / fastest[GT_INCUMBENT]));
    flanks->count++;
    flanks->loss += loss;
    if (loss > flanks->worst_loss) {
        flanks->worst_loss = loss;
        flanks->worst_shape = shape;
    }
}

bool gt_flanks_outweigh(const gt_flanks *flanks, const gt_duel *duel)
{
    if (flanks->worst_loss == 0)
        return false;
    double gain =
        log(duel->timings[GT_INCUMBENT].median_us / duel->timings[GT_CHALLENGER].median_us);
    return flanks->worst_loss > fmax(gain, FLANK_TOLERANCE) ||
           (flanks->loss - gain) / (flanks->count + 1) > MEAN_TOLERANCE;
}
