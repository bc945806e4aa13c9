/* The only way to replace a config that works: fresh samples of both sides, in random order. The
 * challenger must be the faster in significantly more pairs than chance gives, and faster on
 * average. The noisier the samples, the more pairs that takes. */
#pragma once

#include "daemon/tune/core/random.h"
#include "daemon/tune/core/types.h"

enum { GT_INCUMBENT, GT_CHALLENGER };

typedef enum {
    GT_DUEL_OPEN,
    GT_DUEL_WON, /* by the challenger */
    GT_DUEL_LOST,
    GT_DUEL_DISTURBED, /* too few clean pairs to tell; the incumbent stays */
} gt_duel_state;

/* {0} is a new duel. The first two may be set at the start. */
typedef struct {
    /* A plain gain needs few samples of the incumbent, and many of the challenger to show that it
     * does not stall. So it is first tried in blocks of one and nine. Noise ends that. */
    bool brief;
    bool stalled; /* the challenger has had a sample far slower than its others */

    gt_timing timings[2]; /* the first clean samples */
    int blocks;
    int pairs;      /* in a block, each of the challenger's samples with the incumbent's */
    int wins;       /* those in which the challenger was faster, */
    int clear_wins; /* and faster by the margin */
    int misses;     /* samples in blocks that were not */
    int discarded;
    double saved_us;       /* by the challenger, in all */
    double squared_gains;  /* of the pairs that it won, */
    double squared_losses; /* and lost */

    int sides[GT_MAX_MEASURE]; /* whose sample each entry of the current round is */
    int side_count;
} gt_duel;

/* Fills `sides` for the next measure request. */
void gt_duel_plan(gt_duel *duel, gt_random *random);
void gt_duel_record(gt_duel *duel, const gt_reply *reply);
gt_duel_state gt_duel_judge(const gt_duel *duel);
/* Whether the challenger was usually the faster, and lost by its slow launches. */
bool gt_duel_lost_on_average(const gt_duel *duel);
