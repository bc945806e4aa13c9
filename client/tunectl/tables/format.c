#include "client/tunectl/tables/format.h"

#include <stdlib.h>
#include <string.h>

#include "schema/fields_json.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

gt_import gt_import_new(void)
{
    return (gt_import){.rows = gt_must(cJSON_CreateArray())};
}

cJSON *gt_import_add(gt_import *import, const gt_json_file *file, const cJSON *item, const char *op,
                     const char *target, gt_error *error)
{
    if (import->count == GT_IMPORT_MAX_ROWS) {
        gt_error_set(error, "a file has at most %d rows", GT_IMPORT_MAX_ROWS);
        gt_json_file_locate(file, item, error);
        return NULL;
    }
    import->items =
        gt_make_room(import->items, sizeof(const cJSON *), import->count, &import->capacity);
    import->items[import->count++] = item;
    cJSON *row = gt_must(cJSON_CreateObject());
    cJSON_AddItemToArray(import->rows, row);
    cJSON_AddStringToObject(row, "op", op);
    cJSON_AddStringToObject(row, "target", target);
    gt_must(cJSON_AddObjectToObject(row, "shape"));
    gt_must(cJSON_AddObjectToObject(row, "config"));
    gt_must(cJSON_AddObjectToObject(row, "provenance"));
    return row;
}

void gt_import_free(gt_import *import)
{
    cJSON_Delete(import->rows);
    free(import->items);
    free(import->source);
    *import = (gt_import){0};
}

gt_output *gt_outputs_add(gt_outputs *outputs, char *path)
{
    outputs->items =
        gt_make_room(outputs->items, sizeof(gt_output), outputs->count, &outputs->capacity);
    gt_output *output = &outputs->items[outputs->count++];
    *output = (gt_output){0};
    output->path = path;
    return output;
}

void gt_outputs_free(gt_outputs *outputs)
{
    for (size_t i = 0; i < outputs->count; i++) {
        free(outputs->items[i].path);
        free(outputs->items[i].remark);
        cJSON_Delete(outputs->items[i].content);
        cJSON_Delete(outputs->items[i].side);
        cJSON_Delete(outputs->items[i].warnings);
        cJSON_Delete(outputs->items[i].notes);
    }
    cJSON_Delete(outputs->warnings);
    free(outputs->items);
    *outputs = (gt_outputs){0};
}

void gt_output_refuse(gt_output *output, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    free(output->remark);
    output->remark = gt_vformat(format, arguments);
    va_end(arguments);
    cJSON_Delete(output->content);
    output->content = NULL;
}

void gt_remark(cJSON **list, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = gt_vformat(format, arguments);
    va_end(arguments);
    if (!*list)
        *list = gt_must(cJSON_CreateArray());
    cJSON_AddItemToArray(*list, gt_must(cJSON_CreateString(text)));
    free(text);
}

void gt_copy_flat_members(const cJSON *object, cJSON *config)
{
    for (const cJSON *item = object->child; item; item = item->next) {
        gt_value value;
        if (gt_name_valid(item->string) && gt_json_to_value(item, &value, NULL) &&
            cJSON_GetArraySize(config) < GT_MAX_FIELDS)
            gt_json_set(config, item->string, gt_json_from_value(&value));
    }
}
