/* An op and its shapes, as the parameters of a method. */
#pragma once

#include "client/tunectl/cli/session.h"

typedef struct {
    cJSON *params;  /* "op" and "shapes"; the command adds its own */
    cJSON *places;  /* "FILE:LINE" of each entry of "shapes", if they come from files */
    cJSON *skipped; /* {"shape", "why"} for each split of a model that is left out */
    char *device;   /* the GPU that a table's name asks for, or NULL */
    bool empty_shard;
} gt_shape_request;

/* Those of a dry run of `tune` for the op, still without shapes. */
cJSON *gt_dry_run_params(const char *op);

/* As gt_call, but a refusal names the file and line of the shape behind it, and the result
 * has the request's skipped shapes too. With no shapes left, it has no "job". */
gt_exit gt_shape_request_send(gt_session *session, const char *method,
                              const gt_shape_request *request, cJSON **result);
void gt_shape_request_free(gt_shape_request *request);
