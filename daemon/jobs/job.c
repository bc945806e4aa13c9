#include "daemon/jobs/job.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/json_out.h"
#include "daemon/base/util.h"
#include "schema/util/text.h"

#define TO(state) (1U << GT_JOB_##state)

static const struct {
    const char *name;
    unsigned moves;
} STATES[] = {
    [GT_JOB_QUEUED] = {"queued", TO(RUNNING) | TO(FAILED) | TO(CANCELLED)},
    [GT_JOB_RUNNING] = {"running", TO(QUEUED) | TO(DONE) | TO(FAILED) | TO(CANCELLED)},
    [GT_JOB_DONE] = {"done", 0},
    [GT_JOB_FAILED] = {"failed", 0},
    [GT_JOB_CANCELLED] = {"cancelled", 0},
};

static const char *const MODES[] = {
    [GT_TUNE_SEARCH] = "tune", [GT_TUNE_RECHECK] = "recheck", [GT_TUNE_BENCH] = "bench"};

static const char *const PROPOSALS[] = {
    [GT_PROPOSAL_NONE] = "", [GT_PROPOSAL_DUEL] = "challenge", [GT_PROPOSAL_PIN] = "pin"};

const char *gt_job_state_name(gt_job_state state)
{
    return STATES[state].name;
}

bool gt_job_state_final(gt_job_state state)
{
    return STATES[state].moves == 0;
}

bool gt_job_name_final(const char *state)
{
    for (size_t i = 0; i < GT_COUNT(STATES); i++)
        if (strcmp(STATES[i].name, state) == 0)
            return STATES[i].moves == 0;
    return true;
}

bool gt_job_may_move(gt_job_state from, gt_job_state to)
{
    return (STATES[from].moves >> to & 1) != 0;
}

void gt_job_move(gt_job *job, gt_job_state to)
{
    if (!gt_job_may_move(job->state, to) || LIST_EMPTY(&job->parts) == (to == GT_JOB_RUNNING)) {
        gt_warn("bug: job %" PRId64 " went from %s to %s", job->id, STATES[job->state].name,
                STATES[to].name);
        abort();
    }
    job->state = to;
    job->waiting_for[0] = '\0';
}

static void put_unless_empty(cJSON *object, const char *name, const char *text)
{
    if (*text)
        gt_put_text(object, name, text);
}

char *gt_job_request(const cJSON *shapes, const gt_job_options *options)
{
    cJSON *request = cJSON_CreateObject();
    cJSON_AddNumberToObject(request, "budget", options->budget_s);
    gt_put_int(request, "trials", options->trials);
    gt_put_int(request, "seed", options->seed);
    cJSON_AddBoolToObject(request, "share", options->share);
    if (options->explore)
        cJSON_AddTrueToObject(request, "explore");
    gt_put_int(request, "gpus", options->gpus);
    cJSON_AddNumberToObject(request, "memory_bytes", options->memory_bytes);
    if (options->requesters)
        cJSON_AddItemToObject(request, "asked_by", gt_requesters_to_json(options->requesters));
    put_unless_empty(request, "mode", options->mode == GT_TUNE_SEARCH ? "" : MODES[options->mode]);
    put_unless_empty(request, "proposal", PROPOSALS[options->proposal]);
    if (options->config)
        gt_put_fields(request, "config", options->config);
    put_unless_empty(request, "kind", options->kind);
    put_unless_empty(request, "tag", options->tag);
    put_unless_empty(request, "baseline", options->baseline);
    cJSON_AddItemToObject(request, "shapes", cJSON_Duplicate(shapes, true));
    return gt_print_json(request);
}

gt_job_options gt_job_options_of(const cJSON *request)
{
    gt_job_options options = {
        .budget_s = gt_json_number(request, "budget", 0),
        .seed = -1,
        .share = cJSON_IsTrue(gt_json_get(request, "share")),
        .explore = cJSON_IsTrue(gt_json_get(request, "explore")),
        .gpus = (int)gt_json_number(request, "gpus", 1),
        .memory_bytes = gt_json_number(request, "memory_bytes", 0),
    };
    gt_json_int(gt_json_get(request, "trials"), &options.trials);
    gt_json_int(gt_json_get(request, "seed"), &options.seed);
    for (size_t i = 0; i < GT_COUNT(MODES); i++)
        if (strcmp(MODES[i], gt_json_text(request, "mode", "")) == 0)
            options.mode = (gt_tune_mode)i;
    for (size_t i = 0; i < GT_COUNT(PROPOSALS); i++)
        if (strcmp(PROPOSALS[i], gt_json_text(request, "proposal", "")) == 0)
            options.proposal = (gt_proposal)i;
    gt_copy(options.kind, sizeof options.kind, gt_json_text(request, "kind", ""));
    gt_copy(options.tag, sizeof options.tag, gt_json_text(request, "tag", ""));
    gt_copy(options.baseline, sizeof options.baseline, gt_json_text(request, "baseline", ""));
    return options;
}

