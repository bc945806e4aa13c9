#include "daemon/server/buffer_limits.h"

enum {
    USER_MIB = 16,
    ALWAYS_ALLOWED = 8 << 10,
    PRESSED_PATIENCE_MS = 1000, /* with a stalled client whose user needs the room */
    PRESS_EVERY_MS = 100,
};

static uint64_t stalled_ms(gt_rpc_client *client)
{
    uint64_t now = uv_now(client->pipe.loop);
    size_t unread = uv_stream_get_write_queue_size((const uv_stream_t *)&client->pipe);
    bool its_move = !client->call && !client->waiting_for_turn && client->held_bytes > 0;
    if (!its_move || unread != client->unread)
        client->moved_ms = now;
    client->unread = unread;
    return now - client->moved_ms;
}

static bool others_leave_room(const gt_rpc_client *client)
{
    return client->account->held_bytes - client->held_bytes <= (size_t)USER_MIB << 20;
}

static void drop_stalled_siblings(gt_rpc_client *client)
{
    gt_rpc_clients *all = client->all;
    uint64_t now = uv_now(client->pipe.loop);
    if (now - all->pressed_ms < PRESS_EVERY_MS)
        return;
    all->pressed_ms = now;
    for (gt_rpc_client *other = LIST_FIRST(&all->connections); other;
         other = LIST_NEXT(other, link))
        if (other != client && other->account == client->account &&
            stalled_ms(other) >= PRESSED_PATIENCE_MS)
            gt_rpc_client_drop(other);
}

bool gt_buffers_allow(gt_rpc_client *client, size_t bytes, gt_error *error)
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

bool gt_buffers_sweep(gt_rpc_clients *all)
{
    bool holding = false;
    for (gt_rpc_client *client = LIST_FIRST(&all->connections); client;
         client = LIST_NEXT(client, link)) {
        if (stalled_ms(client) >= (uint64_t)all->settings->stall_timeout_s * 1000)
            gt_rpc_client_drop(client);
        holding |= client->held_bytes > 0;
    }
    return holding;
}
