/* Lets the compiler compare a kernel's parameters with the manifest's arguments. The driver would
 * launch a mismatch without a word. */
#pragma once

#include <stdio.h>

#include "kernels/runner/user/op.h"

/* Writes C++ to follow the kernel's source. */
void gt_signature_write(FILE *out, const gt_user_op *user, const gt_user_program *program,
                        const gt_shape *shape);

/* True if this line of the compiler's log blames that C++. The error then starts with a field of
 * the manifest. */
bool gt_signature_explain(const char *line, const gt_user_program *program, gt_error *error);
