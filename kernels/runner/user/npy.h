/* NumPy's .npy files. */
#pragma once

#include "kernels/runner/user/types.h"
#include "schema/util/error.h"

/* The file's elements in C order, converted to `type`. The caller frees them. */
void *gt_npy_convert(const char *bytes, size_t size, const gt_type *type, size_t *count,
                     gt_error *error);
