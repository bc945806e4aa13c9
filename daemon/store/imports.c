#include "daemon/store/imports.h"

#include "daemon/store/changes.h"
#include "daemon/store/keys.h"

#define IMPORT_COLUMNS                                                                             \
    "f.op, f.target, s.shape, c.config, i.source, i.rank, i.partial, i.provenance"
#define FROM_IMPORTS                                                                               \
    " FROM imports i JOIN shapes s ON s.id = i.shape JOIN families f ON f.id = s.family JOIN "     \
    "configs c ON c.id = i.config"
#define BEST_FIRST " ORDER BY i.rank DESC, i.source"
#define BEST_SOURCE "(SELECT i.source FROM imports i WHERE i.shape = s.id" BEST_FIRST " LIMIT 1)"
#define NOTED_TEXT(name) "iif(json_type(?1, '$." name "') = 'text', ?1 ->> '$." name "', '')"

/* Where another node measured the config, so that a different kernel here withholds it. */
static int64_t noted_environment(gt_store *store, const char *provenance)
{
    sqlite3_stmt *row =
        gt_db_query(store,
                    "SELECT " NOTED_TEXT("device") ", " NOTED_TEXT("kernel") ", " NOTED_TEXT(
                        "toolchain") ","
                                     " " NOTED_TEXT("regime"),
                    "s", provenance);
    int64_t id = 0;
    while (gt_db_row(store, row)) {
        gt_store_env env = gt_key_read_environment(row, 0);
        id = *env.kernel ? gt_key_environment(store, &env) : 0;
    }
    return id;
}

static void serve(gt_store *store, int64_t shape, int64_t config, const char *provenance,
                  const char *source)
{
    gt_error reason;
    gt_error_set(&reason, "imported from %s", source);
    gt_change_winner(store, &(gt_winner_change){.shape = shape,
                                                .config = config,
                                                .origin = GT_ORIGIN_IMPORTED,
                                                .cause = GT_CAUSE_IMPORT,
                                                .reason = reason.message});
    gt_db_run(store,
              "UPDATE winners SET provenance = ?2, environment = ?3, time_us ="
              "  iif(json_type(?2, '$.time_us') IN ('real', 'integer'), ?2 ->> '$.time_us', NULL),"
              " checked_kernel = (SELECT kernel FROM environments WHERE id = ?3), stale = 0,"
              " withheld = 0, revision = revision + (provenance IS NOT NULL),"
              " generation = " GT_SQL_GENERATION ", at = " GT_SQL_NOW
              " WHERE shape = ?1 AND provenance IS NOT ?2",
              "lsr", shape, provenance, noted_environment(store, provenance));
}

static void stop_serving(gt_store *store, int64_t shape)
{
    gt_change_winner(store, &(gt_winner_change){.shape = shape,
                                                .cause = GT_CAUSE_IMPORT,
                                                .reason = "a newer import of its table lacks it"});
}

/* Makes the winner follow the shape's imports. False if it is this node's own, and stays. */
static bool settle(gt_store *store, int64_t shape)
{
    if (gt_db_run(store, "SELECT origin != 'imported' FROM winners WHERE shape = ?", "l", shape))
        return false;
    sqlite3_stmt *best = gt_db_query(
        store, "SELECT config, provenance, source FROM imports i WHERE shape = ?" BEST_FIRST, "l",
        shape);
    if (gt_db_row(store, best))
        serve(store, shape, sqlite3_column_int64(best, 0), gt_db_text(best, 1),
              gt_db_text(best, 2));
    else
        stop_serving(store, shape);
    sqlite3_reset(best);
    return true;
}

bool gt_store_start_import(gt_store *store, int64_t *batch, gt_error *error)
{
    gt_db_next_generation(store);
    *batch = gt_db_run(store, "SELECT " GT_SQL_GENERATION, "");
    return gt_db_report(store, error);
}

bool gt_store_add_import(gt_store *store, int64_t batch, const gt_stored_import *import,
                         gt_merge merge, gt_import_fate *fate, gt_error *error)
{
    int64_t shape = gt_key_shape(store, &import->key);
    int64_t config = gt_key_config(store, import->config);
    gt_db_run(store,
              "INSERT INTO imports (shape, source, config, rank, partial, provenance, batch)"
              " VALUES (?1, ?2, ?3, coalesce(?4, 0), ?5, ?6, ?7) ON CONFLICT DO UPDATE SET"
              " config = ?3, rank = excluded.rank, partial = ?5, provenance = ?6, batch = ?7"
              " WHERE ?8 OR excluded.rank > rank OR (?9 AND excluded.rank = rank AND (?10, ?6) >"
              "  ((SELECT c.config FROM configs c WHERE c.id = imports.config), provenance))",
              "lsldisliif", shape, import->source, config, import->rank, import->partial,
              import->provenance, batch, merge == GT_MERGE_REPLACE, merge == GT_MERGE_GREATEST,
              import->config);
    if (!settle(store, shape))
        *fate = GT_IMPORT_WAITING;
    else if (gt_db_run(store, "SELECT config FROM winners WHERE shape = ?", "l", shape) == config)
        *fate = GT_IMPORT_SERVED;
    else
        *fate = GT_IMPORT_OUTRANKED;
    return gt_db_report(store, error);
}

