/* What the driver says about GPUs. NVML is loaded at run time, and makes no CUDA context. */
#pragma once

#include <sys/types.h>

#include "schema/util/error.h"

enum { GT_MAX_GPUS = 63, GT_MAX_GPU_PROCESSES = 64, GT_GPU_TEXT_SIZE = 96 };

/* Stands for all processes that the driver does not list, where their memory gives them away. */
enum { GT_UNLISTED_PID = 0 };

typedef struct gt_nvml gt_nvml;

typedef struct {
    void *handle;
    int index;   /* as nvidia-smi counts; MIG slices have their GPU's */
    int ordinal; /* as CUDA counts: only those that this process may open */
    int fault;   /* NVML's error if it could not be opened; only those two are known then */
    char uuid[GT_GPU_TEXT_SIZE];
    char name[GT_GPU_TEXT_SIZE];
    double memory_bytes; /* 0 if unknown */
} gt_gpu_info;

typedef struct {
    double free_bytes;     /* negative if unknown */
    double temperature_c;  /* 0 if unknown */
    int fault;             /* NVML's error if the GPU is lost or needs a reset, else 0 */
    bool computing;        /* a kernel ran within the last second; false if unknown */
    double unlisted_bytes; /* used, but by no process that the driver lists */
    int process_count;     /* 0 if unknown */
    pid_t processes[GT_MAX_GPU_PROCESSES];
    double process_bytes[GT_MAX_GPU_PROCESSES]; /* 0 if unknown */
} gt_gpu_state;

gt_nvml *gt_nvml_open(gt_error *error);
void gt_nvml_close(gt_nvml *nvml);
/* Returns how many. A GPU in MIG mode is listed as its slices. May block. */
int gt_nvml_list(const gt_nvml *nvml, gt_gpu_info gpus[GT_MAX_GPUS]);
const char *gt_nvml_error_text(const gt_nvml *nvml, int code);
/* May block. Safe on any thread. */
void gt_nvml_sample(const gt_nvml *nvml, const gt_gpu_info *gpu, gt_gpu_state *state);
