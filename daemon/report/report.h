/* What `report` returns (docs/operators/reports.md). Its size, and the rows read for it, are
 * bounded however many trials and duels are stored. */
#pragma once

#include <cJSON.h>

#include "daemon/report/scope.h"

/* NULL on failure. */
cJSON *gt_report_make(gt_store *store, const gt_report_scope *scope, gt_error *error);
