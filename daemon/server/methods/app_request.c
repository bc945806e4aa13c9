/* request: tuning that an application asks for. Unlike `tune` it may come from every rank at every
 * start, so it leaves out what is tuned, joins what is pending, and is rationed. */
#include "daemon/server/methods/methods.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "daemon/base/json_out.h"
#include "daemon/base/util.h"
#include "daemon/store/owners.h"
#include "daemon/store/winners.h"
#include "schema/fields_json.h"
#include "schema/util/text.h"

enum { MAX_TRIES = 3, MAX_PENDING = 128 };

typedef struct {
    uint64_t hash; /* changes with the shape's winner, so that a withheld one gets new tries */
    bool pending;  /* in some application's job */
} wanted_shape;

typedef struct {
    gt_request_note note;
    const gt_entry *entry;
    char target[GT_LABEL_SIZE];
    gt_job_options options;
    gt_shape_list shapes;
    wanted_shape wanted[GT_MAX_REQUEST_VALUES];
    int pending_jobs;
    char *text; /* as stored, if the job is new */
} app_request;

/* A lookup's power of two need not be a value that the axis allows. */
static int64_t allowed_value(const gt_axis *axis, int64_t value)
{
    int64_t above = INT64_MAX, largest = INT64_MIN;
    for (int i = 0; i < axis->value_count; i++) {
        int64_t listed = axis->values[i].number;
        above = listed >= value && listed < above ? listed : above;
        largest = listed > largest ? listed : largest;
    }
    if (axis->value_count > 0)
        return above < largest ? above : largest;
    if (value > axis->max)
        return axis->max;
    return value < axis->min ? axis->min : value;
}

static void put_values(const gt_request *request, bool miss, const gt_axis *axis, cJSON *sweep)
{
    const cJSON *given = gt_json_get(request->params, "values");
    if (cJSON_GetArraySize(given) == 0)
        return;
    cJSON *values = cJSON_Duplicate(given, true);
    const char *first = cJSON_GetStringValue(given->child);
    gt_value value;
    if (miss && (first ? gt_value_parse(first, &value, NULL) && value.kind == GT_INT
                       : gt_json_int(given->child, &value.number)))
        cJSON_ReplaceItemInArray(values, 0, gt_json_from_int(allowed_value(axis, value.number)));
    cJSON_AddItemToObject(sweep, axis->name, values);
}

static bool read_shapes(const gt_request *request, app_request *asked, gt_error *error)
{
    const gt_op *op = asked->entry->op;
    gt_request_note *note = &asked->note;
    const gt_axis *bucket = op->bucket_axis >= 0 ? &op->axes[op->bucket_axis] : NULL;
    if (!gt_shape_read(op, gt_json_get(request->params, "shape"), false, &note->axes, error)) {
        note->axes.count = 0;
        return false;
    }
    gt_copy(note->bucket_axis, sizeof note->bucket_axis, bucket ? bucket->name : "");
    gt_fields_remove(&note->axes, note->bucket_axis);
    cJSON *sweep = gt_json_from_fields(&note->axes);
    if (bucket)
        put_values(request, note->miss, bucket, sweep);
    bool ok = gt_shapes_expand(op, sweep, &asked->shapes, error);
    cJSON_Delete(sweep);
    if (ok && asked->shapes.count > GT_MAX_REQUEST_VALUES)
        return gt_fail(error, "a request takes at most %d values; tunectl tune takes more",
                       GT_MAX_REQUEST_VALUES);
    for (int i = 0; bucket && i < asked->shapes.count; i++)
        note->values[note->value_count++] = gt_fields_int(&asked->shapes.items[i], bucket->name, 0);
    return ok;
}

static bool read_app_request(gt_request *request, app_request *asked)
{
    const char *op = gt_json_text(request->params, "op", "");
    asked->entry = gt_catalog_find(&request->node->catalog, op, &request->error);
    gt_copy(asked->note.op, sizeof asked->note.op, asked->entry ? asked->entry->name : op);
    if (asked->entry && read_shapes(request, asked, &request->error))
        return true;
    request->code = GT_RPC_BAD_INPUT;
    return false;
}

/* The CPU's target is known only once a runner has named it. */
static bool is_meant(const char *named, const gt_device *device, const char *target)
{
    return !*named || gt_equal_nocase(named, device->info.uuid) || gt_equal_nocase(named, target) ||
           (device->kind == GT_DEVICE_CPU && strcmp(target, device->info.uuid) == 0);
}

