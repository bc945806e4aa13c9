/* tune: checks a request and stores it as a job, in one step on the store's thread. So identical
 * requests that arrive together still find each other. */
#include "daemon/server/methods.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "daemon/base/json_out.h"
#include "daemon/base/util.h"
#include "schema/ops/shapes.h"

static const double LEAST_BUDGET_S = 0.001;
static const double MOST_BUDGET_S = 1e9;

typedef struct {
    const gt_entry *entry;
    gt_job_options options;
    gt_shape_list shapes;
    char *text; /* for the store */
    int64_t id;
    bool shared;
    int pending;
} submission;

static bool flag(const gt_request *request, const char *name)
{
    return cJSON_IsTrue(gt_json_get(request->params, name));
}

static bool read_options(gt_request *request, gt_job_options *options)
{
    *options = (gt_job_options){.seed = -1, .share = flag(request, "share"), .gpus = 1};
    return gt_param_seconds(request, "budget", LEAST_BUDGET_S, MOST_BUDGET_S, &options->budget_s) &&
           gt_param_int(request, "trials", 1, INT_MAX, &options->trials) &&
           gt_param_int(request, "seed", 0, INT64_MAX, &options->seed);
}

static bool expand_shapes(const cJSON *asked, submission *job, gt_error *error)
{
    const gt_op *op = job->entry->op;
    if (cJSON_IsObject(asked))
        return gt_shapes_expand(op, asked, &job->shapes, error);
    int count = cJSON_GetArraySize(asked);
    if (count == 0 || count > GT_MAX_JOB_SHAPES)
        return gt_fail(error, "a job takes 1 to %d shapes, not %d", GT_MAX_JOB_SHAPES, count);
    for (const cJSON *item = asked->child; item; item = item->next)
        if (!gt_shapes_expand(op, item, &job->shapes, error))
            return false;
    return true;
}

static bool size_up(const gt_devices *devices, submission *job, gt_error *error)
{
    const gt_op *op = job->entry->op;
    gt_constraints *constraints = job->entry->constraints;
    double device_bytes = gt_devices_memory(devices, op->device);
    gt_job_options *options = &job->options;
    for (int i = 0; i < job->shapes.count; i++) {
        const gt_shape *shape = &job->shapes.items[i];
        if (!gt_shape_tunable(op, constraints, shape, device_bytes, error))
            return false;
        options->memory_bytes =
            fmax(options->memory_bytes, gt_constraints_memory(constraints, shape));
        double gpus = op->device == GT_DEVICE_GPU ? gt_constraints_gpus(constraints, shape) : 1;
        char words[GT_FIELDS_TEXT_SIZE];
        if (gpus < 1)
            return gt_fail(error, "the manifest's gpus is %.0f at %s; it must be at least 1", gpus,
                           gt_fields_format(shape, words));
        options->gpus = (int)fmin(fmax(options->gpus, gpus), INT_MAX);
    }
    return true;
}

static bool read_request(gt_request *request, submission *job)
{
    gt_error *error = &request->error;
    const gt_node *node = request->node;
    job->entry = gt_catalog_find(&node->catalog, gt_json_text(request->params, "op", ""), error);
    bool ok = job->entry && read_options(request, &job->options) &&
              expand_shapes(gt_json_get(request->params, "shapes"), job, error) &&
              size_up(&node->devices, job, error);
    if (!ok)
        request->code = GT_RPC_BAD_INPUT;
    return ok;
}

static bool node_can_run(const gt_node *node, const submission *job, gt_error *error)
{
    const gt_op *op = job->entry->op;
    if (!gt_node_can_run(node, job->entry, error))
        return gt_fail(error, "%s is unavailable: %s", op->name, error->message);
    gt_slot slots[GT_MAX_DEVICES];
    for (int i = 0; i < node->devices.count; i++) {
        const gt_device *device = &node->devices.items[i];
        slots[i] = (gt_slot){.kind = device->kind,
                             .name = device->info.name,
                             .memory_bytes = device->info.memory_bytes};
    }
    gt_need need = {
        .kind = op->device, .count = job->options.gpus, .memory_bytes = job->options.memory_bytes};
    return gt_place(slots, node->devices.count, 0, &need).wait != GT_WAIT_IMPOSSIBLE ||
           gt_fail(error, "%s needs %d GPUs of one kind, and the daemon has %d in all", op->name,
                   need.count, node->devices.gpu_count);
}

static bool look_for_twin(void *context, const gt_stored_job *other)
{
    submission *job = context;
    job->pending++;
    job->shared =
        strcmp(other->op, job->entry->name) == 0 && strcmp(other->request, job->text) == 0;
    if (job->shared)
        job->id = other->id;
    return !job->shared;
}

static bool store_job(gt_node *node, submission *job, const cJSON *shapes, gt_error *error)
{
    job->text = gt_job_request(shapes, &job->options);
    if (!gt_store_jobs(node->store, 0, look_for_twin, job, error))
        return false;
    if (job->shared)
        return true;
    if (job->pending >= node->settings.max_pending_jobs)
        return gt_fail(error, "the queue is full at %d jobs; wait for one, or cancel one",
                       job->pending);
    return gt_store_add_job(node->store, job->entry->name, job->text, &job->id, error);
}

cJSON *gt_shapes_to_json(const gt_shape_list *shapes)
{
    cJSON *array = cJSON_CreateArray();
    for (int i = 0; i < shapes->count; i++)
        cJSON_AddItemToArray(array, gt_json_from_fields(&shapes->items[i]));
    return array;
}

bool gt_submit_shapes(gt_request *request, const gt_entry *entry, const gt_shape_list *shapes,
                      const gt_job_options *options, char **text, int64_t *id)
{
    submission job = {.entry = entry, .options = *options, .shapes = *shapes};
    if (!size_up(&request->node->devices, &job, &request->error)) {
        request->code = GT_RPC_BAD_INPUT;
        return false;
    }
    cJSON *list = gt_shapes_to_json(shapes);
    bool ok = node_can_run(request->node, &job, &request->error) &&
              store_job(request->node, &job, list, &request->error);
    cJSON_Delete(list);
    *text = job.text;
    *id = ok ? job.id : 0;
    return ok;
}

static void submit(void *data)
{
    gt_request *request = data;
    submission *job = request->extra;
    if (!read_request(request, job))
        return;
    cJSON *result = cJSON_CreateObject();
    cJSON *shapes = gt_shapes_to_json(&job->shapes);
    cJSON_AddItemToObject(result, "shapes", shapes);
    cJSON_AddArrayToObject(result, "skipped");
    if (flag(request, "dry_run") || (node_can_run(request->node, job, &request->error) &&
                                     store_job(request->node, job, shapes, &request->error)))
        request->result = result;
    else
        cJSON_Delete(result);
}

static void enqueue(void *data)
{
    gt_request *request = data;
    submission *job = request->extra;
    if (request->result && job->id) {
        gt_put_int(request->result, "job", job->id);
        cJSON_AddBoolToObject(request->result, "shared", job->shared);
        gt_queue_add(request->server->queue, &(gt_stored_job){.id = job->id,
                                                              .op = job->entry->name,
                                                              .request = job->text,
                                                              .created_at = (double)time(NULL)});
    }
    gt_shape_list_free(&job->shapes);
    free(job->text);
    free(job);
    gt_request_finish(request);
}

void gt_method_tune(void *data)
{
    gt_request *request = data;
    request->extra = gt_alloc(sizeof(submission));
    gt_request_offload(request, submit, enqueue);
}
