/* Decides which shapes and series of a finished bench are slower. No I/O. */
#pragma once

#include "schema/util/json.h"

/* Sets "regression" on each of the job's results and series, from all their timings so far.
 * Returns the shapes whose timing again could clear one, as an array that the caller deletes. */
cJSON *gt_regressions_mark(cJSON *job, double limit);
/* Adds the times of another bench to "retimed_us" of the job's results. */
void gt_regressions_add_timings(cJSON *job, const cJSON *again);
/* Of the job's "results" or "series". */
int gt_regressions_count(const cJSON *job, const char *list);
