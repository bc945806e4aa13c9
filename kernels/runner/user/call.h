/* A manifest's expressions, worked out for one shape and config. Needs no device. Messages start
 * with the manifest's field. */
#pragma once

#include "kernels/runner/user/op.h"

/* Stands in for sm_count where there is no device. */
enum { GT_NOMINAL_SM_COUNT = 132 };

typedef struct {
    unsigned grid[3], block[3], cluster[3];
    unsigned shared_bytes;
} gt_geometry;

typedef struct {
    gt_geometry geometry;
    gt_bits values[GT_MAX_ARGUMENTS]; /* a scalar's bits, or a buffer's element count */
} gt_user_call;

/* Only the block, the cluster and shared memory, which are reasons not to compile. */
bool gt_call_block(const gt_user_op *user, const gt_user_program *program, const gt_gpu *gpu,
                   const gt_scope *scope, gt_geometry *out, gt_error *error);
bool gt_call_design(const gt_user_op *user, const gt_user_program *program, const gt_gpu *gpu,
                    const gt_scope *scope, gt_user_call *call, gt_error *error);

/* What buffer `index`, of `count` elements, starts as: `*elements` if that is not NULL, which the
 * caller frees, and else the pattern. */
bool gt_call_fill(const gt_user_op *user, int index, const gt_scope *scope, size_t count,
                  gt_pattern *pattern, void **elements, gt_error *error);
/* Likewise its expected file, if it has one. */
bool gt_call_expected(const gt_user_op *user, int index, const gt_scope *scope, size_t count,
                      void **elements, gt_error *error);
