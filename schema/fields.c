#include "schema/fields.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "schema/util/text.h"

#define DIGITS "0123456789"
#define SPACES " \t\r\n"

gt_value gt_value_int(int64_t number)
{
    return (gt_value){.kind = GT_INT, .number = number};
}

gt_value gt_value_bool(bool flag)
{
    return (gt_value){.kind = GT_BOOL, .number = flag};
}

bool gt_value_text(const char *text, gt_value *value, gt_error *error)
{
    *value = (gt_value){.kind = GT_TEXT};
    if (!gt_copy(value->text, sizeof value->text, text))
        return gt_fail(error, "'%.60s' is too long: a value has at most %d bytes", text,
                       GT_TEXT_SIZE - 1);
    return true;
}

bool gt_value_parse(const char *word, gt_value *value, gt_error *error)
{
    const char *digits = word + (*word == '-' || *word == '+');
    if (*digits && digits[strspn(digits, DIGITS)] == '\0') {
        *value = gt_value_int(0);
        if (!gt_parse_int(word, &value->number))
            return gt_fail(error, "%.60s does not fit in a 64-bit integer", word);
        return true;
    }
    if (gt_equal_nocase(word, "true") || gt_equal_nocase(word, "false")) {
        *value = gt_value_bool(gt_lower(*word) == 't');
        return true;
    }
    return gt_value_text(word, value, error);
}

bool gt_value_equal(const gt_value *a, const gt_value *b)
{
    if (a->kind != b->kind)
        return false;
    return a->kind == GT_TEXT ? strcmp(a->text, b->text) == 0 : a->number == b->number;
}

const char *gt_value_format(const gt_value *value, char out[GT_TEXT_SIZE])
{
    if (value->kind == GT_INT)
        snprintf(out, GT_TEXT_SIZE, "%" PRId64, value->number);
    else if (value->kind == GT_BOOL)
        gt_copy(out, GT_TEXT_SIZE, value->number ? "true" : "false");
    else
        gt_copy(out, GT_TEXT_SIZE, value->text);
    return out;
}

bool gt_name_valid(const char *name)
{
    size_t length = strspn(name, DIGITS "_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ");
    return length > 0 && length < GT_NAME_SIZE && !name[length] && !strchr(DIGITS, *name);
}

/* Where `name` is, or where it would be inserted. */
static int position(const gt_fields *fields, const char *name, bool *found)
{
    int at = 0;
    while (at < fields->count && strcmp(fields->items[at].name, name) < 0)
        at++;
    *found = at < fields->count && strcmp(fields->items[at].name, name) == 0;
    return at;
}

bool gt_fields_set(gt_fields *fields, const char *name, gt_value value, gt_error *error)
{
    if (!gt_name_valid(name))
        return gt_fail(error,
                       "'%.60s' is not a name: use up to %d letters, digits and '_', "
                       "not starting with a digit",
                       name, GT_NAME_SIZE - 1);
    gt_field field = {.value = value};
    gt_copy(field.name, sizeof field.name, name);
    bool found;
    int at = position(fields, name, &found);
    if (!found) {
        if (fields->count == GT_MAX_FIELDS)
            return gt_fail(error, "too many values: at most %d are accepted", GT_MAX_FIELDS);
        memmove(&fields->items[at + 1], &fields->items[at], (fields->count - at) * sizeof field);
        fields->count++;
    }
    fields->items[at] = field;
    return true;
}

void gt_fields_remove(gt_fields *fields, const char *name)
{
    bool found;
    int at = position(fields, name, &found);
    if (!found)
        return;
    fields->count--;
    memmove(&fields->items[at], &fields->items[at + 1], (fields->count - at) * sizeof(gt_field));
}

const gt_value *gt_fields_get(const gt_fields *fields, const char *name)
{
    bool found;
    int at = position(fields, name, &found);
    return found ? &fields->items[at].value : NULL;
}

int64_t gt_fields_int(const gt_fields *fields, const char *name, int64_t fallback)
{
    const gt_value *value = gt_fields_get(fields, name);
    return value && value->kind != GT_TEXT ? value->number : fallback;
}

const char *gt_fields_text(const gt_fields *fields, const char *name, const char *fallback)
{
    const gt_value *value = gt_fields_get(fields, name);
    return value && value->kind == GT_TEXT ? value->text : fallback;
}

bool gt_fields_equal(const gt_fields *a, const gt_fields *b)
{
    if (a->count != b->count)
        return false;
    for (int i = 0; i < a->count; i++)
        if (strcmp(a->items[i].name, b->items[i].name) != 0 ||
            !gt_value_equal(&a->items[i].value, &b->items[i].value))
            return false;
    return true;
}

bool gt_fields_within(const gt_fields *part, const gt_fields *whole)
{
    for (int i = 0; i < part->count; i++) {
        const gt_value *value = gt_fields_get(whole, part->items[i].name);
        if (!value || !gt_value_equal(value, &part->items[i].value))
            return false;
    }
    return true;
}

static bool add_pair(gt_fields *fields, char *pair, gt_error *error)
{
    char *equals = strchr(pair, '=');
    if (!equals || equals == pair || !equals[1])
        return gt_fail(error, "'%s' is not NAME=VALUE", pair);
    *equals = '\0';
    if (gt_fields_get(fields, pair))
        return gt_fail(error, "'%s' is given twice", pair);
    gt_value value;
    return gt_value_parse(equals + 1, &value, error) && gt_fields_set(fields, pair, value, error);
}

bool gt_fields_parse(const char *text, gt_fields *fields, gt_error *error)
{
    fields->count = 0;
    for (text += strspn(text, SPACES); *text; text += strspn(text, SPACES)) {
        char pair[2 * (GT_NAME_SIZE + GT_TEXT_SIZE)];
        size_t length = strcspn(text, SPACES);
        if (length >= sizeof pair)
            return gt_fail(error, "'%.60s...' is too long for NAME=VALUE", text);
        gt_copy(pair, length + 1, text);
        if (!add_pair(fields, pair, error))
            return false;
        text += length;
    }
    return true;
}

const char *gt_fields_format(const gt_fields *fields, char out[GT_FIELDS_TEXT_SIZE])
{
    out[0] = '\0';
    for (int i = 0; i < fields->count; i++) {
        char value[GT_TEXT_SIZE];
        gt_append(out, GT_FIELDS_TEXT_SIZE, "%s%s=%s", i ? " " : "", fields->items[i].name,
                  gt_value_format(&fields->items[i].value, value));
    }
    return out;
}
