/* The runner's side of the protocol: one JSON object a line, one reply a request. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernels/runner/backend.h"
#include "schema/fields_json.h"
#include "schema/util/json.h"
#include "schema/util/text.h"

enum { PROTOCOL_VERSION = 1, REMEMBERED_CHECKS = 1024 };

typedef struct {
    const gt_backend *backend;
    char op[GT_NAME_SIZE]; /* "" before hello */
    bool prepared;
    /* Hashes of configs that passed check. A ring: a forgotten one is checked again. */
    uint64_t checked[REMEMBERED_CHECKS];
    size_t checked_count;
} session;

static gt_why refuse(gt_error *error, const char *message)
{
    gt_error_set(error, "%s", message);
    return GT_WHY_ERROR;
}

static bool read_fields(const cJSON *request, const char *name, gt_fields *fields, gt_error *error)
{
    return gt_json_to_fields(gt_json_get(request, name), fields, error) ||
           gt_fail(error, "\"%s\": %s", name, error->message);
}

static gt_why ensure_checked(session *s, const gt_config *config, bool again, gt_error *error)
{
    char text[GT_FIELDS_TEXT_SIZE];
    gt_fields_format(config, text);
    uint64_t hash = gt_hash(GT_HASH_START, text, strlen(text));
    for (size_t i = 0; i < s->checked_count && i < REMEMBERED_CHECKS; i++) {
        if (s->checked[i] == hash && !again)
            return GT_WHY_NONE;
        if (s->checked[i] == hash)
            s->checked[i] = ~hash;
    }
    gt_why why = s->backend->check(s->backend->state, config, error);
    if (!why)
        s->checked[s->checked_count++ % REMEMBERED_CHECKS] = hash;
    return why;
}

static gt_why do_hello(session *s, const cJSON *request, cJSON *reply, gt_error *error)
{
    s->op[0] = '\0';
    s->prepared = false;
    if (gt_json_number(request, "protocol", 0) != PROTOCOL_VERSION)
        return refuse(error, "this runner speaks protocol 1 only");
    const char *op = gt_json_text(request, "op", "");
    gt_identity identity = {0};
    gt_why why = s->backend->hello(s->backend->state, op, &identity, error);
    if (why)
        return why;
    gt_copy(s->op, sizeof s->op, op);
    cJSON_AddStringToObject(reply, "target", identity.target);
    cJSON_AddStringToObject(reply, "kernel", identity.kernel);
    cJSON_AddStringToObject(reply, "toolchain", identity.toolchain);
    cJSON_AddStringToObject(reply, "arch", identity.arch);
    return GT_WHY_NONE;
}

static gt_why do_compile(session *s, const cJSON *request, cJSON *reply, gt_error *error)
{
    (void)reply;
    gt_shape shape;
    gt_config config;
    if (!read_fields(request, "shape", &shape, error) ||
        !read_fields(request, "config", &config, error))
        return GT_WHY_INVALID;
    return s->backend->compile(s->backend->state, gt_json_text(request, "op", s->op),
                               gt_json_text(request, "arch", ""), &shape, &config, error);
}

static void describe_prepared(const gt_prepared *prepared, cJSON *reply)
{
    cJSON_AddItemToObject(reply, "default", gt_json_from_fields(&prepared->default_config));
    cJSON *seeds = cJSON_AddArrayToObject(reply, "seeds");
    for (int i = 0; i < prepared->seed_count; i++)
        cJSON_AddItemToArray(seeds, gt_json_from_fields(&prepared->seeds[i]));
    if (prepared->flops > 0)
        cJSON_AddNumberToObject(reply, "flops", prepared->flops);
    if (prepared->bytes > 0)
        cJSON_AddNumberToObject(reply, "bytes", prepared->bytes);
    if (prepared->floor_us > 0)
        cJSON_AddNumberToObject(reply, "floor_us", prepared->floor_us);
}

static gt_why do_prepare(session *s, const cJSON *request, cJSON *reply, gt_error *error)
{
    s->prepared = false;
    s->checked_count = 0;
    if (!s->op[0])
        return refuse(error, "prepare needs a hello first");
    gt_shape shape;
    if (!read_fields(request, "shape", &shape, error))
        return GT_WHY_INVALID;
    const char *regime = gt_json_text(request, "regime", "rested");
    bool sustained = strcmp(regime, "sustained") == 0;
    if (!sustained && strcmp(regime, "rested") != 0)
        return refuse(error, "\"regime\" is \"rested\" or \"sustained\"");
    gt_prepared prepared = {0};
    gt_why why = s->backend->prepare(s->backend->state, &shape, sustained, &prepared, error);
    s->prepared = !why;
    if (!why)
        describe_prepared(&prepared, reply);
    return why;
}

