#include "kernels/runner/user/loader.h"

static gt_why set_up(gt_loaded *item, const char *symbol, const gt_gpu *gpu, gt_error *error)
{
    int static_bytes;
    GT_TRY_CUDA(cuModuleGetFunction, &item->function, item->module, symbol);
    GT_TRY_CUDA(cuFuncGetAttribute, &item->max_threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
                item->function);
    GT_TRY_CUDA(cuFuncGetAttribute, &static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
                item->function);
    item->max_shared_bytes = gpu->shared_limit - static_bytes;
    GT_TRY_CUDA(cuFuncSetAttribute, item->function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                item->max_shared_bytes);
    if (gpu->capability >= 90)
        GT_TRY_CUDA(cuFuncSetAttribute, item->function,
                    CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
    return GT_WHY_NONE;
}

static void unload(gt_loaded *item)
{
    if (item->module)
        gt_cu.cuModuleUnload(item->module);
    *item = (gt_loaded){0};
}

static gt_why load(gt_loaded *item, const gt_build *build, const gt_gpu *gpu, gt_error *error)
{
    unload(item);
    gt_built built;
    gt_why why = gt_build_run(build, &built, error);
    if (!why)
        why = gt_cuda_status(gt_cu.cuModuleLoadData(&item->module, built.cubin.bytes),
                             "loading the kernel", error);
    if (!why)
        why = set_up(item, built.symbol, gpu, error);
    if (why)
        unload(item);
    gt_built_free(&built);
    return why;
}

gt_why gt_loader_get(gt_loader *loader, const gt_build *build, const gt_gpu *gpu,
                     gt_geometry geometry, gt_loaded *loaded, gt_error *error)
{
    uint64_t key = gt_build_key(build);
    gt_loaded *place = loader->items;
    bool found = false;
    for (gt_loaded *item = place; !found && item < loader->items + GT_LOADER_CAPACITY; item++) {
        found = item->module && item->key == key;
        if (found || item->last_use < place->last_use)
            place = item;
    }
    if (!found)
        GT_TRY(load(place, build, gpu, error));
    place->key = key;
    place->last_use = ++loader->uses;
    *loaded = *place;
    unsigned threads = geometry.block[0] * geometry.block[1] * geometry.block[2];
    if (threads > (unsigned)place->max_threads)
        return gt_refuse(GT_WHY_COMPILE, error,
                         "the block has %u threads, but the kernel's registers or launch bounds "
                         "allow %d",
                         threads, place->max_threads);
    if (geometry.shared_bytes > (unsigned)place->max_shared_bytes)
        return gt_refuse(GT_WHY_COMPILE, error,
                         "shared_bytes is %u, but the kernel's static shared memory leaves %d",
                         geometry.shared_bytes, place->max_shared_bytes);
    return GT_WHY_NONE;
}
