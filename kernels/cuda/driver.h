/* The CUDA driver, loaded at run time so that compiling works on a machine without one. */
#pragma once

#include <cuda.h>

#include "schema/failure.h"
#include "schema/util/error.h"

/* cuda.h renames some of these to their current versions, here and at every use alike. */
#define GT_DRIVER_FUNCTIONS(X)                                                                     \
    X(cuCtxEnablePeerAccess)                                                                       \
    X(cuCtxGetCurrent)                                                                             \
    X(cuCtxGetDevice)                                                                              \
    X(cuCtxPopCurrent)                                                                             \
    X(cuCtxPushCurrent)                                                                            \
    X(cuCtxSetCurrent)                                                                             \
    X(cuDeviceGet)                                                                                 \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuDeviceGetCount)                                                                            \
    X(cuDeviceGetName)                                                                             \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuDriverGetVersion)                                                                          \
    X(cuEventCreate)                                                                               \
    X(cuEventElapsedTime)                                                                          \
    X(cuEventRecord)                                                                               \
    X(cuFuncGetAttribute)                                                                          \
    X(cuFuncSetAttribute)                                                                          \
    X(cuGetErrorString)                                                                            \
    X(cuInit)                                                                                      \
    X(cuLaunchKernelEx)                                                                            \
    X(cuMemAlloc)                                                                                  \
    X(cuMemcpyAsync)                                                                               \
    X(cuMemFree)                                                                                   \
    X(cuMemGetInfo)                                                                                \
    X(cuMemHostAlloc)                                                                              \
    X(cuMemsetD8Async)                                                                             \
    X(cuModuleGetFunction)                                                                         \
    X(cuModuleGetGlobal)                                                                           \
    X(cuModuleLoadData)                                                                            \
    X(cuModuleUnload)                                                                              \
    X(cuOccupancyMaxActiveClusters)                                                                \
    X(cuStreamCreate)                                                                              \
    X(cuStreamSynchronize)                                                                         \
    X(cuStreamWaitEvent)                                                                           \
    X(cuTensorMapEncodeTiled)

typedef struct {
#define GT_DECLARE(name) __typeof__(name) *(name);
    GT_DRIVER_FUNCTIONS(GT_DECLARE)
#undef GT_DECLARE
} gt_driver;

/* Usable once gt_driver_load has succeeded. */
extern gt_driver gt_cu;

typedef struct {
    const char *name;
    void **slot;
} gt_symbol;

/* Fills the slots from a dlopen handle. Returns the first name that it lacks, or NULL. */
const char *gt_find_symbols(void *library, const gt_symbol *symbols, size_t count);

/* Loads and initialises the driver, once per process. */
gt_why gt_driver_load(gt_error *error);

gt_why gt_cuda_status(CUresult result, const char *doing, gt_error *error);

/* Both return from a function that gives a gt_why and has a gt_error *error. */
#define GT_TRY(step)                                                                               \
    do {                                                                                           \
        gt_why why_ = (step);                                                                      \
        if (why_)                                                                                  \
            return why_;                                                                           \
    } while (0)
#define GT_TRY_CUDA(name, ...) GT_TRY(gt_cuda_status(gt_cu.name(__VA_ARGS__), #name, error))
