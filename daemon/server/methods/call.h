/* One call of a method, as the transport hands it over. */
#pragma once

#include "daemon/base/callers.h"

typedef enum {
    GT_RPC_PARSE = -32700,
    GT_RPC_REQUEST = -32600,
    GT_RPC_METHOD = -32601,
    GT_RPC_BAD_INPUT = -32602,
    GT_RPC_FAILED = 1,
    GT_RPC_NO_WINNER = 3,
    GT_RPC_DENIED = 6,
} gt_rpc_code;

/* Lives until it is answered, which must happen exactly once, at once or later. */
typedef struct gt_call {
    const char *method;
    const cJSON *params; /* an object, or NULL */
    gt_caller caller;
    bool wants_reply;
    _Atomic bool abandoned;           /* the client has gone, so nobody will read the answer */
    void (*on_abandoned)(void *data); /* optional; must not answer before it returns */
    void *data;
    /* Takes `result`. Without one, the call is refused with `code` and `message`. */
    void (*answer)(struct gt_call *call, cJSON *result, gt_rpc_code code, const char *message);
    cJSON *request; /* these two are the transport's */
    void *connection;
} gt_call;

typedef void gt_call_fn(void *context, gt_call *call);
