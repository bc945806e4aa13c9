#include "kernels/cuda/driver.h"

#include <dlfcn.h>
#include <pthread.h>

#define NAME_OF(name) #name

gt_driver gt_cu;

static gt_why load_outcome;
static gt_error load_error;

static gt_why load(gt_error *error)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return gt_refuse(GT_WHY_ERROR, error, "no NVIDIA driver: %s", dlerror());
    const struct {
        const char *name;
        void **slot;
    } functions[] = {
#define ROW(name) {NAME_OF(name), (void **)&gt_cu.name},
        GT_DRIVER_FUNCTIONS(ROW)};
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        *functions[i].slot = dlsym(library, functions[i].name);
        if (!*functions[i].slot)
            return gt_refuse(GT_WHY_ERROR, error,
                             "the NVIDIA driver lacks %s: this build needs one for CUDA %d",
                             functions[i].name, CUDA_VERSION / 1000);
    }
    GT_TRY_CUDA(cuInit, 0);
    return GT_WHY_NONE;
}

static void load_once(void)
{
    load_outcome = load(&load_error);
}

gt_why gt_driver_load(gt_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_once);
    return load_outcome ? gt_refuse(load_outcome, error, "%s", load_error.message) : GT_WHY_NONE;
}

gt_why gt_cuda_status(CUresult result, const char *doing, gt_error *error)
{
    if (result == CUDA_SUCCESS)
        return GT_WHY_NONE;
    const char *cause = NULL;
    gt_cu.cuGetErrorString(result, &cause);
    return gt_refuse(result == CUDA_ERROR_OUT_OF_MEMORY ? GT_WHY_MEMORY : GT_WHY_ERROR, error,
                     "%s: %s (CUDA error %d)", doing, cause ? cause : "unknown", (int)result);
}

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
