/* What a runner reports of its device, of a shape and of a sample. */
#pragma once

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
