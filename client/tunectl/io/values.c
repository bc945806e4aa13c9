#include "client/tunectl/io/values.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "schema/util/memory.h"

static char *scalar_words(const cJSON *value)
{
    if (!value || cJSON_IsNull(value))
        return gt_format("%s", "");
    if (cJSON_IsString(value))
        return gt_format("%s", value->valuestring);
    return gt_must(cJSON_PrintUnformatted(value));
}

static char *list_words(const cJSON *value, const char *separator)
{
    if (!cJSON_IsArray(value))
        return scalar_words(value);
    char *text = gt_format("%s", "");
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, value)
    {
        char *words = scalar_words(item);
        gt_extend(&text, separator, "%s", words);
        free(words);
    }
    return text;
}

char *gt_value_words(const cJSON *value)
{
    return list_words(value, ", ");
}

static void add_field(char **text, const cJSON *field)
{
    char *words = list_words(field, ",");
    gt_extend(text, " ", "%s=%s", field->string, words);
    free(words);
}

const cJSON *gt_axes_of(const cJSON *ops, const cJSON *row)
{
    for (const cJSON *op = ops ? ops->child : NULL; op; op = op->next)
        if (gt_text_is(op, "name", gt_json_text(row, "op", "")))
            return gt_json_get(op, "shape");
    return NULL;
}

static bool is_hidden(const cJSON *order, const cJSON *field)
{
    const cJSON *axis = gt_json_get(order, field->string);
    return gt_flag(axis, "hide_default") &&
           cJSON_Compare(field, gt_json_get(axis, "default"), true);
}

void gt_drop_hidden(cJSON *shape, const cJSON *order)
{
    for (cJSON *field = shape ? shape->child : NULL, *next; field; field = next) {
        next = field->next;
        if (is_hidden(order, field))
            cJSON_Delete(cJSON_DetachItemViaPointer(shape, field));
    }
}

char *gt_fields_words(const cJSON *object, const cJSON *order)
{
    char *text = gt_format("%s", "");
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, order)
    {
        const cJSON *field = gt_json_get(object, item->string);
        if (field && !is_hidden(order, field))
            add_field(&text, field);
    }
    cJSON_ArrayForEach(item, object)
    {
        if (!gt_json_get(order, item->string))
            add_field(&text, item);
    }
    return text;
}

double gt_figure(const cJSON *object, const char *name)
{
    return gt_json_number(object, name, NAN);
}

bool gt_flag(const cJSON *object, const char *name)
{
    return cJSON_IsTrue(gt_json_get(object, name));
}

bool gt_text_is(const cJSON *object, const char *name, const char *text)
{
    return strcmp(gt_json_text(object, name, ""), text) == 0;
}

cJSON *gt_json_copy(const cJSON *value)
{
    return value ? gt_must(cJSON_Duplicate(value, true)) : NULL;
}

void gt_json_set(cJSON *object, const char *name, cJSON *value)
{
    if (value && gt_json_get(object, name))
        cJSON_ReplaceItemInObjectCaseSensitive(object, name, value);
    else if (value)
        cJSON_AddItemToObject(object, name, value);
}

void gt_override_axis(cJSON *shape, const cJSON *axis)
{
    cJSON_DeleteItemFromObject(shape, axis->string);
    gt_json_set(shape, axis->string, gt_json_copy(axis));
}

cJSON *gt_json_group(cJSON *object, const char *name)
{
    cJSON *group = cJSON_GetObjectItemCaseSensitive(object, name);
    return group ? group : gt_must(cJSON_AddArrayToObject(object, name));
}

int64_t gt_json_whole(const cJSON *object, const char *name, int64_t fallback)
{
    int64_t value = 0;
    return gt_json_int(gt_json_get(object, name), &value) ? value : fallback;
}
