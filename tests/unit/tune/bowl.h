/* A small made-up op with a known optimum. */
#pragma once

#include "tests/unit/tune/sim.h"

#define BOWL_BEST "a=8 b=3 mode=x"
#define BOWL_DEFAULT "a=2 b=1 mode=y"
#define BOWL_TABLE "n=4,n=16,n=64"

/* 72 configs. Each step away from BOWL_BEST costs about 10%. */
sim *bowl_new(const char *shapes, uint64_t seed);
double bowl_time_us(sim *r, const gt_shape *shape, const gt_config *config);
