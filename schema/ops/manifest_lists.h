/* A manifest's `listed_configs` and `listed_shapes`. */
#pragma once

#include <cJSON.h>

#include "schema/ops/op.h"

/* After the axes and parameters have been read. */
bool gt_manifest_read_lists(const cJSON *manifest, gt_op *op, gt_error *error);
