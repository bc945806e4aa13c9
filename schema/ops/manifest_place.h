/* Finds the part of a manifest that an error message is about. */
#pragma once

#include <cJSON.h>

/* Follows the path that starts the message, such as "params.block: values[2]: ", as far as the
 * manifest has it. Never NULL. */
const cJSON *gt_manifest_place(const cJSON *manifest, const char *message);
