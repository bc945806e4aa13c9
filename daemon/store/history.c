/* A shape's duels and changes of winner, as one list. */
#include "daemon/store/keys.h"
#include "daemon/store/winners.h"

/* Whether the duel `d` tells all there is to the change `w`: the old winner fought in it and lost
 * as the incumbent, or the config is not new to the shape's lookups. */
#define TOLD_BY_DUEL                                                                               \
    "w.shape = d.shape AND w.last_duel = d.id AND w.cause = 'duel'"                                \
    " AND coalesce(w.old_config, d.incumbent) IN (d.incumbent, w.new_config)"

bool gt_store_history(gt_store *store, const gt_store_key *key, gt_duel_visitor *visit,
                      void *context, gt_error *error)
{
    sqlite3_stmt *row = gt_db_query(
        store,
        "SELECT h.job, e.device, e.kernel, e.toolchain, e.regime, coalesce(i.config, '{}'),"
        " c.config, incumbent_us, challenger_us, replaced, detail, at, cause, reason FROM ("
        "  SELECT d.id AS duel, 0 AS change, d.job, d.environment, d.incumbent, d.challenger,"
        "   d.incumbent_us, d.challenger_us, d.replaced, d.detail, d.at, NULL AS cause, w.reason"
        "  FROM duels d LEFT JOIN winner_changes w ON " TOLD_BY_DUEL " WHERE d.shape = ?1"
        "  UNION ALL SELECT last_duel, w.id, w.job, f.environment, old_config,"
        "   nullif(new_config, old_config), NULL, iif(f.replaced, f.challenger_us, f.incumbent_us),"
        "   new_config IS NOT old_config, f.detail, w.at, cause, reason FROM winner_changes w"
        "  LEFT JOIN duels f ON f.id = last_duel AND cause = 'failure' WHERE w.shape = ?1"
        "  AND NOT EXISTS (SELECT 1 FROM duels d WHERE " TOLD_BY_DUEL ")) h"
        " LEFT JOIN environments e ON e.id = h.environment"
        " LEFT JOIN configs i ON i.id = h.incumbent LEFT JOIN configs c ON c.id = h.challenger"
        " ORDER BY duel, change",
        "l", gt_key_find_shape(store, key));
    while (gt_db_row(store, row)) {
        gt_config incumbent, challenger;
        bool contested = sqlite3_column_type(row, 6) != SQLITE_NULL;
        gt_stored_duel duel = {.job = sqlite3_column_int64(row, 0),
                               .key = *key,
                               .env = gt_key_read_environment(row, 1),
                               .incumbent = &incumbent,
                               .challenger = contested ? &challenger : NULL,
                               .incumbent_us = sqlite3_column_double(row, 7),
                               .challenger_us = sqlite3_column_double(row, 8),
                               .replaced = sqlite3_column_int(row, 9),
                               .detail = (const char *)sqlite3_column_text(row, 10),
                               .at = sqlite3_column_double(row, 11),
                               .change = (const char *)sqlite3_column_text(row, 12),
                               .reason = (const char *)sqlite3_column_text(row, 13)};
        if (!gt_db_fields(store, row, 5, &incumbent) ||
            (contested && !gt_db_fields(store, row, 6, &challenger)) || !visit(context, &duel))
            break;
    }
    sqlite3_reset(row);
    return gt_db_report(store, error);
}

bool gt_store_shapes_with_history(gt_store *store, const char *op, const char *target,
                                  bool (*visit)(void *context, const gt_store_key *key),
                                  void *context, gt_error *error)
{
    sqlite3_stmt *row = gt_db_query(
        store,
        "SELECT s.shape FROM families f JOIN shapes s ON s.family = f.id"
        " WHERE f.op = ? AND f.target = ? AND (EXISTS (SELECT 1 FROM duels WHERE shape = s.id)"
        " OR EXISTS (SELECT 1 FROM winner_changes WHERE shape = s.id)) ORDER BY f.axes, s.bucket",
        "ss", op, target);
    gt_shape shape;
    bool ok = true;
    while (ok && gt_db_row(store, row) && gt_db_fields(store, row, 0, &shape))
        ok = visit(context, &(gt_store_key){op, target, &shape});
    sqlite3_reset(row);
    return gt_db_report(store, error) && ok;
}
