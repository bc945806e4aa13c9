/* Repeatable random numbers. Start from {.seed = S}. */
#pragma once

#include <stdint.h>

typedef struct {
    uint64_t seed;
    uint64_t drawn;
} gt_random;

/* From 0 up to, but not including, 1 or `limit`. */
double gt_random_unit(gt_random *random);
int gt_random_below(gt_random *random, int limit);
void gt_random_shuffle(gt_random *random, int *items, int count);
