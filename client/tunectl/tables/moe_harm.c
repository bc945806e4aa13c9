#include "client/tunectl/tables/moe_harm.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/tunectl/tables/moe_name.h"
#include "client/tunectl/tables/moe_shipped.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

enum { VLLM_DOWN_LEAST_HIDDEN = 4096 };

const char *gt_moe_difference(const cJSON *a, const cJSON *b)
{
    if (!gt_text_is(a, "target", gt_json_text(b, "target", "")))
        return "target";
    const cJSON *shape = gt_json_get(a, "shape");
    for (const cJSON *axis = shape ? shape->child : NULL; axis; axis = axis->next) {
        const cJSON *other = gt_json_get(gt_json_get(b, "shape"), axis->string);
        if (other && strcmp(axis->string, "tokens") != 0 && !cJSON_Compare(axis, other, true))
            return axis->string;
    }
    return NULL;
}

/* The first row that says which model it is for. */
static const cJSON *telling_row(const cJSON *side)
{
    const cJSON *row = side ? side->child : NULL;
    while (row && !gt_json_get(gt_json_get(row, "shape"), "hidden"))
        row = row->next;
    return row;
}

bool gt_moe_may_replace(const cJSON *old_side, const gt_output *output, gt_error *error)
{
    const cJSON *rows[] = {telling_row(old_side), telling_row(output->side)};
    const char *key = rows[0] && rows[1] ? gt_moe_difference(rows[0], rows[1]) : NULL;
    if (!key)
        return true;
    bool target = strcmp(key, "target") == 0;
    char *values[2];
    for (int i = 0; i < 2; i++)
        values[i] =
            gt_value_words(gt_json_get(target ? rows[i] : gt_json_get(rows[i], "shape"), key));
    gt_error_set(error, "the table that is there is for another %s, with %s=%s and not %s",
                 target ? "kind of GPU" : "model", key, values[0], values[1]);
    free(values[0]);
    free(values[1]);
    return false;
}

bool gt_moe_row_measured(const cJSON *side_row)
{
    return gt_json_get(side_row, "origin") && !gt_text_is(side_row, "origin", "imported") &&
           !gt_text_is(side_row, "origin", "shipped");
}

/* 0 for a key that is no token count. */
static int64_t tokens_of(const cJSON *row)
{
    int64_t tokens = 0;
    return gt_parse_int(row->string, &tokens) && tokens > 0 ? tokens : 0;
}

/* Keeps ascending keys in order. */
static void insert_row(cJSON *rows, const char *key, cJSON *row)
{
    cJSON_AddItemToObject(rows, key, row);
    for (cJSON *item = rows->child, *next = NULL; item != row; item = next) {
        next = item->next;
        if (tokens_of(item) > tokens_of(row))
            cJSON_AddItemToArray(rows, cJSON_DetachItemViaPointer(rows, item));
    }
}

void gt_moe_keep_shipped(gt_output *output, const cJSON *shipped, bool all)
{
    int64_t last = 0;
    for (const cJSON *row = output->content->child; row && !all; row = row->next)
        last = tokens_of(row) > last ? tokens_of(row) : last;
    char *kept = gt_format("%s", "");
    for (const cJSON *row = shipped->child; row; row = row->next) {
        if (tokens_of(row) <= last || !cJSON_IsObject(row) ||
            gt_json_get(output->content, row->string))
            continue;
        cJSON *origin = gt_must(cJSON_CreateObject());
        cJSON_AddStringToObject(origin, "origin", "shipped");
        insert_row(output->content, row->string, gt_json_copy(row));
        insert_row(output->side, row->string, origin);
        output->rows++;
        gt_extend(&kept, ",", "%s", row->string);
    }
    if (*kept)
        gt_remark(&output->notes, "the rows for tokens=%s are those that the engine ships", kept);
    free(kept);
}

char *gt_moe_far_counts(const gt_output *output, const cJSON *sweep, int factor)
{
    char *counts = gt_format("%s", "");
    for (const cJSON *size = sweep ? sweep->child : NULL; size; size = size->next) {
        bool near = false;
        for (const cJSON *row = output->content->child; row && !near; row = row->next) {
            double tokens = (double)tokens_of(row);
            near = tokens * factor >= size->valuedouble && tokens <= size->valuedouble * factor;
        }
        if (!near)
            gt_extend(&counts, ",", "%d", size->valueint);
    }
    return counts;
}

