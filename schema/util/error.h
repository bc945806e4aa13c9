/* A message for a person, filled in by the function that failed. */
#pragma once

#include <stdbool.h>

typedef struct {
    char message[1024];
} gt_error;

/* Writes the message as valid UTF-8 without terminal escapes, cut if too long. `error` may be NULL,
 * and the arguments may include its own message. */
void gt_error_set(gt_error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* For `return gt_fail(error, ...)`. A macro, so that analysers see the false. */
#define gt_fail(...) (gt_error_set(__VA_ARGS__), false)
