#include "client/tunectl/tables/moe_down.h"

#include <stdlib.h>
#include <string.h>

#include "client/tunectl/io/text_file.h"
#include "client/tunectl/io/values.h"
#include "client/tunectl/tables/moe_harm.h"
#include "client/tunectl/tables/moe_name.h"
#include "client/tunectl/tables/moe_shipped.h"
#include "schema/util/memory.h"

static const char prefix[] = "down_";

cJSON *gt_moe_split_down(cJSON *row)
{
    cJSON *own = gt_must(cJSON_CreateObject());
    for (cJSON *param = row->child, *next = NULL; param; param = next) {
        next = param->next;
        if (strncmp(param->string, prefix, strlen(prefix)) != 0)
            continue;
        gt_json_set(own, param->string + strlen(prefix), gt_json_copy(param));
        cJSON_Delete(cJSON_DetachItemViaPointer(row, param));
    }
    cJSON *down = own->child ? gt_json_copy(row) : NULL;
    cJSON_DeleteItemFromObjectCaseSensitive(down, "USE_TMA");
    for (const cJSON *param = own->child; param; param = param->next)
        gt_json_set(down, param->string, gt_json_copy(param));
    /* Releases that do not know the key here would pass it to the kernel. */
    if (own->child && !gt_flag(row, "USE_TMA"))
        cJSON_DeleteItemFromObjectCaseSensitive(row, "USE_TMA");
    cJSON_Delete(own);
    return down;
}

/* A measured row gets what it was timed with. Any other keeps its imported or shipped partner if
 * that fits. */
static cJSON *down_row(const cJSON *row, const cJSON *side_row, const cJSON *imported,
                       const cJSON *shipped)
{
    const cJSON *own = gt_json_get(side_row, "down");
    if (!gt_moe_row_measured(side_row))
        own = gt_json_get(gt_text_is(side_row, "origin", "shipped") ? shipped : imported,
                          row->string);
    if (cJSON_Compare(gt_json_get(own, "BLOCK_SIZE_M"), gt_json_get(row, "BLOCK_SIZE_M"), true))
        return gt_json_copy(own);
    cJSON *same = gt_json_copy(row);
    cJSON_DeleteItemFromObjectCaseSensitive(same, "USE_TMA");
    return same;
}

/* The rows of the engine's own file that `output` hides, or NULL. The caller deletes them. */
static cJSON *hidden_rows(const gt_output *output, const char *shipped)
{
    static const char folder[] = "configs/triton_";
    bool versioned = strncmp(output->path, folder, strlen(folder)) == 0;
    int64_t triton = versioned ? gt_triton_version(output->path + strlen(folder)) : 0;
    return shipped ? gt_shipped_rows(shipped, gt_base_name(output->path), triton) : NULL;
}

/* With the same keys in the same order, both files give a batch the same row. */
static void rewrite(const gt_output *up, gt_output *down, const char *shipped)
{
    cJSON *hidden = hidden_rows(down, shipped);
    cJSON *rows = gt_must(cJSON_CreateObject());
    for (const cJSON *row = up->content->child; row; row = row->next)
        if (cJSON_IsObject(row))
            cJSON_AddItemToObject(
                rows, row->string,
                down_row(row, gt_json_get(up->side, row->string), down->content, hidden));
    cJSON_Delete(hidden);
    cJSON_Delete(down->content);
    cJSON_Delete(down->side);
    down->content = rows;
    down->side = gt_json_copy(up->side);
    down->rows = up->rows;
}

static gt_output *find_output(gt_outputs *outputs, const char *path)
{
    for (size_t i = 0; i < outputs->count; i++)
        if (strcmp(outputs->items[i].path, path) == 0)
            return &outputs->items[i];
    return NULL;
}

void gt_moe_pair_down(gt_outputs *outputs, const char *shipped)
{
    for (size_t i = 0, count = outputs->count; i < count; i++) {
        const cJSON *side = outputs->items[i].content ? outputs->items[i].side : NULL;
        bool measured = false, split = false;
        for (const cJSON *row = side ? side->child : NULL; row; row = row->next) {
            measured |= gt_moe_row_measured(row);
            split |= gt_json_get(row, "down") != NULL;
        }
        char *path = gt_moe_down_path(outputs->items[i].path);
        gt_output *down = measured ? find_output(outputs, path) : NULL;
        if (!down && measured && split)
            down = gt_outputs_add(outputs, gt_format("%s", path));
        if (down && !down->remark)
            rewrite(&outputs->items[i], down, shipped);
        free(path);
    }
}
