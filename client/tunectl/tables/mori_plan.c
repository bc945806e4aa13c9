/* Imported rules go back to the files that they came from, and winners to the current form. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/tunectl/io/text_map.h"
#include "client/tunectl/io/values.h"
#include "client/tunectl/tables/mori.h"
#include "schema/dtype.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

typedef struct {
    const cJSON *row;
    const gt_mori_phase *phase;
    const char *name; /* of the imported file, or NULL for a winner */
    int64_t position;
    size_t index;
} mori_entry;

typedef struct {
    gt_outputs *outputs;
    gt_text_map rules;
} mori_planner;

/* Where `index` keeps the rule of `list` that is for the same case as `rule`. */
static void **slot_of(gt_text_map *index, const cJSON *list, const cJSON *rule)
{
    const char *spelling = gt_json_text(rule, "dtype", "");
    const gt_dtype *dtype = gt_dtype_find(spelling);
    return gt_text_map_slot(
        index, gt_format("%p %s %" PRId64 " %" PRId64 " %" PRId64 " %d %s", (const void *)list,
                         dtype ? dtype->name : spelling, gt_json_whole(rule, "num_tokens", 0),
                         gt_json_whole(rule, "hidden_dim", 0), gt_json_whole(rule, "topk", 0),
                         gt_flag(rule, "zero_copy"), gt_json_text(rule, "quant_type", "none")));
}

/* Takes `rule`, which replaces the one in `slot` or else joins the list. */
static void place_rule(cJSON *list, void **slot, cJSON *rule)
{
    if (*slot)
        cJSON_ReplaceItemViaPointer(list, *slot, rule);
    else
        cJSON_AddItemToArray(list, rule);
    *slot = rule;
}

static void copy_member(cJSON *to, const cJSON *from, const char *key)
{
    gt_json_set(to, key, gt_json_copy(gt_json_get(from, key)));
}

static double hundredths(double figure)
{
    return round(figure * 100) / 100;
}

static cJSON *winner_rule(const cJSON *row)
{
    const cJSON *shape = gt_json_get(row, "shape");
    const cJSON *provenance = gt_json_get(row, "provenance");
    cJSON *rule = gt_must(cJSON_CreateObject());
    copy_member(rule, shape, "dtype");
    copy_member(rule, shape, "num_tokens");
    copy_member(rule, shape, "hidden_dim");
    if (gt_json_whole(shape, "topk", 0))
        copy_member(rule, shape, "topk");
    copy_member(rule, shape, "zero_copy");
    copy_member(rule, shape, "quant_type");
    for (size_t i = 0; i < GT_COUNT(gt_mori_params); i++)
        copy_member(rule, gt_json_get(row, "config"), gt_mori_params[i]);
    double time_us = gt_json_number(provenance, "time_us", 0);
    double bytes = gt_json_number(provenance, "bytes", 0);
    if (time_us > 0 && bytes > 0)
        cJSON_AddNumberToObject(rule, "bandwidth_gbps", hundredths(bytes / time_us / 1000));
    if (time_us > 0)
        cJSON_AddNumberToObject(rule, "latency_us", hundredths(time_us));
    return rule;
}

/* NULL if MORI has no name for the target. */
static cJSON *winner_head(const mori_entry *item)
{
    cJSON *head = gt_must(cJSON_CreateObject());
    cJSON_AddStringToObject(head, "version", "1.0");
    if (!gt_mori_set_gpu(head, gt_json_text(item->row, "target", ""))) {
        cJSON_Delete(head);
        return NULL;
    }
    copy_member(head, gt_json_get(item->row, "shape"), "kernel_type");
    copy_member(head, gt_json_get(item->row, "shape"), "ep_size");
    cJSON_AddStringToObject(head, "phase", item->phase->name);
    return head;
}

static gt_output *output_named(gt_outputs *outputs, const char *name)
{
    for (size_t i = 0; i < outputs->count; i++)
        if (strcmp(outputs->items[i].path, name) == 0)
            return &outputs->items[i];
    return gt_outputs_add(outputs, gt_format("%s", name));
}

/* Takes `rule`. */
static void put_rule(mori_planner *plan, const char *name, const cJSON *head,
                     const gt_mori_phase *phase, cJSON *rule)
{
    gt_output *output = output_named(plan->outputs, name);
    if (!output->content)
        output->content = gt_json_copy(head);
    const char *key = gt_json_get(output->content, "phase") ? "rules" : phase->early_list;
    if (!cJSON_IsArray(gt_json_get(output->content, key)))
        gt_json_set(output->content, key, gt_must(cJSON_CreateArray()));
    cJSON *rules = gt_json_group(output->content, key);
    void **slot = slot_of(&plan->rules, rules, rule);
    output->rows += !*slot;
    place_rule(rules, slot, rule);
}

