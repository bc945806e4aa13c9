/* Sorts the served winners into the families' files. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/tunectl/tables/family_table.h"
#include "client/tunectl/tables/moe_shipped.h"
#include "schema/fields.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

/* A row this many times larger or smaller than a batch is no choice for it. */
enum { FAR = 2 };

static int64_t key_of(const cJSON *item)
{
    int64_t key = 0;
    return gt_parse_int(item->string, &key) ? key : 0;
}

/* The member of that number, which is added in its order if it is missing. */
static cJSON *numbered(cJSON *object, int64_t key)
{
    cJSON *item = object->child;
    while (item && key_of(item) < key)
        item = item->next;
    if (item && key_of(item) == key)
        return item;
    char *text = gt_format("%" PRId64, key);
    cJSON *added = gt_must(cJSON_AddObjectToObject(object, text));
    free(text);
    /* The larger ones move behind it: some builds of cJSON fail to insert in the middle. */
    for (cJSON *next = NULL; item && item != added; item = next) {
        next = item->next;
        cJSON_AddItemToArray(object, cJSON_DetachItemViaPointer(object, item));
    }
    return added;
}

static cJSON *place_of(const gt_family *family, cJSON *table, const cJSON *row)
{
    for (const gt_family_level *level = family->levels; level->axis; level++)
        table = numbered(table,
                         gt_json_whole(gt_json_get(row, "shape"), level->axis, 0) + level->offset);
    return table;
}

/* Two rows at one place differ in what the file cannot tell. */
static void refuse_rivals(gt_output *output, const cJSON *a, const cJSON *b)
{
    const char *targets[] = {gt_json_text(a, "target", ""), gt_json_text(b, "target", "")};
    if (strcmp(targets[0], targets[1]) != 0)
        gt_output_refuse(
            output, "two kinds of GPU share this name; choose with --target '%s' or --target '%s'",
            targets[0], targets[1]);
    else
        gt_output_refuse(
            output,
            "the table does not tell bf16 from fp16; choose by adding dtype=bf16 or dtype=fp16");
}

static void fill(const gt_family *family, const cJSON *rows, gt_output *output)
{
    output->content = gt_must(cJSON_CreateObject());
    output->side = gt_must(cJSON_CreateObject());
    int stale = 0;
    for (const cJSON *row = rows->child; row; row = row->next) {
        cJSON *config = place_of(family, output->content, row);
        cJSON *side = place_of(family, output->side, row);
        if (side->child) {
            refuse_rivals(output, side, row);
            return;
        }
        gt_copy_flat_members(gt_json_get(row, "config"), config);
        gt_json_set(side, "target", gt_json_copy(gt_json_get(row, "target")));
        gt_json_set(side, "provenance", gt_json_copy(gt_json_get(row, "provenance")));
        stale += gt_flag(gt_json_get(row, "provenance"), "stale");
        output->rows++;
    }
    if (stale)
        gt_remark(
            &output->warnings,
            "%d of its rows are stale, having been timed with another toolchain; tune them again",
            stale);
}

static bool has_row_near(const cJSON *rows, int64_t size, bool inclusive)
{
    for (const cJSON *row = rows->child; row; row = row->next) {
        double ratio = (double)key_of(row) / (double)size;
        ratio = ratio > 1 ? ratio : 1 / ratio;
        if (ratio < FAR || (inclusive && ratio == FAR))
            return true;
    }
    return false;
}

/* The export hides the engine's own file of that name. */
static void keep_shipped(const gt_family *family, const char *moe_folder, gt_output *output)
{
    char *folder = gt_format("%s/%s", moe_folder, family->shipped);
    cJSON *shipped = gt_shipped_rows(folder, output->path, 0);
    cJSON *own = gt_json_copy(output->content);
    int kept = 0;
    for (const cJSON *row = shipped ? shipped->child : NULL; row; row = row->next) {
        if (key_of(row) > 0 && !has_row_near(own, key_of(row), false)) {
            gt_copy_flat_members(row, numbered(output->content, key_of(row)));
            kept++;
        }
    }
    if (kept)
        gt_remark(&output->notes, "kept %d of the engine's own rows, for sizes that have no winner",
                  kept);
    output->rows += kept;
    cJSON_Delete(own);
    cJSON_Delete(shipped);
    free(folder);
}

/* A size of the sweep that has no row near it, or 0. */
static int64_t find_gap(const gt_family *family, const cJSON *object, const gt_family_level *level)
{
    if (strcmp(level->axis, family->bucket) == 0) {
        for (int64_t size = family->least; size <= family->most; size *= 4)
            if (!has_row_near(object, size, true))
                return size;
        return 0;
    }
    int64_t gap = 0;
    for (const cJSON *inner = object->child; inner && !gap; inner = inner->next)
        gap = find_gap(family, inner, level + 1);
    return gap;
}

static void plan_table(const gt_family *family, const cJSON *rows, const gt_export_options *options,
                       gt_output *output)
{
    fill(family, rows, output);
    if (!output->content)
        return;
    bool imported = false, tuned = false;
    for (const cJSON *row = rows->child; row; row = row->next) {
        imported |= *gt_json_text(row, "source", "") != '\0';
        tuned |= *gt_json_text(row, "source", "") == '\0';
    }
    int64_t gap = find_gap(family, output->content, family->levels);
    if (family->shipped && options->shipped && (tuned || gap)) {
        keep_shipped(family, options->shipped, output);
        gap = find_gap(family, output->content, family->levels);
    }
    static const char partial[] =
        "the table is partial, and the engine would use a far-away row for";
    if (gap && (imported || options->allow_partial))
        gt_remark(&output->warnings, "%s %s=%" PRId64 "; tune the whole sweep", partial,
                  family->bucket, gap);
    else if (gap)
        gt_output_refuse(output, "%s %s=%" PRId64 "; tune the whole sweep, or add --allow-partial",
                         partial, family->bucket, gap);
    if (output->content && family->complete)
        family->complete(output->content);
}

void gt_family_plan(const cJSON *rows, const gt_export_options *options, gt_outputs *outputs)
{
    cJSON *files = gt_must(cJSON_CreateObject());
    cJSON *nameless = gt_must(cJSON_CreateObject());
    for (const cJSON *row = rows->child; row; row = row->next) {
        const gt_family *family = gt_family_of_op(gt_json_text(row, "op", ""));
        if (!family || !gt_flag(row, "served") || gt_flag(row, "partial"))
            continue;
        const char *target = gt_json_text(row, "target", "");
        char *name = gt_family_file_name(family, gt_json_get(row, "shape"), target);
        cJSON_AddItemToArray(gt_json_group(name ? files : nameless, name ? name : target),
                             gt_must(cJSON_CreateObjectReference(row->child)));
        free(name);
    }
    for (const cJSON *file = files->child; file; file = file->next)
        plan_table(gt_family_of_op(gt_json_text(file->child, "op", "")), file, options,
                   gt_outputs_add(outputs, gt_format("%s", file->string)));
    for (const cJSON *target = nameless->child; target; target = target->next)
        gt_output_refuse(gt_outputs_add(outputs, gt_format("%s", target->string)),
                         "a table's name cannot hold this target");
    cJSON_Delete(nameless);
    cJSON_Delete(files);
}
