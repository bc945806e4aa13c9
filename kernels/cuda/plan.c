#include "kernels/cuda/plan.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

void gt_cuda_op_hash(const gt_cuda_op *op, char out[GT_KERNEL_HASH_SIZE])
{
    snprintf(out, GT_KERNEL_HASH_SIZE, "%016" PRIx64,
             gt_kernel_hash(gt_kernel_sources, op->folder));
}

gt_why gt_plan_compile(const gt_plan *plan, const char *arch, const char *cache_dir,
                       gt_error *error)
{
    for (int i = 0; i < plan->kernel_count; i++) {
        gt_cubin cubin;
        GT_TRY(gt_compile(&plan->kernels[i].program, arch, cache_dir, &cubin, error));
        free(cubin.bytes);
    }
    return GT_WHY_NONE;
}

gt_why gt_plan_load(gt_plan *plan, gt_modules *modules, gt_error *error)
{
    for (gt_kernel *kernel = plan->kernels; kernel < plan->kernels + plan->kernel_count; kernel++)
        GT_TRY(gt_modules_function(modules, &kernel->program, kernel->entry, &kernel->function,
                                   error));
    return plan->complete ? plan->complete(plan, error) : GT_WHY_NONE;
}
