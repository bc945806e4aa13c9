#include "daemon/server/rpc.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "daemon/base/util.h"
#include "daemon/server/connection.h"

enum { BACKLOG = 4096 };

struct gt_rpc {
    uv_pipe_t listener;
    gt_rpc_clients clients;
};

static void on_connection(uv_stream_t *listener, int status)
{
    if (status == 0)
        gt_connection_accept(listener->data, listener);
}

gt_rpc *gt_rpc_new(uv_loop_t *loop, const gt_settings *settings, gt_call_fn *on_call, void *context)
{
    gt_rpc *rpc = gt_alloc(sizeof *rpc);
    rpc->clients = (gt_rpc_clients){.settings = settings, .on_call = on_call, .context = context};
    gt_admission_open(&rpc->clients.admission, settings->max_connections);
    uv_pipe_init(loop, &rpc->listener, 0);
    uv_idle_init(loop, &rpc->clients.turns);
    uv_timer_init(loop, &rpc->clients.sweeper);
    rpc->listener.data = rpc->clients.turns.data = rpc->clients.sweeper.data = &rpc->clients;
    return rpc;
}

/* Nobody can connect before it listens, so the mode is in time. */
static int bind_path(gt_rpc *rpc, const char *path)
{
    int status = uv_pipe_bind(&rpc->listener, path);
    if (status == 0 && chmod(path, rpc->clients.settings->socket_mode) != 0)
        return uv_translate_sys_error(errno);
    return status;
}

bool gt_rpc_listen(gt_rpc *rpc, const char *path, int fd, gt_error *error)
{
    int status = fd ? uv_pipe_open(&rpc->listener, fd) : bind_path(rpc, path);
    if (status == 0)
        status = uv_listen((uv_stream_t *)&rpc->listener, BACKLOG, on_connection);
    return status == 0 || gt_fail(error, "cannot listen on %s: %s", path, uv_strerror(status));
}

void gt_rpc_close(gt_rpc *rpc)
{
    for (gt_rpc_client *client = LIST_FIRST(&rpc->clients.connections); client;
         client = LIST_NEXT(client, link))
        gt_rpc_client_drop(client);
    uv_close((uv_handle_t *)&rpc->listener, NULL);
    uv_close((uv_handle_t *)&rpc->clients.turns, NULL);
    uv_close((uv_handle_t *)&rpc->clients.sweeper, NULL);
}

void gt_rpc_free(gt_rpc *rpc)
{
    free(rpc);
}
