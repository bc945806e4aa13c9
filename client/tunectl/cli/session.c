#include "client/tunectl/cli/session.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "client/tunectl/cli/interrupt.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

enum { CALL_LIMIT_S = 30, RPC_NO_WINNER = 3, RPC_INTERNAL_ERROR = -32603 };
enum { START_GRACE_MS = 1000, START_POLL_MS = 10 };

void gt_session_begin(gt_session *session, const gt_arguments *arguments)
{
    *session = (gt_session){.arguments = arguments,
                            .out = gt_screen_open(stdout),
                            .err = gt_screen_open(stderr),
                            .json = gt_given(arguments, GT_OPT_JSON),
                            .local = gt_given(arguments, GT_OPT_LOCAL),
                            .state_dir = arguments->options[GT_OPT_LOCAL].text};
    gt_interrupt_guard(&session->daemon);
}

gt_exit gt_session_end(gt_session *session, gt_exit status)
{
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == GT_EXIT_DONE) {
        gt_error_set(&session->error, "cannot write the output: %s", strerror(errno));
        status = GT_EXIT_FAILED;
    }
    gputune_close(session->handle);
    gt_private_daemon_stop(&session->daemon);
    gt_interrupt_guard(NULL);
    gt_private_daemon_relay(&session->daemon, &session->err);
    gt_private_daemon_free(&session->daemon);
    if (status != GT_EXIT_DONE && session->error.message[0])
        gt_complain(&session->err, GT_BAD, "%s", session->error.message);
    return status;
}

static bool nobody_listens(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (probe < 0)
        return false;
    bool absent = gt_copy(address.sun_path, sizeof address.sun_path, path) &&
                  connect(probe, (struct sockaddr *)&address, sizeof address) != 0 &&
                  (errno == ENOENT || errno == ECONNREFUSED);
    close(probe);
    return absent;
}

/* For `gputuned & tunectl ...`. Only connecting is retried, so no request is ever sent twice. */
static void await_listener(const char *path)
{
    for (int waited = 0; waited < START_GRACE_MS && nobody_listens(path); waited += START_POLL_MS)
        poll(NULL, 0, START_POLL_MS);
}

bool gt_session_fall_back(gt_session *session, const char *state_dir)
{
    const char *named = getenv("GPUTUNE_SOCKET");
    gputune *usual = NULL;
    if (session->local || gt_given(session->arguments, GT_OPT_SOCKET) || (named && *named) ||
        gputune_open(NULL, 0, &usual) != GPUTUNE_OK)
        return false;
    session->local = nobody_listens(gputune_socket(usual));
    session->state_dir = state_dir;
    gputune_close(usual);
    return session->local;
}

static gt_exit open_handle(gt_session *session)
{
    const char *socket = session->arguments->options[GT_OPT_SOCKET].text;
    if (session->local) {
        if (!gt_private_daemon_spawn(&session->daemon, session->state_dir, session->arguments,
                                     &session->error))
            return GT_EXIT_NO_DAEMON;
        gt_exit status = gt_private_daemon_await(&session->daemon, &session->error);
        gt_private_daemon_relay(&session->daemon, &session->err);
        if (status != GT_EXIT_DONE)
            return status;
        socket = session->daemon.socket;
    }
    int code = gputune_open(socket, 0, &session->handle);
    if (code == GPUTUNE_OK) {
        await_listener(gputune_socket(session->handle));
        return GT_EXIT_DONE;
    }
    gt_error_set(&session->error, "cannot use the socket %s: %s",
                 socket ? socket : "in GPUTUNE_SOCKET", gputune_strerror(code));
    return code == GPUTUNE_INVALID ? GT_EXIT_BAD_INPUT : GT_EXIT_FAILED;
}

static gt_exit explain_refusal(gt_session *session, const cJSON *refusal)
{
    gt_error_set(&session->error, "%s", gt_json_text(refusal, "message", "the daemon refused"));
    double code = gt_json_number(refusal, "code", 1);
    if (code == RPC_NO_WINNER)
        return GT_EXIT_NO_WINNER;
    return code < 0 && code != RPC_INTERNAL_ERROR ? GT_EXIT_BAD_INPUT : GT_EXIT_FAILED;
}

