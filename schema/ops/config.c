#include "schema/ops/config.h"

#include "schema/choices.h"
#include "schema/fields_json.h"
#include "schema/ops/axis.h"
#include "schema/util/text.h"

static const gt_param *find_param(const gt_op *op, const char *name, gt_error *error)
{
    gt_choices choices = {.typed = name};
    for (const gt_param *param = op->params; param < op->params + op->param_count; param++) {
        if (gt_equal_nocase(param->name, name))
            return param;
        gt_choices_offer(&choices, param->name);
    }
    gt_error_set(error, "unknown parameter '%.60s' for %s; %s", name, op->name,
                 gt_choices_advice(&choices));
    return NULL;
}

static bool read_value(const gt_param *param, const cJSON *item, gt_value *value, gt_error *error)
{
    static const char *const kinds[] = {
        [GT_INT] = "an integer", [GT_BOOL] = "true or false", [GT_TEXT] = "a string"};
    gt_kind kind = param->values[0].kind;
    bool read = cJSON_IsString(item) && kind != GT_TEXT
                    ? gt_value_parse(item->valuestring, value, NULL)
                    : gt_json_to_value(item, value, NULL);
    const gt_axis choices = {.values = param->values, .value_count = param->value_count};
    const gt_value *listed = read ? gt_axis_listed(&choices, value) : NULL;
    if (listed)
        *value = *listed;
    return (read && value->kind == kind) ||
           gt_fail(error, "%s must be %s", param->name, kinds[kind]);
}

bool gt_config_read(const gt_op *op, const cJSON *request, gt_config *config, gt_error *error)
{
    config->count = 0;
    for (const cJSON *item = request->child; item; item = item->next) {
        const gt_param *param = find_param(op, item->string, error);
        gt_value value;
        if (param && gt_fields_get(config, param->name))
            return gt_fail(error, "parameter '%s' is given twice: give it once", param->name);
        if (!param || !read_value(param, item, &value, error) ||
            !gt_fields_set(config, param->name, value, error))
            return false;
    }
    char missing[sizeof error->message] = "";
    for (const gt_param *param = op->params; param < op->params + op->param_count; param++)
        if (!gt_fields_get(config, param->name))
            gt_append(missing, sizeof missing, "%s%s", *missing ? ", " : "", param->name);
    return !*missing ||
           gt_fail(error, "the config lacks %s; tunectl get shows a whole one", missing);
}
