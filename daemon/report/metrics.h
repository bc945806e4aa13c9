/* What `metrics` returns (docs/operators/reports.md): an array of metrics, each with its samples.
 */
#pragma once

#include <cJSON.h>

#include "daemon/store/store.h"

/* Returns the new metric's samples. It is a counter if its name ends in _total, else a gauge. */
cJSON *gt_metric_add(cJSON *metrics, const char *name, const char *help);
/* Returns the new sample's labels. */
cJSON *gt_metric_sample(cJSON *samples, double value);

bool gt_metrics_add_stored(gt_store *store, cJSON *metrics, gt_error *error);
