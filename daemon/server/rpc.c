#include "daemon/server/rpc.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "daemon/base/files.h"
#include "daemon/base/util.h"
#include "daemon/server/connection.h"
#include "schema/util/text.h"

enum { BACKLOG = 4096 };

struct gt_rpc {
    uv_loop_t *loop;
    uv_pipe_t *listener;
    gt_file_id socket;
    bool own_socket;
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
    rpc->loop = loop;
    uv_idle_init(loop, &rpc->clients.turns);
    uv_timer_init(loop, &rpc->clients.sweeper);
    rpc->clients.turns.data = rpc->clients.sweeper.data = &rpc->clients;
    return rpc;
}

static void free_listener(uv_handle_t *listener)
{
    free(listener);
}

static void close_listener(gt_rpc *rpc)
{
    if (rpc->listener)
        uv_close((uv_handle_t *)rpc->listener, free_listener);
    rpc->listener = NULL;
}

/* Not uv_pipe_bind, since closing would then remove the path even if it is another's by then.
 * Nobody can connect before it listens, so the mode is in time. */
static int bind_path(const char *path, mode_t mode)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    gt_copy(address.sun_path, sizeof address.sun_path, path);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
        chmod(path, mode) == 0)
        return fd;
    int status = uv_translate_sys_error(errno);
    if (fd >= 0)
        close(fd);
    return status;
}

bool gt_rpc_listen(gt_rpc *rpc, const char *path, int fd, gt_error *error)
{
    rpc->own_socket = fd == 0;
    if (rpc->own_socket && (fd = bind_path(path, rpc->clients.settings->socket_mode)) < 0)
        return gt_fail(error, "cannot listen on %s: %s", path, uv_strerror(fd));
    close_listener(rpc);
    rpc->socket = gt_file_id_at(path);
    rpc->listener = gt_alloc(sizeof *rpc->listener);
    uv_pipe_init(rpc->loop, rpc->listener, 0);
    rpc->listener->data = &rpc->clients;
    int status = uv_pipe_open(rpc->listener, fd);
    if (status == 0)
        status = uv_listen((uv_stream_t *)rpc->listener, BACKLOG, on_connection);
    return status == 0 || gt_fail(error, "cannot listen on %s: %s", path, uv_strerror(status));
}

bool gt_rpc_reachable(const gt_rpc *rpc)
{
    return rpc->listener && gt_file_is_at(rpc->socket, rpc->clients.settings->socket);
}

void gt_rpc_close(gt_rpc *rpc)
{
    for (gt_rpc_client *client = LIST_FIRST(&rpc->clients.connections); client;
         client = LIST_NEXT(client, link))
        gt_rpc_client_drop(client);
    if (rpc->own_socket && gt_rpc_reachable(rpc))
        unlink(rpc->clients.settings->socket);
    close_listener(rpc);
    uv_close((uv_handle_t *)&rpc->clients.turns, NULL);
    uv_close((uv_handle_t *)&rpc->clients.sweeper, NULL);
}

void gt_rpc_free(gt_rpc *rpc)
{
    free(rpc);
}
