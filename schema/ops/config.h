/* Turns a config that a person wrote into its stored spelling. */
#pragma once

#include <cJSON.h>

#include "schema/ops/op.h"

/* From an object with a value for each of the op's parameters. Names and listed strings may have
 * any letter case, and numbers may be strings. Values may lie outside the manifest's lists. */
bool gt_config_read(const gt_op *op, const cJSON *request, gt_config *config, gt_error *error);
