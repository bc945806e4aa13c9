/* Sorts rows into the engines' files. Winners lie over the imported table of the same name, which
 * fills the token counts that they lack. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/tunectl/io/text_map.h"
#include "client/tunectl/io/values.h"
#include "client/tunectl/tables/moe_down.h"
#include "client/tunectl/tables/moe_harm.h"
#include "client/tunectl/tables/moe_name.h"
#include "client/tunectl/tables/moe_shipped.h"
#include "client/tunectl/tables/moe_table.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

/* The folder that every SGLang release falls back on. */
enum { OLDEST_TRITON = 3001000 };
/* A row this many times larger or smaller than a batch is no choice for it. */
enum { FAR = 2 };

typedef enum { WINNER, MODEL_TABLE, OPEN_TABLE } layer; /* the uppermost first */

typedef struct {
    char *name;
    int64_t triton; /* 0 if unknown, and for vLLM */
    layer layer;
    int64_t tokens;
    int64_t order;
    const cJSON *row;
} moe_entry;

typedef struct {
    moe_entry *items;
    size_t count, capacity;
} entries;

typedef struct {
    const gt_engine *engine;
    bool sglang;
    const gt_export_options *options;
    gt_outputs *outputs;
} moe_planner;

static void add_entry(entries *list, moe_entry item)
{
    list->items = gt_make_room(list->items, sizeof item, list->count, &list->capacity);
    list->items[list->count++] = item;
}

static void refuse_target(const moe_planner *plan, const cJSON *row)
{
    const char *target = gt_json_text(row, "target", "");
    for (size_t i = 0; i < plan->outputs->count; i++)
        if (strcmp(plan->outputs->items[i].path, target) == 0)
            return;
    gt_outputs_add(plan->outputs, gt_format("%s", target))->remark =
        gt_format("a table's name cannot hold this target");
}

static void collect(const moe_planner *plan, const cJSON *row, entries *list)
{
    moe_entry item = {.row = row, .tokens = gt_json_whole(gt_json_get(row, "shape"), "tokens", 0)};
    gt_moe_name name;
    if (gt_moe_source_parse(gt_json_text(row, "source", ""), plan->sglang, &name, &item.triton)) {
        item.layer = gt_json_get(gt_json_get(row, "shape"), "hidden") ? MODEL_TABLE : OPEN_TABLE;
    } else if (!gt_flag(row, "served") || gt_flag(row, "partial")) {
        return;
    } else if (!gt_moe_name_of(gt_json_get(row, "shape"), gt_json_text(row, "target", ""),
                               plan->sglang, &name)) {
        refuse_target(plan, row);
        return;
    } else if (plan->sglang) {
        item.triton =
            gt_toolchain_triton(gt_json_text(gt_json_get(row, "provenance"), "toolchain", ""));
    }
    item.name = gt_moe_name_print(&name, plan->sglang);
    add_entry(list, item);
}

