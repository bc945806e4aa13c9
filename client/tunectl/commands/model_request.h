/* --model with --tp and --ep, as the shapes of a request. */
#pragma once

#include "client/tunectl/commands/shape_request.h"
#include "client/tunectl/model/engine.h"

typedef struct {
    gt_split *items; /* the caller frees them */
    int count;
} gt_split_list;

/* Every pair of a size of --tp and one of --ep. Without --tp, tp is ep. */
bool gt_read_splits(gt_session *session, gt_split_list *splits);

/* Adds one entry to the request's shapes for each split that works, and the others to its
 * `skipped`. Prints what it derived on standard error. */
gt_exit gt_model_request_read(gt_session *session, const cJSON *given, gt_shape_request *request);

/* Only the daemon knows the op's constraints and the GPUs' memory. */
bool gt_daemon_takes(gt_session *session, const char *op, const cJSON *shape, gt_error *why);

void gt_print_model_notes(gt_session *session, const gt_model *model);

/* Warns if `tuned` has another type of weights than the checkpoint. */
void gt_warn_of_other_weights(gt_session *session, const gt_model *model, const gt_layer *tuned);

/* The names of the daemon's GPUs, as an array that the caller deletes even on failure. */
gt_exit gt_local_gpus(gt_session *session, cJSON **names);

/* --target, else the first of `gpus`, else "". */
const char *gt_device_in_mind(const gt_session *session, const cJSON *gpus);
