/* What the libFuzzer targets share. `./dev fuzz` runs them (docs/contributors/development.md). */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "schema/ops/op.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0                                                                         \
                 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), abort()))

/* A refusal says something, in UTF-8 and without a terminal's escapes. */
void require_message(const gt_error *error);

/* A copy with a NUL after it. The caller frees it. */
char *fuzz_text(const uint8_t *data, size_t size);

/* Writes a file in a temporary folder, which the process removes at its end if it is empty.
 * The caller frees the path. NULL if no file can have this name. */
char *fuzz_write(const char *name, const void *data, size_t size);
const char *fuzz_folder(void);

/* NULL unless the op is built in. */
const gt_op *fuzz_op(const char *name);