/* The rows of source ?1 from batch ?2, and its older rows that they supersede. */
#define WITH_FRESH_AND_OLD                                                                         \
    "WITH listed AS MATERIALIZED (SELECT i.*, s.family, s.bucket, f.op, f.target" FROM_IMPORTS     \
    "  WHERE i.source = ?1),"                                                                      \
    " fresh AS MATERIALIZED (SELECT * FROM listed WHERE batch = ?2),"                              \
    " old AS (SELECT * FROM listed WHERE batch != ?2 AND (family IN (SELECT family FROM fresh)"    \
    "  OR (op, target, NOT partial) IN (SELECT op, target, partial FROM fresh))) "

bool gt_store_prune_imports(gt_store *store, int64_t batch, const char *source, gt_error *error)
{
    static const char *const steps[] = {
        WITH_FRESH_AND_OLD
        "UPDATE imports SET config = n.config, provenance = n.provenance"
        " FROM old o JOIN fresh n USING (op, target, bucket) WHERE imports.source = ?1"
        " AND imports.shape = o.shape AND o.partial != n.partial RETURNING shape",
        WITH_FRESH_AND_OLD
        "DELETE FROM imports WHERE source = ?1 AND shape IN (SELECT shape FROM old WHERE"
        " (op, target, bucket, NOT partial) NOT IN (SELECT op, target, bucket, partial FROM fresh))"
        " RETURNING shape"};
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++) {
        /* RETURNING changes every row before it yields the first. */
        sqlite3_stmt *changed = gt_db_query(store, steps[i], "sl", source, batch);
        while (gt_db_row(store, changed))
            settle(store, sqlite3_column_int64(changed, 0));
    }
    return gt_db_report(store, error);
}

/* The rows have IMPORT_COLUMNS and then `served`. */
static bool visit_imports(gt_store *store, sqlite3_stmt *row, gt_import_visitor *visit,
                          void *context, gt_error *error)
{
    gt_shape shape;
    gt_config config;
    while (gt_db_row(store, row)) {
        gt_stored_import import = {.key = {gt_db_text(row, 0), gt_db_text(row, 1), &shape},
                                   .config = &config,
                                   .source = (const char *)sqlite3_column_text(row, 4),
                                   .rank = sqlite3_column_double(row, 5),
                                   .partial = sqlite3_column_int(row, 6),
                                   .provenance = gt_db_text(row, 7),
                                   .served = sqlite3_column_int(row, 8)};
        if (!gt_db_fields(store, row, 2, &shape) || !gt_db_fields(store, row, 3, &config) ||
            !visit(context, &import))
            break;
    }
    sqlite3_reset(row);
    return gt_db_report(store, error);
}

bool gt_store_shape_imports(gt_store *store, const gt_store_key *key, int limit,
                            gt_import_visitor *visit, void *context, gt_error *error)
{
    sqlite3_stmt *rows = gt_db_query(store,
                                     "SELECT " IMPORT_COLUMNS ", 0" FROM_IMPORTS
                                     " WHERE i.shape = ?" BEST_FIRST " LIMIT ?",
                                     "li", gt_key_find_shape(store, key), limit);
    return visit_imports(store, rows, visit, context, error);
}

bool gt_store_partial_imports(gt_store *store, const char *op, const char *target,
                              gt_import_visitor *visit, void *context, gt_error *error)
{
    sqlite3_stmt *rows = gt_db_query(store,
                                     "SELECT " IMPORT_COLUMNS ", 0" FROM_IMPORTS
                                     " WHERE i.partial AND f.op = ? AND f.target = ?" BEST_FIRST,
                                     "ss", op, target);
    return visit_imports(store, rows, visit, context, error);
}

bool gt_store_export(gt_store *store, const char *op, const char *target, gt_import_visitor *visit,
                     void *context, gt_error *error)
{
    sqlite3_stmt *rows = gt_db_query(
        store,
        "SELECT " IMPORT_COLUMNS ", EXISTS (SELECT 1 FROM winners w WHERE w.shape = s.id"
        "  AND w.origin = 'imported' AND NOT w.withheld AND i.source = " BEST_SOURCE "),"
        " f.axes, s.bucket" FROM_IMPORTS " WHERE ?1 IN ('', f.op) AND ?2 IN ('', f.target)"
        " UNION ALL SELECT op, target, shape, config, NULL, at, 0,"
        "  json_object('origin', origin, 'time_us', time_us, 'device', device, 'kernel', kernel,"
        "   'toolchain', toolchain, 'regime', regime, 'stale', json(iif(stale, 'true', 'false')),"
        "   'at', strftime('%Y-%m-%dT%H:%M:%SZ', at, 'unixepoch'), 'bytes', (SELECT"
        "   d.detail ->> '$.bytes' FROM duels d WHERE d.shape = shape_id ORDER BY d.id DESC)),"
        "  1, axes, bucket FROM winner_rows WHERE origin != 'imported' AND NOT withheld"
        "  AND ?1 IN ('', op) AND ?2 IN ('', target) ORDER BY 1, 2, 10, 11, 5",
        "ss", op, target);
    return visit_imports(store, rows, visit, context, error);
}
