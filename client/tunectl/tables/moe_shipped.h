/* The tables that come with an engine, which an export hides. `folder` is its "configs". */
#pragma once

#include "client/tunectl/io/json_file.h"

/* The rows of the file of that name that the engine would read under this Triton, which is 0 for
 * vLLM. NULL if it has none. The caller deletes them. */
cJSON *gt_shipped_rows(const char *folder, const char *name, int64_t triton);

/* An object whose keys are the names of SGLang's files for the device, of any Triton. The caller
 * deletes it. */
cJSON *gt_shipped_names(const char *folder, const char *device);
