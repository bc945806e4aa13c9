/* JSON-RPC 2.0 on a Unix socket: connections, framing and replies. */
#pragma once

#include <uv.h>

#include "daemon/base/settings.h"
#include "daemon/server/envelope.h"

typedef struct gt_rpc gt_rpc;

/* Lives until it is answered, which must happen exactly once, at once or later. */
typedef struct {
    const char *method;
    const cJSON *params; /* an object, or NULL */
    gt_caller caller;
    bool wants_reply;
    _Atomic bool abandoned;           /* the client has gone, so nobody will read the answer */
    void (*on_abandoned)(void *data); /* optional; must not answer before it returns */
    void *data;
    cJSON *request;
    struct gt_connection *connection;
} gt_call;

typedef void gt_call_fn(void *context, gt_call *call);

/* Keeps `settings`. */
gt_rpc *gt_rpc_new(uv_loop_t *loop, const gt_settings *settings, gt_call_fn *on_call,
                   void *context);
/* Binds `path`, unless `fd` is not 0: that is a socket there already, which is never removed. */
bool gt_rpc_listen(gt_rpc *rpc, const char *path, int fd, gt_error *error);
/* Removes the socket and drops the connections. Open calls must still be answered. */
void gt_rpc_close(gt_rpc *rpc);
/* Once the loop has ended. */
void gt_rpc_free(gt_rpc *rpc);

/* Takes `result`. */
void gt_call_reply(gt_call *call, cJSON *result);
void gt_call_refuse(gt_call *call, gt_rpc_code code, const char *message);
