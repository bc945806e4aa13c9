/* Reads the `shape` and `params` sections of a manifest. */
#pragma once

#include <cJSON.h>

#include "schema/ops/op.h"

/* What a failure leaves in `op` is released by gt_op_free. */
bool gt_manifest_read_space(const cJSON *manifest, gt_op *op, gt_error *error);
