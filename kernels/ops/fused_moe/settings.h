/* A config of fused_moe as plain numbers, and the rules for which ones can run. */
#pragma once

#include "kernels/cuda/gpu.h"
#include "kernels/ops/fused_moe/shape.h"

/* The most that the gemv kernel runs on. */
enum { GT_MOE_GEMV_SLOTS = 128 };

/* The most shared memory with which two blocks fit on a Hopper SM. */
enum { GT_MOE_HALF_SMEM_KB = 112 };

typedef enum {
    GT_MOE_SOLO,
    GT_MOE_TEAM,
    GT_MOE_PINGPONG,
    GT_MOE_MMA,
    GT_MOE_GEMV,
    GT_MOE_SPLIT,
    GT_MOE_ON_CHIP
} gt_moe_kernel;

/* One product's part of a config. */
typedef struct {
    gt_moe_kernel kernel;
    int block_m; /* tokens */
    int block_n; /* weight rows */
    int block_k; /* in 16-bit words */
    int cluster;
    int smem_kb; /* the most that the stages may take */
    bool balance;
    bool tma_tokens; /* in the up product, that takes a sorted copy of the input */
} gt_moe_tiles;

typedef struct {
    gt_moe_tiles up;
    gt_moe_tiles down;
    bool overlap;   /* with gemv, that makes one launch of the two */
    bool down_adds; /* into the output, where the shape and the kernels allow; saves the combine */
} gt_moe_config;

/* What a product's tiles come to on one GPU. */
typedef struct {
    int threads;
    int stages;
    int shared_bytes;
    int resident;   /* blocks that an SM has registers for, where a second hides latency */
    bool quantises; /* its epilogue does, so the activations need no pass of their own */
} gt_moe_footprint;

bool gt_moe_read_config(const gt_config *fields, gt_moe_config *config, gt_error *error);
void gt_moe_write_config(const gt_moe_config *config, gt_config *fields);

/* The down product runs in the up product's kernel. */
static inline bool gt_moe_is_one_kernel(const gt_moe_config *config)
{
    return config->up.kernel == GT_MOE_ON_CHIP ||
           (config->up.kernel == GT_MOE_GEMV && config->overlap);
}

/* Fails, with the reason, if the tiles cannot run on this GPU. */
bool gt_moe_fit(const gt_gpu *gpu, const gt_moe_shape *shape, const gt_moe_tiles *tiles, bool up,
                gt_moe_footprint *footprint, gt_error *error);
