/* A built-in op with its shape and config fixed. The runner times the same plans that
 * applications launch. */
#pragma once

#include "kernels/cuda/modules.h"

enum { GT_PLAN_KERNELS = 7, GT_PLAN_SETTINGS_BYTES = 512 };

typedef struct {
    gt_program program;
    const char *entry;
    CUfunction function; /* set by gt_plan_load */
} gt_kernel;

typedef struct gt_plan {
    gt_kernel kernels[GT_PLAN_KERNELS];
    int kernel_count;
    size_t workspace_bytes;
    /* Optional: what the op has to ask the device once its kernels are loaded. */
    gt_why (*complete)(struct gt_plan *plan, gt_error *error);
    /* The op's own struct, moved in and out with memcpy. */
    unsigned char settings[GT_PLAN_SETTINGS_BYTES];
} gt_plan;

/* No function here needs a device. */
typedef struct {
    const char *name;
    const char *folder; /* of its sources */
    /* Writes the default config, then others worth trying. `count` starts as the capacity. */
    gt_why (*suggest)(const gt_gpu *gpu, const gt_shape *shape, gt_config *configs, int *count,
                      gt_error *error);
    /* Refuses a shape or config that cannot run as GT_WHY_INVALID. */
    gt_why (*design)(const gt_gpu *gpu, const gt_shape *shape, const gt_config *config,
                     gt_plan *plan, gt_error *error);
    /* Optional: appends the versions of other libraries that the op's speed depends on. */
    void (*add_libraries)(char *toolchain, size_t size);
} gt_cuda_op;

enum { GT_KERNEL_HASH_SIZE = 17 };
void gt_cuda_op_hash(const gt_cuda_op *op, char out[GT_KERNEL_HASH_SIZE]);

/* Only fills the cache. */
gt_why gt_plan_compile(const gt_plan *plan, const char *arch, const char *cache_dir,
                       gt_error *error);
gt_why gt_plan_load(gt_plan *plan, gt_modules *modules, gt_error *error);