static gt_why do_check(session *s, const cJSON *request, cJSON *reply, gt_error *error)
{
    (void)reply;
    if (!s->prepared)
        return refuse(error, "check needs a prepared shape");
    gt_config config;
    if (!read_fields(request, "config", &config, error))
        return GT_WHY_INVALID;
    return ensure_checked(s, &config, true, error);
}

static void describe_samples(const gt_sample *samples, int count, cJSON *reply)
{
    cJSON *times = cJSON_AddArrayToObject(reply, "time_us");
    cJSON *disturbed = cJSON_AddArrayToObject(reply, "disturbed");
    cJSON *clocks = samples[0].clock_mhz > 0 ? cJSON_AddArrayToObject(reply, "clock_mhz") : NULL;
    for (int i = 0; i < count; i++) {
        cJSON_AddItemToArray(times, cJSON_CreateNumber(samples[i].time_us));
        if (samples[i].disturbed)
            cJSON_AddItemToArray(disturbed, cJSON_CreateNumber(i));
        if (clocks)
            cJSON_AddItemToArray(clocks, cJSON_CreateNumber(samples[i].clock_mhz));
    }
}

static gt_why read_checked(session *s, const cJSON *list, gt_config *configs, gt_error *error)
{
    for (const cJSON *item = list->child; item; item = item->next, configs++) {
        if (!gt_json_to_fields(item, configs, error))
            return GT_WHY_INVALID;
        gt_why why = ensure_checked(s, configs, false, error);
        if (why)
            return why;
    }
    return GT_WHY_NONE;
}

static gt_why do_measure(session *s, const cJSON *request, cJSON *reply, gt_error *error)
{
    if (!s->prepared)
        return refuse(error, "measure needs a prepared shape");
    const cJSON *list = gt_json_get(request, "configs");
    int count = cJSON_IsArray(list) ? cJSON_GetArraySize(list) : 0;
    if (count < 1 || count > GT_MAX_SAMPLES) {
        gt_error_set(error, "\"configs\" is an array of 1 to %d configs", GT_MAX_SAMPLES);
        return GT_WHY_ERROR;
    }
    gt_config *configs = calloc((size_t)count, sizeof *configs);
    gt_sample *samples = calloc((size_t)count, sizeof *samples);
    gt_why why =
        configs && samples ? read_checked(s, list, configs, error) : refuse(error, "out of memory");
    if (!why)
        why = s->backend->measure(s->backend->state, configs, count, samples, error);
    if (!why)
        describe_samples(samples, count, reply);
    free(configs);
    free(samples);
    return why;
}

static gt_why dispatch(session *s, const cJSON *request, cJSON *reply, gt_error *error)
{
    static const struct {
        const char *name;
        gt_why (*handle)(session *, const cJSON *, cJSON *, gt_error *);
    } requests[] = {{"hello", do_hello},
                    {"compile", do_compile},
                    {"prepare", do_prepare},
                    {"check", do_check},
                    {"measure", do_measure}};
    const char *name = gt_json_text(request, "do", "");
    for (size_t i = 0; i < GT_COUNT(requests); i++)
        if (strcmp(name, requests[i].name) == 0)
            return requests[i].handle(s, request, reply, error);
    return refuse(error, "\"do\" is one of hello, compile, prepare, check and measure");
}

/* False if the process must end. */
static bool answer(session *s, const char *line, size_t length, FILE *replies)
{
    gt_error error = {0};
    cJSON *reply = cJSON_CreateObject();
    cJSON *request = gt_json_parse(line, length, &error);
    gt_why why = request ? dispatch(s, request, reply, &error) : GT_WHY_ERROR;
    bool restart = why && s->backend->poisoned && s->backend->poisoned(s->backend->state);
    cJSON_AddBoolToObject(reply, "ok", !why);
    if (why) {
        cJSON_AddStringToObject(reply, "why", gt_why_name(why));
        cJSON_AddStringToObject(reply, "message", error.message);
    }
    if (restart)
        cJSON_AddTrueToObject(reply, "restart");
    char *text = cJSON_PrintUnformatted(reply);
    bool sent = text && fprintf(replies, "%s\n", text) > 0 && fflush(replies) == 0;
    cJSON_free(text);
    cJSON_Delete(request);
    cJSON_Delete(reply);
    return sent && !restart;
}

int gt_runner_serve(const gt_backend *backend)
{
    /* Whatever a library or a kernel prints belongs in the log, not among the replies. */
    FILE *replies = fdopen(dup(STDOUT_FILENO), "w");
    if (!replies)
        return EXIT_FAILURE;
    dup2(STDERR_FILENO, STDOUT_FILENO);

    session s = {.backend = backend};
    char *line = NULL;
    size_t capacity = 0;
    bool healthy = true;
    for (ssize_t length; healthy && (length = getline(&line, &capacity, stdin)) >= 0;)
        if (line[strspn(line, " \t\r\n")])
            healthy = answer(&s, line, (size_t)length, replies);
    free(line);
    fclose(replies);
    return healthy ? EXIT_SUCCESS : EXIT_FAILURE;
}
