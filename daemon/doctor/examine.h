/* Looks at the node as the daemon's own user, inside its sandbox. Blocks on the disk. */
#pragma once

#include <cJSON.h>

#include "daemon/node/node.h"

/* Appends the checks of the driver, the permissions and the disk. */
void gt_examine_node(const gt_node *node, cJSON *checks);
