#include "schema/ops/axis.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "schema/choices.h"
#include "schema/dtype.h"
#include "schema/util/json.h"
#include "schema/util/text.h"

int gt_axis_find(const gt_op *op, const char *name)
{
    for (int i = 0; i < op->axis_count; i++)
        if (gt_equal_nocase(op->axes[i].name, name))
            return i;
    return -1;
}

bool gt_axis_hidden(const gt_axis *axis, const gt_shape *shape)
{
    const gt_value *value = gt_fields_get(shape, axis->name);
    return axis->hide_default && value && gt_value_equal(value, &axis->default_value);
}

const char *gt_shape_format(const gt_op *op, const gt_shape *shape, char out[GT_FIELDS_TEXT_SIZE])
{
    gt_shape shown = *shape;
    for (const gt_axis *axis = op->axes; axis < op->axes + op->axis_count; axis++)
        if (gt_axis_hidden(axis, shape))
            gt_fields_remove(&shown, axis->name);
    return gt_fields_format(&shown, out);
}

const gt_value *gt_axis_listed(const gt_axis *axis, const gt_value *given)
{
    const gt_dtype *dtype = given->kind == GT_TEXT ? gt_dtype_find(given->text) : NULL;
    const gt_value *same_dtype = NULL;
    for (int i = 0; i < axis->value_count; i++) {
        const gt_value *value = &axis->values[i];
        if ((value->kind == GT_TEXT) != (given->kind == GT_TEXT))
            continue;
        /* Comparing numbers lets 1 stand for true, and true for 1. */
        if (value->kind == GT_TEXT ? gt_equal_nocase(value->text, given->text)
                                   : value->number == given->number)
            return value;
        if (dtype && !same_dtype && gt_dtype_find(value->text) == dtype)
            same_dtype = value;
    }
    return same_dtype;
}

const char *gt_axis_accepts(const gt_axis *axis, char out[GT_AXIS_ACCEPTS_SIZE])
{
    gt_choices choices = {0};
    for (int i = 0; i < axis->value_count; i++) {
        char text[GT_TEXT_SIZE];
        gt_choices_offer(&choices, gt_value_format(&axis->values[i], text));
    }
    if (axis->value_count > 0)
        snprintf(out, GT_AXIS_ACCEPTS_SIZE, "one of %s%s", choices.listed,
                 choices.count > choices.listed_count ? ", ..." : "");
    else
        snprintf(out, GT_AXIS_ACCEPTS_SIZE, "%s integer from %" PRId64 " to %" PRId64,
                 axis->min > 0 ? "a positive" : "an", axis->min, axis->max);
    return out;
}

/* The item as a person would have typed it. */
static void spell(const cJSON *item, char *out, size_t size)
{
    if (cJSON_IsString(item) || cJSON_IsRaw(item)) {
        bool whole = gt_copy(out, size, item->valuestring + strspn(item->valuestring, " \t"));
        for (size_t end = strlen(out); whole && end > 0 && strchr(" \t\r\n", out[end - 1]);)
            out[--end] = '\0';
    } else if (cJSON_IsNumber(item)) {
        int64_t whole;
        if (gt_json_int(item, &whole)) {
            snprintf(out, size, "%" PRId64, whole);
            return;
        }
        /* A number that is not exactly an integer must not be rounded into looking like one. */
        snprintf(out, size, "%g", item->valuedouble);
        if (!strpbrk(out, ".e"))
            snprintf(out, size, "%.16e", item->valuedouble);
    } else if (cJSON_IsBool(item)) {
        gt_copy(out, size, cJSON_IsTrue(item) ? "true" : "false");
    } else {
        gt_copy(out, size, cJSON_IsArray(item) ? "[...]" : cJSON_IsObject(item) ? "{...}" : "null");
    }
}

/* Why the axis refuses the word, or NULL. */
static const char *refusal(const gt_axis *axis, const char *word, gt_value *value)
{
    if (!*word)
        return "has no value";
    if (!gt_value_parse(word, value, NULL))
        return value->kind == GT_INT ? "does not fit in 64 bits" : "is too long";
    if (axis->value_count > 0) {
        const gt_value *listed = gt_axis_listed(axis, value);
        if (!listed)
            return "is not supported";
        *value = *listed;
        return NULL;
    }
    if (value->kind != GT_INT)
        return "is not an integer in plain digits";
    if (value->number < axis->min)
        return "is too small";
    return value->number > axis->max ? "is too large" : NULL;
}

bool gt_axis_read(const gt_axis *axis, const cJSON *item, gt_value *value, gt_error *error)
{
    char word[64];
    spell(item, word, sizeof word);
    bool scalar = !cJSON_IsNull(item) && !cJSON_IsArray(item) && !cJSON_IsObject(item);
    const char *cause = scalar ? refusal(axis, word, value) : "is not a single value";
    if (!cause)
        return true;
    char accepts[GT_AXIS_ACCEPTS_SIZE];
    return gt_fail(error, "%s=%s %s: %s must be %s", axis->name, word, cause, axis->name,
                   gt_axis_accepts(axis, accepts));
}
