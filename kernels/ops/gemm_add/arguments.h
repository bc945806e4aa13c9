/* What the launch code and the kernels of gemm_add agree on. Both C and CUDA read this. */
#pragma once

enum {
    GEMM_MAX_STAGES = 32,
    GEMM_MMA_MAX_STAGES = 4,
    GEMM_CONTROL_BYTES = 16 * GEMM_MAX_STAGES + 16, /* see pieces.cuh */
    GEMM_SLAB_BYTES = 128,                          /* of k: one row of a swizzled tile */
    GEMM_CHUNK_COLUMNS = 32,                        /* of C or D: as many bytes */
    GEMM_CHUNK_ROWS = 16,                           /* one warp's */
    GEMM_SUM_THREADS = 256,
};

enum { GEMM_A, GEMM_B, GEMM_C, GEMM_D, GEMM_OPERANDS };

/* Divides numbers below 2^31 with a multiplication. */
typedef struct {
    unsigned value;
    unsigned multiplier;
    unsigned shift;
} gemm_divisor;

typedef struct {
    const void *a;
    const void *b;
    const void *c;
    void *d; /* if k is split: partial sums without C, [splits, batch, m, n] */
    int m;
    int n;
    int k_bytes;
    int steps; /* stages that all of k fills */
    int tiles; /* of all batches and splits; here and below, a cluster's count as one */
    int tiles_n;
    int full_groups;
    gemm_divisor batch;
    gemm_divisor splits;
    gemm_divisor matrix_tiles;
    gemm_divisor group_tiles;
    gemm_divisor group; /* rows of tiles that are walked column by column */
    gemm_divisor last_group;
    int box_rows; /* of A and C that are loaded: filling a box with zeros is slow */
    int stages;
    int prefetch; /* steps by which C is asked into L2 early; 0 for never */
    unsigned long long policies[GEMM_OPERANDS]; /* for L2 */
} gemm_problem;
