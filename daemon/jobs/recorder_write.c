/* Stores a job's trials and verdicts. */
#include "daemon/jobs/recorder.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/json_out.h"
#include "daemon/base/util.h"
#include "daemon/node/publish.h"
#include "daemon/store/trials.h"
#include "daemon/store/winners.h"
#include "schema/ops/axis.h"

enum { MAX_LOG_BYTES = 4 << 20 };

void gt_recorder_log(const gt_recorder *recorder, const char *bytes, size_t count)
{
    FILE *log = fopen(recorder->log_path, "ae");
    if (!log && gt_make_folder(recorder->node->log_dir, NULL))
        log = fopen(recorder->log_path, "ae");
    if (!log)
        return;
    if (fseek(log, 0, SEEK_END) == 0 && ftell(log) < MAX_LOG_BYTES) {
        fwrite(bytes, 1, count, log);
        if (ftell(log) >= MAX_LOG_BYTES)
            fputs("\ngputuned: the log is full; further output is dropped\n", log);
    }
    fclose(log);
}

static void log_failure(const gt_recorder *recorder, const gt_trial *trial)
{
    char shape[GT_FIELDS_TEXT_SIZE];
    char config[GT_FIELDS_TEXT_SIZE];
    char *line =
        gt_format("gputuned: %s: %s at %s: %s\n", gt_why_name(trial->why),
                  gt_fields_format(&trial->config, config),
                  gt_shape_format(recorder->entry->op, &recorder->shapes[trial->shape], shape),
                  trial->message);
    gt_recorder_log(recorder, line, strlen(line));
    free(line);
}

static bool record_trials(gt_recorder *recorder, const gt_trial *trials, int count, gt_error *error)
{
    gt_stored_trial *rows = gt_alloc((size_t)count * sizeof *rows);
    for (int i = 0; i < count; i++) {
        const gt_trial *trial = &trials[i];
        rows[i] = (gt_stored_trial){
            .job = recorder->job,
            .key = gt_recorder_key(recorder, trial->shape),
            .env = gt_recorder_env(recorder),
            .config = &trial->config,
            .why = trial->why,
            .message = trial->message,
            .samples_us = trial->timing.samples_us,
            .sample_count = trial->timing.count,
            .median_us = trial->timing.median_us,
            .spread = fmax(trial->timing.spread, 0),
            .clock_mhz = trial->timing.clock_mhz,
            .temperature_c = trial->timing.temperature_c,
        };
        recorder->per_shape[trial->shape].failures[trial->why]++;
        if (trial->why != GT_WHY_NONE && trial->why != GT_WHY_INVALID)
            log_failure(recorder, trial);
    }
    bool ok = gt_store_add_trials(recorder->node->store, rows, count, error);
    free(rows);
    return ok;
}

static void put_samples(cJSON *detail, const char *name, const gt_timing *timing)
{
    cJSON_AddItemToObject(detail, name, cJSON_CreateDoubleArray(timing->samples_us, timing->count));
}

static void put_spread(cJSON *detail, const char *name, double spread)
{
    gt_put_figure(detail, name, spread, spread >= 0);
}

static char *duel_detail(const gt_verdict *verdict)
{
    cJSON *detail = cJSON_CreateObject();
    gt_put_int(detail, "pairs", verdict->pairs);
    gt_put_int(detail, "wins", verdict->wins);
    put_samples(detail, "incumbent_samples_us", &verdict->incumbent_timing);
    if (verdict->pairs > 0)
        put_samples(detail, "challenger_samples_us", &verdict->challenger_timing);
    gt_put_positive(detail, "clock_mhz", verdict->incumbent_timing.clock_mhz);
    gt_put_positive(detail, "temperature_c", verdict->incumbent_timing.temperature_c);
    gt_put_int(detail, "samples", verdict->incumbent_timing.count);
    put_spread(detail, "incumbent_spread", verdict->incumbent_timing.spread);
    put_spread(detail, "challenger_spread",
               verdict->pairs > 0 ? verdict->challenger_timing.spread : -1);
    gt_put_positive(detail, "flops", verdict->flops);
    gt_put_positive(detail, "bytes", verdict->bytes);
    gt_put_positive(detail, "floor_us", verdict->floor_us);
    gt_put_positive(detail, "default_us", verdict->default_us);
    return gt_print_json(detail);
}

