#include "kernels/cuda/modules.h"

#include <stdlib.h>
#include <string.h>

/* The program's own place, or else the one to reuse. */
static gt_module *find_place(gt_modules *modules, const gt_program *program, bool *found)
{
    gt_module *oldest = modules->items;
    for (gt_module *item = modules->items; item < modules->items + GT_MODULE_CAPACITY; item++) {
        *found = item->module && strcmp(item->program.file, program->file) == 0 &&
                 strcmp(item->program.macros, program->macros) == 0;
        if (*found)
            return item;
        if (item->last_use < oldest->last_use)
            oldest = item;
    }
    return oldest;
}

static void unload(gt_module *item)
{
    if (item->module)
        gt_cu.cuModuleUnload(item->module);
    *item = (gt_module){0};
}

static gt_why load(gt_modules *modules, const gt_program *program, gt_module *item, gt_error *error)
{
    gt_cubin cubin;
    GT_TRY(gt_compile(program, modules->gpu->arch, modules->cache_dir, &cubin, error));
    unload(item);
    CUmodule module;
    CUresult result = gt_cu.cuModuleLoadData(&module, cubin.bytes);
    free(cubin.bytes);
    if (result == CUDA_SUCCESS)
        *item = (gt_module){.program = *program, .module = module};
    return gt_cuda_status(result, "loading a kernel", error);
}

gt_why gt_modules_function(gt_modules *modules, const gt_program *program, const char *entry,
                           CUfunction *function, gt_error *error)
{
    bool found = false;
    gt_module *item = find_place(modules, program, &found);
    if (!found)
        GT_TRY(load(modules, program, item, error));
    item->last_use = ++modules->uses;
    GT_TRY_CUDA(cuModuleGetFunction, function, item->module, entry);
    GT_TRY_CUDA(cuFuncSetAttribute, *function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                modules->gpu->shared_limit);
    return GT_WHY_NONE;
}

void gt_modules_unload(gt_modules *modules)
{
    for (int i = 0; i < GT_MODULE_CAPACITY; i++)
        unload(&modules->items[i]);
}
