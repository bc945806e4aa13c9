#include "schema/ops/manifest_lists.h"

#include <stdlib.h>

#include "schema/fields_json.h"
#include "schema/ops/manifest_fields.h"
#include "schema/ops/shapes.h"
#include "schema/util/json.h"

enum { MAX_LISTED = 1024 };

static bool has_value(const gt_param *param, const gt_value *value)
{
    for (int i = 0; i < param->value_count; i++)
        if (gt_value_equal(&param->values[i], value))
            return true;
    return false;
}

static bool read_config(const gt_op *op, const cJSON *item, gt_config *config, gt_error *error)
{
    if (!gt_json_to_fields(item, config, error))
        return false;
    for (int i = 0; i < op->param_count; i++) {
        const gt_param *param = &op->params[i];
        const gt_value *value = gt_fields_get(config, param->name);
        char text[GT_TEXT_SIZE];
        if (!value)
            return gt_fail(error, "%s is missing", param->name);
        if (!has_value(param, value))
            return gt_fail(error, "%s=%s is not among that parameter's values", param->name,
                           gt_value_format(value, text));
    }
    return config->count == op->param_count || gt_fail(error, "it has a name that params lacks");
}

static bool read_shape(const gt_op *op, const cJSON *item, gt_shape *shape, gt_error *error)
{
    return gt_shape_read(op, item, false, shape, error);
}

static bool read_list(const cJSON *manifest, const char *name, const gt_op *op,
                      bool (*read_entry)(const gt_op *, const cJSON *, gt_fields *, gt_error *),
                      gt_fields_list *out, gt_error *error)
{
    const cJSON *list = gt_field_given(manifest, name);
    if (!list)
        return true;
    int size = cJSON_GetArraySize(list);
    if (!cJSON_IsArray(list) || size < 1 || size > MAX_LISTED)
        return gt_fail(error, "%s: expected a list of 1 to %d objects", name, MAX_LISTED);
    out->items = calloc((size_t)size, sizeof *out->items);
    if (!out->items)
        return gt_fail(error, "out of memory");
    for (const cJSON *item = list->child; item; item = item->next, out->count++) {
        gt_error cause;
        if (!read_entry(op, item, &out->items[out->count], &cause))
            return gt_fail(error, "%s[%d]: %s", name, out->count, cause.message);
    }
    return true;
}

bool gt_manifest_read_lists(const cJSON *manifest, gt_op *op, gt_error *error)
{
    return read_list(manifest, "listed_configs", op, read_config, &op->listed_configs, error) &&
           read_list(manifest, "listed_shapes", op, read_shape, &op->listed_shapes, error);
}