void gt_moe_check_age(gt_output *output, const gt_engine *engine, int64_t triton, bool force)
{
    int stale = 0, foreign = 0;
    int64_t other = 0;
    for (const cJSON *row = output->side->child; row; row = row->next) {
        int64_t version = gt_toolchain_triton(gt_json_text(row, "toolchain", ""));
        stale += gt_flag(row, "stale");
        if (engine->sglang && version && version != triton) {
            foreign++;
            other = version;
        }
    }
    char *version = gt_triton_version_print(other, '.');
    if (foreign && !force)
        gt_output_refuse(output,
                         "stale rows, %d in all, were tuned under Triton %s and may be "
                         "slower than the default under this folder's; run 'tunectl recheck %s "
                         "--wait', or add --force",
                         foreign, version, engine->op);
    else if (foreign || stale)
        gt_remark(&output->warnings,
                  "it has stale rows, %d in all: the engine, Triton or CUDA has changed since they "
                  "won; run 'tunectl recheck %s --wait' and export again",
                  foreign > stale ? foreign : stale, engine->op);
    free(version);
}

static bool has_measured_rows(const gt_output *output)
{
    const cJSON *row = output->side ? output->side->child : NULL;
    while (row && !gt_moe_row_measured(row))
        row = row->next;
    return row;
}

/* SGLANG_MOE_CONFIG_DIR takes the place of the whole shipped folder. */
static void check_hidden_by_sglang(gt_outputs *outputs, const char *shipped, const char *device)
{
    cJSON *hidden = gt_shipped_names(shipped, device);
    for (size_t i = 0; i < outputs->count; i++)
        if (outputs->items[i].content)
            cJSON_DeleteItemFromObjectCaseSensitive(hidden, gt_base_name(outputs->items[i].path));
    for (size_t i = 0; i < outputs->count; i++) {
        char *down = gt_moe_down_path(gt_base_name(outputs->items[i].path));
        if (outputs->items[i].content && gt_json_get(hidden, down))
            gt_remark(&outputs->items[i].warnings,
                      "SGLang ships a _down table for this model, which the folder hides; compare "
                      "end to end before you switch, or tune %s for both",
                      gt_sglang->pair_op);
        free(down);
    }
    if (hidden->child)
        gt_remark(&outputs->warnings,
                  "%s hides %d other table%s that SGLang ships for %s. Set it for these models "
                  "alone, or first run 'tunectl import %s'",
                  gt_sglang->folder_variable, cJSON_GetArraySize(hidden),
                  hidden->child->next ? "s" : "", device, shipped);
    cJSON_Delete(hidden);
}

/* vLLM looks for each file by itself, so its own _down table stays in force beside ours. */
static void check_partner_in_vllm(const gt_outputs *outputs, gt_output *output, const char *shipped)
{
    const cJSON *shape = gt_json_get(telling_row(output->side), "shape");
    char *down = gt_moe_down_path(output->path);
    cJSON *rows = gt_shipped_rows(shipped, down, 0);
    bool read = rows && gt_json_whole(shape, "hidden", 0) >= VLLM_DOWN_LEAST_HIDDEN &&
                !gt_json_whole(shape, "global_experts", 0);
    for (size_t i = 0; read && i < outputs->count; i++)
        read = strcmp(outputs->items[i].path, down) != 0;
    if (read)
        gt_remark(&output->warnings,
                  "vLLM ships a _down table for this model and runs it with these rows, which "
                  "were timed without it; tune %s for both",
                  gt_vllm->pair_op);
    cJSON_Delete(rows);
    free(down);
}

void gt_moe_check_hidden(gt_outputs *outputs, const gt_engine *engine, const char *shipped)
{
    cJSON *devices = gt_must(cJSON_CreateObject());
    for (size_t i = 0; i < outputs->count; i++) {
        gt_output *output = &outputs->items[i];
        gt_moe_name name;
        if (!output->content || !has_measured_rows(output) ||
            !gt_moe_name_parse(gt_base_name(output->path), &name, NULL))
            continue;
        gt_json_group(devices, name.device);
        if (shipped && !engine->sglang)
            check_partner_in_vllm(outputs, output, shipped);
    }
    for (const cJSON *device = devices->child; device && shipped && engine->sglang;
         device = device->next)
        check_hidden_by_sglang(outputs, shipped, device->string);
    if (devices->child && !shipped)
        gt_remark(&outputs->warnings,
                  "these files hide %s, with any rows above 4096 tokens. To carry such rows over, "
                  "set %s or %s, so that tunectl finds the engine",
                  engine->sglang ? "all the tables that SGLang ships"
                                 : "the tables of the same names that vLLM ships",
                  engine->python_variable, engine->source_variable);
    cJSON_Delete(devices);
}
