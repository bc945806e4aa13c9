#include "kernels/ops/registry.h"

#include "cuda_ops.h"
#include "schema/util/text.h"

#define DECLARE(name) extern const gt_cuda_op gt_##name;
#define ADDRESS(name) &gt_##name,

GT_CUDA_OPS(DECLARE)

const gt_cuda_op *gt_cuda_op_find(const char *name, gt_error *error)
{
    static const gt_cuda_op *const ops[] = {GT_CUDA_OPS(ADDRESS) NULL};
    char known[256] = "";
    for (const gt_cuda_op *const *op = ops; *op; op++) {
        if (gt_equal_nocase(name, (*op)->name))
            return *op;
        gt_append(known, sizeof known, "%s%s", op == ops ? "" : ", ", (*op)->name);
    }
    gt_error_set(error, "'%.60s' is not a built-in CUDA op; those are: %s", name, known);
    return NULL;
}
