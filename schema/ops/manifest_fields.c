#include "schema/ops/manifest_fields.h"

#include <stdlib.h>
#include <string.h>

#include "schema/choices.h"
#include "schema/fields_json.h"
#include "schema/util/json.h"
#include "schema/util/text.h"

const char *const gt_match_words[] = {"exact", "ceil", "nearest", NULL};
const char *const gt_grow_words[] = {"none", "double", "step", NULL};
const char *const gt_device_words[] = {"gpu", "cpu", NULL};
const char *const gt_regime_words[] = {"rested", "sustained", NULL};

const cJSON *gt_field_given(const cJSON *object, const char *name)
{
    const cJSON *item = gt_json_get(object, name);
    return cJSON_IsNull(item) ? NULL : item;
}

static gt_choices choices_of(const char *typed, const char *const *words)
{
    gt_choices choices = {.typed = typed};
    for (; *words; words++)
        gt_choices_offer(&choices, *words);
    return choices;
}

bool gt_field_check_spelling(const cJSON *object, const char *const *known, gt_error *error)
{
    if (!cJSON_IsObject(object))
        return gt_fail(error, "expected an object with the fields %s",
                       choices_of(NULL, known).listed);
    enum { MAX_FIELDS = 256 };
    if (cJSON_GetArraySize(object) > MAX_FIELDS)
        return gt_fail(error, "an object has at most %d fields", MAX_FIELDS);
    for (const cJSON *item = object->child; item; item = item->next) {
        gt_choices choices = choices_of(item->string, known);
        if (*choices.nearest && !gt_json_get(object, choices.nearest))
            return gt_fail(error, "unknown field '%s'; %s", item->string,
                           gt_choices_advice(&choices));
    }
    return true;
}

bool gt_field_check_known(const cJSON *object, const char *const *known, gt_error *error)
{
    if (!gt_field_check_spelling(object, known, error))
        return false;
    for (const cJSON *item = object->child; item; item = item->next) {
        gt_choices choices = choices_of(item->string, known);
        if (strcmp(choices.nearest, item->string) != 0 || !*item->string)
            return gt_fail(error, "unknown field '%.60s'; %s", item->string,
                           gt_choices_advice(&choices));
    }
    return true;
}

bool gt_field_bool(const cJSON *object, const char *name, bool *out, gt_error *error)
{
    const cJSON *item = gt_field_given(object, name);
    if (item && !cJSON_IsBool(item))
        return gt_fail(error, "%s: expected true or false, without quotes", name);
    if (item)
        *out = cJSON_IsTrue(item);
    return true;
}

bool gt_field_int(const cJSON *object, const char *name, int64_t *out, gt_error *error)
{
    const cJSON *item = gt_field_given(object, name);
    return !item || gt_json_int(item, out) ||
           gt_fail(error, "%s: expected a 64-bit integer, without quotes", name);
}

bool gt_field_word(const cJSON *object, const char *name, const char *const *words, int *out,
                   gt_error *error)
{
    if (!gt_field_given(object, name))
        return true;
    const char *text = gt_json_text(object, name, NULL);
    for (int i = 0; text && words[i]; i++)
        if (gt_equal_nocase(text, words[i])) {
            *out = i;
            return true;
        }
    gt_choices choices = choices_of(text, words);
    if (!text)
        return gt_fail(error, "%s: expected a string; %s", name, gt_choices_advice(&choices));
    return gt_fail(error, "%s: unknown value '%.60s'; %s", name, text, gt_choices_advice(&choices));
}

bool gt_field_text(const cJSON *object, const char *name, char **out, gt_error *error)
{
    const cJSON *item = gt_field_given(object, name);
    if (!item)
        return true;
    if (!cJSON_IsString(item))
        return gt_fail(error, "%s: expected a string", name);
    *out = strdup(item->valuestring);
    return *out || gt_fail(error, "out of memory");
}

bool gt_field_texts(const cJSON *object, const char *name, int limit, char ***out, int *count,
                    gt_error *error)
{
    const cJSON *list = gt_field_given(object, name);
    if (!list)
        return true;
    int size = cJSON_GetArraySize(list);
    if (!cJSON_IsArray(list) || size > limit)
        return gt_fail(error, "%s: expected a list of at most %d strings", name, limit);
    *out = calloc((size_t)size + 1, sizeof **out);
    if (!*out)
        return gt_fail(error, "out of memory");
    for (const cJSON *item = list->child; item; item = item->next) {
        if (!cJSON_IsString(item))
            return gt_fail(error, "%s[%d]: expected a string", name, *count);
        (*out)[*count] = strdup(item->valuestring);
        if (!(*out)[(*count)++])
            return gt_fail(error, "out of memory");
    }
    return true;
}

void gt_field_free_texts(char **texts)
{
    for (char **text = texts; text && *text; text++)
        free(*text);
    free(texts);
}

static bool read_listed(const cJSON *item, gt_value *values, int index, gt_error *error)
{
    if (!gt_json_to_value(item, &values[index], error))
        return false;
    if (values[index].kind != values[0].kind)
        return gt_fail(error, "the values must be all integers, all booleans or all strings");
    for (const char *c = values[index].text; *c; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f)
            return gt_fail(error, "a string may not hold control characters");
    return true;
}

bool gt_field_values(const cJSON *object, const char *name, gt_value **out, int *count,
                     gt_error *error)
{
    const cJSON *list = gt_field_given(object, name);
    if (!list)
        return true;
    int size = cJSON_GetArraySize(list);
    if (!cJSON_IsArray(list) || size < 1 || size > GT_MAX_VALUES)
        return gt_fail(error, "%s: expected a list of 1 to %d values", name, GT_MAX_VALUES);
    *out = calloc((size_t)size, sizeof **out);
    if (!*out)
        return gt_fail(error, "out of memory");
    for (const cJSON *item = list->child; item; item = item->next, ++*count) {
        gt_error cause;
        if (!read_listed(item, *out, *count, &cause))
            return gt_fail(error, "%s[%d]: %s", name, *count, cause.message);
    }
    return true;
}

bool gt_field_check_name(const char *name, gt_error *error)
{
    gt_fields scratch = {0};
    return gt_fields_set(&scratch, name, gt_value_int(0), error);
}
