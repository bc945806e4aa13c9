/* The sections of a report. Failures stay in the store until gt_db_report. */
#pragma once

#include "daemon/report/rows.h"
#include "daemon/report/scope.h"

enum { GT_REPORT_MAX_POINTS = 32 };

/* For queries whose first two arguments are the scope's op and target. */
#define GT_SQL_IN_SCOPE(table)                                                                     \
    " " table ".op = coalesce(?1, " table ".op) AND " table ".target = coalesce(?2, " table        \
    ".target) "

/* The shapes of one family that are shown, by bucket. */
typedef struct {
    int count;
    int64_t shapes[GT_REPORT_MAX_POINTS];
} gt_report_points;

void gt_report_add_history(gt_store *store, const gt_report_points *points, cJSON *family);
void gt_report_add_effects(gt_store *store, const gt_report_points *points, cJSON *family);
void gt_report_add_comparisons(gt_store *store, const gt_report_scope *scope, cJSON *report);
void gt_report_add_failures(gt_store *store, const gt_report_scope *scope, cJSON *report);
