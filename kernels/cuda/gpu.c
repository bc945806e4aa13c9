#include "kernels/cuda/gpu.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "architectures.h"

typedef struct {
    int capability;
    int shared_kib;
    int flops_per_sm_clock; /* 0 where it differs between cards of one capability */
} architecture;

static architecture find_architecture(int capability)
{
    /* The last row, of capability 0, stands for any other. */
    static const architecture known[] = {GT_ARCHITECTURES};
    const architecture *row = known;
    while (row->capability && row->capability != capability)
        row++;
    return *row;
}

static gt_why from_capability(int capability, gt_gpu *gpu, gt_error *error)
{
    if (capability < 80)
        return gt_refuse(GT_WHY_ERROR, error,
                         "the GPU has compute capability %d.%d; the kernels need 8.0 or later",
                         capability / 10, capability % 10);
    *gpu = (gt_gpu){.capability = capability,
                    .shared_limit = find_architecture(capability).shared_kib * 1024};
    snprintf(gpu->arch, sizeof gpu->arch, "sm_%d%s", capability, capability == 90 ? "a" : "");
    return GT_WHY_NONE;
}

gt_why gt_gpu_from_arch(const char *arch, gt_gpu *gpu, gt_error *error)
{
    long capability = strncmp(arch, "sm_", 3) == 0 ? strtol(arch + 3, NULL, 10) : 0;
    if (capability < 10 || capability > 999)
        return gt_refuse(GT_WHY_ERROR, error, "'%.40s' is not an architecture such as sm_90a",
                         arch);
    return from_capability((int)capability, gpu, error);
}

static int attribute(CUdevice device, CUdevice_attribute which)
{
    int value = 0;
    return gt_cu.cuDeviceGetAttribute(&value, which, device) == CUDA_SUCCESS ? value : 0;
}

gt_why gt_gpu_describe(CUdevice device, gt_gpu *gpu, gt_error *error)
{
    GT_TRY(from_capability(10 * attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                               attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
                           gpu, error));
    GT_TRY_CUDA(cuDeviceGetName, gpu->name, sizeof gpu->name, device);
    gpu->shared_limit = attribute(device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    gpu->sm_count = attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    gpu->l2_bytes = attribute(device, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
    gpu->peak_flops = 1e3 * attribute(device, CU_DEVICE_ATTRIBUTE_CLOCK_RATE) * gpu->sm_count *
                      find_architecture(gpu->capability).flops_per_sm_clock;
    /* Two transfers a clock. */
    gpu->peak_bytes_per_s = 2e3 * attribute(device, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) *
                            attribute(device, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8;
    return GT_WHY_NONE;
}
