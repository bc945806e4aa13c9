/* Reading winners. changes.c changes them. */
#include "daemon/store/winners.h"

#include <string.h>

#include "daemon/store/keys.h"
#include "schema/util/text.h"

#define SELECT_WINNERS                                                                             \
    "SELECT revision, op, target, shape, config, origin, time_us, stale, withheld, device,"        \
    " kernel, toolchain, regime, at, withheld AND checked_kernel = " GT_SQL_FAILED_CHECK " ||"     \
    " (SELECT i.kernel FROM identities i WHERE (i.op, i.target) = (w.op, w.target))"               \
    " FROM winner_rows w"

/* How far a family's axes are from those in ?3: the sum of the sizes' ratios, with a fixed
 * penalty for each other difference. */
#define AXES_DISTANCE                                                                              \
    "(SELECT total(CASE WHEN a.value IS b.value THEN 0"                                            \
    "  WHEN a.type = 'integer' AND b.type = 'integer'"                                             \
    "  THEN (max(a.value, b.value) + 1.0) / (min(a.value, b.value) + 1.0) - 1 ELSE 4 END)"         \
    " FROM json_each(?3) a LEFT JOIN json_each(axes) b ON a.key = b.key)"

static const char *const origin_names[] = {[GT_ORIGIN_TUNED] = "tuned",
                                           [GT_ORIGIN_DEFAULT] = "default",
                                           [GT_ORIGIN_IMPORTED] = "imported",
                                           [GT_ORIGIN_PINNED] = "pinned"};

const char *gt_origin_name(gt_origin origin)
{
    return origin_names[origin];
}

gt_origin gt_origin_named(const char *name)
{
    for (size_t i = 0; i < GT_COUNT(origin_names); i++)
        if (strcmp(origin_names[i], name) == 0)
            return (gt_origin)i;
    return GT_ORIGIN_TUNED;
}

static void copy_label(char out[GT_LABEL_SIZE], const char *text)
{
    if (!gt_copy(out, GT_LABEL_SIZE, text))
        gt_utf8_repair(out);
}

static bool read_winner(gt_store *store, sqlite3_stmt *row, gt_stored_winner *winner)
{
    gt_store_env env = gt_key_read_environment(row, 9);
    *winner = (gt_stored_winner){.revision = sqlite3_column_int64(row, 0),
                                 .time_us = sqlite3_column_double(row, 6),
                                 .stale = sqlite3_column_int(row, 7),
                                 .withheld = sqlite3_column_int(row, 8),
                                 .broken = sqlite3_column_int(row, 14),
                                 .regime = env.regime,
                                 .at = sqlite3_column_double(row, 13)};
    winner->origin = gt_origin_named(gt_db_text(row, 5));
    gt_copy(winner->op, sizeof winner->op, gt_db_text(row, 1));
    copy_label(winner->target, gt_db_text(row, 2));
    copy_label(winner->device, env.device);
    copy_label(winner->kernel, env.kernel);
    copy_label(winner->toolchain, env.toolchain);
    return gt_db_fields(store, row, 3, &winner->shape) &&
           gt_db_fields(store, row, 4, &winner->config);
}

static bool winner_of_shape(gt_store *store, int64_t shape, gt_stored_winner *winner,
                            gt_error *error)
{
    *winner = (gt_stored_winner){0};
    sqlite3_stmt *row = gt_db_query(store, SELECT_WINNERS " WHERE shape_id = ?", "l", shape);
    while (gt_db_row(store, row))
        read_winner(store, row, winner);
    return gt_db_report(store, error);
}

bool gt_store_winner(gt_store *store, const gt_store_key *key, gt_stored_winner *winner,
                     gt_error *error)
{
    return winner_of_shape(store, gt_key_find_shape(store, key), winner, error);
}

/* The shape that the bucket rule picks from the served ones on either side of the request. */
static int64_t matching_shape(gt_store *store, const gt_key_position *place)
{
    static const char *const sides[] = {
        "SELECT shape_id, bucket FROM winner_rows WHERE family = ? AND bucket < ?"
        " AND NOT withheld ORDER BY bucket DESC LIMIT 1",
        "SELECT shape_id, bucket FROM winner_rows WHERE family = ? AND bucket >= ?"
        " AND NOT withheld ORDER BY bucket LIMIT 1"};
    int64_t shapes[2] = {0}, buckets[2] = {0};
    uint32_t count = 0;
    for (size_t i = 0; i < GT_COUNT(sides); i++) {
        sqlite3_stmt *row = gt_db_query(store, sides[i], "ll", place->family, place->bucket);
        if (gt_db_row(store, row)) {
            shapes[count] = sqlite3_column_int64(row, 0);
            buckets[count++] = sqlite3_column_int64(row, 1);
        }
        sqlite3_reset(row);
    }
    uint32_t match = gt_bucket_match(buckets, count, place->rule, place->bucket);
    return match < count ? shapes[match] : 0;
}