/* Any device of the named kind will do, since they share results. */
static bool find_target(gt_request *request, app_request *asked)
{
    const gt_devices *devices = &request->node->devices;
    const char *named = gt_json_text(request->params, "target", "");
    for (const gt_device *device = devices->items; device < devices->items + devices->count;
         device++) {
        char target[GT_LABEL_SIZE];
        if (!gt_store_resolve_target(request->node->store, asked->entry->name, device->info.uuid,
                                     target, NULL, &request->error))
            return false;
        if (device->kind != asked->entry->op->device || !is_meant(named, device, target))
            continue;
        if (asked->target[0] && strcmp(asked->target, target) != 0)
            return gt_request_bad(request, "this node has several kinds of GPU: bind a target's "
                                           "name or a GPU's UUID");
        gt_copy(asked->target, sizeof asked->target, target);
        gt_copy(asked->options.kind, sizeof asked->options.kind, device->info.name);
    }
    if (asked->target[0])
        return true;
    if (!gt_node_can_run(request->node, asked->entry, &request->error))
        return gt_fail(&request->error, "%s is unavailable: %s", asked->entry->name,
                       request->error.message);
    return gt_request_bad(request, "the daemon has no '%.100s' to tune on; see tunectl status",
                          named);
}

static uint64_t hash_of(const gt_store_key *key, int64_t revision)
{
    char shape[GT_FIELDS_TEXT_SIZE];
    const char *parts[] = {key->op, key->target, gt_fields_format(key->shape, shape)};
    uint64_t hash = gt_hash(GT_HASH_START, &revision, sizeof revision);
    for (size_t i = 0; i < GT_COUNT(parts); i++)
        hash = gt_hash(hash, parts[i], strlen(parts[i]) + 1);
    return hash;
}

static bool leave_out_tuned(gt_store *store, app_request *asked, gt_error *error)
{
    int kept = 0;
    for (int i = 0; i < asked->shapes.count; i++) {
        gt_store_key key = {asked->entry->name, asked->target, &asked->shapes.items[i]};
        gt_stored_winner winner;
        if (!gt_store_winner(store, &key, &winner, error))
            return false;
        if (winner.revision && !winner.withheld && winner.origin != GT_ORIGIN_IMPORTED)
            continue;
        key.target = asked->options.kind;
        asked->wanted[kept].hash = hash_of(&key, winner.revision);
        asked->shapes.items[kept++] = *key.shape;
    }
    asked->shapes.count = kept;
    return true;
}

/* Marks the wanted shapes that are among `shapes`, and returns how many. */
static int mark_pending(app_request *asked, const cJSON *shapes)
{
    int count = 0;
    for (const cJSON *json = shapes->child; json; json = json->next) {
        gt_shape shape;
        if (!gt_shape_read(asked->entry->op, json, true, &shape, NULL))
            continue;
        for (int i = 0; i < asked->shapes.count; i++) {
            bool same = gt_fields_equal(&shape, &asked->shapes.items[i]);
            asked->wanted[i].pending |= same;
            count += same;
        }
    }
    return count;
}

static bool look_for_cover(void *context, const gt_stored_job *job)
{
    app_request *asked = context;
    if (!strstr(job->request, "\"asked_by\":[")) /* spares parsing operators' long sweeps */
        return true;
    asked->pending_jobs++;
    if (strcmp(job->op, asked->entry->name) != 0)
        return true;
    cJSON *stored = gt_parse_stored(job->request);
    if (strcmp(gt_json_text(stored, "kind", ""), asked->options.kind) == 0 &&
        mark_pending(asked, gt_json_get(stored, "shapes")) == asked->shapes.count)
        asked->note.job = job->id;
    cJSON_Delete(stored);
    return asked->note.job == 0;
}

