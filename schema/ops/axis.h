/* Which names and values an op's axes accept. */
#pragma once

#include <cJSON.h>

#include "schema/ops/op.h"

enum { GT_AXIS_ACCEPTS_SIZE = 512 };

/* The index of the axis with this name in any letter case, or -1. */
int gt_axis_find(const gt_op *op, const char *name);

/* Whether text for people leaves the axis out of this shape. */
bool gt_axis_hidden(const gt_axis *axis, const gt_shape *shape);
/* As gt_fields_format, without the hidden axes. */
const char *gt_shape_format(const gt_op *op, const gt_shape *shape, char out[GT_FIELDS_TEXT_SIZE]);

/* The listed value that `given` is a spelling of, or NULL. */
const gt_value *gt_axis_listed(const gt_axis *axis, const gt_value *given);

/* Writes "an integer from 1 to 8" or "one of a, b", and returns `out`. */
const char *gt_axis_accepts(const gt_axis *axis, char out[GT_AXIS_ACCEPTS_SIZE]);

/* Gives the value in its stored spelling. */
bool gt_axis_read(const gt_axis *axis, const cJSON *item, gt_value *value, gt_error *error);
