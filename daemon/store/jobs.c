#include "daemon/store/jobs.h"

#include "daemon/store/db.h"

#define SELECT_JOBS                                                                                \
    "SELECT id, op, request, state, message, created_at, started_at, finished_at,"                 \
    " spent_s, device_name, coalesce(owner, -1) FROM jobs"

bool gt_store_add_job(gt_store *store, const char *op, const char *request, int64_t *id,
                      gt_error *error)
{
    gt_db_begin(store);
    int64_t added = gt_db_run(store,
                              "INSERT INTO jobs (id, op, request, created_at)"
                              " VALUES (?, ?, ?, " GT_SQL_NOW ") RETURNING id",
                              "rss", *id, op, request);
    if (!gt_db_commit(store, error))
        return false;
    *id = added;
    return true;
}

bool gt_store_last_job_id(gt_store *store, int64_t *id, gt_error *error)
{
    *id = gt_db_run(store, "SELECT seq FROM sqlite_sequence WHERE name = 'jobs'", "");
    return gt_db_report(store, error);
}

bool gt_store_set_job_state(gt_store *store, int64_t id, const char *state, const char *message,
                            gt_error *error)
{
    gt_db_begin(store);
    if (!gt_db_run(store,
                   "UPDATE jobs SET state = ?2, message = ?3,"
                   " started_at = coalesce(started_at, iif(?2 = 'running', " GT_SQL_NOW ", NULL)),"
                   " finished_at = iif(?2 IN ('queued', 'running'), NULL, " GT_SQL_NOW ")"
                   " WHERE id = ?1 RETURNING 1",
                   "lss", id, state, message))
        gt_db_fail(store, "job %lld is not stored", (long long)id);
    return gt_db_commit(store, error);
}

bool gt_store_note_job_run(gt_store *store, int64_t id, double spent_s, const char *device_name,
                           gt_error *error)
{
    gt_db_begin_unsynced(store);
    gt_db_run(store, "UPDATE jobs SET spent_s = coalesce(?, 0), device_name = ? WHERE id = ?",
              "dsl", spent_s, device_name, id);
    return gt_db_commit_unsynced(store, error);
}

bool gt_store_count_job_trials(gt_store *store, int64_t id, int *count, gt_error *error)
{
    *count = (int)gt_db_run(
        store, "SELECT count(*) FROM trials WHERE job = ? AND failure IS NOT 'invalid'", "l", id);
    return gt_db_report(store, error);
}

bool gt_store_set_job_result(gt_store *store, int64_t id, int shape_index, const char *result,
                             gt_error *error)
{
    gt_db_begin(store);
    gt_db_run(store, "REPLACE INTO job_results (job, shape_index, result) VALUES (?, ?, ?)", "lis",
              id, shape_index, result);
    return gt_db_commit(store, error);
}

static bool visit_jobs(gt_store *store, sqlite3_stmt *row, gt_job_visitor *visit, void *context,
                       gt_error *error)
{
    while (gt_db_row(store, row)) {
        gt_stored_job job = {.id = sqlite3_column_int64(row, 0),
                             .op = gt_db_text(row, 1),
                             .request = gt_db_text(row, 2),
                             .state = gt_db_text(row, 3),
                             .message = gt_db_text(row, 4),
                             .created_at = sqlite3_column_double(row, 5),
                             .started_at = sqlite3_column_double(row, 6),
                             .finished_at = sqlite3_column_double(row, 7),
                             .spent_s = sqlite3_column_double(row, 8),
                             .device_name = gt_db_text(row, 9),
                             .owner = sqlite3_column_int64(row, 10)};
        if (!visit(context, &job))
            break;
    }
    sqlite3_reset(row);
    return gt_db_report(store, error);
}

bool gt_store_jobs(gt_store *store, int finished, gt_job_visitor *visit, void *context,
                   gt_error *error)
{
    sqlite3_stmt *rows = gt_db_query(
        store,
        SELECT_JOBS " WHERE id IN (SELECT id FROM jobs WHERE finished_at IS NULL UNION ALL"
                    " SELECT * FROM (SELECT id FROM jobs WHERE finished_at IS NOT NULL"
                    " ORDER BY id DESC LIMIT ?)) ORDER BY id",
        "i", finished);
    return visit_jobs(store, rows, visit, context, error);
}

bool gt_store_job(gt_store *store, int64_t id, gt_job_visitor *visit, void *context,
                  gt_error *error)
{
    sqlite3_stmt *rows = gt_db_query(store, SELECT_JOBS " WHERE id = ?", "l", id);
    return visit_jobs(store, rows, visit, context, error);
}

bool gt_store_job_results(gt_store *store, int64_t id, gt_result_visitor *visit, void *context,
                          gt_error *error)
{
    sqlite3_stmt *row = gt_db_query(
        store, "SELECT shape_index, result FROM job_results WHERE job = ? ORDER BY shape_index",
        "l", id);
    while (gt_db_row(store, row))
        if (!visit(context, sqlite3_column_int(row, 0), gt_db_text(row, 1)))
            break;
    sqlite3_reset(row);
    return gt_db_report(store, error);
}
