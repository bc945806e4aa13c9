/* The files that a manifest names. */
#pragma once

#include <limits.h>
#include <stddef.h>

#include "schema/util/error.h"

/* `name` itself if it is absolute or `folder` is ".". False if it is too long. */
bool gt_path_join(char out[PATH_MAX], const char *folder, const char *name);

/* The bytes of a regular file, with a NUL after them; free them. The error starts with the path. */
char *gt_file_read(const char *path, size_t limit_mib, size_t *size, gt_error *error);
