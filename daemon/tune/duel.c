#include "daemon/tune/duel.h"

#include <math.h>

#include "daemon/tune/stats.h"

enum {
    ROUND_PAIRS = 10,
    FEWEST_PAIRS = 60,       /* to win; fewer would miss too many stalls */
    PAIRS_AFTER_STALL = 180, /* likewise, where one has been seen */
    MOST_PAIRS = 400,
    MOST_DISCARDS = 180, /* and as many more as there are clean pairs */
};

/* An equal incumbent has any rank in its block by chance, so it gets through all blocks with so few
 * misses in 28 of a million duels. */
enum { BLOCKS = 6, BLOCK_SAMPLES = 10, ROUND_BLOCKS = 2, MOST_MISSES = 2 };

/* Wald's sequential test on who wins each pair, of this chance against a coin's. However often one
 * looks, a coin reaches the odds in at most one of so many duels. */
static const double WINNING_CHANCE = 0.7;
static const double ODDS_TO_WIN = 20000;
static const double ODDS_TO_GIVE_UP = 1.0 / 50;

/* A smaller gain is not worth a change, so more than half of the pairs must show this one. */
static const double MARGIN = 0.005;

/* Standard errors by which the mean must be clear to end a duel early. */
static const double CLEAR_MEAN = 2.5;

static void plan_blocks(gt_duel *duel, gt_random *random)
{
    duel->side_count = 0;
    for (int block = 0; block < ROUND_BLOCKS; block++) {
        int place = gt_random_below(random, BLOCK_SAMPLES);
        for (int i = 0; i < BLOCK_SAMPLES; i++)
            duel->sides[duel->side_count++] = i == place ? GT_INCUMBENT : GT_CHALLENGER;
    }
}

static void plan_pairs(gt_duel *duel, gt_random *random)
{
    int first[ROUND_PAIRS];
    for (int i = 0; i < ROUND_PAIRS; i++)
        first[i] = i % 2;
    gt_random_shuffle(random, first, ROUND_PAIRS);
    duel->side_count = 0;
    for (int i = 0; i < ROUND_PAIRS; i++) {
        duel->sides[duel->side_count++] = first[i];
        duel->sides[duel->side_count++] = 1 - first[i];
    }
}

void gt_duel_plan(gt_duel *duel, gt_random *random)
{
    duel->brief &= !duel->stalled;
    if (duel->brief)
        plan_blocks(duel, random);
    else
        plan_pairs(duel, random);
}

/* Returns whether the challenger was faster by the margin. */
static bool compare(gt_duel *duel, double incumbent_us, double challenger_us)
{
    double saved_us = incumbent_us - challenger_us;
    duel->saved_us += saved_us;
    *(saved_us > 0 ? &duel->squared_gains : &duel->squared_losses) += saved_us * saved_us;
    return challenger_us < incumbent_us * (1 - MARGIN);
}

static void record_block(gt_duel *duel, const gt_reply *reply, int first)
{
    int incumbent = first;
    while (duel->sides[incumbent] != GT_INCUMBENT)
        incumbent++;
    for (int i = first; i < first + BLOCK_SAMPLES; i++) {
        if (reply->disturbed[i] || reply->disturbed[incumbent]) {
            duel->misses++;
            continue;
        }
        gt_timing_append(&duel->timings[duel->sides[i]], reply, i);
        if (i == incumbent)
            continue;
        duel->pairs++;
        duel->wins += reply->time_us[i] < reply->time_us[incumbent];
        duel->misses += !compare(duel, reply->time_us[incumbent], reply->time_us[i]);
    }
    duel->blocks++;
}

static void record_pair(gt_duel *duel, const gt_reply *reply, int first)
{
    if (reply->disturbed[first] || reply->disturbed[first + 1]) {
        duel->discarded++;
        return;
    }
    int incumbent = duel->sides[first] == GT_INCUMBENT ? first : first + 1;
    int challenger = incumbent ^ 1;
    gt_timing_append(&duel->timings[GT_INCUMBENT], reply, incumbent);
    gt_timing_append(&duel->timings[GT_CHALLENGER], reply, challenger);
    duel->pairs++;
    duel->wins += reply->time_us[challenger] < reply->time_us[incumbent];
    duel->clear_wins += compare(duel, reply->time_us[incumbent], reply->time_us[challenger]);
}

/* The error is taken from the lost pairs, so that the incumbent's own stalls keep no challenger
 * waiting. */
static bool mean_clearly_better(const gt_duel *duel)
{
    return duel->saved_us > CLEAR_MEAN * sqrt(2 * duel->squared_losses);
}

static bool mean_clearly_worse(const gt_duel *duel)
{
    return -duel->saved_us > CLEAR_MEAN * sqrt(duel->squared_gains + duel->squared_losses);
}

void gt_duel_record(gt_duel *duel, const gt_reply *reply)
{
    for (int i = 0; i < duel->side_count; i += duel->brief ? BLOCK_SAMPLES : 2)
        (duel->brief ? record_block : record_pair)(duel, reply, i);
    gt_timing_summarise(&duel->timings[GT_INCUMBENT]);
    gt_timing_summarise(&duel->timings[GT_CHALLENGER]);
    if (duel->brief &&
        (duel->misses > MOST_MISSES || (duel->blocks == BLOCKS && !mean_clearly_better(duel))))
        *duel = (gt_duel){.stalled = gt_timing_stalled(&duel->timings[GT_CHALLENGER])};
}

static double log_odds(const gt_duel *duel)
{
    return duel->wins * log(2 * WINNING_CHANCE) +
           (duel->pairs - duel->wins) * log(2 * (1 - WINNING_CHANCE));
}

/* Before FEWEST_PAIRS, the shortfall must be three standard deviations. */
static bool gain_too_small(const gt_duel *duel)
{
    if (duel->pairs >= FEWEST_PAIRS)
        return 2 * duel->clear_wins <= duel->pairs;
    return duel->pairs - 2 * duel->clear_wins > 3 * sqrt(duel->pairs);
}

static bool usually_faster(const gt_duel *duel)
{
    return !gain_too_small(duel) && log_odds(duel) >= log(ODDS_TO_WIN);
}

gt_duel_state gt_duel_judge(const gt_duel *duel)
{
    if (duel->brief)
        return duel->blocks == BLOCKS ? GT_DUEL_WON : GT_DUEL_OPEN;
    if (gain_too_small(duel) || log_odds(duel) < log(ODDS_TO_GIVE_UP))
        return GT_DUEL_LOST;
    if (duel->pairs >= MOST_PAIRS)
        return usually_faster(duel) && duel->saved_us > 0 ? GT_DUEL_WON : GT_DUEL_LOST;
    if (duel->pairs >= FEWEST_PAIRS && mean_clearly_worse(duel))
        return GT_DUEL_LOST;
    if (duel->pairs >= (duel->stalled ? PAIRS_AFTER_STALL : FEWEST_PAIRS) && usually_faster(duel) &&
        mean_clearly_better(duel))
        return GT_DUEL_WON;
    return duel->discarded > MOST_DISCARDS + duel->pairs ? GT_DUEL_DISTURBED : GT_DUEL_OPEN;
}

bool gt_duel_lost_on_average(const gt_duel *duel)
{
    return gt_duel_judge(duel) == GT_DUEL_LOST && usually_faster(duel);
}
