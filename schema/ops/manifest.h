/* Turns the text of an op.json into an op. */
#pragma once

#include <cJSON.h>

#include "schema/ops/op.h"

/* NULL if the manifest is broken; the message names the line, the field and what it accepts. */
gt_op *gt_manifest_parse(const char *text, size_t length, const char *folder, gt_error *error);
void gt_op_free(gt_op *op);

/* Puts "line N: " before a message that starts with a field of this manifest, as in
 * "arguments[2]: size: ...". */
void gt_manifest_locate(const char *text, size_t length, gt_error *error);

/* The op in manifest form, with defaults filled in. */
cJSON *gt_manifest_to_json(const gt_op *op);
