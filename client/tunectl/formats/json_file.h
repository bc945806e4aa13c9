/* JSON files that people edit: read with line numbers, written as Python's json.dump would. */
#pragma once

#include "schema/util/json.h"

typedef struct {
    const char *path;
    char *text;
    cJSON *root; /* an object */
} gt_json_file;

/* Errors start with the path. Python's NaN and Infinity read as null. Free `file` even on
 * failure. */
bool gt_json_file_read(const char *path, size_t limit_mib, gt_json_file *file, gt_error *error);
void gt_json_file_free(gt_json_file *file);

/* The line on which `item`, a part of the file's tree, starts. */
int gt_json_file_line(const gt_json_file *file, const cJSON *item);

/* For `return gt_fail_at(file, item, error, format, ...)`: "PATH: line N: message". */
#define gt_fail_at(file, item, error, ...)                                                         \
    (gt_error_set(error, __VA_ARGS__), gt_json_file_locate(file, item, error), false)
void gt_json_file_locate(const gt_json_file *file, const cJSON *item, gt_error *error);

/* With a final newline. The caller frees it. */
char *gt_json_pretty(const cJSON *value, int indent);

/* These never return NULL for a lack of memory. */
cJSON *gt_json_copy(const cJSON *value);
/* Adds or replaces a member, and takes `value`. NULL does nothing. */
void gt_json_set(cJSON *object, const char *name, cJSON *value);
/* The array under `name`, which is added if it is missing. */
cJSON *gt_json_group(cJSON *object, const char *name);
/* `fallback` unless the member is a whole number. */
int64_t gt_json_whole(const cJSON *object, const char *name, int64_t fallback);
