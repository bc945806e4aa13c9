/* Members of results, where what is not known is null. */
#pragma once

#include "schema/fields_json.h"

/* Null for NULL and "". Repairs invalid UTF-8. */
void gt_put_text(cJSON *object, const char *name, const char *text);
/* Rounded to a millionth; null unless `known`. */
void gt_put_figure(cJSON *object, const char *name, double figure, bool known);
/* Null unless above 0. */
void gt_put_positive(cJSON *object, const char *name, double figure);
void gt_put_int(cJSON *object, const char *name, int64_t value);
/* Null for NULL. */
void gt_put_fields(cJSON *object, const char *name, const gt_fields *fields);
/* Unix seconds, as 2026-01-31T09:30:00Z. */
void gt_put_time(cJSON *object, const char *name, double seconds);

/* Takes `value`. The caller frees the text. */
char *gt_print_json(cJSON *value);
/* For text that the daemon itself printed. */
cJSON *gt_parse_stored(const char *text);