static void plan_winner(mori_planner *plan, const mori_entry *item)
{
    cJSON *head = winner_head(item);
    if (!head) {
        gt_output *refused = output_named(plan->outputs, gt_json_text(item->row, "target", ""));
        if (!refused->remark)
            refused->remark = gt_format("MORI has no gpu_arch that is known for this target");
        return;
    }
    char *name = gt_mori_file_name(head);
    put_rule(plan, name, head, item->phase, winner_rule(item->row));
    free(name);
    cJSON_Delete(head);
}

/* The name in the row's source, if it is from a MORI file and safe to write. */
static const char *imported_name(const cJSON *row)
{
    const char *source = gt_json_text(row, "source", "");
    const cJSON *provenance = gt_json_get(row, "provenance");
    if (strncmp(source, GT_MORI_SOURCE, strlen(GT_MORI_SOURCE)) != 0)
        return NULL;
    const char *name = source + strlen(GT_MORI_SOURCE);
    size_t stem = strcspn(name, ".");
    bool whole = gt_mori_word(name, stem) && strcmp(name + stem, ".json") == 0 &&
                 cJSON_IsObject(gt_json_get(provenance, "head")) &&
                 cJSON_IsObject(gt_json_get(provenance, "row"));
    return whole ? name : NULL;
}

/* Imports in the order of their files, then winners, which replace them. */
static int by_turn(const void *left, const void *right)
{
    const mori_entry *a = left, *b = right;
    if (a->position != b->position)
        return a->position < b->position ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

void gt_mori_plan(const gt_file_format *format, const cJSON *rows, const gt_export_options *options,
                  gt_outputs *outputs)
{
    (void)format;
    (void)options;
    mori_entry *entries = gt_must(calloc((size_t)cJSON_GetArraySize(rows) + 1, sizeof *entries));
    size_t count = 0;
    for (const cJSON *row = rows->child; row; row = row->next) {
        mori_entry item = {row, &gt_mori_phases[gt_text_is(row, "op", gt_mori_phases[1].op)],
                           imported_name(row), INT64_MAX, count};
        if (item.name)
            item.position = gt_json_whole(gt_json_get(row, "provenance"), "position", 0);
        if (gt_text_is(row, "op", item.phase->op) &&
            (item.name || (gt_flag(row, "served") && !gt_flag(row, "partial"))))
            entries[count++] = item;
    }
    qsort(entries, count, sizeof *entries, by_turn);
    mori_planner plan = {.outputs = outputs};
    for (const mori_entry *item = entries; item < entries + count; item++) {
        const cJSON *provenance = gt_json_get(item->row, "provenance");
        if (item->name)
            put_rule(&plan, item->name, gt_json_get(provenance, "head"), item->phase,
                     gt_json_copy(gt_json_get(provenance, "row")));
        else
            plan_winner(&plan, item);
    }
    gt_text_map_free(&plan.rules);
    free(entries);
}

static bool check_existing(const gt_json_file *existing, const gt_output *output, gt_error *error)
{
    gt_import import = gt_import_new();
    bool ok = gt_mori_rows(existing, NULL, &import, error);
    gt_import_free(&import);
    char *theirs = gt_mori_file_name(existing->root);
    char *ours = gt_mori_file_name(output->content);
    if (ok && strcmp(theirs, ours) != 0)
        ok = gt_fail(error, "%s: its content is that of %s", existing->path, theirs);
    free(ours);
    free(theirs);
    return ok;
}

static double bandwidth(const cJSON *rule)
{
    return gt_json_number(rule, "bandwidth_gbps", 0);
}

static void merge_list(cJSON *merged, const cJSON *ours, const char *key)
{
    if (!gt_json_get(ours, key))
        return;
    cJSON *list = gt_json_group(merged, key);
    gt_text_map index = {0};
    for (cJSON *rule = list->child; rule; rule = rule->next) {
        void **slot = slot_of(&index, list, rule);
        if (!*slot || bandwidth(rule) > bandwidth(*slot))
            *slot = rule;
    }
    for (const cJSON *rule = gt_json_get(ours, key)->child; rule; rule = rule->next) {
        void **slot = slot_of(&index, list, rule);
        if (!*slot || bandwidth(rule) > bandwidth(*slot))
            place_rule(list, slot, gt_json_copy(rule));
    }
    gt_text_map_free(&index);
}

bool gt_mori_merge(const gt_json_file *existing, gt_output *output, gt_error *error)
{
    const char *const lists[] = {"rules", gt_mori_phases[0].early_list,
                                 gt_mori_phases[1].early_list};
    if (!check_existing(existing, output, error))
        return false;
    cJSON *merged = gt_json_copy(existing->root);
    output->rows = 0;
    for (size_t i = 0; i < GT_COUNT(lists); i++) {
        merge_list(merged, output->content, lists[i]);
        output->rows += cJSON_GetArraySize(gt_json_get(merged, lists[i]));
    }
    cJSON_Delete(output->content);
    output->content = merged;
    return true;
}
