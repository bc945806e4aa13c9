/* Changing winners, and the history of their duels. */
#include "daemon/store/keys.h"
#include "daemon/store/winners.h"

/* What is known of the old winner is kept only if the config stays. */
static void set_winner(gt_store *store, int64_t shape, int64_t config, gt_origin origin,
                       const char *provenance)
{
    gt_db_next_generation(store);
    gt_db_run(store,
              "INSERT INTO winners (shape, config, origin, provenance, generation, at)"
              " VALUES (?1, ?2, ?3, ?4, " GT_SQL_GENERATION ", " GT_SQL_NOW ")"
              " ON CONFLICT DO UPDATE SET config = ?2, origin = ?3,"
              " provenance = coalesce(?4, iif(config = ?2, provenance, NULL)),"
              " time_us = iif(config = ?2, time_us, NULL),"
              " environment = iif(config = ?2, environment, NULL),"
              " checked_kernel = iif(config = ?2, checked_kernel, NULL),"
              " stale = stale AND config = ?2, withheld = withheld AND config = ?2,"
              " revision = revision + 1, generation = excluded.generation, at = excluded.at",
              "lrsn", shape, config, gt_origin_name(origin), provenance);
}

/* An import that is the incumbent is the runner's default too, and is measured from now on. */
static bool is_winner(gt_store *store, int64_t shape, int64_t config)
{
    return gt_db_run(store,
                     "SELECT origin != 'imported' FROM winners WHERE shape = ? AND config = ?",
                     "ll", shape, config);
}

static void record_duel(gt_store *store, const gt_stored_duel *duel, int64_t shape)
{
    bool pinned =
        gt_db_run(store, "SELECT origin = 'pinned' FROM winners WHERE shape = ?", "l", shape);
    bool replaced = duel->replaced && duel->challenger && !pinned;
    int64_t environment = gt_key_environment(store, &duel->env);
    int64_t incumbent = gt_key_config(store, duel->incumbent);
    int64_t challenger = gt_key_config(store, duel->challenger);
    gt_db_run(store,
              "INSERT INTO duels (job, shape, environment, incumbent, challenger, incumbent_us,"
              " challenger_us, replaced, detail, at)"
              " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, " GT_SQL_NOW ")",
              "rllrrddin", duel->job, shape, environment, incumbent, challenger, duel->incumbent_us,
              duel->challenger_us, replaced, duel->detail);

    if (replaced)
        set_winner(store, shape, challenger, GT_ORIGIN_TUNED, NULL);
    else if (!pinned && !is_winner(store, shape, incumbent))
        set_winner(store, shape, incumbent, GT_ORIGIN_DEFAULT, NULL);
    else
        gt_db_next_generation(store);
    gt_db_run(store,
              "UPDATE winners SET time_us = ?, environment = ?, checked_kernel = ?, stale = 0,"
              " withheld = 0, generation = " GT_SQL_GENERATION ", at = " GT_SQL_NOW
              " WHERE shape = ? AND config = ?",
              "dlsll", replaced ? duel->challenger_us : duel->incumbent_us, environment,
              duel->env.kernel, shape, replaced ? challenger : incumbent);
}

bool gt_store_add_duel(gt_store *store, const gt_stored_duel *duel, int64_t revision, bool *applied,
                       gt_error *error)
{
    gt_db_begin(store);
    int64_t shape = gt_key_shape(store, &duel->key);
    bool unchanged =
        gt_db_run(store, "SELECT revision FROM winners WHERE shape = ?", "l", shape) == revision;
    if (unchanged)
        record_duel(store, duel, shape);
    bool ok = gt_db_commit(store, error);
    *applied = ok && unchanged;
    return ok;
}

bool gt_store_release(gt_store *store, const gt_store_key *key, int64_t revision,
                      const char *kernel, gt_error *error)
{
    gt_db_begin(store);
    gt_db_next_generation(store);
    gt_db_run(store,
              "UPDATE winners SET withheld = 0, checked_kernel = ?, generation = " GT_SQL_GENERATION
              " WHERE shape = ? AND revision = ?",
              "sll", kernel, gt_key_find_shape(store, key), revision);
    return gt_db_commit(store, error);
}

bool gt_store_withhold(gt_store *store, const gt_store_key *key, int64_t revision, gt_error *error)
{
    gt_db_begin(store);
    gt_db_next_generation(store);
    gt_db_run(store,
              "UPDATE winners SET withheld = 1, checked_kernel = " GT_SQL_FAILED_CHECK " ||"
              " coalesce((SELECT kernel FROM identities WHERE op = ? AND target = ?), ''),"
              " generation = " GT_SQL_GENERATION " WHERE shape = ? AND revision = ?",
              "ssll", key->op, key->target, gt_key_find_shape(store, key), revision);
    return gt_db_commit(store, error);
}

bool gt_store_put_winner(gt_store *store, const gt_store_key *key, const gt_config *config,
                         gt_origin origin, const char *provenance, gt_error *error)
{
    gt_db_begin(store);
    set_winner(store, gt_key_shape(store, key), gt_key_config(store, config), origin, provenance);
    return gt_db_commit(store, error);
}

bool gt_store_history(gt_store *store, const gt_store_key *key, gt_duel_visitor *visit,
                      void *context, gt_error *error)
{
    sqlite3_stmt *row = gt_db_query(
        store,
        "SELECT d.job, e.device, e.kernel, e.toolchain, e.regime, i.config, c.config,"
        " d.incumbent_us, d.challenger_us, d.replaced, d.detail, d.at FROM duels d"
        " JOIN environments e ON e.id = d.environment JOIN configs i ON i.id = d.incumbent"
        " LEFT JOIN configs c ON c.id = d.challenger WHERE d.shape = ? ORDER BY d.id",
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
                               .at = sqlite3_column_double(row, 11)};
        if (!gt_db_fields(store, row, 5, &incumbent) ||
            (contested && !gt_db_fields(store, row, 6, &challenger)) || !visit(context, &duel))
            break;
    }
    sqlite3_reset(row);
    return gt_db_report(store, error);
}
