#include "kernels/cuda/driver.h"

#include <dlfcn.h>
#include <pthread.h>

#define NAME_OF(name) #name

gt_driver gt_cu;

static gt_why load_outcome;
static gt_error load_error;

const char *gt_find_symbols(void *library, const gt_symbol *symbols, size_t count)
{
    for (const gt_symbol *symbol = symbols; symbol < symbols + count; symbol++) {
        *symbol->slot = dlsym(library, symbol->name);
        if (!*symbol->slot)
            return symbol->name;
    }
    return NULL;
}

static gt_why load(gt_error *error)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return gt_refuse(GT_WHY_ERROR, error, "no NVIDIA driver: %s", dlerror());
#define ROW(name) {NAME_OF(name), (void **)&gt_cu.name},
    const gt_symbol functions[] = {GT_DRIVER_FUNCTIONS(ROW)};
    const char *missing = gt_find_symbols(library, functions, sizeof functions / sizeof *functions);
    if (missing)
        return gt_refuse(GT_WHY_ERROR, error,
                         "the NVIDIA driver lacks %s: this build needs one for CUDA %d", missing,
                         CUDA_VERSION / 1000);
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
