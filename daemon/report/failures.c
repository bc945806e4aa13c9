/* Why candidates were set aside, with the latest of each cause, and the jobs that failed. */
#include "daemon/report/parts.h"

enum { MAX_CAUSES = 200, MAX_FAILED_JOBS = 10, JOBS_SEARCHED = 1000 };

void gt_report_add_failures(gt_store *store, const gt_report_scope *scope, cJSON *report)
{
    sqlite3_stmt *rows = gt_db_query(
        store,
        "SELECT y.op, y.target, y.outcome AS why, y.count, (SELECT sum(count) FROM tallies"
        "  WHERE kind = 'trial' AND op = y.op AND target = y.target) AS trials,"
        " y.at, t.message, s.shape, c.config FROM tallies y"
        " LEFT JOIN trials t ON t.id = y.latest AND t.at = y.at"
        " LEFT JOIN shapes s ON s.id = t.shape LEFT JOIN configs c ON c.id = t.config"
        " WHERE y.kind = 'trial' AND y.outcome != 'ok' AND" GT_SQL_IN_SCOPE(
            "y") "ORDER BY y.op, y.target, y.count DESC LIMIT ?3",
        "nni", scope->op, scope->target, MAX_CAUSES);
    cJSON_AddItemToObject(report, "failures", gt_rows_to_json(store, rows, "sssiitsjj"));

    rows = gt_db_query(store,
                       "SELECT id AS job, op, finished_at AS at, message FROM jobs"
                       " WHERE id > (SELECT max(id) FROM jobs) - ?2 AND state = 'failed'"
                       " AND op = coalesce(?1, op) ORDER BY id DESC LIMIT ?3",
                       "nii", scope->op, JOBS_SEARCHED, MAX_FAILED_JOBS);
    cJSON_AddItemToObject(report, "failed_jobs", gt_rows_to_json(store, rows, "ists"));
}
