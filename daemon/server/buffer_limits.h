/* Bounds the memory that half-sent requests and unread replies can hold, and for how long. */
#pragma once

#include "daemon/server/clients.h"

/* Whether the connection may hold `bytes`. May drop its user's stalled connections for that. */
bool gt_buffers_allow(gt_rpc_client *client, size_t bytes, gt_error *error);
/* Drops those that have stalled for longer than the settings allow. Returns whether any that are
 * left might yet do so. */
bool gt_buffers_sweep(gt_rpc_clients *all);
