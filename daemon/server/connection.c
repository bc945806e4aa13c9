#include "daemon/server/connection.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/json_out.h"
#include "daemon/base/stream.h"
#include "daemon/base/util.h"
#include "daemon/server/buffer_limits.h"
#include "daemon/server/envelope.h"

enum { LINES_A_TURN = 4, SWEEP_MS = 500 };

static void serve(gt_rpc_client *client);

static void note_movement(gt_rpc_client *client)
{
    client->moved_ms = uv_now(client->pipe.loop);
    client->unread = uv_stream_get_write_queue_size((const uv_stream_t *)&client->pipe);
}

static void on_written(uv_stream_t *stream, int status)
{
    gt_rpc_client *client = stream->data;
    client->reply_bytes = 0;
    if (status != 0)
        gt_rpc_client_drop(client);
    note_movement(client);
    serve(client);
}

/* Takes `response`. */
static void respond(gt_rpc_client *client, cJSON *response)
{
    cJSON *id = cJSON_Duplicate(gt_json_get(response, "id"), false);
    char *text = gt_print_json(response);
    gt_error error;
    if (!gt_buffers_allow(client, strlen(text), &error)) {
        free(text);
        gt_error_set(&error, "the request was carried out, but its reply is dropped: %s",
                     error.message);
        text = gt_print_json(gt_envelope_error(id, GT_RPC_FAILED, error.message));
    }
    cJSON_Delete(id);
    client->reply_bytes = strlen(text);
    if (gt_stream_send_text((uv_stream_t *)&client->pipe, text, on_written) != 0)
        gt_rpc_client_drop(client);
    note_movement(client);
}

static void say_goodbye(gt_rpc_client *client, const char *why)
{
    client->ended = true;
    gt_lines_free(&client->lines);
    respond(client, gt_envelope_error(NULL, GT_RPC_FAILED, why));
}

static void answer(gt_call *call, cJSON *result, gt_rpc_code code, const char *message)
{
    const cJSON *id = gt_json_get(call->request, "id");
    cJSON *response =
        result ? gt_envelope_result(id, result) : gt_envelope_error(id, code, message);
    gt_rpc_client *client = call->connection;
    if (client && call->wants_reply && !gt_rpc_client_dropped(client))
        respond(client, response);
    else
        cJSON_Delete(response);
    cJSON_Delete(call->request);
    free(call);
    if (client) {
        client->call = NULL;
        client->call_bytes = 0;
        serve(client);
    }
}

/* Each value takes a node, and starts after one of these marks. */
static size_t tree_bytes(const char *line, size_t length)
{
    size_t bytes = length;
    for (size_t i = 0; i < length; i++)
        if (line[i] == ',' || line[i] == '[' || line[i] == '{')
            bytes += sizeof(cJSON);
    return bytes;
}

static void take_line(gt_rpc_client *client, const char *line, size_t length)
{
    cJSON *refusal = NULL;
    cJSON *request = gt_envelope_open(line, length, &refusal);
    if (!request) {
        respond(client, refusal);
        return;
    }
    const cJSON *params = gt_json_get(request, "params");
    gt_call *call = client->call = gt_alloc(sizeof *call);
    *call = (gt_call){
        .method = gt_json_text(request, "method", ""),
        .params = cJSON_IsObject(params) ? params : NULL,
        .caller = client->caller,
        .wants_reply = gt_json_get(request, "id") != NULL,
        .answer = answer,
        .request = request,
        .connection = client,
    };
    client->call_bytes = tree_bytes(line, length);
    gt_error error;
    if (cJSON_IsArray(params) && params->child)
        answer(call, NULL, GT_RPC_BAD_INPUT, "\"params\" must be an object, not an array");
    else if (!gt_buffers_allow(client, client->call_bytes, &error))
        answer(call, NULL, GT_RPC_FAILED, error.message);
    else
        client->all->on_call(client->all->context, call);
}

/* The end of input alone may mean that the client only shut its sending side. */
static bool hung_up(const gt_rpc_client *client)
{
    struct pollfd probe = {0};
    return uv_fileno((const uv_handle_t *)&client->pipe, &probe.fd) == 0 &&
           poll(&probe, 1, 0) == 1 && (probe.revents & POLLHUP);
}

