/* Small helpers for the daemon's own process. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "schema/util/error.h"
#include "schema/util/memory.h"

/* One line on stderr, with control characters replaced. */
void gt_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Seconds on the monotonic clock. */
double gt_now(void);

/* Creates the folder and its parents. */
bool gt_make_folder(const char *path, gt_error *error);
/* The whole of a regular file of at most 1 MiB, with a NUL after it. The caller frees it. */
char *gt_read_small_file(const char *path, size_t *length, gt_error *error);
