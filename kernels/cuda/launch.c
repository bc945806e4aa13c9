#include "kernels/cuda/launch.h"

gt_why gt_launch(CUfunction function, gt_grid grid, void **arguments, CUstream stream,
                 gt_error *error)
{
    CUlaunchAttribute attributes[2];
    CUlaunchConfig launch = {
        .gridDimX = grid.blocks[0] ? grid.blocks[0] : 1,
        .gridDimY = grid.blocks[1] ? grid.blocks[1] : 1,
        .gridDimZ = grid.blocks[2] ? grid.blocks[2] : 1,
        .blockDimX = grid.threads,
        .blockDimY = 1,
        .blockDimZ = 1,
        .sharedMemBytes = grid.shared_bytes,
        .hStream = stream,
        .attrs = attributes,
    };
    if (grid.cluster > 1)
        attributes[launch.numAttrs++] = (CUlaunchAttribute){
            .id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, .value.clusterDim = {grid.cluster, 1, 1}};
    if (grid.chained)
        attributes[launch.numAttrs++] =
            (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                .value.programmaticStreamSerializationAllowed = 1};
    GT_TRY_CUDA(cuLaunchKernelEx, &launch, function, arguments, NULL);
    return GT_WHY_NONE;
}

gt_why gt_resident_clusters(CUfunction function, gt_grid grid, int *count, gt_error *error)
{
    CUlaunchAttribute cluster = {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                 .value.clusterDim = {grid.cluster ? grid.cluster : 1, 1, 1}};
    CUlaunchConfig launch = {grid.blocks[0], 1,        1, grid.threads, 1, 1, grid.shared_bytes,
                             NULL,           &cluster, 1};
    GT_TRY_CUDA(cuOccupancyMaxActiveClusters, count, function, &launch);
    if (*count < 1)
        return gt_refuse(GT_WHY_INVALID, error, "this GPU has no room for a cluster of %u blocks",
                         grid.cluster);
    return GT_WHY_NONE;
}
