/* The only way to replace a config: pairs of fresh samples, in balanced random order. */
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

/* {0} is a new duel. */
typedef struct {
    bool brief; /* half the pairs, for a gain that is expected to be plain; set it at the start */
    gt_timing timings[2]; /* of the clean pairs */
    int wins;             /* pairs in which the challenger was faster, */
    int clear_wins;       /* and faster by the margin */
    int discarded;
    int sides[GT_MAX_MEASURE]; /* whose sample each entry of the current round is */
    int side_count;
} gt_duel;

/* Fills `sides` for the next measure request. */
void gt_duel_plan(gt_duel *duel, gt_random *random);
void gt_duel_record(gt_duel *duel, const gt_reply *reply);
gt_duel_state gt_duel_judge(const gt_duel *duel);