static bool add_duel(const gt_recorder *recorder, const gt_verdict *verdict, bool *applied,
                     gt_error *error)
{
    bool replaced =
        verdict->outcome == GT_OUTCOME_REPLACED && recorder->options.proposal != GT_PROPOSAL_PIN;
    char *detail = duel_detail(verdict);
    gt_stored_duel duel = {
        .job = recorder->job,
        .key = gt_recorder_key(recorder, verdict->shape),
        .env = gt_recorder_env(recorder),
        .incumbent = &verdict->incumbent,
        .challenger = replaced || verdict->pairs > 0 ? &verdict->challenger : NULL,
        .incumbent_us = verdict->incumbent_timing.median_us,
        .challenger_us = verdict->challenger_timing.median_us,
        .replaced = replaced,
        .detail = detail,
        .failure = verdict->winner_failure[0] ? verdict->winner_failure : NULL,
        .import_stays = verdict->import_stays,
    };
    bool ok = gt_store_add_duel(recorder->node->store, &duel,
                                recorder->per_shape[verdict->shape].revision, applied, error);
    free(detail);
    return ok;
}

static void put_figures(cJSON *result, const gt_verdict *verdict, bool replaced, double after_us)
{
    double before_us = after_us;
    if (replaced) /* without a duel, what was there before does not run any more */
        before_us = verdict->pairs > 0 ? verdict->incumbent_timing.median_us : 0;
    bool timed = after_us > 0;
    gt_put_positive(result, "before_us", before_us);
    gt_put_positive(result, "after_us", after_us);
    gt_put_positive(result, "gain", timed ? before_us / after_us : 0);
    gt_put_positive(result, "floor_us", timed ? verdict->floor_us : 0);
    gt_put_positive(result, "limit_share", timed ? verdict->floor_us / after_us : 0);
}

/* `winner` is what the store now holds, or NULL if the shape failed. */
static cJSON *shape_result(const gt_recorder *recorder, const gt_verdict *verdict,
                           const gt_stored_winner *winner, bool applied)
{
    bool replaced = applied && (verdict->outcome == GT_OUTCOME_REPLACED || verdict->winner_broken);
    cJSON *result = cJSON_CreateObject();
    gt_put_fields(result, "shape", &recorder->shapes[verdict->shape]);
    gt_put_text(result, "outcome", !winner ? "failed" : replaced ? "replaced" : "kept");
    gt_put_fields(result, "config", winner ? &winner->config : NULL);
    gt_put_text(result, "origin", winner ? gt_origin_name(winner->origin) : NULL);
    put_figures(result, verdict, replaced, winner ? winner->time_us : 0);
    gt_put_int(result, "trials", verdict->trials);
    cJSON *failures = cJSON_AddObjectToObject(result, "failures");
    const int *counts = recorder->per_shape[verdict->shape].failures;
    for (gt_why why = GT_WHY_INVALID; why <= GT_WHY_TIMEOUT; why++)
        if (counts[why] > 0)
            gt_put_int(failures, gt_why_name(why), counts[why]);
    const char *cause = verdict->message[0] ? verdict->message : gt_why_name(verdict->why);
    gt_put_text(result, "error", winner ? NULL : cause);
    cJSON *notes = cJSON_AddArrayToObject(result, "notes");
    if (verdict->note[0])
        cJSON_AddItemToArray(notes, cJSON_CreateString(verdict->note));
    if (winner && !applied)
        cJSON_AddItemToArray(notes, cJSON_CreateString("the winner changed while this job ran, "
                                                       "so its duel was discarded"));
    return result;
}

/* A withheld winner is served again as soon as it has passed check, well before its duel. */
static bool release(gt_recorder *recorder, int shape, const gt_config *passed, gt_error *error)
{
    gt_recorder_shape *state = &recorder->per_shape[shape];
    gt_store_key key = gt_recorder_key(recorder, shape);
    gt_store *store = recorder->node->store;
    gt_stored_winner winner;
    if (!state->withheld)
        return true;
    if (!gt_store_winner(store, &key, &winner, error))
        return false;
    if (!gt_fields_equal(&winner.config, passed) || winner.broken)
        return true;
    state->withheld = false;
    return gt_store_release(store, &key, winner.revision, recorder->hello.kernel, error);
}

