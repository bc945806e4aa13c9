/* gputune_call. Each call has its own connection, so threads and forked children share nothing. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/lib/connection.h"
#include "client/lib/handle.h"
#include "client/lib/reply.h"

enum { MAX_REQUEST = 1 << 20 };

static bool needs_no_escapes(const char *text)
{
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || *text == '"' || *text == '\\')
            return false;
    return true;
}

static int write_request(const char *method, const char *params, char **request)
{
    params = params ? params : "{}";
    const char *end = gt_skip_json(params);
    if (!method || !*method || !needs_no_escapes(method) || !end || *end)
        return GPUTUNE_INVALID;
    int size = asprintf(request, "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"%s\",\"params\":%s}\n",
                        method, params);
    if (size < 0)
        return GPUTUNE_NO_MEMORY;
    if (size - 1 > MAX_REQUEST) {
        free(*request);
        return GPUTUNE_INVALID;
    }
    /* Indented JSON must still be one line. A tab is as illegal inside a string as a newline. */
    for (int i = 0; i < size - 1; i++)
        if ((*request)[i] == '\n')
            (*request)[i] = '\t';
    return GPUTUNE_OK;
}

static int exchange(const char *socket, const char *request, int timeout_ms, char **line)
{
    gt_client_socket connection;
    int code = gt_connection_open(&connection, socket, timeout_ms);
    if (code != GPUTUNE_OK)
        return code;
    code = gt_connection_send(&connection, request, strlen(request));
    /* A daemon that hung up early may have said why. */
    if (code == GPUTUNE_OK || code == GPUTUNE_NO_DAEMON)
        code = gt_connection_read_line(&connection, line);
    gt_connection_close(&connection);
    return code;
}

int gputune_call(gputune *gt, const char *method, const char *params, int timeout_ms, char **reply)
{
    if (reply)
        *reply = NULL;
    char *request, *line = NULL;
    int code = gt ? write_request(method, params, &request) : GPUTUNE_INVALID;
    if (code != GPUTUNE_OK)
        return code;
    code = exchange(gt->socket, request, timeout_ms, &line);
    free(request);
    if (code != GPUTUNE_OK)
        return code;
    /* So that a lookup sees at once whatever the answer announces. */
    gt_mapping_refresh(&gt->mapping);
    code = gt_unwrap_reply(line);
    if (reply && code != GPUTUNE_PROTOCOL)
        *reply = line;
    else
        free(line);
    return code;
}

void gputune_free(char *reply)
{
    free(reply);
}
