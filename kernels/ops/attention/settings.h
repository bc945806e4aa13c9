/* A shape and config of attention as plain numbers, and the rules for which ones can run. */
#pragma once

#include "kernels/cuda/gpu.h"
#include "schema/fields.h"

/* These limits keep row and tile indices within 32 bits. op.json repeats the first. */
enum { GT_ATTENTION_MAX_SEQ = 1 << 24, GT_ATTENTION_MAX_TILES = 1 << 29 };

typedef struct {
    int seq;
    int kv_seq; /* 0: as seq */
    int batch;
    int heads;
    int kv_heads;
    int head_dim;
    bool causal;
    bool bf16;
} gt_attention_shape;

typedef enum {
    GT_ORDER_HEADS,
    GT_ORDER_PAIRED,
    GT_ORDER_TAPERED,
    GT_ORDER_LONGEST
} gt_attention_order;

typedef struct {
    bool mma;
    int block_m; /* queries */
    int block_n; /* keys */
    int stages;
    int query_stages;
    int cluster;
    bool overlap;
    bool pingpong;
    bool query_registers;
    gt_attention_order order;
} gt_attention_config;

bool gt_attention_read_shape(const gt_shape *fields, gt_attention_shape *shape, gt_error *error);
bool gt_attention_read_config(const gt_config *fields, gt_attention_config *config,
                              gt_error *error);
void gt_attention_write_config(const gt_attention_config *config, gt_config *fields);

static inline int gt_attention_keys(const gt_attention_shape *shape)
{
    return shape->kv_seq ? shape->kv_seq : shape->seq;
}

int gt_attention_shared_bytes(int head_dim, const gt_attention_config *config);

/* Fails, with the reason, if the config cannot run on this GPU. */
bool gt_attention_fit(const gt_gpu *gpu, int head_dim, const gt_attention_config *config,
                      gt_error *error);
