#include "daemon/store/snapshot_records.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/store/keys.h"
#include "schema/packed.h"

_Static_assert((int)GT_LABEL_SIZE <= (int)GT_SNAPSHOT_TARGET_SIZE, "every target must fit a key");

enum { OFFSET, CONFIG_SIZE, NEWEST_VERSION = 1 }; /* the halves of a gt_row_map pair */

static uint32_t *pair_of(gt_store *store, gt_row_map *map, int64_t id)
{
    if (id >= 0 && id < INT32_MAX && (size_t)id >= map->count) {
        size_t count = (size_t)id * 2 + 16;
        uint32_t(*pairs)[2] = realloc(map->pairs, count * sizeof *pairs);
        if (pairs) {
            memset(pairs + map->count, 0, (count - map->count) * sizeof *pairs);
            *map = (gt_row_map){pairs, count};
        }
    }
    if (id >= 0 && (size_t)id < map->count)
        return map->pairs[id];
    gt_db_fail(store, "out of memory for the snapshot");
    return NULL;
}

void gt_record_index_free(gt_record_index *index)
{
    free(index->families.pairs);
    free(index->configs.pairs);
    *index = (gt_record_index){0};
}

size_t gt_records_estimate(gt_store *store)
{
    return (size_t)gt_db_run(store,
                             "SELECT (SELECT count(*) * 24 FROM winners)"
                             " + (SELECT total(length(axes) + length(target) + 96) FROM families)"
                             " + (SELECT total(length(config) * 3 / 2 + 24) FROM configs"
                             "    WHERE id IN (SELECT config FROM winners))",
                             "");
}

static void put_string(FILE *out, const char *text)
{
    fwrite(text, 1, strlen(text) + 1, out);
}

static void put_axis(FILE *out, const gt_axis *axis)
{
    char text[GT_TEXT_SIZE];
    put_string(out, axis->name);
    const char *role = axis->default_fits_all ? "fits_all" : "exact";
    put_string(out, axis->match == GT_MATCH_EXACT ? role : "bucket");
    put_string(out, axis->has_default ? gt_value_format(&axis->default_value, text) : "");
    for (int i = 0; i < axis->value_count; i++)
        if (*gt_value_format(&axis->values[i], text))
            put_string(out, text);
    put_string(out, "");
}

static void add_op(gt_store *store, gt_image *image, const char *name)
{
    gt_op *op;
    gt_error error;
    if (!gt_store_load_op(store, name, &op, &error)) {
        gt_db_fail(store, "%s", error.message);
        return;
    }
    char *data = NULL, key[GT_SNAPSHOT_KEY_SIZE];
    size_t size = 0;
    FILE *out = open_memstream(&data, &size);
    for (int i = 0; out && op && i < op->axis_count; i++)
        put_axis(out, &op->axes[i]);
    if (out && fclose(out) == 0)
        gt_image_add_named(image, gt_snapshot_op_key(name, key), data, size);
    else
        gt_db_fail(store, "out of memory for the snapshot");
    free(data);
    gt_store_op_free(op);
}

void gt_records_add_catalog(gt_store *store, gt_image *image)
{
    sqlite3_stmt *row = gt_db_query(store, "SELECT name FROM ops", "");
    while (gt_db_row(store, row))
        add_op(store, image, gt_db_text(row, 0));
    row = gt_db_query(store,
                      "SELECT op, device, target FROM local_targets WHERE device != '' UNION ALL"
                      " SELECT op, '', min(target) FROM local_targets GROUP BY op"
                      " HAVING count(DISTINCT target) = 1",
                      "");
    while (gt_db_row(store, row)) {
        char key[GT_SNAPSHOT_KEY_SIZE];
        const char *target = gt_db_text(row, 2);
        gt_snapshot_target_key(gt_db_text(row, 0), gt_db_text(row, 1), key);
        gt_image_add_named(image, key, target, strlen(target) + 1);
    }
}

