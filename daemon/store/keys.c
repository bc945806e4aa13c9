#include "daemon/store/keys.h"

#include <string.h>

const char *gt_key_regime_name(gt_regime regime)
{
    return regime == GT_REGIME_SUSTAINED ? "sustained" : "rested";
}

gt_regime gt_key_regime(const char *name)
{
    return strcmp(name, "sustained") == 0 ? GT_REGIME_SUSTAINED : GT_REGIME_RESTED;
}

gt_bucket_rule gt_key_read_rule(sqlite3_stmt *row, int column)
{
    const char *rule = gt_db_text(row, column);
    if (strcmp(rule, "ceil") == 0)
        return sqlite3_column_int(row, column + 1) ? GT_BUCKET_CLAMP : GT_BUCKET_CEIL;
    return strcmp(rule, "nearest") == 0 ? GT_BUCKET_NEAREST : GT_BUCKET_NONE;
}

gt_store_env gt_key_read_environment(sqlite3_stmt *row, int column)
{
    return (gt_store_env){.device = gt_db_text(row, column),
                          .kernel = gt_db_text(row, column + 1),
                          .toolchain = gt_db_text(row, column + 2),
                          .regime = gt_key_regime(gt_db_text(row, column + 3))};
}

void gt_key_place(gt_store *store, const gt_store_key *key, gt_key_position *place)
{
    *place = (gt_key_position){.axes = *key->shape, .has_bucket = true};
    sqlite3_stmt *op = gt_db_query(
        store, "SELECT bucket_axis, rule, clamp FROM ops WHERE name = ? AND bucket_axis != ''", "s",
        key->op);
    while (gt_db_row(store, op)) {
        const gt_value *value = gt_fields_get(key->shape, gt_db_text(op, 0));
        place->rule = gt_key_read_rule(op, 1);
        place->has_bucket = value && value->kind == GT_INT;
        if (place->has_bucket) {
            place->bucket = value->number;
            gt_fields_remove(&place->axes, gt_db_text(op, 0));
        }
    }
    place->family =
        gt_db_run(store, "SELECT id FROM families WHERE op = ? AND target = ? AND axes = ?", "ssf",
                  key->op, key->target, &place->axes);
}

static int64_t shape_at(gt_store *store, const gt_key_position *place)
{
    return gt_db_run(store, "SELECT id FROM shapes WHERE family = ? AND bucket IS iif(?, ?, NULL)",
                     "lil", place->family, place->has_bucket, place->bucket);
}

int64_t gt_key_find_shape(gt_store *store, const gt_store_key *key)
{
    gt_key_position place;
    gt_key_place(store, key, &place);
    return shape_at(store, &place);
}

void gt_key_make_place(gt_store *store, const gt_store_key *key, gt_key_position *place)
{
    gt_key_place(store, key, place);
    if (place->family)
        return;
    if (!gt_db_run(store, "SELECT 1 FROM ops WHERE name = ?", "s", key->op))
        gt_db_fail(store, "op '%s' has never been loaded", key->op);
    if (!key->target || !*key->target || strlen(key->target) >= GT_LABEL_SIZE)
        gt_db_fail(store, "a target's name must have 1 to %d bytes", GT_LABEL_SIZE - 1);
    place->family =
        gt_db_run(store, "INSERT INTO families (op, target, axes) VALUES (?, ?, ?) RETURNING id",
                  "ssf", key->op, key->target, &place->axes);
}

int64_t gt_key_shape(gt_store *store, const gt_store_key *key)
{
    gt_key_position place;
    gt_key_make_place(store, key, &place);
    int64_t id = shape_at(store, &place);
    if (id)
        return id;
    return gt_db_run(store,
                     "INSERT INTO shapes (family, bucket, shape) VALUES (?, iif(?, ?, NULL), ?)"
                     " RETURNING id",
                     "lilf", place.family, place.has_bucket, place.bucket, key->shape);
}

int64_t gt_key_config(gt_store *store, const gt_config *config)
{
    if (!config)
        return 0;
    int64_t id = gt_db_run(store, "SELECT id FROM configs WHERE config = ?", "f", config);
    if (id)
        return id;
    return gt_db_run(store, "INSERT INTO configs (config) VALUES (?) RETURNING id", "f", config);
}

int64_t gt_key_environment(gt_store *store, const gt_store_env *env)
{
    const char *regime = gt_key_regime_name(env->regime);
    int64_t id = gt_db_run(store,
                           "SELECT id FROM environments"
                           " WHERE device = ? AND kernel = ? AND toolchain = ? AND regime = ?",
                           "ssss", env->device, env->kernel, env->toolchain, regime);
    if (id)
        return id;
    return gt_db_run(store,
                     "INSERT INTO environments (device, kernel, toolchain, regime)"
                     " VALUES (?, ?, ?, ?) RETURNING id",
                     "ssss", env->device, env->kernel, env->toolchain, regime);
}
