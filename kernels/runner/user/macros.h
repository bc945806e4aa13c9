/* A shape and a config as macros. They are not -D options, and are hidden while a toolkit header is
 * read, since a parameter such as `N` or `width` would break NVRTC's own headers. */
#pragma once

#include <stdio.h>

#include "kernels/runner/user/op.h"

typedef enum { GT_MACROS_SHOW, GT_MACROS_HIDE } gt_macro_step;

void gt_macros_write(FILE *out, gt_macro_step step, const gt_op *op, const gt_scope *scope);