/* From the columns `config_id`, `config` and `checked_kernel`. Equal configs share a record. */
static gt_snapshot_entry add_entry(gt_store *store, gt_image *image, gt_record_index *index,
                                   sqlite3_stmt *row)
{
    uint32_t *known = pair_of(store, &index->configs, sqlite3_column_int64(row, 0));
    if (!known)
        return (gt_snapshot_entry){0};
    gt_config config;
    if (!known[OFFSET] && gt_db_fields(store, row, 1, &config)) {
        unsigned char packed[GT_PACKED_SIZE];
        known[CONFIG_SIZE] = (uint32_t)gt_pack(&config, packed);
        known[OFFSET] = gt_image_add(image, packed, known[CONFIG_SIZE]);
    }
    const char *kernel = gt_db_text(row, 2);
    return (gt_snapshot_entry){.kernel = *kernel ? gt_snapshot_kernel(kernel, strlen(kernel)) : 0,
                               .config = known[OFFSET],
                               .size = known[CONFIG_SIZE]};
}

/* Fills in the version's count. Returns its offset. */
static uint32_t add_version(gt_store *store, gt_image *image, gt_record_index *index,
                            int64_t family, gt_snapshot_version *version)
{
    size_t most = gt_db_run(store, "SELECT count(*) FROM shapes WHERE family = ?", "l", family);
    int64_t *buckets = calloc(most + 1, sizeof *buckets);
    gt_snapshot_entry *entries = calloc(most + 1, sizeof *entries);
    if (!buckets || !entries)
        gt_db_fail(store, "out of memory for the snapshot");
    sqlite3_stmt *row =
        gt_db_query(store,
                    "SELECT config_id, config, checked_kernel, bucket FROM winner_rows"
                    " WHERE family = ? AND bucket IS NOT NULL AND NOT withheld ORDER BY bucket",
                    "l", family);
    for (; buckets && entries && version->count < most && gt_db_row(store, row); version->count++) {
        entries[version->count] = add_entry(store, image, index, row);
        buckets[version->count] = sqlite3_column_int64(row, 3);
    }
    sqlite3_reset(row);
    uint32_t offset = store->failed ? 0 : gt_image_add_version(image, version, buckets, entries);
    index->rows += version->count;
    free(buckets);
    free(entries);
    return offset;
}

void gt_records_add_tables(gt_store *store, gt_image *image, gt_record_index *index, int64_t since,
                           int64_t generation)
{
    sqlite3_stmt *row = gt_db_query(
        store,
        "SELECT f.id, f.op, f.target, f.axes, o.rule, o.clamp"
        " FROM families f CROSS JOIN ops o ON o.name = f.op WHERE f.id IN (SELECT s.family"
        " FROM winners w CROSS JOIN shapes s ON s.id = w.shape WHERE w.generation > ?1"
        " UNION SELECT s.family FROM winner_changes c CROSS JOIN shapes s ON s.id = c.shape"
        " WHERE c.new_config IS NULL AND c.generation > ?1)",
        "l", since);
    while (!image->full && gt_db_row(store, row)) {
        int64_t family = sqlite3_column_int64(row, 0);
        uint32_t *table = pair_of(store, &index->families, family);
        gt_shape axes;
        if (!table || !gt_db_fields(store, row, 3, &axes))
            break;
        if (!table[OFFSET]) {
            char key[GT_SNAPSHOT_KEY_SIZE];
            gt_snapshot_table_key(gt_db_text(row, 1), gt_db_text(row, 2), &axes, key);
            table[OFFSET] = gt_image_add_named(image, key, NULL, 0);
        }
        gt_snapshot_version version = {.generation = (uint64_t)generation,
                                       .table = table[OFFSET],
                                       .previous = table[NEWEST_VERSION],
                                       .rule = gt_key_read_rule(row, 4)};
        table[NEWEST_VERSION] = add_version(store, image, index, family, &version);
    }
    sqlite3_reset(row);
}
