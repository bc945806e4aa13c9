#include "daemon/report/metrics.h"

#include <string.h>

#include "daemon/base/json_out.h"
#include "daemon/store/db.h"
#include "schema/util/text.h"

#define WINNERS " FROM winners w JOIN shapes s ON s.id = w.shape JOIN families f ON f.id = s.family"

/* Each query gives the value, and then the labels. */
static const struct {
    const char *name;
    const char *help;
    const char *sql;
} STORED[] = {
    {"gputune_winners", "Winners that are served.",
     "SELECT count(*), op, target, origin" WINNERS " WHERE NOT withheld GROUP BY 2, 3, 4"},
    {"gputune_stale_winners", "Served winners whose toolchain or regime changed since their duel.",
     "SELECT sum(stale AND NOT withheld), op, target" WINNERS " GROUP BY 2, 3"},
    {"gputune_withheld_winners", "Winners that are not served until they pass their check again.",
     "SELECT sum(withheld), op, target" WINNERS " GROUP BY 2, 3"},
    {"gputune_trials_total", "Configs tried, by whether they ran or why they failed.",
     "SELECT count, op, target, outcome FROM tallies WHERE kind = 'trial'"},
    {"gputune_duels_total", "Duels, by whether the challenger replaced the incumbent.",
     "SELECT count, op, target, outcome FROM tallies WHERE kind = 'duel'"},
    {"gputune_last_duel_timestamp_seconds", "When the latest duel ended, in Unix time.",
     "SELECT max(at), op, target FROM tallies WHERE kind = 'duel' GROUP BY 2, 3"},
    /* With zeros, or else increase() would miss an op's first failure. */
    {"gputune_finished_jobs_total", "Jobs that have ended.",
     "SELECT coalesce(t.count, 0), o.name AS op, e.column1 AS state"
     " FROM ops o CROSS JOIN (VALUES ('done'), ('failed'), ('cancelled')) e LEFT JOIN tallies t"
     " ON (t.kind, t.op, t.target, t.outcome) = ('job', o.name, '', e.column1)"},
    {"gputune_database_bytes", "Size of the database, without its write-ahead log.",
     "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"},
};

cJSON *gt_metric_add(cJSON *metrics, const char *name, const char *help)
{
    cJSON *metric = cJSON_CreateObject();
    cJSON_AddItemToArray(metrics, metric);
    gt_put_text(metric, "name", name);
    gt_put_text(metric, "type", strcmp(strrchr(name, '_'), "_total") == 0 ? "counter" : "gauge");
    gt_put_text(metric, "help", help);
    return cJSON_AddArrayToObject(metric, "samples");
}

cJSON *gt_metric_sample(cJSON *samples, double value)
{
    cJSON *sample = cJSON_CreateObject();
    cJSON_AddItemToArray(samples, sample);
    cJSON_AddNumberToObject(sample, "value", value);
    return cJSON_AddObjectToObject(sample, "labels");
}

bool gt_metrics_add_stored(gt_store *store, cJSON *metrics, gt_error *error)
{
    for (size_t i = 0; i < GT_COUNT(STORED); i++) {
        cJSON *samples = gt_metric_add(metrics, STORED[i].name, STORED[i].help);
        sqlite3_stmt *row = gt_db_query(store, STORED[i].sql, "");
        while (gt_db_row(store, row)) {
            cJSON *labels = gt_metric_sample(samples, sqlite3_column_double(row, 0));
            for (int column = 1; column < sqlite3_column_count(row); column++)
                gt_put_text(labels, sqlite3_column_name(row, column), gt_db_text(row, column));
        }
    }
    return gt_db_report(store, error);
}
