/* The daemon's JSON values as text. The caller frees the strings. */
#pragma once

#include "client/tunectl/view/units.h"
#include "schema/util/json.h"

/* A string without quotes, an array as "1, 2, 3", and "" for null or NULL. */
char *gt_value_words(const cJSON *value);

/* Whether `order`, an op's axes, hides this member of a shape for being at its default. */
bool gt_field_hidden(const cJSON *order, const cJSON *field);

/* "a=1 b=x". The keys of `order`, which may be NULL, come first, unless it hides them. */
char *gt_fields_words(const cJSON *object, const cJSON *order);

/* The named number, or NAN. */
double gt_figure(const cJSON *object, const char *name);
bool gt_flag(const cJSON *object, const char *name);
bool gt_text_is(const cJSON *object, const char *name, const char *text);

/* "5m ago" for the named time of day. */
gt_phrase gt_age(const cJSON *object, const char *name);
