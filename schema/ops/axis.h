/* Which names and values an op's axes accept. */
#pragma once

#include <cJSON.h>

#include "schema/ops/op.h"

enum { GT_AXIS_ACCEPTS_SIZE = 512 };

/* The index of the axis with this name in any letter case, or -1. */
int gt_axis_find(const gt_op *op, const char *name);

/* The listed value that `given` is a spelling of, or NULL. */
const gt_value *gt_axis_listed(const gt_axis *axis, const gt_value *given);

/* Writes "an integer from 1 to 8" or "one of a, b", and returns `out`. */
const char *gt_axis_accepts(const gt_axis *axis, char out[GT_AXIS_ACCEPTS_SIZE]);

/* Gives the value in its stored spelling. */
bool gt_axis_read(const gt_axis *axis, const cJSON *item, gt_value *value, gt_error *error);
