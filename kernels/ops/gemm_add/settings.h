/* A shape and config of gemm_add as plain numbers, and the rules for which ones can run. */
#pragma once

#include "kernels/cuda/gpu.h"
#include "schema/fields.h"

typedef enum { GT_GEMM_BF16, GT_GEMM_FP16, GT_GEMM_INT8 } gt_gemm_dtype;

typedef struct {
    int m;
    int batch;
    int n;
    int k;
    gt_gemm_dtype dtype;
} gt_gemm_shape;

typedef enum { GT_GEMM_WGMMA, GT_GEMM_SKINNY, GT_GEMM_MMA, GT_GEMM_CUBLASLT } gt_gemm_kernel;

enum { GT_GEMM_EVICT_C = 1, GT_GEMM_EVICT_D = 2 };
enum { GT_GEMM_HEURISTICS = 8 };

typedef struct {
    gt_gemm_kernel kernel;
    int block_m;
    int block_n;
    int block_k_bytes;
    int cluster_m;
    int cluster_n;
    int stages; /* at most: fewer are used if they do not fit */
    int group;
    int split_k; /* at most: see gt_gemm_splits */
    int prefetch;
    int evict_first; /* GT_GEMM_EVICT_C, _D, both or neither */
    bool persistent;
    int heuristic; /* cuBLASLt's first, second, ... choice */
} gt_gemm_config;

/* What a config of our own kernels comes to on one GPU. The device code explains the names. */
typedef struct {
    int consumers;
    int piece_boxes;
    int held_chunks;
    int buffers;
    int threads;
    int stages;
    int shared_bytes;
} gt_gemm_footprint;

int gt_gemm_k_bytes(const gt_gemm_shape *shape);
int64_t gt_gemm_outputs(const gt_gemm_shape *shape);

/* How many stages all of k fills. */
int gt_gemm_steps(const gt_gemm_shape *shape, const gt_gemm_config *config);
/* split_k, lowered until each part has a step and the partial sums fit in 256 MiB. */
int gt_gemm_splits(const gt_gemm_shape *shape, const gt_gemm_config *config);
/* These count a cluster's tiles as one. */
int64_t gt_gemm_tiles_down(const gt_gemm_shape *shape, const gt_gemm_config *config);
int64_t gt_gemm_tiles_across(const gt_gemm_shape *shape, const gt_gemm_config *config);

bool gt_gemm_read_shape(const gt_shape *fields, gt_gemm_shape *shape, gt_error *error);
bool gt_gemm_read_config(const gt_config *fields, gt_gemm_config *config, gt_error *error);
void gt_gemm_write_config(const gt_gemm_config *config, gt_config *fields);

/* Fails, with the reason, if the config cannot run on this GPU. Not for cuBLASLt. */
bool gt_gemm_fit(const gt_gpu *gpu, const gt_gemm_config *config, gt_gemm_footprint *footprint,
                 gt_error *error);
