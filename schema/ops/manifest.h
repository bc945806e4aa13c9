/* Turns the text of an op.json into an op. */
#pragma once

#include <cJSON.h>

#include "schema/ops/op.h"

/* NULL if the manifest is broken; the message names the field and what it accepts. */
gt_op *gt_manifest_parse(const char *text, size_t length, const char *folder, gt_error *error);
void gt_op_free(gt_op *op);

/* The op in manifest form, with defaults filled in. */
cJSON *gt_manifest_to_json(const gt_op *op);
