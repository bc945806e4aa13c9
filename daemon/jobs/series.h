/* Holds a finished bench against earlier runs. Runs on the store's thread. */
#pragma once

#include <cJSON.h>

#include "daemon/store/store.h"

/* Adds `series` and `run_uuid` to the job's summary, and the comparison to each stored result. */
bool gt_series_compare(gt_store *store, int64_t job, cJSON *summary, gt_error *error);
