/* Reads single fields of a manifest. Each reader leaves `out` alone if the field is absent or
 * null, and its message starts with the field's name. */
#pragma once

#include <cJSON.h>

#include "schema/ops/op.h"

/* How a manifest spells the values of each enum in op.h. Lists end with NULL. */
extern const char *const gt_match_words[];
extern const char *const gt_grow_words[];
extern const char *const gt_device_words[];
extern const char *const gt_regime_words[];

/* NULL if the field is absent or null. */
const cJSON *gt_field_given(const cJSON *object, const char *name);

/* Unknown fields may come from a later version, so only near misses of `known` are refused. */
bool gt_field_check_spelling(const cJSON *object, const char *const *known, gt_error *error);

/* For objects in which no field can be ignored safely. */
bool gt_field_check_known(const cJSON *object, const char *const *known, gt_error *error);

bool gt_field_bool(const cJSON *object, const char *name, bool *out, gt_error *error);
bool gt_field_int(const cJSON *object, const char *name, int64_t *out, gt_error *error);
/* Gives the index in `words`. */
bool gt_field_word(const cJSON *object, const char *name, const char *const *words, int *out,
                   gt_error *error);
/* Gives a copy, to be freed. */
bool gt_field_text(const cJSON *object, const char *name, char **out, gt_error *error);
/* Gives copies in a list that ends with NULL, to be freed even after a failure. */
bool gt_field_texts(const cJSON *object, const char *name, int limit, char ***out, int *count,
                    gt_error *error);
void gt_field_free_texts(char **texts);
/* Gives a list of one kind, to be freed even after a failure. */
bool gt_field_values(const cJSON *object, const char *name, gt_value **out, int *count,
                     gt_error *error);

bool gt_field_check_name(const char *name, gt_error *error);
