#include "daemon/store/trials.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/store/keys.h"
#include "schema/util/json.h"

#define SELECT_TRIALS                                                                              \
    "SELECT t.job, f.op, f.target, s.shape, c.config, e.device, e.kernel, e.toolchain, e.regime,"  \
    " t.failure, t.message, t.samples_us, t.median_us, t.spread, t.clock_mhz, t.temperature_c,"    \
    " t.at FROM trials t CROSS JOIN environments e ON e.id = t.environment"                        \
    " CROSS JOIN shapes s ON s.id = t.shape CROSS JOIN families f ON f.id = s.family"              \
    " CROSS JOIN configs c ON c.id = t.config"

static void add_trial(gt_store *store, const gt_stored_trial *trial)
{
    cJSON *array = trial->sample_count > 0
                       ? cJSON_CreateDoubleArray(trial->samples_us, trial->sample_count)
                       : cJSON_CreateArray();
    char *samples = cJSON_PrintUnformatted(array);
    cJSON_Delete(array);
    gt_db_run(store,
              "INSERT INTO trials (job, shape, config, environment, failure, message, samples_us,"
              " sample_count, median_us, spread, clock_mhz, temperature_c, at)"
              " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, " GT_SQL_NOW ")",
              "rrrrnsnidddd", trial->job, gt_key_shape(store, &trial->key),
              gt_key_config(store, trial->config), gt_key_environment(store, &trial->env),
              trial->why == GT_WHY_NONE ? NULL : gt_why_name(trial->why), trial->message, samples,
              trial->sample_count, trial->median_us, trial->spread, trial->clock_mhz,
              trial->temperature_c);
    cJSON_free(samples);
}

bool gt_store_add_trials(gt_store *store, const gt_stored_trial *trials, int count, gt_error *error)
{
    /* A trial lost to a power cut is only run again, which is not worth a sync for each. */
    gt_db_begin_unsynced(store);
    for (int i = 0; i < count; i++)
        add_trial(store, &trials[i]);
    return gt_db_commit_unsynced(store, error);
}

static double *read_samples(const char *text, int *count)
{
    cJSON *array = gt_json_parse(text, strlen(text), NULL);
    double *samples = array ? calloc(cJSON_GetArraySize(array) + 1, sizeof *samples) : NULL;
    *count = 0;
    for (const cJSON *item = samples ? array->child : NULL; item; item = item->next)
        samples[(*count)++] = cJSON_GetNumberValue(item);
    cJSON_Delete(array);
    return samples;
}

static bool visit_trial(gt_store *store, sqlite3_stmt *row, gt_trial_visitor *visit, void *context)
{
    gt_shape shape;
    gt_config config;
    if (!gt_db_fields(store, row, 3, &shape) || !gt_db_fields(store, row, 4, &config))
        return false;
    const char *failure = gt_db_text(row, 9);
    gt_stored_trial trial = {.job = sqlite3_column_int64(row, 0),
                             .key = {gt_db_text(row, 1), gt_db_text(row, 2), &shape},
                             .config = &config,
                             .env = gt_key_read_environment(row, 5),
                             .why = *failure ? gt_why_parse(failure) : GT_WHY_NONE,
                             .message = gt_db_text(row, 10),
                             .median_us = sqlite3_column_double(row, 12),
                             .spread = sqlite3_column_double(row, 13),
                             .clock_mhz = sqlite3_column_double(row, 14),
                             .temperature_c = sqlite3_column_double(row, 15),
                             .at = sqlite3_column_double(row, 16)};
    double *samples = read_samples(gt_db_text(row, 11), &trial.sample_count);
    if (!samples)
        gt_db_fail(store, "cannot read the samples of a stored trial");
    trial.samples_us = samples;
    bool more = samples && visit(context, &trial);
    free(samples);
    return more;
}

static bool visit_trials(gt_store *store, sqlite3_stmt *row, gt_trial_visitor *visit, void *context,
                         gt_error *error)
{
    while (gt_db_row(store, row))
        if (!visit_trial(store, row, visit, context))
            break;
    sqlite3_reset(row);
    return gt_db_report(store, error);
}

bool gt_store_job_trials(gt_store *store, int64_t job, gt_trial_visitor *visit, void *context,
                         gt_error *error)
{
    sqlite3_stmt *rows =
        gt_db_query(store, SELECT_TRIALS " WHERE t.job = ? ORDER BY t.id", "l", job);
    return visit_trials(store, rows, visit, context, error);
}

bool gt_store_shape_trials(gt_store *store, const gt_store_key *key, const gt_store_env *env,
                           int limit, gt_trial_visitor *visit, void *context, gt_error *error)
{
    sqlite3_stmt *rows =
        gt_db_query(store,
                    SELECT_TRIALS " WHERE t.shape = ? AND e.kernel = ? AND e.toolchain = ?"
                                  " AND e.regime = ? ORDER BY t.id DESC LIMIT ?",
                    "lsssi", gt_key_find_shape(store, key), env->kernel, env->toolchain,
                    gt_key_regime_name(env->regime), limit);
    return visit_trials(store, rows, visit, context, error);
}
