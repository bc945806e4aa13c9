/* Programs loaded into the current context. The least recently used make room for new ones. */
#pragma once

#include "kernels/cuda/compile.h"
#include "kernels/cuda/gpu.h"
#include "kernels/cuda/launch.h"

/* A function stays valid until this many other programs have been asked for. */
enum { GT_MODULE_CAPACITY = 160 };

typedef struct {
    gt_program program;
    CUmodule module; /* NULL if the place is free */
    uint64_t last_use;
} gt_module;

/* Zero it, then set the first two fields, which must outlive it. */
typedef struct {
    const gt_gpu *gpu;
    const char *cache_dir;
    uint64_t uses;
    gt_module items[GT_MODULE_CAPACITY];
} gt_modules;

/* Compiles and loads the program if need be. The function may use all of shared memory. */
gt_why gt_modules_function(gt_modules *modules, const gt_program *program, const char *entry,
                           CUfunction *function, gt_error *error);
void gt_modules_unload(gt_modules *modules);