static bool occupied(const gt_rpc_client *client)
{
    return client->call || client->reply_bytes || gt_rpc_client_dropped(client);
}

static void on_read(uv_stream_t *stream, ssize_t count, const uv_buf_t *buffer)
{
    gt_rpc_client *client = stream->data;
    gt_call *call = client->call;
    gt_error error;
    if (count >= 0) {
        gt_lines_add(&client->lines, buffer->base, (size_t)count);
        note_movement(client);
        if (!occupied(client) && !gt_buffers_allow(client, client->lines.capacity, &error))
            say_goodbye(client, error.message);
    } else {
        client->ended = true;
        gt_lines_add(&client->lines, "\n", 1);
        if (call && hung_up(client)) {
            call->abandoned = true;
            if (call->on_abandoned)
                call->on_abandoned(call->data);
        }
    }
    serve(client);
}

static void give_turns(uv_idle_t *turns)
{
    gt_rpc_clients *all = turns->data;
    uv_idle_stop(turns);
    for (gt_rpc_client *client = LIST_FIRST(&all->connections); client;
         client = LIST_NEXT(client, link)) {
        if (client->waiting_for_turn) {
            client->waiting_for_turn = false;
            serve(client);
        }
    }
}

static void sweep(uv_timer_t *sweeper)
{
    if (!gt_buffers_sweep(sweeper->data))
        uv_timer_stop(sweeper);
}

/* Requests that need no reply could otherwise keep the loop to one client. */
static void take_lines(gt_rpc_client *client)
{
    for (int taken = 0; !occupied(client) && !client->waiting_for_turn; taken++) {
        const char *line;
        size_t length;
        gt_line_status status = gt_lines_next(&client->lines, &line, &length);
        if (status == GT_LINE_NONE)
            return;
        if (status == GT_LINE_READY)
            take_line(client, line, length);
        else
            respond(client,
                    gt_envelope_error(NULL, GT_RPC_REQUEST, "a request is at most 1 MiB long"));
        client->waiting_for_turn = taken + 1 == LINES_A_TURN;
    }
}

static void serve(gt_rpc_client *client)
{
    if (client->serving || gt_rpc_client_dropped(client))
        return;
    gt_rpc_clients *all = client->all;
    client->serving = true;
    take_lines(client);
    client->serving = false;
    gt_rpc_client_count_memory(client);
    if (client->held_bytes > 0 && !uv_is_active((uv_handle_t *)&all->sweeper))
        uv_timer_start(&all->sweeper, sweep, SWEEP_MS, SWEEP_MS);
    if (client->waiting_for_turn)
        uv_idle_start(&all->turns, give_turns);

    /* It listens on during a call, to notice the client leaving, until more input is waiting. */
    bool busy = occupied(client) || client->waiting_for_turn;
    if (client->ended && !busy)
        gt_rpc_client_drop(client);
    else if (client->ended || (busy && client->lines.start < client->lines.end))
        uv_read_stop((uv_stream_t *)&client->pipe);
    else
        uv_read_start((uv_stream_t *)&client->pipe, gt_stream_buffer, on_read);
}

void gt_connection_accept(gt_rpc_clients *all, uv_stream_t *listener)
{
    gt_rpc_client *client = gt_alloc(sizeof *client);
    client->all = all;
    uv_pipe_init(listener->loop, &client->pipe, 0);
    client->pipe.data = client;
    LIST_INSERT_HEAD(&all->connections, client, link);
    uv_os_fd_t fd;
    if (uv_accept(listener, (uv_stream_t *)&client->pipe) != 0 ||
        uv_fileno((const uv_handle_t *)&client->pipe, &fd) != 0 ||
        !gt_caller_identify(fd, &all->settings->operators, &client->caller)) {
        gt_rpc_client_drop(client);
        return;
    }
    gt_error error;
    client->account = gt_admission_admit(&all->admission, &client->caller, &error);
    if (client->account) {
        serve(client);
        return;
    }
    /* A short line is written at once. Closing now keeps a crowd from using up descriptors. */
    say_goodbye(client, error.message);
    gt_rpc_client_drop(client);
}
