/* Seeds a job's tuner from the store. */
#include "daemon/jobs/recorder.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/json_out.h"
#include "daemon/base/util.h"
#include "daemon/node/publish.h"
#include "daemon/store/imports.h"
#include "daemon/store/trials.h"
#include "daemon/store/winners.h"
#include "schema/fields_json.h"
#include "schema/ops/shapes.h"
#include "schema/util/text.h"

enum {
    MAX_PROBES = 64, /* shapes around which neighbours and earlier trials are looked up */
    NEIGHBOURS = 8,
    CHALLENGERS = 8, /* imports tried at one shape */
    HISTORY_TRIALS = 4096,
};

static const double LEAST_BUDGET_S = 1e-6; /* because 0 would mean no cap */

gt_store_key gt_recorder_key(const gt_recorder *recorder, int shape)
{
    return (gt_store_key){recorder->entry->op->name, recorder->hello.target,
                          &recorder->shapes[shape]};
}

gt_store_env gt_recorder_env(const gt_recorder *recorder)
{
    return (gt_store_env){recorder->device, recorder->hello.kernel, recorder->hello.toolchain,
                          recorder->entry->op->regime};
}

static uint64_t hash_shape(const gt_shape *shape)
{
    char text[GT_FIELDS_TEXT_SIZE];
    gt_fields_format(shape, text);
    return gt_hash(GT_HASH_START, text, strlen(text));
}

static bool read_shapes(gt_recorder *recorder, const cJSON *shapes, gt_error *error)
{
    int count = recorder->shape_count;
    if (count == 0)
        return gt_fail(error, "the stored request has no shapes");
    recorder->shapes = gt_alloc((size_t)count * sizeof(gt_shape));
    recorder->per_shape = gt_alloc((size_t)count * sizeof(gt_recorder_shape));
    const cJSON *shape = shapes->child;
    for (int index = 0, taken = 0; taken < count; index++, shape = shape->next)
        if (index == recorder->indices[taken] &&
            !gt_shape_read(recorder->entry->op, shape, true, &recorder->shapes[taken++], error))
            return gt_fail(error, "the manifest has changed since the job was queued: %s",
                           error->message);
    for (int i = 0; i < count; i++)
        gt_hash_index_set(&recorder->shape_index, hash_shape(&recorder->shapes[i]), i);
    return true;
}

/* Which of the run's shapes a trial of this job was for; -1 if none, or under another kernel. */
static int shape_of(const gt_recorder *recorder, const gt_stored_trial *trial)
{
    if (strcmp(trial->key.target, recorder->hello.target) != 0 ||
        strcmp(trial->env.kernel, recorder->hello.kernel) != 0)
        return -1;
    int shape = gt_hash_index_get(&recorder->shape_index, hash_shape(trial->key.shape));
    return shape >= 0 && gt_fields_equal(&recorder->shapes[shape], trial->key.shape) ? shape : -1;
}

/* The tuner counts resumed trials against its cap. */
static bool allow_for_own_trial(void *context, const gt_stored_trial *trial)
{
    gt_recorder *recorder = context;
    recorder->allowance += trial->why != GT_WHY_INVALID && shape_of(recorder, trial) >= 0;
    return true;
}

static bool make_tuner(gt_recorder *recorder, gt_error *error)
{
    const gt_op *op = recorder->entry->op;
    const gt_job_options *asked = &recorder->options;
    if (asked->trials > 0 && !gt_store_job_trials(recorder->node->store, recorder->job,
                                                  allow_for_own_trial, recorder, error))
        return false;
    gt_tune_options options = {
        .mode = asked->mode,
        .explore = asked->explore,
        .seed = (uint64_t)(asked->seed >= 0 ? asked->seed : recorder->job),
        .trials = asked->trials > 0 ? (int)fmax((double)recorder->allowance, 1) : 0,
        .compile_workers = recorder->compile_workers,
    };
    if (asked->budget_s > 0)
        options.budget_s = fmax(asked->budget_s - recorder->spent_s, LEAST_BUDGET_S);
    recorder->constraints = gt_constraints_compile(op, error);
    if (!recorder->constraints)
        return false;
    recorder->tuner =
        gt_tuner_new(op, recorder->constraints, recorder->shapes, recorder->shape_count, &options);
    return recorder->tuner || gt_fail(error, "out of memory");
}

static bool know_proposal(gt_recorder *recorder, const cJSON *request, gt_error *error)
{
    gt_config config;
    if (!recorder->options.proposal)
        return true;
    if (!gt_json_to_fields(gt_json_get(request, "config"), &config, error))
        return false;
    gt_tuner_know_proposal(recorder->tuner, &config, recorder->options.proposal);
    return true;
}

static bool know_winner(gt_recorder *recorder, int shape, gt_error *error)
{
    gt_store_key key = gt_recorder_key(recorder, shape);
    gt_stored_winner winner;
    if (!gt_store_winner(recorder->node->store, &key, &winner, error))
        return false;
    recorder->per_shape[shape].revision = winner.revision;
    recorder->per_shape[shape].withheld = winner.withheld;
    if (!winner.revision && recorder->options.mode == GT_TUNE_BENCH &&
        !gt_store_get(recorder->node->store, &key, &winner, error))
        return false;
    recorder->per_shape[shape].origin = winner.revision ? gt_origin_name(winner.origin) : NULL;
    if (recorder->options.proposal == GT_PROPOSAL_PIN)
        return true;
    if (winner.revision && winner.origin == GT_ORIGIN_IMPORTED)
        gt_tuner_know_served_import(recorder->tuner, shape, &winner.config);
    else if (winner.revision)
        gt_tuner_know_winner(recorder->tuner, shape, &winner.config,
                             winner.origin == GT_ORIGIN_PINNED);
    return true;
}

