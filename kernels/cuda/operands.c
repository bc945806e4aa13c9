#include "kernels/cuda/operands.h"

gt_why gt_check_arguments_size(size_t given, size_t known, gt_error *error)
{
    if (given != known)
        return gt_refuse(GT_WHY_INVALID, error,
                         "the arguments' size is %zu, and this library takes %zu", given, known);
    return GT_WHY_NONE;
}

gt_why gt_check_operands(const gt_operand *operands, size_t count, gt_error *error)
{
    for (const gt_operand *operand = operands; operand < operands + count; operand++)
        if (!operand->address || (uintptr_t)operand->address % operand->alignment != 0)
            return gt_refuse(GT_WHY_INVALID, error,
                             "%s must be a device address aligned to %u bytes", operand->name,
                             operand->alignment);
    return GT_WHY_NONE;
}

gt_why gt_check_optional_operands(const gt_optional_operand *operands, size_t count,
                                  gt_error *error)
{
    for (const gt_optional_operand *each = operands; each < operands + count; each++) {
        if (each->wanted)
            GT_TRY(gt_check_operands(&each->operand, 1, error));
        else if (each->operand.address)
            return gt_refuse(GT_WHY_INVALID, error, "this plan's shape has no use for %s",
                             each->operand.name);
    }
    return GT_WHY_NONE;
}

gt_why gt_map_tensor(CUtensorMap *map, const void *address, gt_view view, gt_error *error)
{
    static const cuuint32_t dense[] = {1, 1, 1, 1, 1};
    GT_TRY_CUDA(
        cuTensorMapEncodeTiled, map,
        view.wide ? CU_TENSOR_MAP_DATA_TYPE_UINT32 : CU_TENSOR_MAP_DATA_TYPE_UINT16, view.rank,
        (void *)address, view.sizes, view.strides, view.box, dense, CU_TENSOR_MAP_INTERLEAVE_NONE,
        view.unswizzled ? CU_TENSOR_MAP_SWIZZLE_NONE : CU_TENSOR_MAP_SWIZZLE_128B,
        view.exact_fetch ? CU_TENSOR_MAP_L2_PROMOTION_L2_128B : CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
        CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    return GT_WHY_NONE;
}
