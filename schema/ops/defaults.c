#include "schema/ops/defaults.h"

#include "schema/fields_json.h"
#include "schema/ops/kernel.h"
#include "schema/ops/shapes.h"
#include "schema/util/json.h"
#include "schema/util/text.h"

enum { MAX_TRIES = 100000 };

typedef struct {
    const gt_op *op;
    gt_constraints *constraints;
    const gt_shape *shape;
    gt_config *config;
    int tries;
} search;

/* Tries each way to change `changes` parameters, from the `first` on. */
static bool vary(search *s, int first, int changes)
{
    if (changes == 0) {
        s->tries++;
        return !gt_constraints_broken(s->constraints, s->shape, s->config);
    }
    for (int i = first; i + changes <= s->op->param_count; i++) {
        const gt_param *param = &s->op->params[i];
        const gt_value *usual = gt_fields_get(&s->op->kernel->defaults, param->name);
        for (int j = 0; j < param->value_count && s->tries < MAX_TRIES; j++) {
            if (gt_value_equal(&param->values[j], usual))
                continue;
            gt_fields_set(s->config, param->name, param->values[j], NULL);
            if (vary(s, i + 1, changes - 1))
                return true;
        }
        gt_fields_set(s->config, param->name, *usual, NULL);
    }
    return false;
}

bool gt_default_config(const gt_op *op, gt_constraints *constraints, const gt_shape *shape,
                       gt_config *config, gt_error *error)
{
    *config = op->kernel->defaults;
    search s = {op, constraints, shape, config, 0};
    for (int changes = 0; changes <= op->param_count; changes++)
        if (vary(&s, 0, changes))
            return true;
    char text[GT_FIELDS_TEXT_SIZE];
    return gt_fail(error,
                   "constraints: \"%.200s\": the default config breaks this at %s, and no other "
                   "was found that meets them all",
                   gt_constraints_broken(constraints, shape, config),
                   gt_fields_format(shape, text));
}

static gt_value usual_value(const gt_axis *axis, int64_t size)
{
    if (axis->has_default)
        return axis->default_value;
    if (axis->sweep_count > 0)
        return gt_value_int(axis->sweep[axis->sweep_count - 1]);
    if (axis->value_count > 0)
        return axis->values[0];
    return gt_value_int(size < axis->min ? axis->min : size > axis->max ? axis->max : size);
}

static bool is_given(const cJSON *given, const char *name)
{
    for (const cJSON *item = given ? given->child : NULL; item; item = item->next)
        if (gt_equal_nocase(item->string, name))
            return true;
    return false;
}

static bool try_size(const gt_op *op, gt_constraints *constraints, const cJSON *given, int64_t size,
                     gt_shape *shape, gt_error *error)
{
    cJSON *request = given ? cJSON_Duplicate(given, true) : cJSON_CreateObject();
    for (const gt_axis *axis = op->axes; axis < op->axes + op->axis_count; axis++) {
        gt_value value = usual_value(axis, size);
        if (!is_given(given, axis->name))
            cJSON_AddItemToObject(request, axis->name, gt_json_from_value(&value));
    }
    gt_config config;
    bool ok = gt_shape_read(op, request, true, shape, error) &&
              gt_shape_tunable(op, constraints, shape, 0, error) &&
              (!op->kernel || gt_default_config(op, constraints, shape, &config, error));
    cJSON_Delete(request);
    return ok;
}

bool gt_sample_shape(const gt_op *op, gt_constraints *constraints, const cJSON *given,
                     gt_shape *shape, gt_error *error)
{
    static const int64_t sizes[] = {1024, 4096, 3072, 128, 64, 8, 1};
    for (size_t i = 0; i < GT_COUNT(sizes); i++)
        if (try_size(op, constraints, given, sizes[i], shape, i == 0 ? error : NULL))
            return true;
    return false;
}
