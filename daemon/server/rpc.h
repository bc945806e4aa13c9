/* JSON-RPC 2.0 on a Unix socket: connections, framing and replies. */
#pragma once

#include <uv.h>

#include "daemon/base/settings.h"
#include "daemon/server/methods/call.h"

typedef struct gt_rpc gt_rpc;

/* Keeps `settings`. */
gt_rpc *gt_rpc_new(uv_loop_t *loop, const gt_settings *settings, gt_call_fn *on_call,
                   void *context);
/* Binds `path`, unless `fd` is not 0: that is a socket there already, which is never removed.
 * It takes the place of an earlier one, whose connections stay. */
bool gt_rpc_listen(gt_rpc *rpc, const char *path, int fd, gt_error *error);
/* Whether its socket is still at the path in the settings. */
bool gt_rpc_reachable(const gt_rpc *rpc);
/* Removes the socket and drops the connections. Open calls must still be answered. */
void gt_rpc_close(gt_rpc *rpc);
/* Once the loop has ended. */
void gt_rpc_free(gt_rpc *rpc);
