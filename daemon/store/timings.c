#include "daemon/store/timings.h"

#include "daemon/store/keys.h"

enum { DRIFT_RUNS = 30 };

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
        "  coalesce(o.sample_count, d.detail ->> '$.samples'),"
        "  coalesce(o.median_us, iif(d.replaced, d.challenger_us, d.incumbent_us)),"
        "  coalesce(o.spread, d.detail ->> iif(d.replaced, '$.challenger_spread',"
        "   '$.incumbent_spread'), -1), o.job, o.tag"
        " FROM timings n LEFT JOIN baselines b USING (dtype)"
        " LEFT JOIN timings o ON o.shape = n.shape AND o.job = b.job"
        " LEFT JOIN duels d ON o.id IS NULL AND ?2 = '' AND d.id = (SELECT x.id FROM duels x"
        "  JOIN environments was ON was.id = x.environment"
        "  JOIN environments now ON now.id = n.environment LEFT JOIN jobs j ON j.id = x.job"
        "  WHERE x.shape = n.shape AND was.regime = now.regime"
        "  ORDER BY (was.kernel, was.toolchain) = (now.kernel, now.toolchain),"
        "   coalesce(instr(j.request, '\"mode\":\"recheck\"'), 0) > 0, x.id DESC LIMIT 1)"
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

bool gt_store_timing_drift(gt_store *store, int64_t job, gt_drift_visitor *visit, void *context,
                           gt_error *error)
{
    sqlite3_stmt *row = gt_db_query(
        store,
        "WITH times AS (SELECT n.dtype, n.shape_index, o.job, o.median_us AS us, lag(o.median_us)"
        "  OVER (PARTITION BY n.shape, o.config, e.kernel, e.toolchain ORDER BY o.job) AS last_us"
        "  FROM timing_rows n CROSS JOIN timings o ON o.id IN"
        "   (SELECT id FROM timings WHERE shape = n.shape AND job < ?1 AND tag != 'retiming'"
        "    ORDER BY job DESC LIMIT ?2)"
        "  JOIN environments e ON e.id = o.environment WHERE n.job = ?1 AND e.regime = n.regime),"
        " moves AS MATERIALIZED (SELECT dtype, shape_index, job,"
        "  (us - last_us) / min(us, last_us) AS move FROM times WHERE last_us IS NOT NULL),"
        " steps AS (SELECT dtype, shape_index, abs(move) AS step FROM moves"
        "  UNION ALL SELECT dtype, ?3, abs(avg(move)) FROM moves GROUP BY dtype, job)"
        " SELECT dtype, shape_index, step FROM (SELECT *, count(*) OVER own AS total,"
        "  row_number() OVER (own ORDER BY step) AS place"
        "  FROM steps WINDOW own AS (PARTITION BY dtype, shape_index))"
        " WHERE total >= 2 AND place = 1 + 3 * (total - 1) / 4",
        "lii", job, DRIFT_RUNS, GT_WHOLE_SERIES);
    while (gt_db_row(store, row))
        visit(context, gt_db_text(row, 0), sqlite3_column_int(row, 1),
              sqlite3_column_double(row, 2));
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
