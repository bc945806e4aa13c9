/* Chooses the families and shapes of a report, and gives each shape's present figures. */
#include "daemon/report/report.h"

#include <stdlib.h>
#include <time.h>

#include "daemon/base/json_out.h"
#include "daemon/report/parts.h"

enum { MAX_FAMILIES = 60, MAX_POINTS_IN_ALL = 480 };

/* When each shape was last measured, here or on the node that it was imported from. */
#define MEASURED_SHAPES                                                                            \
    "WITH measured AS (SELECT * FROM (SELECT s.id, s.family, s.bucket, max("                       \
    " coalesce((SELECT at FROM duels WHERE shape = s.id ORDER BY id DESC LIMIT 1),"                \
    "  (SELECT at FROM winners WHERE shape = s.id AND time_us NOT NULL), 0),"                      \
    " coalesce((SELECT at FROM timings WHERE shape = s.id ORDER BY job DESC LIMIT 1), 0)) AS at"   \
    " FROM shapes s WHERE s.bucket NOT NULL) WHERE at > 0) "

/* Of too many shapes, takes the first, the last, and others evenly between. */
static gt_report_points choose_points(gt_store *store, int64_t family, int64_t total)
{
    gt_report_points points = {0};
    sqlite3_stmt *row = gt_db_query(
        store, MEASURED_SHAPES "SELECT id FROM measured WHERE family = ? ORDER BY bucket", "l",
        family);
    for (int64_t index = 0; gt_db_row(store, row); index++)
        if (points.count < GT_REPORT_MAX_POINTS &&
            index >= points.count * (total - 1) / (GT_REPORT_MAX_POINTS - 1))
            points.shapes[points.count++] = sqlite3_column_int64(row, 0);
    return points;
}

/* The default and the floor are those of the winner's own last duel. */
static void add_points(gt_store *store, const gt_report_points *points, cJSON *family)
{
    cJSON *array = cJSON_AddArrayToObject(family, "points");
    for (int i = 0; i < points->count; i++) {
        sqlite3_stmt *row =
            gt_db_query(store,
                        "SELECT s.bucket, c.config, w.origin, w.stale, w.withheld, w.time_us,"
                        " json_extract(d.detail, '$.default_us') AS default_us,"
                        " json_extract(d.detail, '$.floor_us') AS floor_us"
                        " FROM shapes s LEFT JOIN winners w ON w.shape = s.id"
                        " LEFT JOIN configs c ON c.id = w.config"
                        " LEFT JOIN duels d ON d.id = (SELECT id FROM duels WHERE shape = s.id"
                        "  AND environment = w.environment ORDER BY id DESC LIMIT 1)"
                        " WHERE s.id = ?",
                        "l", points->shapes[i]);
        while (gt_db_row(store, row))
            cJSON_AddItemToArray(array, gt_row_to_json(row, "ijsbbddd"));
    }
}

/* Returns how many points it has. */
static int add_family(gt_store *store, sqlite3_stmt *row, cJSON *families)
{
    cJSON *family = gt_row_to_json(row, "ssjsit");
    gt_report_points points =
        choose_points(store, sqlite3_column_int64(row, 6), sqlite3_column_int64(row, 4));
    add_points(store, &points, family);
    gt_report_add_history(store, &points, family);
    gt_report_add_effects(store, &points, family);
    /* As text it takes a tenth of the memory. */
    char *text = gt_print_json(family);
    cJSON_AddItemToArray(families, cJSON_CreateRaw(text));
    free(text);
    return points.count;
}

static void add_families(gt_store *store, const gt_report_scope *scope, cJSON *report)
{
    sqlite3_stmt *row = gt_db_query(
        store,
        MEASURED_SHAPES "SELECT f.op, f.target, f.axes, o.bucket_axis, count(*) AS shapes_total,"
                        " max(m.at) AS at, f.id FROM families f JOIN ops o ON o.name = f.op"
                        " JOIN measured m ON m.family = f.id WHERE" GT_SQL_IN_SCOPE(
                            "f") "GROUP BY f.id ORDER BY max(m.at) DESC, f.id DESC",
        "nn", scope->op, scope->target);
    cJSON *families = cJSON_AddArrayToObject(report, "families");
    int64_t total = 0;
    int points = 0;
    while (gt_db_row(store, row)) {
        gt_shape axes;
        if (scope->axes.count > 0 &&
            !(gt_db_fields(store, row, 2, &axes) && gt_fields_within(&scope->axes, &axes)))
            continue;
        if (total++ < MAX_FAMILIES && points < MAX_POINTS_IN_ALL)
            points += add_family(store, row, families);
    }
    gt_put_int(report, "families_total", total);
}

static void add_totals(gt_store *store, const gt_report_scope *scope, cJSON *report)
{
    sqlite3_stmt *row =
        gt_db_query(store,
                    "SELECT (SELECT count(*) FROM families f JOIN shapes s ON s.family = f.id"
                    "  JOIN winners w ON w.shape = s.id WHERE NOT w.withheld AND" GT_SQL_IN_SCOPE(
                        "f") ") AS winners,"
                             " total(count) FILTER (WHERE kind = 'duel') AS duels,"
                             " total(count) FILTER (WHERE kind = 'trial') AS trials"
                             " FROM tallies t WHERE" GT_SQL_IN_SCOPE("t"),
                    "nn", scope->op, scope->target);
    while (gt_db_row(store, row))
        cJSON_AddItemToObject(report, "totals", gt_row_to_json(row, "iii"));
}

cJSON *gt_report_make(gt_store *store, const gt_report_scope *scope, gt_error *error)
{
    cJSON *report = cJSON_CreateObject();
    gt_put_text(report, "version", GPUTUNE_VERSION);
    gt_put_time(report, "at", (double)time(NULL));
    gt_put_text(report, "op", scope->op);
    gt_put_text(report, "target", scope->target);
    gt_put_fields(report, "shape", &scope->axes);
    add_totals(store, scope, report);
    add_families(store, scope, report);
    gt_report_add_comparisons(store, scope, report);
    gt_report_add_failures(store, scope, report);
    if (gt_db_report(store, error))
        return report;
    cJSON_Delete(report);
    return NULL;
}
