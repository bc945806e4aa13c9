/* The newest results of `tunectl compare`, oldest first. They belong to no op. */
#include "daemon/report/parts.h"

enum { MAX_COMPARISONS = 100 };

void gt_report_add_comparisons(gt_store *store, const gt_report_scope *scope, cJSON *report)
{
    sqlite3_stmt *rows = gt_db_query(store,
                                     "SELECT * FROM (SELECT id, at, owner, result FROM comparisons"
                                     " WHERE ?1 IS NULL AND target = coalesce(?2, target)"
                                     " ORDER BY id DESC LIMIT ?3) ORDER BY id",
                                     "nni", scope->op, scope->target, MAX_COMPARISONS);
    cJSON_AddItemToObject(report, "comparisons", gt_rows_to_json(store, rows, "itij"));
}
