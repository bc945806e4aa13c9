/* What a runner program supplies to the protocol loop. */
#pragma once

#include "schema/failure.h"
#include "schema/fields.h"

enum { GT_MAX_SEEDS = 16, GT_MAX_SAMPLES = 4096 };

typedef struct {
    char target[128];
    char kernel[64];
    char toolchain[128];
    char arch[32]; /* comes back in compile requests */
} gt_identity;

typedef struct {
    gt_config default_config;
    gt_config seeds[GT_MAX_SEEDS];
    int seed_count;
    double flops; /* each of these is 0 if unknown */
    double bytes;
    double floor_us; /* the time at this device's peak rate and bandwidth */
    bool eight_bit;  /* operands, for which the peak rate is twice as high */
} gt_prepared;

typedef struct {
    double time_us;
    double clock_mhz; /* 0 if unknown */
    bool disturbed;
} gt_sample;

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
