/* Which of the node's GPUs --gpus or CUDA_VISIBLE_DEVICES names. */
#pragma once

#include "daemon/gpus/nvml.h"

typedef struct {
    gt_gpu_info items[GT_MAX_GPUS];
    int count;
} gt_gpu_list;

/* `list` is as for --gpus; only a flaw in it fails. With NULL, CUDA_VISIBLE_DEVICES decides.
 * `chosen` includes the dead GPUs that may be meant. */
bool gt_choose_gpus(const gt_gpu_list *found, const char *list, gt_gpu_list *chosen,
                    gt_error *error);
