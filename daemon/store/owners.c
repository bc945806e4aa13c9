#include "daemon/store/owners.h"

#include "daemon/store/db.h"

bool gt_store_own_job(gt_store *store, int64_t job, int64_t owner, int shapes, gt_error *error)
{
    gt_db_begin(store);
    gt_db_run(store, "UPDATE jobs SET owner = nullif(?, ?), shape_count = ? WHERE id = ?", "liil",
              owner, GT_NO_OWNER, shapes, job);
    return gt_db_commit(store, error);
}

bool gt_store_join_job(gt_store *store, int64_t job, int64_t requester, gt_error *error)
{
    gt_db_begin(store);
    gt_db_run(store, "UPDATE jobs SET joined = 1 WHERE id = ? AND owner != ? AND NOT joined", "ll",
              job, requester);
    return gt_db_commit(store, error);
}

bool gt_store_owns_alone(gt_store *store, int64_t job, int64_t owner, bool *alone, gt_error *error)
{
    *alone = gt_db_run(store, "SELECT 1 FROM jobs WHERE id = ? AND owner = ? AND NOT joined", "ll",
                       job, owner);
    return gt_db_report(store, error);
}

bool gt_store_backlog(gt_store *store, int64_t owner, gt_backlog *backlog, gt_error *error)
{
    sqlite3_stmt *row = gt_db_query(
        store,
        "SELECT count(*), sum(shape_count) FROM jobs WHERE finished_at IS NULL AND owner = ?", "l",
        owner);
    *backlog = (gt_backlog){0};
    while (gt_db_row(store, row))
        *backlog = (gt_backlog){sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1)};
    return gt_db_report(store, error);
}
