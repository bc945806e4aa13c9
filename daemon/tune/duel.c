#include "daemon/tune/duel.h"

#include <math.h>

#include "daemon/tune/stats.h"

enum { PAIRS = 30, WINS_NEEDED = 24, ROUND_PAIRS = 10, MAX_DISCARDED = 3 * PAIRS };

/* A smaller gain is not worth a change. */
static const double MARGIN = 0.005;

static int pairs_done(const gt_duel *duel)
{
    return duel->timings[GT_INCUMBENT].count;
}

void gt_duel_plan(gt_duel *duel, gt_random *random)
{
    int missing = PAIRS - pairs_done(duel);
    int pairs = missing < ROUND_PAIRS ? missing : ROUND_PAIRS;
    int first[ROUND_PAIRS];
    int odd_one = gt_random_below(random, 2);
    for (int i = 0; i < pairs; i++)
        first[i] = (i + odd_one) % 2;
    gt_random_shuffle(random, first, pairs);

    duel->side_count = 0;
    for (int i = 0; i < pairs; i++) {
        duel->sides[duel->side_count++] = first[i];
        duel->sides[duel->side_count++] = 1 - first[i];
    }
}

void gt_duel_record(gt_duel *duel, const gt_reply *reply)
{
    for (int i = 0; i < duel->side_count; i += 2) {
        if (reply->disturbed[i] || reply->disturbed[i + 1]) {
            duel->discarded++;
            continue;
        }
        int incumbent = duel->sides[i] == GT_INCUMBENT ? i : i + 1;
        int challenger = incumbent ^ 1;
        gt_timing_add(&duel->timings[GT_INCUMBENT], reply, incumbent);
        gt_timing_add(&duel->timings[GT_CHALLENGER], reply, challenger);
        duel->wins += reply->time_us[challenger] < reply->time_us[incumbent] * (1 - MARGIN);
    }
}

/* Stops a challenger that is usually a little faster and sometimes far slower. */
static bool faster_on_average(const gt_duel *duel)
{
    double sum = 0;
    for (int i = 0; i < pairs_done(duel); i++)
        sum += log(duel->timings[GT_INCUMBENT].samples_us[i] /
                   duel->timings[GT_CHALLENGER].samples_us[i]);
    return sum > 0;
}

gt_duel_state gt_duel_judge(const gt_duel *duel)
{
    if (pairs_done(duel) - duel->wins > PAIRS - WINS_NEEDED)
        return GT_DUEL_LOST;
    if (pairs_done(duel) == PAIRS)
        return faster_on_average(duel) ? GT_DUEL_WON : GT_DUEL_LOST;
    return duel->discarded > MAX_DISCARDED ? GT_DUEL_DISTURBED : GT_DUEL_OPEN;
}
