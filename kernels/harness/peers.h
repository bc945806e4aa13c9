/* The harnesses of further GPUs, for a shape that has a rank on each. */
#pragma once

#include "kernels/harness/harness.h"

/* Extends this shape to the first `gpus` visible GPUs, each able to reach the others' memory. */
gt_why gt_harness_span(gt_harness *harness, int gpus, gt_error *error);
