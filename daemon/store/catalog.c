/* Ops, local devices, and what runners say about them. */
#include <stdlib.h>
#include <string.h>

#include "daemon/store/keys.h"
#include "schema/fields_json.h"
#include "schema/util/json.h"
#include "schema/util/text.h"

static const char *const match_names[] = {
    [GT_MATCH_EXACT] = "exact", [GT_MATCH_CEIL] = "ceil", [GT_MATCH_NEAREST] = "nearest"};

static const char *device_name(gt_device_kind kind)
{
    return kind == GT_DEVICE_CPU ? "cpu" : "gpu";
}

static void catalog_changed(gt_store *store)
{
    gt_db_next_generation(store);
    gt_db_run(store, "UPDATE counters SET catalog = generation", "");
}

static char *print_axes(const gt_op *op)
{
    cJSON *axes = cJSON_CreateArray();
    for (const gt_axis *axis = op->axes; axis < op->axes + op->axis_count; axis++) {
        cJSON *item = cJSON_CreateObject();
        cJSON_AddItemToArray(axes, item);
        cJSON_AddStringToObject(item, "name", axis->name);
        cJSON_AddItemToObject(item, "min", gt_json_from_int(axis->min));
        cJSON_AddItemToObject(item, "max", gt_json_from_int(axis->max));
        cJSON *values = cJSON_AddArrayToObject(item, "values");
        for (int i = 0; i < axis->value_count; i++)
            cJSON_AddItemToArray(values, gt_json_from_value(&axis->values[i]));
        if (axis->has_default)
            cJSON_AddItemToObject(item, "default", gt_json_from_value(&axis->default_value));
        if (axis->default_fits_all)
            cJSON_AddTrueToObject(item, "default_fits_all");
    }
    char *text = cJSON_PrintUnformatted(axes);
    cJSON_Delete(axes);
    return text;
}

bool gt_store_define_op(gt_store *store, const gt_op *op, gt_error *error)
{
    const gt_axis *bucket = op->bucket_axis >= 0 ? &op->axes[op->bucket_axis] : &(gt_axis){0};
    gt_op *before;
    if (!gt_store_load_op(store, op->name, &before, error))
        return false;
    char *axes = print_axes(op);
    gt_db_begin(store);
    bool changed = gt_db_run(
        store,
        "INSERT INTO ops (name, device, regime, bucket_axis, rule, clamp, axes)"
        " VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO UPDATE"
        " SET (device, regime, bucket_axis, rule, clamp, axes) = (?2, ?3, ?4, ?5, ?6, ?7)"
        " WHERE (device, regime, bucket_axis, rule, clamp, axes) != (?2, ?3, ?4, ?5, ?6, ?7)"
        " RETURNING 1",
        "sssssin", op->name, device_name(op->device), gt_key_regime_name(op->regime), bucket->name,
        match_names[bucket->match], bucket->clamp, axes);
    cJSON_free(axes);
    if (changed && before)
        gt_key_follow_axes(store, before, op);
    gt_store_op_free(before);
    if (changed)
        catalog_changed(store);
    if (gt_db_run(store,
                  "UPDATE identities SET regime = ?2 WHERE op = ?1 AND regime != ?2 RETURNING 1",
                  "ss", op->name, gt_key_regime_name(op->regime)))
        gt_key_mark_winners(store, op->name);
    return gt_db_commit(store, error);
}

static bool read_axis(const cJSON *item, gt_axis *axis)
{
    const cJSON *values = gt_json_get(item, "values");
    const cJSON *fallback = gt_json_get(item, "default");
    int count = cJSON_GetArraySize(values);
    if (count > 0 && !(axis->values = calloc(count, sizeof *axis->values)))
        return false;
    const cJSON *value = values ? values->child : NULL;
    for (; value && axis->value_count < count; value = value->next)
        if (!gt_json_to_value(value, &axis->values[axis->value_count++], NULL))
            return false;
    axis->has_default = fallback != NULL;
    axis->default_fits_all = cJSON_IsTrue(gt_json_get(item, "default_fits_all"));
    return gt_copy(axis->name, sizeof axis->name, gt_json_text(item, "name", "")) &&
           gt_json_int(gt_json_get(item, "min"), &axis->min) &&
           gt_json_int(gt_json_get(item, "max"), &axis->max) &&
           (!fallback || gt_json_to_value(fallback, &axis->default_value, NULL));
}

static bool read_op(sqlite3_stmt *row, gt_op *op)
{
    gt_copy(op->name, sizeof op->name, gt_db_text(row, 0));
    op->device = strcmp(gt_db_text(row, 1), "cpu") == 0 ? GT_DEVICE_CPU : GT_DEVICE_GPU;
    op->regime = gt_key_regime(gt_db_text(row, 2));
    op->bucket_axis = -1;
    gt_bucket_rule rule = gt_key_read_rule(row, 4);
    cJSON *axes = gt_json_parse(gt_db_text(row, 6), strlen(gt_db_text(row, 6)), NULL);
    bool ok = axes && cJSON_GetArraySize(axes) <= GT_MAX_FIELDS;
    for (const cJSON *item = ok ? axes->child : NULL; ok && item; item = item->next) {
        gt_axis *axis = &op->axes[op->axis_count++];
        ok = read_axis(item, axis);
        if (strcmp(axis->name, gt_db_text(row, 3)) == 0) {
            op->bucket_axis = op->axis_count - 1;
            axis->match = rule == GT_BUCKET_NEAREST ? GT_MATCH_NEAREST : GT_MATCH_CEIL;
            axis->clamp = rule == GT_BUCKET_CLAMP;
        }
    }
    cJSON_Delete(axes);
    return ok;
}