static int compare(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int by_name(const void *left, const void *right)
{
    const moe_entry *a = left, *b = right;
    int order = strcmp(a->name, b->name);
    return order ? order : compare(b->triton, a->triton);
}

/* Among winners, a fresh one comes first, and then one of the op that tunes both products. */
static int standing(const moe_entry *item)
{
    return 4 * (int)item->layer + 2 * gt_flag(gt_json_get(item->row, "provenance"), "stale") +
           !gt_json_get(gt_json_get(item->row, "config"), "down_BLOCK_SIZE_N");
}

static int by_place(const void *left, const void *right)
{
    const moe_entry *a = left, *b = right;
    return a->order != b->order     ? compare(a->order, b->order)
           : a->tokens != b->tokens ? compare(a->tokens, b->tokens)
                                    : compare(standing(a), standing(b));
}

/* What tells two rows of one file apart, as advice that the caller frees; or NULL. */
static char *rivalry(const cJSON *a, const cJSON *b)
{
    const char *axis = gt_moe_difference(a, b);
    if (!axis)
        return NULL;
    if (strcmp(axis, "target") == 0)
        return gt_format("two kinds of GPU share this name; choose with --target '%s' or "
                         "--target '%s'",
                         gt_json_text(a, "target", ""), gt_json_text(b, "target", ""));
    char *first = gt_value_words(gt_json_get(gt_json_get(a, "shape"), axis));
    char *second = gt_value_words(gt_json_get(gt_json_get(b, "shape"), axis));
    char *advice = gt_format("two models share this name, which does not hold %s; choose one by "
                             "adding %s=%s or %s=%s, and give each a folder of its own",
                             axis, axis, first, axis, second);
    free(first);
    free(second);
    return advice;
}

static char *find_rivals(const entries *table)
{
    const cJSON *first = NULL;
    char *advice = NULL;
    for (size_t i = 0; i < table->count && !advice; i++) {
        if (table->items[i].layer == OPEN_TABLE)
            continue;
        first = first ? first : table->items[i].row;
        advice = rivalry(first, table->items[i].row);
    }
    return advice;
}

static cJSON *engine_row(const moe_entry *item)
{
    const cJSON *original = gt_json_get(gt_json_get(item->row, "provenance"), "row");
    if (item->layer != WINNER && cJSON_IsObject(original))
        return gt_json_copy(original);
    const cJSON *config = gt_json_get(item->row, "config");
    cJSON *row = gt_must(cJSON_CreateObject());
    for (const char *const *key = gt_moe_keys; *key; key++)
        gt_json_set(row, *key, gt_json_copy(gt_json_get(config, *key)));
    gt_copy_flat_members(config, row);
    return row;
}

static cJSON *side_row(const moe_entry *item)
{
    cJSON *row = gt_json_copy(gt_json_get(item->row, "provenance"));
    cJSON_DeleteItemFromObject(row, "row");
    cJSON_DeleteItemFromObject(row, "position");
    if (item->layer != WINNER)
        gt_json_set(row, "origin", gt_must(cJSON_CreateString("imported")));
    gt_json_set(row, "target", gt_json_copy(gt_json_get(item->row, "target")));
    gt_json_set(row, "shape", gt_json_copy(gt_json_get(item->row, "shape")));
    return row;
}

static void fill(const moe_planner *plan, entries *table, gt_output *output)
{
    bool untouched = true;
    for (size_t i = 0; i < table->count; i++)
        untouched &= (table->items[i].layer == WINNER) == (table->items[0].layer == WINNER);
    /* The engines break ties by the order of the file, so an imported one keeps its own. */
    for (size_t i = 0; i < table->count && untouched; i++)
        table->items[i].order =
            gt_json_whole(gt_json_get(table->items[i].row, "provenance"), "position", 0);
    qsort(table->items, table->count, sizeof(moe_entry), by_place);
    output->content = gt_must(cJSON_CreateObject());
    output->side = gt_must(cJSON_CreateObject());
    const cJSON *provenance = gt_json_get(table->items[0].row, "provenance");
    if (untouched && !plan->sglang)
        gt_json_set(output->content, "triton_version",
                    gt_json_copy(gt_json_get(provenance, "triton_version")));
    gt_text_map written = {0};
    for (moe_entry *item = table->items; item < table->items + table->count; item++) {
        char key[GT_TEXT_SIZE];
        gt_value tokens = gt_value_int(item->tokens);
        void **seen = gt_text_map_slot(&written, gt_format("%s", gt_value_format(&tokens, key)));
        if (*seen)
            continue;
        *seen = item;
        cJSON *row = engine_row(item), *side = side_row(item);
        if (item->layer == WINNER)
            gt_json_set(side, "down", gt_moe_split_down(row));
        cJSON_AddItemToObject(output->content, key, row);
        cJSON_AddItemToObject(output->side, key, side);
        output->rows++;
    }
    gt_text_map_free(&written);
}

static char *path_of(const moe_planner *plan, const char *name, int64_t triton)
{
    char *version = gt_triton_version_print(triton, '_');
    char *path =
        plan->sglang ? gt_format("configs/triton_%s/%s", version, name) : gt_format("%s", name);
    free(version);
    return path;
}

static bool has_layer(const entries *table, bool winners)
{
    for (size_t i = 0; i < table->count; i++)
        if ((table->items[i].layer == WINNER) == winners)
            return true;
    return false;
}

/* The engine takes the nearest row, however far. Its own table, if it has one, fills the gaps. */
static void check_coverage(const moe_planner *plan, const entries *table, int64_t triton,
                           gt_output *output)
{
    const gt_export_options *options = plan->options;
    const cJSON *sweep =
        gt_json_get(gt_json_get(gt_json_get(options->op, "shape"), "tokens"), "sweep");
    bool imported = has_layer(table, false);
    char *gaps = gt_moe_far_counts(output, sweep, imported ? FAR : 1);
    cJSON *shipped = NULL;
    if (options->shipped && (has_layer(table, true) || *gaps))
        shipped = gt_shipped_rows(options->shipped, gt_base_name(output->path), triton);
    if (shipped) {
        gt_moe_keep_shipped(output, shipped, *gaps);
        free(gaps);
        gaps = gt_moe_far_counts(output, sweep, FAR);
    }
    static const char partial[] =
        "the table is partial, and the engine would use far-away rows for";
    if (*gaps && (imported || shipped || options->allow_partial))
        gt_remark(&output->warnings, "%s tokens=%s; tune those", partial, gaps);
    else if (*gaps)
        gt_output_refuse(output, "%s tokens=%s; tune those, or add --allow-partial", partial, gaps);
    cJSON_Delete(shipped);
    free(gaps);
}

static void check_readers(const moe_planner *plan, const moe_entry *item, gt_output *output)
{
    const cJSON *shape = gt_json_get(item->row, "shape");
    gt_moe_name name;
    gt_moe_name_parse(item->name, &name, NULL);
    if (gt_moe_name_unread(&name))
        gt_remark(&output->warnings, "%s", gt_moe_name_unread(&name));
    gt_layer kind = {.global_experts = gt_json_whole(shape, "global_experts", 0),
                     .block_n = name.block_n,
                     .ungated = cJSON_IsFalse(gt_json_get(shape, "gated"))};
    if (strcmp(name.dtype, "fp8_w8a8") == 0)
        kind.quant = name.block_n ? GT_QUANT_BLOCK : GT_QUANT_TENSOR;
    if (gt_flag(shape, "per_channel_quant"))
        kind.quant = GT_QUANT_CHANNEL;
    if (kind.quant || !*name.dtype)
        output->other_backend = gt_engine_other_backend(plan->engine, &kind, name.device);
}

static void plan_table(const moe_planner *plan, entries *table, int64_t triton)
{
    int64_t folder = triton || !plan->sglang ? triton : OLDEST_TRITON;
    gt_output *output = gt_outputs_add(plan->outputs, path_of(plan, table->items[0].name, folder));
    output->remark = find_rivals(table);
    if (output->remark)
        return;
    fill(plan, table, output);
    check_readers(plan, &table->items[0], output);
    if (folder != triton)
        gt_remark(&output->warnings,
                  "its Triton version is unknown, so it is in the oldest folder, "
                  "which SGLang reads last");
    check_coverage(plan, table, folder, output);
    if (output->content)
        gt_moe_check_age(output, plan->engine, folder, plan->options->force);
}

/* One file: the imported rows of version `base`, under the winners if `with_winners`. */
static void plan_version(const moe_planner *plan, const entries *named, int64_t base,
                         bool with_winners, int64_t triton)
{
    entries table = {0};
    for (size_t i = 0; i < named->count; i++)
        if (named->items[i].layer == WINNER ? with_winners : named->items[i].triton == base)
            add_entry(&table, named->items[i]);
    if (table.count > 0)
        plan_table(plan, &table, triton);
    free(table.items);
}

/* `named` shares a name, newest Triton first. SGLang has a file of that name for each version. */
static void plan_name(const moe_planner *plan, const entries *named)
{
    const int64_t none = -1;
    int64_t tuned = none, base = none;
    /* After a downgrade, the newest Triton's winners are the stale ones. */
    for (int stale_too = 0; stale_too < 2; stale_too++)
        for (const moe_entry *item = named->items; item < named->items + named->count; item++)
            if (item->layer == WINNER && tuned == none &&
                (stale_too || !gt_flag(gt_json_get(item->row, "provenance"), "stale")))
                tuned = item->triton;
    for (size_t i = 0; i < named->count; i++)
        if (named->items[i].layer != WINNER && (base == none || named->items[i].triton == tuned))
            base = named->items[i].triton;
    if (tuned == 0 && base > 0)
        tuned = base;
    if (tuned != none)
        plan_version(plan, named, base, true, tuned);
    int64_t last = none;
    for (size_t i = 0; i < named->count; i++) {
        int64_t triton = named->items[i].triton;
        bool shadowed = triton == 0 && (last == OLDEST_TRITON || tuned != none);
        if (named->items[i].layer == WINNER || triton == last || triton == tuned || shadowed)
            continue;
        plan_version(plan, named, triton, false, triton);
        last = triton;
    }
}

void gt_moe_plan(const gt_file_format *format, const cJSON *rows, const gt_export_options *options,
                 gt_outputs *outputs)
{
    moe_planner plan = {format->engine, format->engine->sglang, options, outputs};
    entries all = {0};
    for (const cJSON *row = rows->child; row; row = row->next)
        if (gt_text_is(row, "op", format->op) || gt_text_is(row, "op", plan.engine->pair_op))
            collect(&plan, row, &all);
    if (all.count > 0)
        qsort(all.items, all.count, sizeof(moe_entry), by_name);
    for (size_t first = 0, end = 0; first < all.count; first = end) {
        while (end < all.count && strcmp(all.items[end].name, all.items[first].name) == 0)
            end++;
        plan_name(&plan, &(entries){.items = all.items + first, .count = end - first});
    }
    gt_moe_pair_down(outputs, options->shipped);
    gt_moe_check_hidden(outputs, plan.engine, options->shipped);
    for (size_t i = 0; i < all.count; i++)
        free(all.items[i].name);
    free(all.items);
}
