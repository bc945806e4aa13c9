/* Linked into a copy of the CUDA runner, this shows it the first GPU eight times over. Its code for
 * one GPU per rank then runs on a stream per rank. The link between real GPUs stays untested. */
#include "kernels/cuda/driver.h"

static __typeof__(cuDeviceGet) *real_device;

static CUresult eight_devices(int *count)
{
    *count = 8;
    return CUDA_SUCCESS;
}

static CUresult first_device(CUdevice *device, int ordinal)
{
    (void)ordinal;
    return real_device(device, 0);
}

static CUresult already_reachable(CUcontext peer, unsigned flags)
{
    (void)peer;
    (void)flags;
    return CUDA_SUCCESS;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
__typeof__(gt_driver_load) __real_gt_driver_load, __wrap_gt_driver_load;

gt_why __wrap_gt_driver_load(gt_error *error)
{
    GT_TRY(__real_gt_driver_load(error));
    if (!real_device)
        real_device = gt_cu.cuDeviceGet;
    gt_cu.cuDeviceGet = first_device;
    gt_cu.cuDeviceGetCount = eight_devices;
    gt_cu.cuCtxEnablePeerAccess = already_reachable;
    return GT_WHY_NONE;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
