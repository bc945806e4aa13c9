/* Linked into a copy of the CUDA runner, this stands in for a driver with four GPUs. It runs no
 * kernel, so comparisons are made to pass. What it does check is that every stream, event and
 * function is used in its own context, and that peers are connected before an op is launched. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/cuda/driver.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters,performance-no-int-to-ptr,bugprone-reserved-identifier,cert-dcl*)

enum { GPUS = 4, SLOWEST_GPU = 2, ARENA_BYTES = 1 << 26 };

/* Every handle points at one of these. */
typedef struct {
    int gpu;
    bool compares;
    bool reaches_peers;
} handle;

static handle handles[GPUS][2][2];
static int current;
static unsigned connected[GPUS];

static void *make(int gpu, bool compares, bool reaches_peers)
{
    handle *made = &handles[gpu][compares][reaches_peers];
    *made = (handle){gpu, compares, reaches_peers};
    return made;
}

static int gpu_of(const void *made)
{
    return ((const handle *)made)->gpu;
}

static CUresult if_current(const void *first, const void *second)
{
    bool right = gpu_of(first) == current && gpu_of(second) == current;
    return right ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

static void *allocate(size_t bytes)
{
    static _Alignas(256) char arena[ARENA_BYTES];
    static size_t used;
    used += (bytes + 255) / 256 * 256;
    if (used > sizeof arena)
        abort();
    return arena + sizeof arena - used;
}

static CUresult launch(const CUlaunchConfig *grid, CUfunction function, void **arguments)
{
    const handle *kernel = (handle *)function;
    if (kernel->compares)
        **(int **)arguments[4] = (int)grid->gridDimX;
    if (kernel->reaches_peers && (connected[current] | 1 << current) != (1 << GPUS) - 1)
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    return if_current(kernel, grid->hStream);
}

static CUresult connect(int peer)
{
    bool already = connected[current] >> peer & 1;
    connected[current] |= 1 << peer;
    if (getenv("STANDIN_NO_PEERS"))
        return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
    return already ? CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED : CUDA_SUCCESS;
}

static int attribute(CUdevice_attribute which)
{
    if (which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
        return 0;
    if (which == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)
        return 227 * 1024;
    return which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 9 : 128;
}

#define OK(effect) ((void)(effect), CUDA_SUCCESS)

// clang-format off
#define FUNCTIONS(X) \
    X(cuCtxEnablePeerAccess, (CUcontext peer, unsigned flags), connect(gpu_of(peer))) \
    X(cuCtxSetCurrent, (CUcontext context), OK(current = gpu_of(context))) \
    X(cuDeviceGet, (CUdevice *out, int ordinal), OK(*out = ordinal)) \
    X(cuDeviceGetAttribute, (int *out, CUdevice_attribute which, CUdevice gpu), \
      OK(*out = attribute(which))) \
    X(cuDeviceGetCount, (int *out), OK(*out = GPUS)) \
    X(cuDeviceGetName, (char *out, int size, CUdevice gpu), OK(snprintf(out, size, "Toy"))) \
    X(cuDevicePrimaryCtxRetain, (CUcontext *out, CUdevice gpu), OK(*out = make(gpu, 0, 0))) \
    X(cuDriverGetVersion, (int *out), OK(*out = CUDA_VERSION)) \
    X(cuEventCreate, (CUevent *out, unsigned flags), OK(*out = make(current, 0, 0))) \
    X(cuEventElapsedTime, (float *ms, CUevent start, CUevent stop), \
      (*ms = gpu_of(start) == SLOWEST_GPU ? 2 : 1, if_current(start, stop))) \
    X(cuEventRecord, (CUevent event, CUstream stream), if_current(event, stream)) \
    X(cuFuncSetAttribute, (CUfunction function, CUfunction_attribute which, int value), \
      if_current(function, function)) \
    X(cuGetErrorString, (CUresult result, const char **out), OK(*out = "stand-in's refusal")) \
    X(cuLaunchKernelEx, (const CUlaunchConfig *grid, CUfunction function, void **arguments, \
      void **extra), launch(grid, function, arguments)) \
    X(cuMemAlloc, (CUdeviceptr *out, size_t bytes), OK(*out = (CUdeviceptr)allocate(bytes))) \
    X(cuMemcpyAsync, (CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream), \
      (memcpy((void *)to, (void *)from, bytes), if_current(stream, stream))) \
    X(cuMemFree, (CUdeviceptr address), CUDA_SUCCESS) \
    X(cuMemHostAlloc, (void **out, size_t bytes, unsigned flags), OK(*out = allocate(bytes))) \
    X(cuMemsetD8Async, (CUdeviceptr to, unsigned char byte, size_t bytes, CUstream stream), \
      (memset((void *)to, byte, bytes), if_current(stream, stream))) \
    X(cuModuleGetFunction, (CUfunction *out, CUmodule module, const char *name), \
      OK(*out = make(gpu_of(module), !strcmp(name, "count_close_rows"), !strncmp(name, "ep_", 3)))) \
    X(cuModuleLoadData, (CUmodule *out, const void *image), OK(*out = make(current, 0, 0))) \
    X(cuStreamCreate, (CUstream *out, unsigned flags), OK(*out = make(current, 0, 0))) \
    X(cuStreamSynchronize, (CUstream stream), CUDA_SUCCESS) \
    X(cuStreamWaitEvent, (CUstream stream, CUevent event, unsigned flags), if_current(stream, stream)) \
    X(cuTensorMapEncodeTiled, (CUtensorMap *out, CUtensorMapDataType type, cuuint32_t rank, \
      void *address, const cuuint64_t *sizes, const cuuint64_t *strides, const cuuint32_t *box, \
      const cuuint32_t *steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle, \
      CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill), CUDA_SUCCESS)

#define DEFINE(name, parameters, result) static CUresult own_##name parameters { return result; }
#define INSTALL(name, parameters, result) gt_cu.name = own_##name;
// clang-format on

FUNCTIONS(DEFINE)

__typeof__(gt_driver_load) __wrap_gt_driver_load;

gt_why __wrap_gt_driver_load(gt_error *error)
{
    FUNCTIONS(INSTALL)
    return GT_WHY_NONE;
}
// NOLINTEND(misc-unused-parameters,performance-no-int-to-ptr,bugprone-reserved-identifier,cert-dcl*)
