#include "daemon/store/timings.h"

#include "daemon/store/keys.h"

bool gt_store_add_timing(gt_store *store, const gt_stored_timing *timing, gt_error *error)
{
    const gt_timing_figures *figures = &timing->figures;
    gt_db_begin(store);
    gt_db_run(store,
              "INSERT INTO timings (job, shape_index, shape, config, environment, dtype, tag,"
              " sample_count, median_us, spread, clock_mhz, temperature_c, at)"
              " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, iif(?, coalesce(?, 0), NULL), ?, ?, " GT_SQL_NOW
              ")",
              "lirrrssididdd", timing->job, timing->shape_index, gt_key_shape(store, &timing->key),
              gt_key_config(store, timing->config), gt_key_environment(store, &timing->env),
              timing->dtype, timing->tag, figures->sample_count, figures->median_us,
              figures->spread >= 0, figures->spread, timing->clock_mhz, timing->temperature_c);
    return gt_db_commit(store, error);
}

static gt_timing_figures read_figures(sqlite3_stmt *row, int column)
{
    return (gt_timing_figures){sqlite3_column_int(row, column),
                               sqlite3_column_double(row, column + 1),
                               sqlite3_column_double(row, column + 2)};
}

bool gt_store_timing_pairs(gt_store *store, int64_t job, const char *tag, gt_pair_visitor *visit,
                           void *context, gt_error *error)
{
    sqlite3_stmt *row = gt_db_query(
        store,
        "WITH baselines AS MATERIALIZED (SELECT dtype, job FROM ("
        "  SELECT n.dtype, o.job,"
        "   row_number() OVER (PARTITION BY n.dtype ORDER BY count(*) DESC, o.job DESC) AS place"
        "  FROM timing_rows n JOIN timing_rows o USING (shape, regime)"
        "  WHERE n.job = ?1 AND o.job < ?1 AND ?2 IN ('', o.tag) GROUP BY n.dtype, o.job)"
        " WHERE place = 1)"
        " SELECT n.shape_index, n.dtype, n.sample_count, n.median_us, coalesce(n.spread, -1),"
        "  o.sample_count, o.median_us, coalesce(o.spread, -1), o.job, o.tag"
        " FROM timings n LEFT JOIN baselines b USING (dtype)"
        " LEFT JOIN timings o ON o.shape = n.shape AND o.job = b.job"
        " WHERE n.job = ?1 ORDER BY n.dtype, n.shape_index",
        "ls", job, tag);
    while (gt_db_row(store, row)) {
        gt_timing_pair pair = {.shape_index = sqlite3_column_int(row, 0),
                               .dtype = gt_db_text(row, 1),
                               .now = read_figures(row, 2),
                               .before = read_figures(row, 5),
                               .baseline_job = sqlite3_column_int64(row, 8),
                               .baseline_tag = gt_db_text(row, 9)};
        if (!visit(context, &pair))
            break;
    }
    sqlite3_reset(row);
    return gt_db_report(store, error);
}

bool gt_store_has_tag(gt_store *store, const char *op, const char *tag, bool *found,
                      gt_error *error)
{
    *found = gt_db_run(store,
                       "SELECT 1 FROM timings t JOIN shapes s ON s.id = t.shape"
                       " JOIN families f ON f.id = s.family WHERE f.op = ? AND t.tag = ? LIMIT 1",
                       "ss", op, tag);
    return gt_db_report(store, error);
}
