#include "client/lib/request.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/lib/connection.h"
#include "client/lib/reply.h"
#include "schema/util/text.h"

enum { MAX_VALUES = 64, ACCEPT_MS = 10000 };

_Static_assert(sizeof(gputune_job) == 1024, "programs allocate this struct themselves");

static void put_string(FILE *out, const char *text, size_t length)
{
    fputc('"', out);
    for (const char *c = text; c < text + length; c++) {
        if ((unsigned char)*c < ' ' || *c == '"' || *c == '\\')
            fprintf(out, "\\u%04x", (unsigned)*c);
        else
            fputc(*c, out);
    }
    fputc('"', out);
}

static void put_axes(FILE *out, const char *axes)
{
    while (*axes) {
        size_t name = strcspn(axes, "="), pair = strcspn(axes, " ");
        put_string(out, axes, name);
        fputc(':', out);
        put_string(out, axes + name + 1, pair - name - 1);
        axes += pair;
        if (*axes == ' ') {
            fputc(',', out);
            axes++;
        }
    }
}

/* The members that name the table and its values, between `head` and `tail`. NULL without memory.
 * Values go as strings, since JSON numbers lose digits. */
static char *describe(const char *head, const gputune_table *table, const int64_t *values,
                      size_t count, const char *tail)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    fprintf(out, "%s\"op\":", head);
    put_string(out, table->op, strlen(table->op));
    if (*table->target) {
        fputs(",\"target\":", out);
        put_string(out, table->target, strlen(table->target));
    }
    fputs(",\"shape\":{", out);
    put_axes(out, table->axes);
    fputs("},\"values\":[", out);
    for (size_t i = 0; i < count; i++)
        fprintf(out, "%s\"%" PRId64 "\"", i ? "," : "", values[i]);
    fprintf(out, "]%s", tail);
    bool whole = !ferror(out);
    if (fclose(out) == 0 && whole)
        return text;
    free(text);
    return NULL;
}

bool gt_request_miss(const gputune_table *table, int64_t value)
{
    gt_client_socket connection;
    if (gt_connection_open(&connection, table->gt->socket, 0) != GPUTUNE_OK)
        return false;
    char *line = describe("{\"jsonrpc\":\"2.0\",\"method\":\"request\",\"params\":{\"miss\":true,",
                          table, &value, 1, "}}\n");
    bool sent = line && gt_connection_send(&connection, line, strlen(line)) == GPUTUNE_OK;
    free(line);
    gt_connection_close(&connection);
    return sent;
}

static int fail(gputune_job *job, int code, const char *message)
{
    gt_copy(job->message, sizeof job->message, message);
    return code;
}

int gt_call_about(gputune *gt, gputune_job *job, const char *method, const char *params,
                  int timeout_ms, char **reply)
{
    int code = gputune_call(gt, method, params, timeout_ms, reply);
    if (code == GPUTUNE_OK)
        return code;
    if (!*reply || !gt_member_text(*reply, "message", job->message, sizeof job->message))
        snprintf(job->message, sizeof job->message, "%s: %s", gt->socket, gputune_strerror(code));
    gputune_free(*reply);
    *reply = NULL;
    return code;
}

int gputune_tune(gputune_table *table, const int64_t *values, size_t count, gputune_job *job)
{
    gputune_job unwanted;
    job = job ? job : &unwanted;
    /* No job has this id, so waiting after a failure cannot succeed. */
    *job = (gputune_job){.id = -1};
    if (!table || (count > 0 && !values) || count > MAX_VALUES)
        return fail(job, GPUTUNE_INVALID, "gputune_tune needs a table and at most 64 values");
    char *params = describe("{", table, values, count, "}"), *reply;
    if (!params)
        return fail(job, GPUTUNE_NO_MEMORY, gputune_strerror(GPUTUNE_NO_MEMORY));
    int code = gt_call_about(table->gt, job, "request", params, ACCEPT_MS, &reply);
    if (code == GPUTUNE_OK)
        job->id = gt_member_int(reply, "job");
    gputune_free(reply);
    free(params);
    return code;
}
