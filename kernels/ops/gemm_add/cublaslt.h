/* cuBLASLt as one more candidate, if the machine has it. GPUTUNE_CUBLASLT names another copy of
 * the library, or is "off". */
#pragma once

#include "kernels/launch/gputune_kernels.h"
#include "kernels/ops/gemm_add/settings.h"

/* What NVIDIA recommends for Hopper, and room to align it. */
enum { GT_CUBLASLT_WORKSPACE_BYTES = (32 << 20) + 256 };

typedef struct {
    void *handle;
    uint64_t algorithm[8];
} gt_cublaslt_choice;

/* Loads the library at the first call. */
bool gt_cublaslt_present(gt_error *error);

/* Appends ", cuBLASLt 13.1.0" if it is present. */
void gt_cublaslt_add_version(char *toolchain, size_t size);

/* Its `rank`-th suggestion for the current device, from 1, or its last if it has fewer. */
gt_why gt_cublaslt_choose(const gt_gemm_shape *shape, int rank, gt_cublaslt_choice *choice,
                          gt_error *error);

/* The shape's m may be lower than when the choice was made. */
gt_why gt_cublaslt_launch(const gt_gemm_shape *shape, const gt_cublaslt_choice *choice,
                          const gputune_gemm_add_args *args, void *workspace, CUstream stream,
                          gt_error *error);
