/* A manifest for tests to vary. JSON is written with ` for ", to spare the backslashes. */
#pragma once

#include "schema/ops/manifest.h"

cJSON *sample_json(const char *text);

/* The sample, with its top-level fields replaced by those of the object `changes`. A null
 * removes one. */
gt_op *sample_op(const char *changes, gt_error *error);
