/* The default config of a kernel from a manifest, and a shape to try it on. */
#pragma once

#include <cJSON.h>

#include "schema/ops/constraints.h"

/* The parameters' defaults, with as few changed as the constraints allow for this shape. */
bool gt_default_config(const gt_op *op, gt_constraints *constraints, const gt_shape *shape,
                       gt_config *config, gt_error *error);

/* The axes in `given`, and a usual value for each other. It meets the constraints, and has a
 * default config if the op brings a kernel. */
bool gt_sample_shape(const gt_op *op, gt_constraints *constraints, const cJSON *given,
                     gt_shape *shape, gt_error *error);
