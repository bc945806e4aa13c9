/* Sorts rows into the engines' files. Winners lie over the imported table of the same name, which
 * fills the token counts that they lack. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/tunectl/io/text_map.h"
#include "client/tunectl/io/values.h"
#include "client/tunectl/tables/moe_name.h"
#include "client/tunectl/tables/moe_table.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

/* The folder that every SGLang release falls back on. */
enum { OLDEST_TRITON = 3001000 };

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
    bool sglang;
    const gt_export_options *options;
    gt_outputs *outputs;
} moe_planner;

static void add_entry(entries *list, moe_entry item)
{
    list->items = gt_make_room(list->items, sizeof item, list->count, &list->capacity);
    list->items[list->count++] = item;
}

static bool name_winner(const cJSON *row, bool sglang, gt_moe_name *name, int64_t *triton)
{
    const cJSON *shape = gt_json_get(row, "shape");
    *name = (gt_moe_name){.experts = gt_json_whole(shape, "experts", 0),
                          .intermediate = gt_json_whole(shape, "intermediate", 0),
                          .block_n = gt_json_whole(shape, "block_n", 0),
                          .block_k = gt_json_whole(shape, "block_k", 0)};
    if (gt_text_is(shape, "dtype", "fp8_e4m3"))
        gt_copy(name->dtype, sizeof name->dtype, "fp8_w8a8");
    const char *toolchain = gt_json_text(gt_json_get(row, "provenance"), "toolchain", "");
    const char *version = strcasestr(toolchain, "triton ");
    *triton = sglang && version ? gt_triton_version(version + strlen("triton ")) : 0;
    return gt_moe_device(gt_json_text(row, "target", ""), sglang, name->device);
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
    } else if (!name_winner(row, plan->sglang, &name, &item.triton)) {
        refuse_target(plan, row);
        return;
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

static int by_place(const void *left, const void *right)
{
    const moe_entry *a = left, *b = right;
    return a->order != b->order     ? compare(a->order, b->order)
           : a->tokens != b->tokens ? compare(a->tokens, b->tokens)
                                    : compare(a->layer, b->layer);
}

/* What tells two rows of one file apart, as advice that the caller frees; or NULL. */
static char *rivalry(const cJSON *a, const cJSON *b)
{
    static const char *const axes[] = {"hidden", "topk", "dtype"};
    const char *targets[] = {gt_json_text(a, "target", ""), gt_json_text(b, "target", "")};
    if (strcmp(targets[0], targets[1]) != 0)
        return gt_format("two kinds of GPU share this name; choose with --target '%s' or "
                         "--target '%s'",
                         targets[0], targets[1]);
    char *advice = NULL;
    for (size_t i = 0; i < GT_COUNT(axes) && !advice; i++) {
        char *first = gt_value_words(gt_json_get(gt_json_get(a, "shape"), axes[i]));
        char *second = gt_value_words(gt_json_get(gt_json_get(b, "shape"), axes[i]));
        if (*first && *second && strcmp(first, second) != 0)
            advice = gt_format("two models share this name, which does not hold %s; choose one by "
                               "adding %s=%s or %s=%s, and give each a folder of its own",
                               axes[i], axes[i], first, axes[i], second);
        free(first);
        free(second);
    }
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

/* The sweep's token counts that a table of winners lacks. The caller frees them. */
static char *find_gaps(const moe_planner *plan, const entries *table)
{
    const cJSON *tokens = gt_json_get(gt_json_get(plan->options->op, "shape"), "tokens");
    const cJSON *sweep = gt_json_get(tokens, "sweep");
    char *gaps = gt_format("%s", "");
    for (const cJSON *size = sweep ? sweep->child : NULL; size; size = size->next) {
        bool covered = false;
        for (size_t i = 0; i < table->count; i++)
            covered |= table->items[i].layer != WINNER || table->items[i].tokens == size->valueint;
        if (!covered)
            gt_extend(&gaps, ",", "%d", size->valueint);
    }
    return gaps;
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
        cJSON_AddItemToObject(output->content, key, engine_row(item));
        cJSON_AddItemToObject(output->side, key, side_row(item));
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

static void plan_table(const moe_planner *plan, entries *table, int64_t triton)
{
    gt_output *output = gt_outputs_add(
        plan->outputs, path_of(plan, table->items[0].name, triton ? triton : OLDEST_TRITON));
    output->remark = find_rivals(table);
    if (output->remark)
        return;
    char *gaps = find_gaps(plan, table);
    if (*gaps)
        output->remark = gt_format(
            "the table is partial, and the engine would use far-away rows for "
            "tokens=%s%s",
            gaps, plan->options->allow_partial ? "" : "; tune those, or add --allow-partial");
    else if (plan->sglang && !triton)
        output->remark = gt_format("its Triton version is unknown, so it is in the oldest folder, "
                                   "which SGLang reads last");
    if (!*gaps || plan->options->allow_partial)
        fill(plan, table, output);
    free(gaps);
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
    for (size_t i = 0; i < named->count; i++)
        if (named->items[i].layer == WINNER && tuned == none)
            tuned = named->items[i].triton;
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
    moe_planner plan = {format->sglang, options, outputs};
    entries all = {0};
    for (const cJSON *row = rows->child; row; row = row->next)
        if (gt_text_is(row, "op", format->op))
            collect(&plan, row, &all);
    if (all.count > 0)
        qsort(all.items, all.count, sizeof(moe_entry), by_name);
    for (size_t first = 0, end = 0; first < all.count; first = end) {
        while (end < all.count && strcmp(all.items[end].name, all.items[first].name) == 0)
            end++;
        plan_name(&plan, &(entries){.items = all.items + first, .count = end - first});
    }
    for (size_t i = 0; i < all.count; i++)
        free(all.items[i].name);
    free(all.items);
}
