/* Runs a command so that its Python processes record their autotuned kernels. */
#pragma once

#include "schema/util/json.h"

typedef struct {
    int status;       /* as waitpid gives it */
    bool interrupted; /* which is how a server ends */
    cJSON *entries; /* {"kernel", and "op" with "shape", or "why"} for each launch, with repeats */
} gt_recording;

/* `folder` is absolute. `output` becomes the command's standard output. The caller deletes
 * `recording->entries`, even on failure. */
bool gt_record_command(const char *folder, const char *const *argv, int output,
                       gt_recording *recording, gt_error *error);
