/* cJSON without its traps. A library of its own, so that the
 * rest of schema/ needs libc alone. */
#pragma once

#include <cJSON.h>
#include <stdint.h>

#include "schema/util/error.h"

enum { GT_JSON_MAX_DEPTH = 64 };

/* Parses one value. Skips a BOM. Refuses trailing text, invalid UTF-8, NULs, bad escapes,
 * repeated keys, non-finite numbers and deep nesting. Syntax errors name line and column.
 * Integers too large for a double stay exact: read them with gt_json_int. */
cJSON *gt_json_parse(const char *text, size_t length, gt_error *error);

/* The line on which `item` starts in `text`, from which `root` was parsed. A member starts at its
 * key. */
int gt_json_line(const char *text, const cJSON *root, const cJSON *item);

/* Bytes of the whole string, or else of the one character, at `at` in JSON text. */
size_t gt_json_step(const char *at);

/* These accept NULL, and match keys by case. */
const cJSON *gt_json_get(const cJSON *object, const char *name);
const char *gt_json_text(const cJSON *object, const char *name, const char *fallback);
double gt_json_number(const cJSON *object, const char *name, double fallback);
/* False unless `item` is a whole number within 64 bits. */
bool gt_json_int(const cJSON *item, int64_t *value);

/* Prints exactly, whatever its size. */
cJSON *gt_json_from_int(int64_t value);
