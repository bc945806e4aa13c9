/* For rpc.c, connection.c and hoarding.c: the listener and its clients. */
#pragma once

#include "daemon/base/lines.h"
#include "daemon/server/rpc.h"
#include "daemon/server/seats.h"

/* Has one request at a time, and takes the next only when the last reply has been written. So a
 * client that never reads costs one reply and one read's worth of memory. */
typedef struct gt_connection {
    LIST_ENTRY(gt_connection) link;
    gt_rpc *rpc;
    gt_caller caller;
    gt_account *account; /* NULL if it has no seat */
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
} gt_connection;

struct gt_rpc {
    uv_pipe_t listener;
    const gt_settings *settings;
    gt_call_fn *on_call;
    void *context;
    gt_seats seats;
    LIST_HEAD(, gt_connection) connections;
    uv_idle_t turns;
    uv_timer_t sweeper;
    uint64_t pressed_ms; /* when stalled clients were last dropped to make room */
};

/* Accepts the listener's next client, and serves or refuses it. */
void gt_connection_accept(gt_rpc *rpc);
bool gt_connection_dropped(const gt_connection *client);
void gt_connection_drop(gt_connection *client);

/* Brings the account up to date with what the connection holds. */
void gt_hoarding_count(gt_connection *client);
/* Whether the connection may hold `bytes`. May drop its user's stalled connections for that. */
bool gt_hoarding_allows(gt_connection *client, size_t bytes, gt_error *error);
/* Drops those that have stalled for longer than the settings allow. Returns whether any that are
 * left might yet do so. */
bool gt_hoarding_sweep(gt_rpc *rpc);
