#include "daemon/store/identities.h"

#include "daemon/store/keys.h"
#include "schema/util/text.h"

void gt_key_mark_winners(gt_store *store, const char *op)
{
    bool changed = gt_db_run(
        store,
        "UPDATE winners SET stale = now.stale, withheld = now.withheld,"
        " generation = " GT_SQL_GENERATION " + 1 FROM ("
        "  SELECT shape_id, coalesce(checked_kernel != i.kernel, 0) AS withheld,"
        "   coalesce((w.kernel, w.toolchain, w.regime) != (i.kernel, i.toolchain, i.regime), 0)"
        "   AS stale FROM winner_rows w JOIN identities i USING (op, target) WHERE op = ?) AS now"
        " WHERE shape = now.shape_id"
        " AND (winners.stale, winners.withheld) != (now.stale, now.withheld) RETURNING 1",
        "s", op);
    if (changed)
        gt_db_next_generation(store);
}

bool gt_store_chosen_regime(gt_store *store, const char *op, gt_regime *regime, gt_error *error)
{
    sqlite3_stmt *row = gt_db_query(
        store, "SELECT regime FROM op_settings WHERE op = ? AND regime IS NOT NULL", "s", op);
    while (gt_db_row(store, row))
        *regime = gt_key_regime(gt_db_text(row, 0));
    return gt_db_report(store, error);
}

bool gt_store_choose_regime(gt_store *store, const char *op, gt_regime regime, gt_error *error)
{
    gt_db_begin(store);
    gt_db_run(store,
              "INSERT INTO op_settings (op, regime) VALUES (?1, ?2)"
              " ON CONFLICT DO UPDATE SET regime = ?2",
              "ss", op, gt_key_regime_name(regime));
    return gt_db_commit(store, error);
}

bool gt_store_note_installation(gt_store *store, const char *op, const char *stamp, bool *changed,
                                gt_error *error)
{
    gt_db_begin(store);
    *changed =
        gt_db_run(store, "SELECT installation != ? FROM op_settings WHERE op = ?", "ss", stamp, op);
    gt_db_run(store,
              "INSERT INTO op_settings (op, installation) VALUES (?1, ?2)"
              " ON CONFLICT DO UPDATE SET installation = ?2",
              "ss", op, stamp);
    return gt_db_commit(store, error);
}

bool gt_store_device_target(gt_store *store, const char *op, const char *device,
                            char target[GT_LABEL_SIZE], gt_error *error)
{
    target[0] = '\0';
    sqlite3_stmt *row = gt_db_query(
        store, "SELECT target FROM local_targets WHERE op = ? AND device = ?", "ss", op, device);
    while (gt_db_row(store, row))
        gt_copy(target, GT_LABEL_SIZE, gt_db_text(row, 0));
    return gt_db_report(store, error);
}
