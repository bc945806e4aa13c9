#include "daemon/server/rpc.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/resource.h>

#include "daemon/base/lines.h"
#include "daemon/base/stream.h"
#include "daemon/base/util.h"
#include "schema/json.h"
#include "schema/text.h"

enum { MAX_CONNECTIONS = 4096, SPARE_DESCRIPTORS = 256, BACKLOG = 4096 };

/* Has one request at a time, and takes the next only when the last reply has been written. So a
 * client that never reads costs one reply and one read's worth of memory. */
typedef struct gt_connection {
    LIST_ENTRY(gt_connection) link;
    gt_rpc *rpc;
    uv_pipe_t pipe;
    gt_lines lines;
    gt_call *call;
    bool writing;
    bool serving;
    bool ended;
} connection;

struct gt_rpc {
    uv_pipe_t listener;
    gt_call_fn *on_call;
    void *context;
    LIST_HEAD(, gt_connection) connections;
    int connection_count;
    int connection_limit;
};

static void serve(connection *client);

static void on_closed(uv_handle_t *handle)
{
    connection *client = handle->data;
    if (client->call)
        client->call->connection = NULL;
    client->rpc->connection_count--;
    LIST_REMOVE(client, link);
    gt_lines_free(&client->lines);
    free(client);
}

static bool dropped(const connection *client)
{
    return uv_is_closing((const uv_handle_t *)&client->pipe);
}

static void drop(connection *client)
{
    if (!dropped(client))
        uv_close((uv_handle_t *)&client->pipe, on_closed);
}

static void on_written(uv_stream_t *stream, int status)
{
    connection *client = stream->data;
    client->writing = false;
    if (status != 0)
        drop(client);
    serve(client);
}

static void send_response(connection *client, const cJSON *id, const char *key, cJSON *body)
{
    cJSON *response = cJSON_CreateObject();
    cJSON_AddStringToObject(response, "jsonrpc", "2.0");
    cJSON_AddItemToObject(response, "id", id ? cJSON_Duplicate(id, false) : cJSON_CreateNull());
    cJSON_AddItemToObject(response, key, body);
    client->writing =
        !dropped(client) && gt_stream_send((uv_stream_t *)&client->pipe, response, on_written) == 0;
    if (!client->writing)
        drop(client);
    cJSON_Delete(response);
}

static cJSON *error_body(gt_rpc_code code, const char *message)
{
    cJSON *body = cJSON_CreateObject();
    cJSON_AddNumberToObject(body, "code", code);
    char *text = gt_format("%s", message);
    gt_utf8_repair(text);
    cJSON_AddStringToObject(body, "message", text);
    free(text);
    return body;
}

static void finish(gt_call *call, const char *key, cJSON *body)
{
    connection *client = call->connection;
    if (client && call->wants_reply)
        send_response(client, gt_json_get(call->request, "id"), key, body);
    else
        cJSON_Delete(body);
    cJSON_Delete(call->request);
    free(call);
    if (client) {
        client->call = NULL;
        serve(client);
    }
}

struct ucred gt_call_peer(const gt_call *call)
{
    struct ucred peer = {.uid = (uid_t)-1, .gid = (gid_t)-1};
    uv_os_fd_t fd;
    if (uv_fileno((const uv_handle_t *)&call->connection->pipe, &fd) == 0)
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer;
}

void gt_call_reply(gt_call *call, cJSON *result)
{
    finish(call, "result", result);
}

void gt_call_refuse(gt_call *call, gt_rpc_code code, const char *message)
{
    finish(call, "error", error_body(code, message));
}

static bool valid_id(const cJSON *id)
{
    return cJSON_IsNull(id) || cJSON_IsString(id) || cJSON_IsNumber(id) || cJSON_IsRaw(id);
}

/* NULL if it is a request. */
static const char *request_flaw(const cJSON *request)
{
    const cJSON *id = gt_json_get(request, "id");
    const cJSON *params = gt_json_get(request, "params");
    if (!cJSON_IsObject(request))
        return "a request is one JSON object on a line; batches are not accepted";
    if (id && !valid_id(id))
        return "\"id\" must be a number, a string or null";
    if (strcmp(gt_json_text(request, "jsonrpc", ""), "2.0") != 0)
        return "a request needs \"jsonrpc\": \"2.0\"";
    if (!gt_json_text(request, "method", NULL))
        return "a request needs \"method\", a string";
    if (params && !cJSON_IsObject(params) && !cJSON_IsArray(params) && !cJSON_IsNull(params))
        return "\"params\" must be an object";
    return NULL;
}

