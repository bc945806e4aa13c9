/* A family's latest runs: the jobs in which a duel or a bench timed what is served. */
#include "daemon/report/parts.h"

#include <inttypes.h>

#include "schema/util/text.h"

enum { MAX_RUNS = 40, ID_TEXT_SIZE = 22 };

void gt_report_add_history(gt_store *store, const gt_report_points *points, cJSON *family)
{
    char shapes[GT_REPORT_MAX_POINTS * ID_TEXT_SIZE] = "[";
    for (int i = 0; i < points->count; i++)
        gt_append(shapes, sizeof shapes, "%s%" PRId64, i ? "," : "", points->shapes[i]);
    gt_append(shapes, sizeof shapes, "]");
    /* A job that was resumed after an upgrade is two runs. */
    sqlite3_stmt *rows = gt_db_query(
        store,
        "WITH seen AS ("
        " SELECT p.key AS point, d.job, 'duel' AS kind, NULL AS tag, d.environment, d.at,"
        "  d.replaced, iif(d.replaced, d.challenger_us, d.incumbent_us) AS us"
        " FROM json_each(?1) p CROSS JOIN duels d ON d.id IN"
        "  (SELECT id FROM duels WHERE shape = p.value ORDER BY id DESC LIMIT ?2)"
        " UNION ALL"
        " SELECT p.key, t.job, 'bench', t.tag, t.environment, t.at, 0, t.median_us"
        " FROM json_each(?1) p CROSS JOIN timings t ON t.id IN"
        "  (SELECT id FROM timings WHERE shape = p.value ORDER BY job DESC LIMIT ?2))"
        "SELECT * FROM ("
        " SELECT max(at) AS at, job, kind, tag, regime, kernel, toolchain,"
        "  sum(replaced) AS replaced, json_group_array(json_array(point, round(us, 6))) AS times"
        " FROM seen JOIN environments e ON e.id = seen.environment WHERE us > 0"
        " GROUP BY job, regime, kernel, toolchain ORDER BY 1 DESC, 2 DESC LIMIT ?2)"
        "ORDER BY at, job",
        "si", shapes, MAX_RUNS);
    cJSON_AddItemToObject(family, "history", gt_rows_to_json(store, rows, "tisssssij"));
}
