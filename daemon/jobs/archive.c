#include "daemon/jobs/archive.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/json_out.h"
#include "daemon/jobs/series.h"

/* A job's summary is stored as one more result, ahead of its shapes'. */
enum { SUMMARY_INDEX = -1 };

typedef struct {
    cJSON *summary;
    cJSON *results; /* NULL if they are not wanted */
} contents;

static bool keep_result(void *context, int index, const char *text)
{
    contents *found = context;
    if (index == SUMMARY_INDEX)
        found->summary = gt_parse_stored(text);
    else if (found->results)
        cJSON_AddItemToArray(found->results, gt_parse_stored(text));
    return found->results != NULL;
}

static gt_job_state complete_summary(cJSON *summary, gt_job_state state, const cJSON *results)
{
    int done = 0;
    int failed = 0;
    const char *first_error = NULL;
    for (const cJSON *result = results->child; result; result = result->next) {
        const char *error = gt_json_text(result, "error", NULL);
        done++;
        failed += error != NULL;
        first_error = first_error ? first_error : error;
    }
    if (state == GT_JOB_DONE)
        gt_put_figure(summary, "progress", 1, true);
    if (state == GT_JOB_DONE && failed > 0) {
        gt_error error;
        gt_error_set(&error, "%d of %d shapes failed: %s", failed, done, first_error);
        gt_put_text(summary, "error", error.message);
        state = GT_JOB_FAILED;
    }
    gt_put_text(summary, "state", gt_job_state_name(state));
    gt_put_text(summary, "waiting_for", NULL);
    gt_put_int(summary, "shapes_done", done);
    gt_put_int(summary, "shapes_failed", failed);
    return state;
}

static bool write_end(gt_store *store, int64_t id, gt_job_state state, cJSON *summary,
                      gt_error *error)
{
    if (strcmp(gt_json_text(summary, "mode", ""), "bench") == 0 &&
        !gt_series_compare(store, id, summary, error))
        return false;
    char *text = gt_print_json(cJSON_Duplicate(summary, true));
    bool ok = gt_store_set_job_result(store, id, SUMMARY_INDEX, text, error) &&
              gt_store_set_job_state(store, id, gt_job_state_name(state),
                                     gt_json_text(summary, "error", ""), error);
    free(text);
    return ok;
}

bool gt_archive_add(gt_store *store, int64_t id, gt_job_state state, cJSON *summary,
                    gt_error *error)
{
    contents found = {.results = cJSON_CreateArray()};
    bool ok = gt_store_job_results(store, id, keep_result, &found, error);
    state = complete_summary(summary, state, found.results);
    cJSON_Delete(found.summary);
    cJSON_Delete(found.results);
    return ok && gt_store_begin(store, error) &&
           gt_store_end(store, write_end(store, id, state, summary, error), error);
}

bool gt_archive_job(gt_store *store, int64_t id, cJSON **job, gt_error *error)
{
    contents found = {.results = cJSON_CreateArray()};
    bool ok = gt_store_job_results(store, id, keep_result, &found, error);
    *job = ok ? found.summary : NULL;
    if (*job) {
        cJSON_AddItemToObject(*job, "results", found.results);
    } else {
        cJSON_Delete(found.summary);
        cJSON_Delete(found.results);
    }
    return ok;
}

static bool keep_finished_id(void *context, const gt_stored_job *job)
{
    if (gt_job_name_final(job->state))
        cJSON_AddItemToArray(context, gt_json_from_int(job->id));
    return true;
}

cJSON *gt_archive_list(gt_store *store, int limit, gt_error *error)
{
    cJSON *ids = cJSON_CreateArray();
    cJSON *jobs = cJSON_CreateArray();
    bool ok = gt_store_jobs(store, limit, keep_finished_id, ids, error);
    for (const cJSON *id = ids->child; ok && id; id = id->next) {
        contents found = {0};
        ok = gt_store_job_results(store, (int64_t)id->valuedouble, keep_result, &found, error);
        cJSON_AddItemToArray(jobs, found.summary);
    }
    cJSON_Delete(ids);
    if (ok)
        return jobs;
    cJSON_Delete(jobs);
    return NULL;
}
