/* Finished jobs, in the store. Every function here runs on the store's thread. */
#pragma once

#include <cJSON.h>

#include "daemon/jobs/job.h"

/* Stores a job's end. `summary` (from gt_job_to_json) is completed from the stored results, and
 * a job that is `done` with a failed shape is stored as `failed`. */
bool gt_archive_add(gt_store *store, int64_t id, gt_job_state state, cJSON *summary,
                    gt_error *error);

/* As `watch` returns it. `*job` is NULL unless the store has it as finished. */
bool gt_archive_job(gt_store *store, int64_t id, cJSON **job, gt_error *error);
/* The newest `limit`, oldest first and without results. NULL on failure. */
cJSON *gt_archive_list(gt_store *store, int limit, gt_error *error);
