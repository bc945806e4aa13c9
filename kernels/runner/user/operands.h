/* The device memory behind a user's arguments, for one shape at a time. */
#pragma once

#include "kernels/harness/harness.h"
#include "kernels/runner/user/call.h"
#include "kernels/runner/user/loader.h"

/* The parts that a role does not need stay empty, and all do for a scalar. */
typedef struct {
    const gt_argument *argument;
    const gt_type *type;
    gt_buffer guarded; /* a guard zone, the data, another guard zone */
    gt_buffer initial; /* what an in-out buffer is restored from */
    gt_buffer expected;
    gt_tolerance tolerance;
    gt_bits checksum; /* of all that must never change */
} gt_user_operand;

/* Zero it and set `harness`. */
typedef struct {
    gt_harness *harness;
    gt_user_operand items[GT_MAX_ARGUMENTS];
    int count;
} gt_user_operands;

/* A kernel that is ready to launch. */
typedef struct {
    gt_loaded kernel;
    gt_user_call call;
} gt_user_plan;

char *gt_operand_data(const gt_user_operand *operand);

/* Allocates and fills the buffers, and reads the expected files. */
gt_why gt_operands_make(gt_user_operands *operands, const gt_user_op *user, const gt_scope *scope,
                        const gt_user_call *call, gt_error *error);
void gt_operands_release(gt_user_operands *operands);

/* Makes room for the plan's scratch, and fills its symbols. Only the tuned kernel must have those.
 * Plans that were bound before stay valid. */
gt_why gt_operands_bind(gt_user_operands *operands, const gt_user_plan *plan, bool tuned,
                        gt_error *error);

/* These two only queue work. Restoring resets the in-out and scratch buffers. */
gt_why gt_operands_restore(gt_user_operands *operands, const gt_user_plan *plan, gt_error *error);
gt_why gt_operands_launch(gt_user_operands *operands, const gt_user_plan *plan, gt_error *error);

/* Queues a kernel of buffers.cu. */
gt_why gt_operands_run(gt_user_operands *operands, const char *entry, void **arguments,
                       gt_error *error);
