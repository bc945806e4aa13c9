#pragma once

#include <stddef.h>

#include "schema/util/error.h"

/* The file, or standard input for "-", as UTF-8 with "\n" line ends. The caller frees it.
 * NULL, with the path in `error`, if it is unreadable, not text, or over `limit_mib`. */
char *gt_read_text_file(const char *path, size_t limit_mib, gt_error *error);

const char *gt_base_name(const char *path);
