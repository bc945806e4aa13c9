/* What the kernels need to know about a GPU. */
#pragma once

#include "kernels/cuda/driver.h"

typedef struct {
    char arch[16];    /* as NVRTC names it */
    int capability;   /* 90 for Hopper */
    int shared_limit; /* bytes for one block */
    /* The rest is known only of a real device. */
    char name[128];
    int sm_count;
    int l2_bytes;
    double peak_flops; /* dense 16-bit at the top clock; 0 if unknown */
    double peak_bytes_per_s;
} gt_gpu;

/* Enough to validate and compile, with no driver. */
gt_why gt_gpu_from_arch(const char *arch, gt_gpu *gpu, gt_error *error);
gt_why gt_gpu_describe(CUdevice device, gt_gpu *gpu, gt_error *error);