typedef struct {
    gt_tuner *tuner;
    int shape;
} challenge;

static bool know_challenger(void *context, const gt_stored_import *import)
{
    const challenge *at = context;
    gt_tuner_know_import(at->tuner, at->shape, import->config);
    return true;
}

static bool know_challengers(gt_recorder *recorder, int shape, gt_error *error)
{
    gt_store_key key = gt_recorder_key(recorder, shape);
    return gt_store_shape_imports(recorder->node->store, &key, CHALLENGERS, know_challenger,
                                  &(challenge){recorder->tuner, shape}, error);
}

static bool know_partial_import(void *context, const gt_stored_import *import)
{
    gt_recorder *recorder = context;
    for (int i = 0; i < recorder->shape_count; i++)
        if (gt_fields_within(import->key.shape, &recorder->shapes[i]))
            gt_tuner_know_import(recorder->tuner, i, import->config);
    return true;
}

/* Bench times what is served, and these never are. */
static bool know_partial_imports(gt_recorder *recorder, gt_error *error)
{
    return recorder->options.mode == GT_TUNE_BENCH ||
           gt_store_partial_imports(recorder->node->store, recorder->entry->op->name,
                                    recorder->hello.target, know_partial_import, recorder, error);
}

static bool know_neighbour(void *context, const gt_stored_winner *winner)
{
    gt_recorder *recorder = context;
    gt_tuner_know_neighbour(recorder->tuner, &winner->shape, &winner->config);
    return true;
}

static bool know_history(void *context, const gt_stored_trial *trial)
{
    gt_recorder *recorder = context;
    if (trial->job != recorder->job)
        gt_tuner_know_history(recorder->tuner, trial->key.shape, trial->config, trial->why,
                              trial->median_us);
    return true;
}

static bool know_surroundings(gt_recorder *recorder, gt_error *error)
{
    gt_store *store = recorder->node->store;
    gt_store_env env = gt_recorder_env(recorder);
    int count = recorder->shape_count;
    int probes = count < MAX_PROBES ? count : MAX_PROBES;
    for (int i = 0; i < probes; i++) {
        gt_store_key key = gt_recorder_key(recorder, i * count / probes);
        if (!gt_store_neighbours(store, &key, NEIGHBOURS, know_neighbour, recorder, error) ||
            !gt_store_shape_trials(store, &key, &env, HISTORY_TRIALS / probes, know_history,
                                   recorder, error))
            return false;
    }
    return true;
}

static bool know_own_trial(void *context, const gt_stored_trial *trial)
{
    gt_recorder *recorder = context;
    int shape = shape_of(recorder, trial);
    if (shape >= 0) {
        gt_tuner_know_trial(recorder->tuner, shape, trial->config, trial->why, trial->median_us);
        recorder->per_shape[shape].failures[trial->why]++;
    } else if (strcmp(trial->env.kernel, recorder->hello.kernel) == 0) {
        gt_tuner_know_history(recorder->tuner, trial->key.shape, trial->config, trial->why,
                              trial->median_us);
    }
    return true;
}

static bool know_result(void *context, int index, const char *text)
{
    (void)text;
    gt_recorder *recorder = context;
    for (int i = 0; i < recorder->shape_count; i++)
        if (recorder->indices[i] == index)
            gt_tuner_know_done(recorder->tuner, i);
    return true;
}

bool gt_recorder_open(gt_recorder *recorder, gt_error *error)
{
    gt_store *store = recorder->node->store;
    gt_store_env env = gt_recorder_env(recorder);
    recorder->entry->hello_failure.message[0] = '\0';
    cJSON *request = gt_parse_stored(recorder->request);
    bool ok = gt_store_hello(store, recorder->entry->op->name, recorder->hello.target, &env,
                             &recorder->flagged, error) &&
              read_shapes(recorder, gt_json_get(request, "shapes"), error) &&
              make_tuner(recorder, error) && know_proposal(recorder, request, error);
    cJSON_Delete(request);
    gt_node_publish(recorder->node);
    for (int i = 0; ok && i < recorder->shape_count; i++)
        ok = know_winner(recorder, i, error) && know_challengers(recorder, i, error);
    ok = ok && know_partial_imports(recorder, error) && know_surroundings(recorder, error) &&
         gt_store_job_trials(store, recorder->job, know_own_trial, recorder, error) &&
         gt_store_job_results(store, recorder->job, know_result, recorder, error);
    /* A recheck that queued another could go on for ever, over a shape that keeps failing. */
    bool is_recheck = recorder->options.mode == GT_TUNE_RECHECK && !recorder->options.proposal;
    if (ok && recorder->flagged > 0 && !is_recheck)
        gt_recheck_flagged(recorder->node, recorder->entry, recorder->options.share,
                           &recorder->rechecks);
    return ok;
}

void gt_recorder_close(gt_recorder *recorder)
{
    gt_rechecks_free(&recorder->rechecks);
    if (recorder->tuner)
        gt_tuner_free(recorder->tuner);
    if (recorder->constraints)
        gt_constraints_free(recorder->constraints);
    gt_hash_index_free(&recorder->shape_index);
    free(recorder->shapes);
    free(recorder->per_shape);
}
