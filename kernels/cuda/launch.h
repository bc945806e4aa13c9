/* Queues a kernel. */
#pragma once

#include "kernels/cuda/driver.h"

typedef struct {
    unsigned blocks[3]; /* 0 means 1 */
    unsigned threads;
    unsigned shared_bytes;
    unsigned cluster; /* 0 or 1: none */
    bool chained;     /* may start before the previous kernel ends (device/chain.cuh) */
} gt_grid;

gt_why gt_launch(CUfunction function, gt_grid grid, void **arguments, CUstream stream,
                 gt_error *error);

/* How many of the grid's clusters, or blocks if it has none, can run at once. Needs Hopper. */
gt_why gt_resident_clusters(CUfunction function, gt_grid grid, int *count, gt_error *error);
