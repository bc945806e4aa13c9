#include "daemon/tune/duel.h"

#include <math.h>

#include "daemon/tune/stats.h"

enum { ROUND_PAIRS = 10, DISCARDS_PER_PAIR = 3 };

typedef struct {
    int pairs;
    int wins;
} rule;

/* The order within a pair is random, so an equal challenger wins pairs by coin tosses. It reaches
 * either count in fewer than 1 of 4,000 duels. */
static const rule FULL = {60, 44};
static const rule BRIEF = {30, 25};

/* A smaller gain is not worth a change, so more than half of the pairs must show this one. */
static const double MARGIN = 0.005;

static rule rule_of(const gt_duel *duel)
{
    return duel->brief ? BRIEF : FULL;
}

static int pairs_done(const gt_duel *duel)
{
    return duel->timings[GT_INCUMBENT].count;
}

void gt_duel_plan(gt_duel *duel, gt_random *random)
{
    int missing = rule_of(duel).pairs - pairs_done(duel);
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
        gt_timing_append(&duel->timings[GT_INCUMBENT], reply, incumbent);
        gt_timing_append(&duel->timings[GT_CHALLENGER], reply, challenger);
        duel->wins += reply->time_us[challenger] < reply->time_us[incumbent];
        duel->clear_wins += reply->time_us[challenger] < reply->time_us[incumbent] * (1 - MARGIN);
    }
    gt_timing_summarise(&duel->timings[GT_INCUMBENT]);
    gt_timing_summarise(&duel->timings[GT_CHALLENGER]);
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
    rule needed = rule_of(duel);
    int to_come = needed.pairs - pairs_done(duel);
    if (duel->wins + to_come < needed.wins || 2 * (duel->clear_wins + to_come) <= needed.pairs)
        return GT_DUEL_LOST;
    if (!to_come)
        return faster_on_average(duel) ? GT_DUEL_WON : GT_DUEL_LOST;
    return duel->discarded > DISCARDS_PER_PAIR * needed.pairs ? GT_DUEL_DISTURBED : GT_DUEL_OPEN;
}