/* Whatever the winner is by now. The timing is then stored as a duel without a challenger. */
static bool pin_proposal(gt_recorder *recorder, const gt_verdict *verdict, gt_error *error)
{
    gt_store *store = recorder->node->store;
    gt_store_key key = gt_recorder_key(recorder, verdict->shape);
    gt_stored_winner winner;
    if (!gt_store_put_winner(store, &key, &verdict->winner, GT_ORIGIN_PINNED, NULL, error) ||
        !gt_store_winner(store, &key, &winner, error))
        return false;
    recorder->per_shape[verdict->shape].revision = winner.revision;
    return true;
}

static bool write_outcome(gt_recorder *recorder, const gt_verdict *verdict, cJSON **result,
                          gt_error *error)
{
    gt_store *store = recorder->node->store;
    gt_store_key key = gt_recorder_key(recorder, verdict->shape);
    /* Also where it is replaced, so that a rollback knows. */
    if (verdict->winner_broken &&
        !gt_store_withhold(store, &key, recorder->per_shape[verdict->shape].revision,
                           verdict->outcome == GT_OUTCOME_FAILED ? verdict->winner_failure : NULL,
                           recorder->job, error))
        return false;
    if (verdict->outcome == GT_OUTCOME_FAILED) {
        *result = shape_result(recorder, verdict, NULL, false);
        return true;
    }
    if (verdict->outcome == GT_OUTCOME_TIMED) {
        *result = shape_result(
            recorder, verdict,
            &(gt_stored_winner){.config = verdict->incumbent, .time_us = verdict->winner_us}, true);
        return gt_recorder_add_timing(recorder, verdict, *result, error) &&
               release(recorder, verdict->shape, &verdict->incumbent, error);
    }
    if (recorder->options.proposal == GT_PROPOSAL_PIN && !pin_proposal(recorder, verdict, error))
        return false;
    bool applied;
    gt_stored_winner winner;
    if (!add_duel(recorder, verdict, &applied, error) ||
        !gt_store_winner(store, &key, &winner, error))
        return false;
    *result = shape_result(recorder, verdict, &winner, applied);
    return true;
}

static bool write_verdict(gt_recorder *recorder, const gt_verdict *verdict, gt_error *error)
{
    cJSON *result = NULL;
    if (!write_outcome(recorder, verdict, &result, error)) {
        cJSON_Delete(result);
        return false;
    }
    char *text = gt_print_json(result);
    bool ok = gt_store_set_job_result(recorder->node->store, recorder->job,
                                      recorder->indices[verdict->shape], text, error);
    free(text);
    return ok;
}

/* One transaction, so that a job that outruns the disk pays for one sync, not one for each. */
static bool write_verdicts(gt_recorder *recorder, const gt_findings *findings, gt_error *error)
{
    gt_store *store = recorder->node->store;
    if (!gt_store_begin(store, error))
        return false;
    bool ok = true;
    for (int i = 0; ok && i < findings->verdict_count; i++)
        ok = write_verdict(recorder, &findings->verdicts[i], error);
    return gt_store_end(store, ok, error);
}

bool gt_recorder_write(gt_recorder *recorder, const gt_findings *findings, gt_error *error)
{
    if (findings->trial_count > 0 &&
        !record_trials(recorder, findings->trials, findings->trial_count, error))
        return false;
    int changes = findings->verdict_count;
    for (int i = 0; i < findings->trial_count; i++) {
        const gt_trial *trial = &findings->trials[i];
        bool was_withheld = recorder->per_shape[trial->shape].withheld;
        if (trial->why == GT_WHY_NONE && !release(recorder, trial->shape, &trial->config, error))
            return false;
        changes += was_withheld != recorder->per_shape[trial->shape].withheld;
    }
    if (findings->verdict_count > 0 && !write_verdicts(recorder, findings, error))
        return false;
    if (changes > 0)
        gt_node_publish_soon(recorder->node, changes);
    return true;
}
