/* When winners that have changed reach the snapshot. Runs on the store's thread. */
#pragma once

#include "daemon/node/node.h"

/* After a change. False if lookups do not see it yet: `status` then says why, and the next call
 * tries again. */
bool gt_node_publish(gt_node *node);

/* After `changes` of a running job. A table is written whole, so a large one waits for more
 * changes, or for the next gt_node_publish. */
void gt_node_publish_soon(gt_node *node, int changes);
