/* A user's op, read from its folder: the manifest and the sources as they were at one moment. */
#pragma once

#include "kernels/cuda/gpu.h"
#include "kernels/runner/user/sources.h"
#include "kernels/runner/user/types.h"

/* The tuned kernel, or the reference. */
typedef struct {
    const char *field; /* of the manifest, for messages */
    const gt_kernel_spec *spec;
    gt_sources sources;
} gt_user_program;

/* {0} is not open. */
typedef struct {
    const char *folder;
    char *manifest_text;
    size_t manifest_size;
    gt_op *op;
    gt_constraints *evaluator;
    gt_user_program tuned;
    gt_user_program reference; /* without a spec unless it is a kernel of its own */
} gt_user_op;

/* `folder` must outlive the op. Close it even after a failure. */
bool gt_user_op_open(gt_user_op *user, const char *folder, gt_error *error);
void gt_user_op_close(gt_user_op *user);

/* Puts the manifest's path and line before a message that starts with one of its fields.
 * Returns `why`, and leaves the message alone if that is GT_WHY_NONE. */
gt_why gt_user_op_locate(const gt_user_op *user, gt_why why, gt_error *error);

/* Covers the tuned kernel's sources, flags and launch. */
uint64_t gt_user_op_hash(const gt_user_op *user);

/* Checks a shape and completes it. The daemon does so too, but people also talk to runners. */
bool gt_user_op_shape(const gt_user_op *user, const gt_shape *given, gt_shape *shape,
                      gt_error *error);

const gt_type *gt_argument_type(const gt_argument *argument, const gt_shape *shape);

/* Reads a .npy file, whose name may hold axes in braces, as the argument's dtype. */
void *gt_user_op_read_array(const gt_user_op *user, const char *name, const gt_argument *argument,
                            const gt_shape *shape, size_t *count, gt_error *error);
