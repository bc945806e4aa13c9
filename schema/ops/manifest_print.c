#include "schema/ops/manifest.h"

#include "schema/fields_json.h"
#include "schema/ops/manifest_fields.h"
#include "schema/util/json.h"

static void add_values(cJSON *object, const gt_value *values, int count)
{
    cJSON *list = cJSON_AddArrayToObject(object, "values");
    for (int i = 0; i < count; i++)
        cJSON_AddItemToArray(list, gt_json_from_value(&values[i]));
}

static void add_texts(cJSON *object, const char *name, char *const *texts)
{
    cJSON *list = cJSON_AddArrayToObject(object, name);
    for (; texts && *texts; texts++)
        cJSON_AddItemToArray(list, cJSON_CreateString(*texts));
}

static void add_list(cJSON *object, const char *name, const gt_fields_list *fields)
{
    cJSON *list = fields->count > 0 ? cJSON_AddArrayToObject(object, name) : NULL;
    for (int i = 0; i < fields->count; i++)
        cJSON_AddItemToArray(list, gt_json_from_fields(&fields->items[i]));
}

static void add_axis(cJSON *shape, const gt_axis *axis)
{
    cJSON *object = cJSON_AddObjectToObject(shape, axis->name);
    if (axis->match != GT_MATCH_EXACT) {
        cJSON_AddStringToObject(object, "match", gt_match_words[axis->match]);
        cJSON_AddBoolToObject(object, "clamp", axis->clamp);
    }
    cJSON *sweep = axis->sweep_count > 0 ? cJSON_AddArrayToObject(object, "sweep") : NULL;
    for (int i = 0; i < axis->sweep_count; i++)
        cJSON_AddItemToArray(sweep, gt_json_from_int(axis->sweep[i]));
    if (axis->value_count > 0) {
        add_values(object, axis->values, axis->value_count);
    } else {
        cJSON_AddItemToObject(object, "min", gt_json_from_int(axis->min));
        if (axis->max != INT64_MAX)
            cJSON_AddItemToObject(object, "max", gt_json_from_int(axis->max));
    }
    if (axis->has_default)
        cJSON_AddItemToObject(object, "default", gt_json_from_value(&axis->default_value));
    if (axis->default_fits_all)
        cJSON_AddTrueToObject(object, "default_fits_all");
    if (axis->hide_default)
        cJSON_AddTrueToObject(object, "hide_default");
    cJSON_AddBoolToObject(object, "runtime", axis->runtime);
}

static void add_param(cJSON *params, const gt_param *param)
{
    cJSON *object = cJSON_AddObjectToObject(params, param->name);
    add_values(object, param->values, param->value_count);
    if (param->grow != GT_GROW_NONE) {
        cJSON_AddStringToObject(object, "grow", gt_grow_words[param->grow]);
        cJSON_AddItemToObject(object, "min", gt_json_from_int(param->min));
        cJSON_AddItemToObject(object, "max", gt_json_from_int(param->max));
    }
    if (*param->group)
        cJSON_AddStringToObject(object, "group", param->group);
    cJSON_AddBoolToObject(object, "runtime", param->runtime);
}

cJSON *gt_manifest_to_json(const gt_op *op)
{
    cJSON *manifest = cJSON_CreateObject();
    cJSON_AddStringToObject(manifest, "name", op->name);
    cJSON_AddStringToObject(manifest, "description", op->description);
    if (op->builtin_runner)
        cJSON_AddStringToObject(manifest, "runner", op->builtin_runner);
    else
        add_texts(manifest, "runner", op->command);
    cJSON_AddStringToObject(manifest, "device", gt_device_words[op->device]);
    if (op->gpus_expression)
        cJSON_AddStringToObject(manifest, "gpus", op->gpus_expression);
    else if (op->device == GT_DEVICE_GPU)
        cJSON_AddNumberToObject(manifest, "gpus", op->gpus);
    cJSON_AddStringToObject(manifest, "regime", gt_regime_words[op->regime]);
    cJSON_AddNumberToObject(manifest, "timeout_s", op->timeout_s);
    cJSON_AddBoolToObject(manifest, "compile_ahead", op->compile_ahead);
    if (op->start_ahead)
        cJSON_AddTrueToObject(manifest, "start_ahead");
    cJSON *shape = cJSON_AddObjectToObject(manifest, "shape");
    for (int i = 0; i < op->axis_count; i++)
        add_axis(shape, &op->axes[i]);
    cJSON *params = cJSON_AddObjectToObject(manifest, "params");
    for (int i = 0; i < op->param_count; i++)
        add_param(params, &op->params[i]);
    add_list(manifest, "listed_configs", &op->listed_configs);
    add_list(manifest, "listed_shapes", &op->listed_shapes);
    add_texts(manifest, "constraints", op->constraints);
    if (op->memory_bytes)
        cJSON_AddStringToObject(manifest, "memory_bytes", op->memory_bytes);
    return manifest;
}
