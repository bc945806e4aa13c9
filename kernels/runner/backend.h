/* What a runner program supplies to the protocol loop. */
#pragma once

#include "kernels/harness/results.h"
#include "schema/failure.h"

/* The loop keeps the order: prepare follows hello; check and measure follow a prepare that
 * succeeded; a config is measured only after it has passed check for the prepared shape.
 * Compile may come at any time and must not touch the device. Outputs start zeroed. */
typedef struct {
    void *state;
    gt_why (*hello)(void *state, const char *op, gt_identity *identity, gt_error *error);
    gt_why (*compile)(void *state, const char *op, const char *arch, const gt_shape *shape,
                      const gt_config *config, gt_error *error);
    gt_why (*prepare)(void *state, const gt_shape *shape, bool sustained, gt_prepared *prepared,
                      gt_error *error);
    gt_why (*check)(void *state, const gt_config *config, gt_error *error);
    gt_why (*measure)(void *state, const gt_config *configs, int count, gt_sample *samples,
                      gt_error *error);
    /* Optional, asked after each failure. True ends the process once it has replied. */
    bool (*poisoned)(void *state);
} gt_backend;

/* Answers requests on stdin until it ends. Returns the exit status. */
int gt_runner_serve(const gt_backend *backend);