bool gt_store_get(gt_store *store, const gt_store_key *key, gt_stored_winner *winner,
                  gt_error *error)
{
    gt_key_position place;
    gt_key_place(store, key, &place);
    int64_t shape = place.has_bucket ? matching_shape(store, &place) : 0;
    return winner_of_shape(store, shape, winner, error);
}

static bool visit_winners(gt_store *store, sqlite3_stmt *row, gt_winner_visitor *visit,
                          void *context, gt_error *error)
{
    gt_stored_winner winner;
    while (gt_db_row(store, row))
        if (!read_winner(store, row, &winner) || !visit(context, &winner))
            break;
    sqlite3_reset(row);
    return gt_db_report(store, error);
}

bool gt_store_list(gt_store *store, const char *op, const char *target, gt_winner_visitor *visit,
                   void *context, gt_error *error)
{
    sqlite3_stmt *rows = gt_db_query(store,
                                     SELECT_WINNERS " WHERE ?1 IN ('', op) AND ?2 IN ('', target)"
                                                    " ORDER BY op, target, axes, bucket",
                                     "ss", op, target);
    return visit_winners(store, rows, visit, context, error);
}

bool gt_store_winner_targets(gt_store *store, const char *op,
                             void (*visit)(void *context, const char *target), void *context,
                             gt_error *error)
{
    sqlite3_stmt *row = gt_db_query(
        store,
        "SELECT target FROM (SELECT DISTINCT target FROM families WHERE op = ?1) t WHERE EXISTS"
        " (SELECT 1 FROM families f CROSS JOIN shapes s ON s.family = f.id CROSS JOIN winners w"
        "  ON w.shape = s.id WHERE f.op = ?1 AND f.target = t.target) ORDER BY target",
        "s", op);
    while (gt_db_row(store, row))
        visit(context, gt_db_text(row, 0));
    return gt_db_report(store, error);
}

bool gt_store_served_range(gt_store *store, const gt_store_key *key, gt_bucket_range *range,
                           gt_error *error)
{
    gt_key_position place;
    gt_key_place(store, key, &place);
    sqlite3_stmt *row = gt_db_query(
        store,
        "SELECT (SELECT bucket FROM winner_rows WHERE family = ?1 AND bucket IS NOT NULL"
        "  AND NOT withheld ORDER BY bucket LIMIT 1), (SELECT bucket FROM winner_rows"
        "  WHERE family = ?1 AND NOT withheld ORDER BY bucket DESC LIMIT 1)",
        "l", place.family);
    *range = (gt_bucket_range){0};
    while (gt_db_row(store, row))
        *range = (gt_bucket_range){sqlite3_column_type(row, 0) != SQLITE_NULL,
                                   sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1)};
    return gt_db_report(store, error);
}

bool gt_store_count_winners(gt_store *store, int64_t *count, gt_error *error)
{
    *count = gt_db_run(store, "SELECT count(*) FROM winners", "");
    return gt_db_report(store, error);
}

bool gt_store_neighbours(gt_store *store, const gt_store_key *key, int limit,
                         gt_winner_visitor *visit, void *context, gt_error *error)
{
    gt_key_position place;
    gt_key_place(store, key, &place);
    sqlite3_stmt *rows = gt_db_query(
        store,
        "WITH near (id, distance) AS MATERIALIZED (SELECT id, " AXES_DISTANCE
        " FROM families f WHERE op = ?1 AND target = ?2 AND EXISTS"
        " (SELECT 1 FROM shapes s JOIN winners w ON w.shape = s.id WHERE s.family = f.id)"
        " ORDER BY 2, id LIMIT ?6 + 1) " SELECT_WINNERS " JOIN near ON near.id = family"
        " WHERE bucket IS NOT NULL AND (family, bucket) != (?4, ?5) ORDER BY family != ?4,"
        " distance + (max(bucket, ?5) + 1.0) / (min(bucket, ?5) + 1.0), shape_id LIMIT ?6",
        "ssflli", key->op, key->target, &place.axes, place.family, place.bucket, limit);
    return visit_winners(store, rows, visit, context, error);
}
