/* What `report` returns (docs/operators/reports.md). Its size, and the rows read for it, are
 * bounded however many trials and duels are stored. */
#pragma once

#include <cJSON.h>

#include "daemon/store/store.h"

typedef struct {
    const char *op; /* this and `target`: NULL for any */
    const char *target;
    gt_shape axes; /* values that a family must have */
} gt_report_scope;

/* NULL on failure. */
cJSON *gt_report_make(gt_store *store, const gt_report_scope *scope, gt_error *error);
