#include "daemon/store/comparisons.h"

#include "daemon/store/db.h"

bool gt_store_add_comparison(gt_store *store, uid_t owner, const char *target, const char *result,
                             int64_t *id, gt_error *error)
{
    gt_db_begin(store);
    *id = gt_db_run(store,
                    "INSERT INTO comparisons (owner, target, result, at)"
                    " VALUES (?, ?, ?, " GT_SQL_NOW ") RETURNING id",
                    "lss", (int64_t)owner, target, result);
    gt_db_run(store,
              "DELETE FROM comparisons WHERE id IN (SELECT id FROM comparisons WHERE owner = ?"
              " ORDER BY id DESC LIMIT -1 OFFSET ?)",
              "li", (int64_t)owner, GT_COMPARISONS_PER_USER);
    return gt_db_commit(store, error);
}
