/* JSON values: reading them, building them, and as text. The caller frees the strings. */
#pragma once

#include "schema/util/json.h"

/* The first item of a member that is an array, or NULL. */
static inline const cJSON *gt_first_of(const cJSON *object, const char *name)
{
    const cJSON *array = gt_json_get(object, name);
    return array ? array->child : NULL;
}

/* A string without quotes, an array as "1, 2, 3", and "" for null or NULL. */
char *gt_value_words(const cJSON *value);

/* The axes of the op that `row` names, from the daemon's list `ops`; or NULL. */
const cJSON *gt_axes_of(const cJSON *ops, const cJSON *row);

/* Removes the members that `order`, an op's axes, hides for being at their default. */
void gt_drop_hidden(cJSON *shape, const cJSON *order);

/* "a=1 b=x". The keys of `order`, which may be NULL, come first, unless it hides them. */
char *gt_fields_words(const cJSON *object, const cJSON *order);

/* The named number, or NAN. */
double gt_figure(const cJSON *object, const char *name);
bool gt_flag(const cJSON *object, const char *name);
bool gt_text_is(const cJSON *object, const char *name, const char *text);

/* These never return NULL for a lack of memory. */
cJSON *gt_json_copy(const cJSON *value);
/* Adds or replaces a member, and takes `value`. NULL does nothing. */
void gt_json_set(cJSON *object, const char *name, cJSON *value);
/* Puts a copy of the user's `axis` in place of the shape's, whose name may differ in case. */
void gt_override_axis(cJSON *shape, const cJSON *axis);
/* The array under `name`, which is added if it is missing. */
cJSON *gt_json_group(cJSON *object, const char *name);
/* `fallback` unless the member is a whole number. */
int64_t gt_json_whole(const cJSON *object, const char *name, int64_t fallback);
