#include "daemon/store/prune.h"

#include "daemon/store/db.h"

enum { TRIALS_A_BATCH = 1000, JOBS_A_BATCH = 20, JOB_GRACE_S = 3600 };

/* Ids rise with time, so the newest are found without counting rows. */
static int drop_trials(gt_store *store, int64_t keep)
{
    gt_db_run(store,
              "DELETE FROM trials WHERE id IN (SELECT id FROM trials t"
              " WHERE id <= (SELECT max(id) FROM trials) - ? AND NOT EXISTS"
              " (SELECT 1 FROM jobs WHERE id = t.job AND finished_at IS NULL) ORDER BY id LIMIT ?)",
              "li", keep, TRIALS_A_BATCH);
    return sqlite3_changes(store->db);
}

static int drop_jobs(gt_store *store, int64_t keep)
{
    gt_db_run(store,
              "DELETE FROM jobs WHERE id IN (SELECT id FROM jobs"
              " WHERE id <= (SELECT max(id) FROM jobs) - ? AND finished_at < " GT_SQL_NOW " - ?"
              " ORDER BY id LIMIT ?)",
              "lii", keep, JOB_GRACE_S, JOBS_A_BATCH);
    return sqlite3_changes(store->db);
}

bool gt_store_prune(gt_store *store, gt_keep keep, bool *more, gt_error *error)
{
    gt_db_begin_unsynced(store);
    bool more_trials = drop_trials(store, keep.trials) == TRIALS_A_BATCH;
    bool more_jobs = drop_jobs(store, keep.jobs) == JOBS_A_BATCH;
    bool ok = gt_db_commit_unsynced(store, error);
    *more = ok && (more_trials || more_jobs);
    return ok;
}
