/* Runs a user's kernel between poisoned outputs and guard zones, and judges what it did. */
#pragma once

#include "kernels/runner/user/operands.h"

/* Ends the preparation of a shape, whose sizes `call` has. The reference, unless it is NULL, gives
 * the outputs that no file does, and must then pass the check itself. */
gt_why gt_verify_prepare(gt_user_operands *operands, const gt_user_call *call,
                         const gt_user_plan *reference, gt_error *error);

/* Sets `*corrupted` if the kernel wrote over data that later checks would rely on. */
gt_why gt_verify(gt_user_operands *operands, const gt_user_plan *plan, bool *corrupted,
                 gt_error *error);
