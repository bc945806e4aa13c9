#include "schema/ops/manifest_space.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "schema/dtype.h"
#include "schema/ops/axis.h"
#include "schema/ops/manifest_fields.h"
#include "schema/util/json.h"
#include "schema/util/text.h"

static int compare_values(const void *left, const void *right)
{
    const gt_value *a = left;
    const gt_value *b = right;
    if (a->kind == GT_TEXT)
        return strcmp(a->text, b->text);
    return (a->number > b->number) - (a->number < b->number);
}

/* Sorts a copy, because a list may hold thousands of values. */
static bool check_distinct(const gt_value *values, int count, bool ignore_case, gt_error *error)
{
    gt_value *sorted = calloc((size_t)count + 1, sizeof *sorted);
    if (!sorted)
        return gt_fail(error, "out of memory");
    for (int i = 0; i < count; i++) {
        sorted[i] = values[i];
        for (char *c = sorted[i].text; ignore_case && *c; c++)
            *c = gt_lower(*c);
    }
    qsort(sorted, (size_t)count, sizeof *sorted, compare_values);
    bool ok = true;
    char text[GT_TEXT_SIZE];
    for (int i = 1; ok && i < count; i++)
        if (gt_value_equal(&sorted[i - 1], &sorted[i]))
            ok = gt_fail(error, "values: %s is listed twice", gt_value_format(&sorted[i], text));
    free(sorted);
    return ok;
}

static bool read_bounds(const cJSON *spec, const gt_value *values, int count, int64_t *min,
                        int64_t *max, gt_error *error)
{
    for (int i = 0; i < count; i++) {
        if (values[i].kind != GT_INT)
            return !(gt_field_given(spec, "min") || gt_field_given(spec, "max")) ||
                   gt_fail(error, "min and max apply only to integers");
        *min = values[i].number < *min ? values[i].number : *min;
        *max = values[i].number > *max ? values[i].number : *max;
    }
    if (!gt_field_int(spec, "min", min, error) || !gt_field_int(spec, "max", max, error))
        return false;
    if (*min > *max)
        return gt_fail(error, "min (%" PRId64 ") must not exceed max (%" PRId64 ")", *min, *max);
    for (int i = 0; i < count; i++)
        if (values[i].number < *min || values[i].number > *max)
            return gt_fail(error, "values: %" PRId64 " is outside min %" PRId64 " to max %" PRId64,
                           values[i].number, *min, *max);
    return true;
}

/* A shape is also written as AXIS=VALUE words, so each string has to read back as itself. */
static bool settle_spellings(gt_axis *axis, gt_error *error)
{
    for (int i = 0; i < axis->value_count && axis->values[i].kind == GT_TEXT; i++) {
        char *text = axis->values[i].text;
        gt_value typed;
        if (!*text || strpbrk(text, " ,=") || !gt_value_parse(text, &typed, NULL) ||
            typed.kind != GT_TEXT)
            return gt_fail(error,
                           "values: \"%s\" cannot be typed in a shape; write numbers and booleans "
                           "without quotes, and strings without spaces, ',' or '='",
                           text);
        const gt_dtype *dtype = strstr(axis->name, "dtype") ? gt_dtype_find(text) : NULL;
        if (dtype)
            gt_value_text(dtype->name, &axis->values[i], NULL);
    }
    return check_distinct(axis->values, axis->value_count, true, error);
}

static bool read_default(const cJSON *spec, gt_axis *axis, gt_error *error)
{
    const cJSON *item = gt_field_given(spec, "default");
    gt_error cause;
    axis->has_default = item != NULL;
    if (!gt_field_bool(spec, "hide_default", &axis->hide_default, error) ||
        !gt_field_bool(spec, "default_fits_all", &axis->default_fits_all, error))
        return false;
    if ((axis->hide_default || axis->default_fits_all) && !item)
        return gt_fail(error, "%s applies only to an axis with a default",
                       axis->hide_default ? "hide_default" : "default_fits_all");
    /* A default of 0 on a size is how a manifest says "absent". */
    if (cJSON_IsNumber(item) && cJSON_GetNumberValue(item) == 0 && !gt_field_given(spec, "min") &&
        axis->value_count == 0)
        axis->min = 0;
    return !item || gt_axis_read(axis, item, &axis->default_value, &cause) ||
           gt_fail(error, "default: %s", cause.message);
}

static bool read_sweep(const cJSON *spec, gt_axis *axis, gt_error *error)
{
    const cJSON *list = gt_field_given(spec, "sweep");
    if (!list)
        return true;
    int size = cJSON_GetArraySize(list);
    if (!cJSON_IsArray(list) || size < 1 || size > GT_MAX_VALUES)
        return gt_fail(error, "sweep: expected a list of 1 to %d integers", GT_MAX_VALUES);
    axis->sweep = calloc((size_t)size, sizeof *axis->sweep);
    if (!axis->sweep)
        return gt_fail(error, "out of memory");
    for (const cJSON *item = list->child; item; item = item->next) {
        gt_value value;
        gt_error cause;
        if (!gt_axis_read(axis, item, &value, &cause))
            return gt_fail(error, "sweep: %s", cause.message);
        axis->sweep[axis->sweep_count++] = value.number;
    }
    return true;
}