gt_job *gt_job_new(const gt_stored_job *stored, const gt_catalog *catalog, const char *log_dir)
{
    cJSON *request = gt_parse_stored(stored->request);
    gt_job_options options = gt_job_options_of(request);
    gt_job *job = gt_alloc(sizeof *job);
    *job = (gt_job){
        .id = stored->id,
        .entry = gt_catalog_find(catalog, stored->op, NULL),
        .request = gt_format("%s", stored->request),
        .shape_count = cJSON_GetArraySize(gt_json_get(request, "shapes")),
        .need = {.count = options.gpus,
                 .memory_bytes = options.memory_bytes,
                 .share = options.share},
        .owner = stored->owner,
        .created_at = stored->created_at,
        .log_path = gt_format("%s/job-%" PRId64 ".log", log_dir, stored->id),
        .progress.left_s = -1,
        .revision = 1,
        .options = options,
        .contention = {.hidden = 1, .free_bytes = -1},
        .earlier_runs_s = stored->spent_s,
    };
    job->shape_states = gt_alloc((size_t)(job->shape_count + 1) * sizeof *job->shape_states);
    if (stored->device_name && stored->device_name[0])
        gt_copy(job->options.kind, sizeof options.kind, stored->device_name);
    job->need.name = job->options.kind[0] ? job->options.kind : NULL;
    gt_copy(job->op, sizeof job->op, stored->op);
    gt_requesters_from_json(gt_json_get(request, "asked_by"), &job->requesters);
    if (job->entry)
        job->need.kind = job->entry->op->device;
    cJSON_Delete(request);
    return job;
}

static bool recall_result(void *context, int shape, const char *text)
{
    gt_job *job = context;
    if (shape < 0 || shape >= job->shape_count)
        return true;
    cJSON *result = gt_parse_stored(text);
    job->progress.shapes_failed += gt_json_text(result, "error", NULL) != NULL;
    cJSON_Delete(result);
    /* A job ends by way of a part, so one shape is left for it to find done. */
    if (job->progress.shapes_done + 1 < job->shape_count) {
        job->shape_states[shape] = GT_SHAPE_DONE;
        job->progress.shapes_done++;
    }
    return true;
}

bool gt_job_recall(gt_job *job, gt_store *store, gt_error *error)
{
    return gt_store_job_results(store, job->id, recall_result, job, error) &&
           gt_store_count_job_trials(store, job->id, &job->progress.trials, error);
}

double gt_job_elapsed_s(const gt_job *job)
{
    return job->earlier_runs_s + (LIST_EMPTY(&job->parts) ? 0 : gt_now() - job->running_since);
}

int gt_job_count_shapes(const gt_job *job, gt_shape_state state)
{
    int count = 0;
    for (int i = 0; i < job->shape_count; i++)
        count += job->shape_states[i] == state;
    return count;
}

void gt_job_free(gt_job *job)
{
    free(job->shape_states);
    free(job->request);
    free(job->log_path);
    free(job);
}

cJSON *gt_job_to_json(const gt_job *job)
{
    const gt_job_progress *progress = &job->progress;
    cJSON *json = cJSON_CreateObject();
    gt_put_int(json, "id", job->id);
    gt_put_text(json, "op", job->op);
    gt_put_text(json, "mode",
                job->options.proposal ? PROPOSALS[job->options.proposal]
                                      : MODES[job->options.mode]);
    put_unless_empty(json, "tag", job->options.tag);
    put_unless_empty(json, "baseline", job->options.baseline);
    gt_put_text(json, "state", gt_job_state_name(job->state));
    gt_put_text(json, "waiting_for", job->waiting_for);
    gt_put_text(json, "error", job->error.message);
    gt_put_text(json, "target", job->target);
    gt_put_figure(json, "owner", (double)job->owner, job->owner >= 0);
    gt_put_time(json, "created_at", job->created_at);
    cJSON_AddItemToObject(json, "asked_by", gt_requesters_to_json(&job->requesters));
    gt_put_int(json, "shapes_total", job->shape_count);
    gt_put_int(json, "shapes_done", progress->shapes_done);
    gt_put_int(json, "shapes_failed", progress->shapes_failed);
    gt_put_int(json, "trials", progress->trials);
    gt_put_figure(json, "progress", progress->fraction, true);
    gt_put_figure(json, "elapsed_s", gt_job_elapsed_s(job), true);
    gt_put_figure(json, "eta_s", progress->left_s,
                  !LIST_EMPTY(&job->parts) && progress->left_s >= 0);
    gt_put_int(json, "revision", job->revision);
    gt_put_text(json, "log", job->log_path);
    cJSON *notes = cJSON_AddArrayToObject(json, "notes");
    if (job->note[0])
        cJSON_AddItemToArray(notes, cJSON_CreateString(job->note));
    if (job->runner_note[0])
        cJSON_AddItemToArray(notes, cJSON_CreateString(job->runner_note));
    return json;
}