static void start_call(connection *client, cJSON *request)
{
    const cJSON *params = gt_json_get(request, "params");
    gt_call *call = gt_alloc(sizeof *call);
    *call = (gt_call){
        .method = gt_json_text(request, "method", ""),
        .params = cJSON_IsObject(params) ? params : NULL,
        .wants_reply = gt_json_get(request, "id") != NULL,
        .request = request,
        .connection = client,
    };
    client->call = call;
    if (cJSON_IsArray(params) && params->child)
        gt_call_refuse(call, GT_RPC_BAD_INPUT, "\"params\" must be an object, not an array");
    else
        client->rpc->on_call(client->rpc->context, call);
}

static void take_line(connection *client, const char *line, size_t length)
{
    gt_error error;
    cJSON *request = gt_json_parse(line, length, &error);
    if (!request) {
        send_response(client, NULL, "error", error_body(GT_RPC_PARSE, error.message));
        return;
    }
    const char *flaw = request_flaw(request);
    if (!flaw) {
        start_call(client, request);
        return;
    }
    const cJSON *id = gt_json_get(request, "id");
    send_response(client, valid_id(id) ? id : NULL, "error", error_body(GT_RPC_REQUEST, flaw));
    cJSON_Delete(request);
}

static void on_read(uv_stream_t *stream, ssize_t count, const uv_buf_t *buffer)
{
    connection *client = stream->data;
    if (count < 0) {
        client->ended = true; /* it may only have shut its sending side, so answer the rest */
        gt_lines_add(&client->lines, "\n", 1);
    } else {
        gt_lines_add(&client->lines, buffer->base, (size_t)count);
    }
    serve(client);
}

static bool occupied(const connection *client)
{
    return client->call || client->writing || dropped(client);
}

static void serve(connection *client)
{
    if (client->serving)
        return;
    client->serving = true;
    const char *line;
    size_t length;
    gt_line_status status;
    while (!occupied(client) &&
           (status = gt_lines_next(&client->lines, &line, &length)) != GT_LINE_NONE) {
        if (status == GT_LINE_READY)
            take_line(client, line, length);
        else
            send_response(client, NULL, "error",
                          error_body(GT_RPC_REQUEST, "a request is at most 1 MiB long"));
    }
    client->serving = false;
    if (occupied(client))
        uv_read_stop((uv_stream_t *)&client->pipe);
    else if (client->ended)
        drop(client);
    else
        uv_read_start((uv_stream_t *)&client->pipe, gt_stream_buffer, on_read);
}

static void on_connection(uv_stream_t *listener, int status)
{
    gt_rpc *rpc = listener->data;
    if (status != 0)
        return;
    connection *client = gt_alloc(sizeof *client);
    client->rpc = rpc;
    uv_pipe_init(listener->loop, &client->pipe, 0);
    client->pipe.data = client;
    LIST_INSERT_HEAD(&rpc->connections, client, link);
    rpc->connection_count++;
    if (uv_accept(listener, (uv_stream_t *)&client->pipe) != 0) {
        drop(client);
    } else if (rpc->connection_count > rpc->connection_limit) {
        gt_error error;
        gt_error_set(&error, "the daemon takes at most %d connections; try again later",
                     rpc->connection_limit);
        client->ended = true;
        send_response(client, NULL, "error", error_body(GT_RPC_FAILED, error.message));
    } else {
        serve(client);
    }
}

/* Leaves descriptors for runners and the store, whatever the clients do. */
static int connection_limit(void)
{
    rlim_t wanted = MAX_CONNECTIONS + SPARE_DESCRIPTORS;
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= wanted)
        return MAX_CONNECTIONS;
    struct rlimit raised = {limit.rlim_max < wanted ? limit.rlim_max : wanted, limit.rlim_max};
    int available = (int)(setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised : limit).rlim_cur;
    return available > 2 * SPARE_DESCRIPTORS ? available - SPARE_DESCRIPTORS : available / 2;
}

gt_rpc *gt_rpc_new(uv_loop_t *loop, gt_call_fn *on_call, void *context)
{
    gt_rpc *rpc = gt_alloc(sizeof *rpc);
    *rpc = (gt_rpc){.on_call = on_call, .context = context, .connection_limit = connection_limit()};
    uv_pipe_init(loop, &rpc->listener, 0);
    rpc->listener.data = rpc;
    return rpc;
}

bool gt_rpc_listen(gt_rpc *rpc, const char *path, int fd, gt_error *error)
{
    int status = fd ? uv_pipe_open(&rpc->listener, fd) : uv_pipe_bind(&rpc->listener, path);
    if (status == 0)
        status = uv_listen((uv_stream_t *)&rpc->listener, BACKLOG, on_connection);
    return status == 0 || gt_fail(error, "cannot listen on %s: %s", path, uv_strerror(status));
}

void gt_rpc_close(gt_rpc *rpc)
{
    uv_close((uv_handle_t *)&rpc->listener, NULL);
    for (connection *client = LIST_FIRST(&rpc->connections); client;
         client = LIST_NEXT(client, link))
        drop(client);
}

void gt_rpc_free(gt_rpc *rpc)
{
    free(rpc);
}
