/* tune, bench and challenge: checks a request and stores it as a job, in one step on the store's
 * thread. So identical requests that arrive together still find each other. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "daemon/base/json_out.h"
#include "daemon/base/util.h"
#include "daemon/server/methods/bench.h"
#include "daemon/server/methods/challenge.h"
#include "schema/fields_json.h"
#include "schema/ops/shapes.h"

typedef struct {
    const gt_entry *entry;
    gt_job_options options;
    gt_shape_list shapes;
    gt_config config; /* of a challenge */
    gt_intake intake;
} submission;

static bool flag(const gt_request *request, const char *name)
{
    return cJSON_IsTrue(gt_json_get(request->params, name));
}

static bool read_options(gt_request *request, gt_job_options *options)
{
    options->share = flag(request, "share");
    options->explore = flag(request, "explore");
    return gt_param_budget(request, &options->budget_s) &&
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

static bool size_up(gt_request *request, submission *job)
{
    for (int i = 0; i < job->shapes.count; i++) {
        if (!gt_intake_size_up(request->node, job->entry, &job->shapes.items[i], &job->options,
                               &request->error)) {
            request->code = GT_RPC_BAD_INPUT;
            return false;
        }
    }
    return true;
}

static bool read_request(gt_request *request, submission *job)
{
    gt_error *error = &request->error;
    const cJSON *shapes = gt_json_get(request->params, "shapes");
    job->entry =
        gt_catalog_find(&request->node->catalog, gt_json_text(request->params, "op", ""), error);
    if (!job->entry || !read_options(request, &job->options) ||
        (shapes && !cJSON_IsNull(shapes) && !expand_shapes(shapes, job, error))) {
        request->code = GT_RPC_BAD_INPUT;
        return false;
    }
    if (gt_json_get(request->params, "config") &&
        !gt_challenge_read(request, job->entry, &job->shapes, &job->config, &job->options))
        return false;
    return (job->options.mode != GT_TUNE_BENCH ||
            gt_bench_read(request, job->entry, &job->options, &job->shapes)) &&
           size_up(request, job);
}

static bool store_job(gt_request *request, submission *job, const cJSON *shapes)
{
    job->options.caller = &request->call->caller;
    return gt_intake_can_start(request->node, job->entry, &job->options, &request->error) &&
           gt_intake_store(request->node, job->entry, shapes, &job->options, &job->intake,
                           &request->error);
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
    cJSON *list = gt_shapes_to_json(shapes);
    bool ok = size_up(request, &job) && store_job(request, &job, list);
    cJSON_Delete(list);
    *text = job.intake.request;
    *id = ok ? job.intake.id : 0;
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
    if (flag(request, "dry_run") || store_job(request, job, shapes))
        request->result = result;
    else
        cJSON_Delete(result);
}

static void enqueue(void *data)
{
    gt_request *request = data;
    submission *job = request->extra;
    if (request->result && job->intake.id) {
        gt_put_int(request->result, "job", job->intake.id);
        cJSON_AddBoolToObject(request->result, "shared", job->intake.shared);
        gt_queue_add(request->server->queue, &(gt_stored_job){.id = job->intake.id,
                                                              .op = job->entry->name,
                                                              .request = job->intake.request,
                                                              .owner = job->intake.owner,
                                                              .created_at = (double)time(NULL)});
    }
    gt_shape_list_free(&job->shapes);
    free(job->intake.request);
    free(job);
    gt_request_finish(request);
}

static void begin(gt_request *request, gt_tune_mode mode)
{
    submission *job = request->extra = gt_alloc(sizeof *job);
    job->options = (gt_job_options){.mode = mode, .seed = -1, .gpus = 1};
    gt_request_offload(request, submit, enqueue);
}

void gt_method_tune(void *data)
{
    begin(data, GT_TUNE_SEARCH);
}

void gt_method_bench(void *data)
{
    begin(data, GT_TUNE_BENCH);
}

void gt_method_challenge(void *data)
{
    begin(data, GT_TUNE_RECHECK);
}
