/* What the runner knows about each dtype that an argument may have. */
#pragma once

#include <stddef.h>

#include "kernels/runner/user/element.h"
#include "schema/dtype.h"

typedef struct {
    const char *name;
    const char *cuda_name;
    gt_format format;
    double rtol; /* the default */
} gt_type;

/* NULL for NULL, and for a dtype that no argument may have. */
const gt_type *gt_type_of(const gt_dtype *dtype);

/* The largest finite value. */
double gt_type_largest(const gt_type *type);
/* Floats hold all values, by rounding. Integers hold the whole numbers in their range. */
bool gt_type_holds(const gt_type *type, double value);

/* The median magnitude among those that are finite and not 0, or 0. A few huge values, such as
 * masks, do not move it. Overwrites `values`. */
double gt_typical_size(double *values, size_t count);
