/* Reads a client's requests, and writes the replies. */
#pragma once

#include "daemon/server/clients.h"

/* Accepts the listener's next client, and serves or refuses it. */
void gt_connection_accept(gt_rpc_clients *all, uv_stream_t *listener);
