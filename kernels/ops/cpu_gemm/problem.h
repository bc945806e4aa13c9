/* Random operands, and a reference in double precision that shares no code with the kernel.
 *
 * A full reference would take far longer than the kernel on large shapes. There, a spread of rows
 * is compared element by element, and every row by a randomly weighted sum (Freivalds' check),
 * which any wrong element spoils. */
#pragma once

#include "kernels/ops/cpu_gemm/gemm.h"

typedef struct {
    gt_cpu_gemm_operands operands;
    int64_t reference_rows;
    double *reference; /* [reference_rows, n] */
    double *weights;   /* [n] */
    double *row_sums;  /* [m]: A (B weights) */
} gt_cpu_gemm_problem;

/* What a problem needs at most, for any sizes. */
double gt_cpu_gemm_problem_bytes(int64_t m, int64_t n, int64_t k);

/* NULL if memory runs out. */
gt_cpu_gemm_problem *gt_cpu_gemm_problem_new(int64_t m, int64_t n, int64_t k);
void gt_cpu_gemm_problem_free(gt_cpu_gemm_problem *problem);

/* Fills C with NaN, so that an element that the kernel skips fails. */
void gt_cpu_gemm_poison(gt_cpu_gemm_problem *problem);
bool gt_cpu_gemm_verify(const gt_cpu_gemm_problem *problem, gt_error *error);

/* Uninitialised, on a cache line, to be freed. */
float *gt_cpu_gemm_allocate(int64_t count);
