/* The open connections, and the memory that each holds. */
#pragma once

#include <uv.h>

#include "daemon/base/lines.h"
#include "daemon/base/settings.h"
#include "daemon/server/admission.h"
#include "daemon/server/methods/call.h"

/* Has one request at a time, and takes the next only when the last reply has been written. So a
 * client that never reads costs one reply and one read's worth of memory. */
typedef struct gt_rpc_client {
    LIST_ENTRY(gt_rpc_client) link;
    struct gt_rpc_clients *all;
    gt_caller caller;
    gt_account *account; /* NULL if it was not admitted */
    uv_pipe_t pipe;
    gt_lines lines;
    gt_call *call;
    size_t call_bytes;  /* about what the call's request takes as a tree */
    size_t reply_bytes; /* of the reply that is being written */
    size_t held_bytes;  /* as its account has it */
    size_t unread;      /* of that reply, at the last look */
    uint64_t moved_ms;  /* when the client last sent or read anything, on the loop's clock */
    bool serving;
    bool waiting_for_turn;
    bool ended;
} gt_rpc_client;

typedef struct gt_rpc_clients {
    const gt_settings *settings;
    gt_call_fn *on_call;
    void *context;
    gt_admission admission;
    LIST_HEAD(, gt_rpc_client) connections;
    uv_idle_t turns;
    uv_timer_t sweeper;
    uint64_t pressed_ms; /* when stalled clients were last dropped to make room */
} gt_rpc_clients;

bool gt_rpc_client_dropped(const gt_rpc_client *client);
void gt_rpc_client_drop(gt_rpc_client *client);
/* Brings the account up to date with what the connection holds. */
void gt_rpc_client_count_memory(gt_rpc_client *client);
