/* Bounds the memory that half-sent requests and unread replies can hold, and for how long. */
#include "daemon/server/connection.h"

enum {
    USER_MIB = 16,
    ALWAYS_ALLOWED = 8 << 10,
    PRESSED_PATIENCE_MS = 1000, /* with a stalled client whose user needs the room */
    PRESS_EVERY_MS = 100,
};

void gt_hoarding_count(gt_connection *client)
{
    size_t held = client->lines.capacity + client->call_bytes + client->reply_bytes;
    if (gt_connection_dropped(client))
        held = 0;
    if (client->account)
        client->account->held_bytes += held - client->held_bytes;
    client->held_bytes = held;
}

static uint64_t stalled_ms(gt_connection *client)
{
    uint64_t now = uv_now(client->pipe.loop);
    size_t unread = uv_stream_get_write_queue_size((const uv_stream_t *)&client->pipe);
    bool its_move = !client->call && !client->waiting_for_turn && client->held_bytes > 0;
    if (!its_move || unread != client->unread)
        client->moved_ms = now;
    client->unread = unread;
    return now - client->moved_ms;
}

static bool others_leave_room(const gt_connection *client)
{
    return client->account->held_bytes - client->held_bytes <= (size_t)USER_MIB << 20;
}

static void drop_stalled_siblings(gt_connection *client)
{
    gt_rpc *rpc = client->rpc;
    uint64_t now = uv_now(client->pipe.loop);
    if (now - rpc->pressed_ms < PRESS_EVERY_MS)
        return;
    rpc->pressed_ms = now;
    for (gt_connection *other = LIST_FIRST(&rpc->connections); other;
         other = LIST_NEXT(other, link))
        if (other != client && other->account == client->account &&
            stalled_ms(other) >= PRESSED_PATIENCE_MS)
            gt_connection_drop(other);
}

bool gt_hoarding_allows(gt_connection *client, size_t bytes, gt_error *error)
{
    if (bytes <= ALWAYS_ALLOWED || !client->account || others_leave_room(client))
        return true;
    drop_stalled_siblings(client);
    return others_leave_room(client) ||
           gt_fail(error,
                   "other connections of uid %u hold over %d MiB of requests and unread replies; "
                   "try again in a moment",
                   client->caller.uid, USER_MIB);
}

bool gt_hoarding_sweep(gt_rpc *rpc)
{
    bool holding = false;
    for (gt_connection *client = LIST_FIRST(&rpc->connections); client;
         client = LIST_NEXT(client, link)) {
        if (stalled_ms(client) >= (uint64_t)rpc->settings->stall_timeout_s * 1000)
            gt_connection_drop(client);
        holding |= client->held_bytes > 0;
    }
    return holding;
}
