/* C[m,n] = A[m,k] B[k,n] in fp32, row-major, on the calling thread. */
#pragma once

#include "kernels/ops/cpu_gemm/tiles.h"
#include "schema/fields.h"

/* A config, fit for any sizes. */
typedef struct {
    const gt_cpu_tiles *tiles;
    int64_t tile_m; /* the part of C that is held in registers */
    int64_t tile_n;
    int64_t block_m; /* block_m x block_k of A is meant for L2, block_k x block_n of B for L3 */
    int64_t block_n;
    int64_t block_k;
    int64_t pack_a; /* copying a block into reading order pays if it is reused often enough */
    int64_t pack_b;
} gt_cpu_gemm_plan;

typedef struct {
    int64_t m;
    int64_t n;
    int64_t k;
    float *a;
    float *b;
    float *c;
} gt_cpu_gemm_operands;

/* The widest instruction set that this processor has. */
const gt_cpu_tiles *gt_cpu_gemm_best_tiles(void);

/* Fills `configs` with up to `limit` configs worth trying, the default first. Returns how many. */
int gt_cpu_gemm_suggest(gt_config *configs, int limit);

/* Values that the config lacks are the default's. */
bool gt_cpu_gemm_make_plan(const gt_cpu_tiles *tiles, const gt_config *config,
                           gt_cpu_gemm_plan *plan, gt_error *error);

/* In floats. */
int64_t gt_cpu_gemm_workspace(const gt_cpu_gemm_plan *plan);

void gt_cpu_gemm_run(const gt_cpu_gemm_plan *plan, const gt_cpu_gemm_operands *operands,
                     float *workspace);

/* Changes with the kernel's sources, flags and instruction set. */
uint64_t gt_cpu_gemm_hash(const gt_cpu_tiles *tiles);
