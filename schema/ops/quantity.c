#include "schema/ops/quantity.h"

#include <string.h>

#include "schema/ops/manifest_fields.h"
#include "schema/util/json.h"

bool gt_quantity_read(const cJSON *item, gt_quantity_rules rules, gt_quantity *out, gt_error *error)
{
    *out = (gt_quantity){.kind = rules.kind};
    gt_value whole = {0};
    char digits[GT_TEXT_SIZE];
    const char *text = cJSON_GetStringValue(item);
    if (!text && gt_json_int(item, &whole.number))
        text = gt_value_format(&whole, digits);
    if (!text && rules.real && (cJSON_IsNumber(item) || cJSON_IsRaw(item))) {
        out->real = item->valuedouble;
        return true;
    }
    if (!text)
        return gt_fail(error, "expected %s, or an integer expression in quotes",
                       rules.real ? "a number" : "an integer");
    out->expression = strdup(text);
    if (!out->expression)
        return gt_fail(error, "out of memory");
    return gt_constraints_evaluate(rules.evaluator, text, rules.kind, NULL, NULL, error);
}

bool gt_field_quantity(const cJSON *object, const char *name, gt_quantity_rules rules,
                       gt_quantity *out, gt_error *error)
{
    const cJSON *item = gt_field_given(object, name);
    gt_error cause;
    return !item || gt_quantity_read(item, rules, out, &cause) ||
           gt_fail(error, "%s: %s", name, cause.message);
}

bool gt_quantity_int(const gt_quantity *quantity, gt_constraints *evaluator, const gt_scope *scope,
                     int64_t *value, gt_error *error)
{
    *value = 0;
    if (!quantity->expression)
        return quantity->real == 0 || gt_fail(error, "%g is not an integer", quantity->real);
    return gt_constraints_evaluate(evaluator, quantity->expression, quantity->kind, scope, value,
                                   error);
}

bool gt_quantity_real(const gt_quantity *quantity, gt_constraints *evaluator, const gt_scope *scope,
                      double *value, gt_error *error)
{
    int64_t whole = 0;
    bool ok = !quantity->expression || gt_quantity_int(quantity, evaluator, scope, &whole, error);
    *value = quantity->expression ? (double)whole : quantity->real;
    return ok;
}