static gt_exit explain_silence(gt_session *session, int code)
{
    const char *socket = gputune_socket(session->handle);
    gt_error *error = &session->error;
    switch (code) {
    case GPUTUNE_INVALID:
        return gt_refuse(session, "the request is larger than 1 MiB; split it");
    case GPUTUNE_NO_DAEMON:
        if (session->local)
            gt_error_set(error, "the private daemon ended unexpectedly");
        else
            gt_error_set(error,
                         "no daemon answers at %s; start gputuned, name its socket with --socket, "
                         "or do without one with --local STATE_DIR",
                         socket);
        return GT_EXIT_NO_DAEMON;
    case GPUTUNE_TIMEOUT:
        gt_error_set(error, "the daemon at %s did not answer within %ds", socket, CALL_LIMIT_S);
        return GT_EXIT_NO_DAEMON;
    default:
        gt_error_set(error, "%s: %s", socket, gputune_strerror(code));
        return code == GPUTUNE_NO_MEMORY ? GT_EXIT_FAILED : GT_EXIT_NO_DAEMON;
    }
}

gt_exit gt_call(gt_session *session, const char *method, const cJSON *params, cJSON **result)
{
    *result = NULL;
    gt_exit status = session->handle ? GT_EXIT_DONE : open_handle(session);
    if (status != GT_EXIT_DONE)
        return status;
    char *request = params ? gt_must(cJSON_PrintUnformatted(params)) : NULL;
    /* So that a stray byte is reported in its word, not as broken JSON. */
    if (request)
        gt_utf8_repair(request);
    char *reply = NULL;
    int code = gputune_call(session->handle, method, request, CALL_LIMIT_S * 1000, &reply);
    cJSON_free(request);
    if (!reply)
        return explain_silence(session, code);
    cJSON *answer = gt_json_parse(reply, strlen(reply), NULL);
    gputune_free(reply);
    if (!answer)
        return explain_silence(session, GPUTUNE_PROTOCOL);
    if (code == GPUTUNE_OK) {
        *result = answer;
        return GT_EXIT_DONE;
    }
    status = explain_refusal(session, answer);
    cJSON_Delete(answer);
    return status;
}

gt_exit gt_fetch_op(gt_session *session, const char *name, cJSON **op)
{
    cJSON *params = gt_must(cJSON_CreateObject());
    cJSON_AddStringToObject(params, "op", name);
    cJSON *ops = NULL;
    gt_exit status = gt_call(session, "ops", params, &ops);
    *op = cJSON_DetachItemFromArray(ops, 0);
    cJSON_Delete(ops);
    cJSON_Delete(params);
    return status;
}

cJSON *gt_peek_op(gt_session *session, const char *name)
{
    gt_error kept = session->error;
    cJSON *op = NULL;
    gt_fetch_op(session, name, &op);
    session->error = kept;
    return op;
}

static void print_json(const cJSON *value)
{
    char *text = gt_must(cJSON_PrintUnformatted(value));
    /* cJSON escapes only ASCII's controls, and terminals obey others too. */
    for (const char *at = text; *at;) {
        uint32_t code;
        size_t control = gt_control_length(at, &code);
        if (control)
            printf("\\u%04x", code);
        else
            putchar(*at);
        at += control ? control : 1;
    }
    putchar('\n');
    cJSON_free(text);
}

void gt_show(gt_session *session, const cJSON *result, gt_printer *print)
{
    if (session->json)
        print_json(result);
    else
        print(session, result);
}

gt_exit gt_call_and_show(gt_session *session, const char *method, cJSON *params, gt_printer *print)
{
    cJSON *result = NULL;
    gt_exit status = gt_call(session, method, params, &result);
    if (status == GT_EXIT_DONE)
        gt_show(session, result, print);
    cJSON_Delete(result);
    cJSON_Delete(params);
    return status;
}

cJSON *gt_op_params(const gt_arguments *arguments)
{
    cJSON *params = gt_must(cJSON_CreateObject());
    if (arguments->word_count > 0)
        cJSON_AddStringToObject(params, "op", arguments->words[0]);
    if (gt_given(arguments, GT_OPT_TARGET))
        cJSON_AddStringToObject(params, "target", arguments->options[GT_OPT_TARGET].text);
    return params;
}
