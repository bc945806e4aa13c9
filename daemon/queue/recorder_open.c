/* Seeds a job's tuner from the store. */
#include "daemon/queue/recorder.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/json_out.h"
#include "daemon/base/util.h"
#include "daemon/store/imports.h"
#include "daemon/store/trials.h"
#include "daemon/store/winners.h"
#include "schema/ops/shapes.h"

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

static bool read_shapes(gt_recorder *recorder, const cJSON *shapes, gt_error *error)
{
    int count = cJSON_GetArraySize(shapes);
    if (count == 0)
        return gt_fail(error, "the stored request has no shapes");
    recorder->shapes = gt_alloc((size_t)count * sizeof(gt_shape));
    recorder->per_shape = gt_alloc((size_t)count * sizeof(gt_recorder_shape));
    for (const cJSON *shape = shapes->child; shape; shape = shape->next)
        if (!gt_shape_read(recorder->entry->op, shape, true,
                           &recorder->shapes[recorder->shape_count++], error))
            return gt_fail(error, "the manifest has changed since the job was queued: %s",
                           error->message);
    return true;
}

static bool make_tuner(gt_recorder *recorder, const gt_job_options *asked, gt_error *error)
{
    const gt_op *op = recorder->entry->op;
    gt_tune_options options = {
        .seed = (uint64_t)(asked->seed >= 0 ? asked->seed : recorder->job),
        .trials = (int)asked->trials,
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

static bool know_winner(gt_recorder *recorder, int shape, gt_error *error)
{
    gt_store_key key = gt_recorder_key(recorder, shape);
    gt_stored_winner winner;
    if (!gt_store_winner(recorder->node->store, &key, &winner, error))
        return false;
    recorder->per_shape[shape].revision = winner.revision;
    if (winner.revision && winner.origin == GT_ORIGIN_IMPORTED)
        gt_tuner_know_import(recorder->tuner, shape, &winner.config);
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
    return gt_store_challengers(recorder->node->store, &key, CHALLENGERS, know_challenger,
                                &(challenge){recorder->tuner, shape}, error);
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
    if (strcmp(trial->key.target, recorder->hello.target) != 0 ||
        strcmp(trial->env.kernel, recorder->hello.kernel) != 0)
        return true;
    for (int i = 0; i < recorder->shape_count; i++) {
        if (gt_fields_equal(&recorder->shapes[i], trial->key.shape)) {
            gt_tuner_know_trial(recorder->tuner, i, trial->config, trial->why, trial->median_us);
            recorder->per_shape[i].failures[trial->why]++;
            break;
        }
    }
    return true;
}

static bool know_result(void *context, int shape, const char *text)
{
    gt_recorder *recorder = context;
    if (shape < 0 || shape >= recorder->shape_count)
        return true;
    gt_tuner_know_done(recorder->tuner, shape);
    cJSON *result = gt_parse_stored(text);
    recorder->shapes_failed += gt_json_text(result, "error", NULL) != NULL;
    cJSON_Delete(result);
    return true;
}

bool gt_recorder_open(gt_recorder *recorder, gt_error *error)
{
    gt_store *store = recorder->node->store;
    gt_store_env env = gt_recorder_env(recorder);
    recorder->entry->hello_failure.message[0] = '\0';
    cJSON *request = gt_parse_stored(recorder->request);
    gt_job_options asked = gt_job_options_of(request);
    bool ok = gt_store_hello(store, recorder->entry->op->name, recorder->hello.target, &env,
                             &recorder->flagged, error) &&
              gt_node_publish(recorder->node, error) &&
              read_shapes(recorder, gt_json_get(request, "shapes"), error) &&
              make_tuner(recorder, &asked, error);
    cJSON_Delete(request);
    for (int i = 0; ok && i < recorder->shape_count; i++)
        ok = know_winner(recorder, i, error) && know_challengers(recorder, i, error);
    return ok && know_surroundings(recorder, error) &&
           gt_store_job_trials(store, recorder->job, know_own_trial, recorder, error) &&
           gt_store_job_results(store, recorder->job, know_result, recorder, error);
}

void gt_recorder_close(gt_recorder *recorder)
{
    if (recorder->tuner)
        gt_tuner_free(recorder->tuner);
    if (recorder->constraints)
        gt_constraints_free(recorder->constraints);
    free(recorder->shapes);
    free(recorder->per_shape);
}
