/* JSON files that people edit: read with line numbers, written as Python's json.dump would. */
#pragma once

#include "client/tunectl/io/values.h"

typedef struct {
    const char *path;
    char *text;
    cJSON *root; /* an object */
} gt_json_file;

/* Errors start with the path. Python's NaN and Infinity read as null. Free `file` even on
 * failure. */
bool gt_json_file_read(const char *path, size_t limit_mib, gt_json_file *file, gt_error *error);
void gt_json_file_free(gt_json_file *file);

/* For `return gt_fail_at(file, item, error, format, ...)`: "PATH: line N: message". */
#define gt_fail_at(file, item, error, ...)                                                         \
    (gt_error_set(error, __VA_ARGS__), gt_json_file_locate(file, item, error), false)
void gt_json_file_locate(const gt_json_file *file, const cJSON *item, gt_error *error);

/* With a final newline. The caller frees it. */
char *gt_json_pretty(const cJSON *value, int indent);
