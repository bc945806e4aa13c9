/* Files and folders that are deleted or replaced under the daemon: they are made again where that
 * harms nobody else's, and are otherwise reported. Runs on the store's thread. */
#pragma once

#include "daemon/node/node.h"

/* The state folder's lock, and the database. Cheap. Outside gt_store_begin. */
void gt_repair_database(gt_node *node);
/* The cache and the logs, and the socket's folder with its lock and its link to the cache. */
void gt_repair_folders(gt_node *node);
