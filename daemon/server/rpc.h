/* JSON-RPC 2.0 on a Unix socket: connections, framing and replies. */
#pragma once

#include <cJSON.h>
#include <uv.h>

#include "schema/error.h"

typedef enum {
    GT_RPC_PARSE = -32700,
    GT_RPC_REQUEST = -32600,
    GT_RPC_METHOD = -32601,
    GT_RPC_BAD_INPUT = -32602,
    GT_RPC_FAILED = 1,
    GT_RPC_NO_WINNER = 3,
} gt_rpc_code;

typedef struct gt_rpc gt_rpc;

/* Lives until it is answered, which must happen exactly once, at once or later. */
typedef struct {
    const char *method;
    const cJSON *params; /* an object, or NULL */
    bool wants_reply;
    cJSON *request;
    struct gt_connection *connection;
} gt_call;

typedef void gt_call_fn(void *context, gt_call *call);

gt_rpc *gt_rpc_new(uv_loop_t *loop, gt_call_fn *on_call, void *context);
/* Binds `path`, unless `fd` is not 0: that is a socket there already, which is never removed. */
bool gt_rpc_listen(gt_rpc *rpc, const char *path, int fd, gt_error *error);
/* Removes the socket and drops the connections. Open calls must still be answered. */
void gt_rpc_close(gt_rpc *rpc);
/* Once the loop has ended. */
void gt_rpc_free(gt_rpc *rpc);

/* Who made the call. Only while it is being dispatched; the PID is 0 if it is not known. */
struct ucred gt_call_peer(const gt_call *call);

/* Takes `result`. */
void gt_call_reply(gt_call *call, cJSON *result);
void gt_call_refuse(gt_call *call, gt_rpc_code code, const char *message);