static bool within_limits(const gt_request_limits *limits, const gt_allowance *allowance,
                          int per_hour, const app_request *asked, gt_error *error)
{
    char shape[GT_FIELDS_TEXT_SIZE];
    for (int i = 0; i < asked->shapes.count; i++)
        if (!asked->wanted[i].pending &&
            gt_request_tries(limits, asked->wanted[i].hash) >= MAX_TRIES)
            return gt_fail(error,
                           "gave up on %s %s after %d jobs; tunectl jobs says why, and tunectl "
                           "tune tries again",
                           asked->entry->name,
                           gt_shape_format(asked->entry->op, &asked->shapes.items[i], shape),
                           MAX_TRIES);
    if (asked->pending_jobs >= MAX_PENDING)
        return gt_fail(error, "applications have %d jobs pending already; ask again later",
                       MAX_PENDING);
    return allowance->owed + asked->shapes.count <= per_hour ||
           gt_fail(error,
                   "a user's applications may ask for %d shapes an hour (the setting "
                   "max_requested_shapes); ask again later, or use tunectl tune",
                   per_hour);
}

static bool start_job(gt_request *request, app_request *asked)
{
    const gt_settings *settings = &request->node->settings;
    gt_request_limits *limits = &request->server->request_limits;
    gt_allowance *allowance = gt_request_allowance(limits, request->call->caller.uid,
                                                   settings->max_requested_shapes, gt_now());
    double allowed_s = (double)settings->request_budget_s * asked->shapes.count;
    if (allowed_s > 0 && (asked->options.budget_s == 0 || asked->options.budget_s > allowed_s))
        asked->options.budget_s = allowed_s;
    asked->options.share = settings->request_share == GT_SHARE_ALWAYS;
    asked->options.requesters = &asked->note.requesters;
    if (!within_limits(limits, allowance, settings->max_requested_shapes, asked, &request->error) ||
        !gt_submit_shapes(request, asked->entry, &asked->shapes, &asked->options, &asked->text,
                          &asked->note.job))
        return false;
    allowance->owed += asked->shapes.count;
    for (int i = 0; i < asked->shapes.count; i++)
        if (!asked->wanted[i].pending)
            gt_request_note_try(limits, asked->wanted[i].hash);
    return true;
}

static bool find_job(gt_request *request, app_request *asked)
{
    gt_store *store = request->node->store;
    if (!gt_store_jobs(store, 0, look_for_cover, asked, &request->error))
        return false;
    if (asked->note.job == 0)
        return start_job(request, asked);
    return gt_store_join_job(store, asked->note.job, request->call->caller.uid, &request->error);
}

/* One step on the store's thread, so that ranks which ask together find each other. */
static void consider(void *data)
{
    gt_request *request = data;
    app_request *asked = request->extra;
    if (!read_app_request(request, asked) || !gt_param_budget(request, &asked->options.budget_s) ||
        !find_target(request, asked) ||
        !leave_out_tuned(request->node->store, asked, &request->error) ||
        (asked->shapes.count > 0 && !find_job(request, asked))) {
        asked->note.refusal = request->error;
        return;
    }
    request->result = cJSON_CreateObject();
    gt_put_positive(request->result, "job", (double)asked->note.job);
    cJSON_AddBoolToObject(request->result, "shared", asked->note.job && !asked->text);
    cJSON_AddItemToObject(request->result, "shapes", gt_shapes_to_json(&asked->shapes));
}

static void answer(void *data)
{
    gt_request *request = data;
    app_request *asked = request->extra;
    gt_request_note *note = &asked->note;
    gt_queue *queue = request->server->queue;
    if (request->result && asked->text)
        gt_queue_add(queue, &(gt_stored_job){.id = note->job,
                                             .op = asked->entry->name,
                                             .request = asked->text,
                                             .owner = request->call->caller.uid,
                                             .created_at = note->at});
    gt_job *job = gt_queue_find(queue, note->job);
    if (job) {
        gt_requesters_add(&job->requesters, &note->requesters.items[0]);
        gt_queue_wake(queue, job);
    }
    gt_recent_requests_add(&request->server->recent_requests, note);
    gt_shape_list_free(&asked->shapes);
    free(asked->text);
    free(asked);
    gt_request_finish(request);
}

void gt_method_request(void *data)
{
    gt_request *request = data;
    app_request *asked = request->extra = gt_alloc(sizeof *asked);
    gt_requester requester =
        gt_requester_describe(request->call->caller.pid, request->call->caller.uid);
    gt_requesters_add(&asked->note.requesters, &requester);
    asked->note.miss = cJSON_IsTrue(gt_json_get(request->params, "miss"));
    asked->note.at = (double)time(NULL);
    asked->options = (gt_job_options){.seed = -1, .gpus = 1};
    gt_request_offload(request, consider, answer);
}
