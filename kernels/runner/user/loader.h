/* A user's kernels in the current context. The least recently used make room for new ones. */
#pragma once

#include "kernels/runner/user/build.h"
#include "kernels/runner/user/call.h"

enum { GT_LOADER_CAPACITY = 64 };

typedef struct {
    uint64_t key, last_use;
    CUmodule module; /* NULL if the place is free */
    CUfunction function;
    int max_threads, max_shared_bytes;
} gt_loaded;

/* {0} is empty. */
typedef struct {
    uint64_t uses;
    gt_loaded items[GT_LOADER_CAPACITY];
} gt_loader;

/* Compiles and loads the kernel if need be, and refuses it if `geometry` needs more than it has. */
gt_why gt_loader_get(gt_loader *loader, const gt_build *build, const gt_gpu *gpu,
                     gt_geometry geometry, gt_loaded *loaded, gt_error *error);
