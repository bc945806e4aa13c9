/* From the runs of an engine to the figures of a comparison (docs/engines/compare.md). No I/O. */
#pragma once

#include "client/tunectl/compare/loads.h"
#include "schema/util/json.h"

typedef struct {
    gt_load loads[GT_MAX_LOADS];
    int load_count;
    int rounds, repeats;
} gt_load_plan;

/* Adds `runs`, `loads` and `outputs` to `result`. The runs are stock and gputune in turn. Each is
 * the engine's answer to `start`, with its `answers` to the probe and, in `samples`, an array of
 * its answers for each load. */
void gt_summarise_runs(const gt_load_plan *workload, const cJSON *runs, cJSON *result);
