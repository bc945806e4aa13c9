/* A duel proves a gain at one bucket value, but a winner that is matched by `nearest` also serves
 * those on both sides, where its tiles may fit far worse. So the two configs meet there briefly. */
#pragma once

#include "daemon/tune/duel.h"

/* {0} has met at no flank. Losses are the challenger's, in log time. */
typedef struct {
    int count;
    double loss;
    double worst_loss;
    int worst_shape;
} gt_flanks;

/* Writes the configs of the measure request and returns their number. */
int gt_flanks_plan(const int sides[2], int configs[GT_MAX_MEASURE]);
void gt_flanks_record(gt_flanks *flanks, int shape, const gt_reply *reply);
/* Whether the challenger loses more than it has won in the duel, at one flank or on average. */
bool gt_flanks_outweigh(const gt_flanks *flanks, const gt_duel *duel);
