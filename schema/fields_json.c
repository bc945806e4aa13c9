#include "schema/fields_json.h"

cJSON *gt_json_from_value(const gt_value *value)
{
    if (value->kind == GT_TEXT)
        return cJSON_CreateString(value->text);
    if (value->kind == GT_BOOL)
        return cJSON_CreateBool(value->number != 0);
    return gt_json_from_int(value->number);
}

cJSON *gt_json_from_fields(const gt_fields *fields)
{
    cJSON *object = cJSON_CreateObject();
    for (int i = 0; i < fields->count; i++)
        cJSON_AddItemToObject(object, fields->items[i].name,
                              gt_json_from_value(&fields->items[i].value));
    return object;
}

bool gt_json_to_value(const cJSON *item, gt_value *value, gt_error *error)
{
    if (cJSON_IsString(item))
        return gt_value_text(item->valuestring, value, error);
    if (cJSON_IsBool(item)) {
        *value = gt_value_bool(cJSON_IsTrue(item));
        return true;
    }
    *value = gt_value_int(0);
    return gt_json_int(item, &value->number) ||
           gt_fail(error, "a value is a 64-bit integer, a boolean or a short string");
}

bool gt_json_to_fields(const cJSON *object, gt_fields *fields, gt_error *error)
{
    fields->count = 0;
    if (!cJSON_IsObject(object))
        return gt_fail(error, "expected an object of named values");
    for (const cJSON *item = object->child; item; item = item->next) {
        gt_value value;
        gt_error cause;
        if (!gt_json_to_value(item, &value, &cause))
            return gt_fail(error, "%.60s: %s", item->string, cause.message);
        if (!gt_fields_set(fields, item->string, value, error))
            return false;
    }
    return true;
}