bool gt_store_load_op(gt_store *store, const char *name, gt_op **op, gt_error *error)
{
    *op = NULL;
    sqlite3_stmt *row = gt_db_query(
        store,
        "SELECT name, device, regime, bucket_axis, rule, clamp, axes FROM ops WHERE name = ?", "s",
        name);
    if (gt_db_row(store, row)) {
        *op = calloc(1, sizeof **op);
        if (!*op || !read_op(row, *op)) {
            gt_db_fail(store, "cannot read the stored axes of op '%s'", name);
            gt_store_op_free(*op);
            *op = NULL;
        }
        sqlite3_reset(row);
    }
    return gt_db_report(store, error);
}

void gt_store_op_free(gt_op *op)
{
    for (int i = 0; op && i < op->axis_count; i++)
        free(op->axes[i].values);
    free(op);
}

bool gt_store_set_devices(gt_store *store, const gt_store_device *devices, int count,
                          gt_error *error)
{
    gt_db_begin(store);
    gt_db_run(store, "DELETE FROM devices", "");
    for (int i = 0; i < count; i++)
        gt_db_run(store, "REPLACE INTO devices (id, kind, target) VALUES (?, ?, ?)", "sss",
                  devices[i].id, device_name(devices[i].kind), devices[i].target);
    catalog_changed(store);
    return gt_db_commit(store, error);
}

static void remember_target(gt_store *store, const char *op, const char *device, const char *target)
{
    bool known =
        gt_db_run(store, "SELECT 1 FROM local_targets WHERE op = ? AND device = ? AND target = ?",
                  "sss", op, device, target);
    if (known)
        return;
    gt_db_run(store,
              "INSERT OR IGNORE INTO devices (id, kind, target)"
              " SELECT ?, device, '' FROM ops WHERE name = ?",
              "ss", device, op);
    /* Devices that the driver calls alike are alike to the runner, though it has met only one. */
    gt_db_run(store,
              "REPLACE INTO hellos (op, device, target) SELECT ?1, d.id, ?3"
              " FROM devices d, devices met WHERE met.id = ?2 AND (d.id = met.id OR"
              " (d.kind = met.kind AND d.target = met.target AND d.target != '' AND NOT EXISTS"
              "  (SELECT 1 FROM hellos h WHERE h.op = ?1 AND h.device = d.id)))",
              "sss", op, device, target);
    catalog_changed(store);
}

bool gt_store_hello(gt_store *store, const char *op, const char *target, const gt_store_env *env,
                    int *flagged, gt_error *error)
{
    gt_db_begin(store);
    remember_target(store, op, env->device, target);
    gt_db_run(
        store,
        "REPLACE INTO identities (op, target, kernel, toolchain, regime) VALUES (?, ?, ?, ?, ?)",
        "sssss", op, target, env->kernel, env->toolchain, gt_key_regime_name(env->regime));
    gt_key_mark_winners(store, op);
    if (flagged)
        *flagged = (int)gt_db_run(store,
                                  "SELECT count(*) FROM winner_rows"
                                  " WHERE op = ? AND target = ? AND (stale OR withheld)",
                                  "ss", op, target);
    return gt_db_commit(store, error);
}

/* Counts the rows, and keeps the target if there is exactly one. */
static int only_target(gt_store *store, sqlite3_stmt *rows, char target[GT_LABEL_SIZE])
{
    int count = 0;
    target[0] = '\0';
    while (gt_db_row(store, rows))
        gt_copy(target, GT_LABEL_SIZE, count++ ? "" : gt_db_text(rows, 0));
    return count;
}

bool gt_store_resolve_target(gt_store *store, const char *op, const char *asked,
                             char target[GT_LABEL_SIZE], int *kinds, gt_error *error)
{
    bool named = asked && *asked;
    sqlite3_stmt *rows = gt_db_query(store,
                                     "SELECT DISTINCT target FROM local_targets"
                                     " WHERE op = ?1 AND (?2 = '' OR device = ?2 COLLATE NOCASE)",
                                     "ss", op, asked);
    int count = only_target(store, rows, target);
    if (named && count == 0 && !gt_copy(target, GT_LABEL_SIZE, asked))
        gt_utf8_repair(target);
    if (kinds)
        *kinds = named ? 1 : count;
    return gt_db_report(store, error);
}

bool gt_store_only_target(gt_store *store, const char *op, char target[GT_LABEL_SIZE], int *kinds,
                          gt_error *error)
{
    sqlite3_stmt *rows = gt_db_query(
        store,
        "SELECT DISTINCT target FROM families f WHERE op = ? AND EXISTS"
        " (SELECT 1 FROM shapes s JOIN winners w ON w.shape = s.id WHERE s.family = f.id)",
        "s", op);
    int count = only_target(store, rows, target);
    if (kinds)
        *kinds = count;
    return gt_db_report(store, error);
}
