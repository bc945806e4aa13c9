/* Turns a shape and config of fused_moe into programs, and what launching them needs. */
#pragma once

#include "kernels/cuda/plan.h"
#include "kernels/ops/fused_moe/settings.h"

/* A plan's kernels. One on the gemv kernel has only the first two, and one that is not fp8 the
 * first five. A 4-bit plan then ends with the kernel that packs. */
enum {
    GT_MOE_UP,
    GT_MOE_DOWN,
    GT_MOE_ROUTE,
    GT_MOE_SPREAD,
    GT_MOE_COMBINE,
    GT_MOE_MAXIMA,
    GT_MOE_QUANTISE,
    GT_MOE_KERNELS
};

typedef struct {
    gt_moe_tiles tiles;
    gt_moe_footprint footprint;
    int blocks;
} gt_moe_product_setup;

/* A plan's settings. */
typedef struct {
    gt_moe_shape shape;
    gt_moe_product_setup up;
    gt_moe_product_setup down;
    bool one_kernel; /* the up product's, which runs the down product too */
    bool overlap;
    bool down_adds;
    bool down_claims;
    bool chained;
    int sm_count;
} gt_moe_setup;

/* Offsets into the workspace. They depend on no config. */
typedef struct {
    size_t pieces_done, tiles_claimed, expert_rows, sources, slot_rows, activations, results;
    size_t input, input_scales, wide_activations, activation_scales; /* fp8 only */
    size_t input_maxima, activation_maxima;                          /* likewise */
    size_t end;
} gt_moe_workspace;

gt_moe_workspace gt_moe_lay_out(const gt_moe_shape *shape);

/* With the macros of layer.cuh. */
gt_program gt_moe_program(const gt_moe_shape *shape, const char *file);
gt_kernel gt_moe_pack_kernel(const gt_moe_shape *shape);

gt_why gt_moe_design(const gt_gpu *gpu, const gt_shape *shape, const gt_config *fields,
                     gt_plan *plan, gt_error *error);
