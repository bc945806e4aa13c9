/* The built-in CUDA ops, as CMakeLists.txt here lists them. */
#pragma once

#include "kernels/cuda/plan.h"

/* NULL, with a message that lists the ops, if there is none of that name. */
const gt_cuda_op *gt_cuda_op_find(const char *name, gt_error *error);
