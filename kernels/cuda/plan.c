#include "kernels/cuda/plan.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernels/ops/attention/launch.h"
#include "kernels/ops/ep/launch.h"
#include "kernels/ops/fused_moe/launch.h"
#include "kernels/ops/gemm_add/launch.h"
#include "schema/util/text.h"

const gt_cuda_op *gt_cuda_op_find(const char *name, gt_error *error)
{
    static const gt_cuda_op *const ops[] = {&gt_attention, &gt_ep_combine, &gt_ep_dispatch,
                                            &gt_fused_moe, &gt_gemm_add,   NULL};
    char known[256] = "";
    for (const gt_cuda_op *const *op = ops; *op; op++) {
        if (gt_equal_nocase(name, (*op)->name))
            return *op;
        gt_append(known, sizeof known, "%s%s", op == ops ? "" : ", ", (*op)->name);
    }
    gt_error_set(error, "'%.60s' is not a built-in CUDA op; those are: %s", name, known);
    return NULL;
}

void gt_cuda_op_hash(const gt_cuda_op *op, char out[GT_KERNEL_HASH_SIZE])
{
    snprintf(out, GT_KERNEL_HASH_SIZE, "%016" PRIx64, gt_sources_hash(op->folder));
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
