/* Runs the fp32 reference of fused_moe on the GPU. */
#pragma once

#include "kernels/harness/harness.h"
#include "kernels/launch/gputune_kernels.h"
#include "kernels/ops/fused_moe/problem/routing.h"
#include "kernels/ops/fused_moe/problem/weights.h"

/* The weights, which the caller sets, and its scratch memory. */
typedef struct {
    gt_moe_weights up, down;
    void *sorted_slots, *starts, *local_ids;
    void *input, *projections, *activations, *results;
    void *maxima, *variances; /* fp8 only */
} gt_moe_reference;

/* Both are [tokens, hidden] in fp32. */
typedef struct {
    void *values;
    void *variances; /* what fp8 roundings that could go either way may add; else NULL */
} gt_moe_expected;

gt_why gt_moe_reference_make(gt_harness *harness, const gt_moe_shape *shape,
                             gt_moe_reference *reference, gt_error *error);

/* `args` gives alpha, limit and output_scale in full, and `routing` is the host's copy of its own.
 */
gt_why gt_moe_reference_run(gt_harness *harness, const gt_moe_shape *shape,
                            gt_moe_reference *reference, const gputune_fused_moe_ex_args *args,
                            const gt_routing *routing, gt_moe_expected *expected, gt_error *error);
