/* The compiler's options for one program. */
#pragma once

#include "kernels/runner/user/op.h"

enum { GT_MAX_OPTIONS = 256 };

/* {0} is empty. */
typedef struct {
    char *items[GT_MAX_OPTIONS];
    int count;
    bool out_of_memory;
} gt_compiler_options;

void gt_compiler_options_make(const gt_user_program *program, const char *arch,
                              gt_compiler_options *options);
void gt_compiler_options_free(gt_compiler_options *options);
