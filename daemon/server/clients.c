#include "daemon/server/clients.h"

#include <stdlib.h>

static void on_closed(uv_handle_t *handle)
{
    gt_rpc_client *client = handle->data;
    if (client->call) {
        client->call->connection = NULL;
        client->call->abandoned = true;
    }
    if (client->account)
        gt_admission_release(&client->all->admission, client->account);
    LIST_REMOVE(client, link);
    gt_lines_free(&client->lines);
    free(client);
}

bool gt_rpc_client_dropped(const gt_rpc_client *client)
{
    return uv_is_closing((const uv_handle_t *)&client->pipe);
}

void gt_rpc_client_drop(gt_rpc_client *client)
{
    if (!gt_rpc_client_dropped(client))
        uv_close((uv_handle_t *)&client->pipe, on_closed);
    gt_rpc_client_count_memory(client);
}

void gt_rpc_client_count_memory(gt_rpc_client *client)
{
    size_t held = client->lines.capacity + client->call_bytes + client->reply_bytes;
    if (gt_rpc_client_dropped(client))
        held = 0;
    if (client->account)
        client->account->held_bytes += held - client->held_bytes;
    client->held_bytes = held;
}
