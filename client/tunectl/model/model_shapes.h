/* The shape that one GPU runs when a model is split over several. */
#pragma once

#include "client/tunectl/model/model.h"

typedef struct {
    const char *kind; /* "tp" or "ep" */
    int64_t ways;
} gt_split;

/* Whether SGLang runs the model's shared expert as one more routed expert under tp. */
bool gt_model_fuses_shared_expert(const gt_model *model);

/* Fails if `op`, a manifest, is no expert layer or cannot take the model's dtype. */
bool gt_model_suits(const gt_model *model, const cJSON *op, const cJSON *given, gt_error *error);

/* The op's axes for this split, those in `given` as they are. Adds to the model's notes. If the
 * sizes do not divide, `why` says so and the shape is the unsplit one; else it is "". */
cJSON *gt_model_shape(const gt_model *model, const cJSON *op, const cJSON *given, gt_split split,
                      gt_error *why);

/* Why the op's engine may not run its Triton kernel for `shape`, or NULL. `device` may be "". */
const char *gt_backend_warning(const char *op, const cJSON *shape, gt_split split,
                               const char *device);
