/* Once a second: repairs the node's files, publishes what is not yet, listens again if the
 * socket is gone, and looks for GPUs that were dead at start. Runs on the loop. */
#pragma once

#include "daemon/node/node.h"
#include "daemon/server/rpc.h"

/* {0} is stopped. */
typedef struct {
    gt_node *node;
    gt_rpc *rpc;
    uv_timer_t timer;
    bool working;
} gt_upkeep;

void gt_upkeep_start(gt_upkeep *upkeep, gt_node *node, gt_rpc *rpc);
void gt_upkeep_stop(gt_upkeep *upkeep);
/* Once the loop has ended: saves a database that has just been deleted, and publishes. */
void gt_upkeep_finish(const gt_upkeep *upkeep);