static bool claim_bucket(const cJSON *spec, gt_op *op, gt_axis *axis, gt_error *error)
{
    if (axis->clamp && axis->match == GT_MATCH_EXACT)
        return gt_fail(error, "clamp applies only to the bucket axis: add \"match\": \"ceil\"");
    if (axis->match == GT_MATCH_EXACT)
        return !gt_field_given(spec, "sweep") ||
               gt_fail(error, "sweep applies only to the bucket axis: add \"match\": \"ceil\" "
                              "or \"nearest\"");
    if (op->bucket_axis >= 0)
        return gt_fail(error, "match: '%s' is the bucket axis already, and an op has at most one",
                       op->axes[op->bucket_axis].name);
    if (axis->value_count > 0 && (axis->values[0].kind != GT_INT || axis->min < 0))
        return gt_fail(error, "match: the values of a bucket axis must be integers from 0 up");
    op->bucket_axis = (int)(axis - op->axes);
    return true;
}

static bool read_axis(const cJSON *spec, gt_op *op, gt_error *error)
{
    static const char *const known[] = {
        "match", "clamp",   "sweep",        "values",           "default", "min",
        "max",   "runtime", "hide_default", "default_fits_all", NULL};
    gt_axis *axis = &op->axes[op->axis_count++];
    for (size_t i = 0; spec->string[i]; i++)
        axis->name[i] = gt_lower(spec->string[i]);
    axis->min = 1;
    axis->max = INT64_MAX;
    int match = GT_MATCH_EXACT;
    if (!gt_field_check_spelling(spec, known, error) ||
        !gt_field_word(spec, "match", gt_match_words, &match, error) ||
        !gt_field_bool(spec, "clamp", &axis->clamp, error) ||
        !gt_field_bool(spec, "runtime", &axis->runtime, error) ||
        !gt_field_values(spec, "values", &axis->values, &axis->value_count, error) ||
        !settle_spellings(axis, error) ||
        !read_bounds(spec, axis->values, axis->value_count, &axis->min, &axis->max, error))
        return false;
    if (axis->min < 0 && axis->value_count == 0)
        return gt_fail(error, "min: a size is 0 or more; list negative numbers under values");
    axis->match = (gt_match)match;
    return claim_bucket(spec, op, axis, error) && read_default(spec, axis, error) &&
           read_sweep(spec, axis, error);
}

static bool read_growth(const cJSON *spec, gt_param *param, gt_error *error)
{
    int grow = GT_GROW_NONE;
    if (!gt_field_word(spec, "grow", gt_grow_words, &grow, error))
        return false;
    param->grow = (gt_grow)grow;
    if (param->values[0].kind == GT_INT) {
        qsort(param->values, (size_t)param->value_count, sizeof(gt_value), compare_values);
        param->min = grow == GT_GROW_NONE ? param->values[0].number : 1;
        param->max = grow == GT_GROW_NONE ? param->values[0].number : INT32_MAX;
    } else if (grow != GT_GROW_NONE) {
        return gt_fail(error, "grow applies only to integers");
    }
    return read_bounds(spec, param->values, param->value_count, &param->min, &param->max, error);
}

static bool read_param(const cJSON *spec, gt_op *op, gt_error *error)
{
    static const char *const known[] = {"values", "grow", "min", "max", "runtime", "group", NULL};
    gt_param *param = &op->params[op->param_count++];
    gt_copy(param->name, sizeof param->name, spec->string);
    if (!gt_field_check_spelling(spec, known, error) ||
        !gt_field_bool(spec, "runtime", &param->runtime, error) ||
        !gt_field_values(spec, "values", &param->values, &param->value_count, error))
        return false;
    if (!param->values)
        return gt_fail(error, "values is missing: list what to try, such as [16, 32, 64]");
    const char *group = gt_field_given(spec, "group") ? gt_json_text(spec, "group", NULL) : "";
    if (!group || !gt_copy(param->group, sizeof param->group, group))
        return gt_fail(error, "group: expected a string of at most %d bytes", GT_NAME_SIZE - 1);
    return check_distinct(param->values, param->value_count, false, error) &&
           read_growth(spec, param, error);
}

static bool check_new_name(const gt_op *op, const char *name, gt_error *error)
{
    bool taken = gt_axis_find(op, name) >= 0;
    for (int i = 0; i < op->param_count; i++)
        taken |= gt_equal_nocase(op->params[i].name, name);
    if (taken)
        return gt_fail(error, "the name is used twice; axes and parameters need names that "
                              "differ by more than letter case");
    return gt_field_check_name(name, error);
}

static bool read_section(const cJSON *manifest, const char *name, const char *example,
                         bool (*read_entry)(const cJSON *, gt_op *, gt_error *), gt_op *op,
                         gt_error *error)
{
    const cJSON *section = gt_field_given(manifest, name);
    if (!section || !cJSON_IsObject(section))
        return gt_fail(error, "%s%s: expected an object such as %s", name,
                       section ? "" : " is missing", example);
    if (cJSON_GetArraySize(section) > GT_MAX_FIELDS)
        return gt_fail(error, "%s: at most %d entries are accepted", name, GT_MAX_FIELDS);
    for (const cJSON *spec = section->child; spec; spec = spec->next) {
        gt_error cause;
        if (!check_new_name(op, spec->string, &cause) || !read_entry(spec, op, &cause))
            return gt_fail(error, "%s.%.60s: %s", name, spec->string, cause.message);
    }
    return true;
}

bool gt_manifest_read_space(const cJSON *manifest, gt_op *op, gt_error *error)
{
    op->bucket_axis = -1;
    return read_section(manifest, "shape", "{\"tokens\": {\"match\": \"ceil\"}, \"hidden\": {}}",
                        read_axis, op, error) &&
           read_section(manifest, "params", "{\"block\": {\"values\": [16, 32]}}", read_param, op,
                        error);
}
