/* Keeps an op's stored shapes findable when its manifest changes their axes. */
#include "daemon/store/keys.h"

#include <string.h>

#include "schema/ops/axis.h"

static const char *bucket_name(const gt_op *op)
{
    return op->bucket_axis >= 0 ? op->axes[op->bucket_axis].name : "";
}

/* By id, an order that moving a shape does not disturb. */
static sqlite3_stmt *select_shapes(gt_store *store, const char *op)
{
    return gt_db_query(store,
                       "SELECT s.id, f.target, s.shape FROM shapes s CROSS JOIN"
                       " families f ON f.id = s.family WHERE f.op = ? ORDER BY s.id",
                       "s", op);
}

static void move_shape(gt_store *store, int64_t id, const gt_store_key *key)
{
    gt_key_position place;
    gt_key_make_place(store, key, &place);
    gt_db_run(store,
              "UPDATE shapes SET family = ?, bucket = iif(?, ?, NULL), shape = ? WHERE id = ?",
              "lilfl", place.family, place.has_bucket, place.bucket, key->shape, id);
}

static void regroup(gt_store *store, const char *op)
{
    /* Emptied first, so that a shape never collides with one that has yet to move. */
    gt_db_run(store,
              "UPDATE shapes SET bucket = NULL"
              " WHERE family IN (SELECT id FROM families WHERE op = ?)",
              "s", op);
    sqlite3_stmt *row = select_shapes(store, op);
    gt_shape shape;
    while (gt_db_row(store, row) && gt_db_fields(store, row, 2, &shape))
        move_shape(store, sqlite3_column_int64(row, 0),
                   &(gt_store_key){op, gt_db_text(row, 1), &shape});
    sqlite3_reset(row);
}

/* The axes of `op` that `other` lacks, with their defaults. */
static gt_shape own_defaults(const gt_op *op, const gt_op *other)
{
    gt_shape defaults = {0};
    for (const gt_axis *axis = op->axes; axis < op->axes + op->axis_count; axis++)
        if (axis->has_default && gt_axis_find(other, axis->name) < 0)
            gt_fields_set(&defaults, axis->name, axis->default_value, NULL);
    return defaults;
}

/* A partial import's shape is not whole: an axis that it lacks matches any value. */
static bool is_whole(const gt_op *op, const gt_shape *shape)
{
    for (int i = 0; i < op->axis_count; i++)
        if (!gt_fields_get(shape, op->axes[i].name))
            return false;
    return true;
}

static void respell(gt_shape *shape, const gt_shape *gained, const gt_shape *lost)
{
    if (gt_fields_within(lost, shape))
        for (int i = 0; i < lost->count; i++)
            gt_fields_remove(shape, lost->items[i].name);
    for (const gt_field *field = gained->items; field < gained->items + gained->count; field++)
        if (!gt_fields_get(shape, field->name))
            gt_fields_set(shape, field->name, field->value, NULL);
}

void gt_key_follow_axes(gt_store *store, const gt_op *before, const gt_op *after)
{
    if (strcmp(bucket_name(before), bucket_name(after)) != 0)
        regroup(store, after->name);
    gt_shape gained = own_defaults(after, before);
    gt_shape lost = own_defaults(before, after);
    if (gained.count == 0 && lost.count == 0)
        return;
    sqlite3_stmt *row = select_shapes(store, after->name);
    gt_shape shape;
    while (gt_db_row(store, row) && gt_db_fields(store, row, 2, &shape)) {
        gt_store_key key = {after->name, gt_db_text(row, 1), &shape};
        if (!is_whole(before, &shape))
            continue;
        respell(&shape, &gained, &lost);
        if (!gt_key_find_shape(store, &key))
            move_shape(store, sqlite3_column_int64(row, 0), &key);
    }
    sqlite3_reset(row);
    gt_db_run(store,
              "DELETE FROM families WHERE op = ? AND NOT EXISTS"
              " (SELECT 1 FROM shapes WHERE family = families.id)",
              "s", after->name);
}
