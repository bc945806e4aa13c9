/* What the launch code and the kernels of attention agree on. Both C and CUDA read this. */
#pragma once

#include "kernels/ops/attention/schedule.h"

enum { ATTENTION_MAX_STAGES = 16, ATTENTION_MMA_MAX_STAGES = 4, ATTENTION_MAX_QUERY_STAGES = 4 };

enum { ATTENTION_QUERY, ATTENTION_KEY, ATTENTION_VALUE, ATTENTION_OUTPUT, ATTENTION_TENSORS };

typedef struct {
    int first_row;
    int blocks; /* of keys; 0 ends the work */
    int head;
    int batch;
} attention_tile;

/* The Hopper kernel's shared memory after the stages. */
typedef struct {
    attention_tile tiles[ATTENTION_MAX_QUERY_STAGES];
    unsigned long long query_barriers[2 * ATTENTION_MAX_QUERY_STAGES];
    unsigned long long block_barriers[2 * ATTENTION_MAX_STAGES];
} attention_scratch;

/* Strides are in bytes. */
typedef struct {
    char *data;
    long long row_stride;
    long long head_stride;
    long long batch_stride;
} attention_tensor;

typedef struct {
    attention_schedule schedule;
    int seq;
    int kv_seq;
    int heads;
    int group;   /* heads that share keys and values */
    int reach;   /* row r sees the keys before r + reach */
    float scale; /* times log2(e) */
    int stages;  /* each holds a block of keys or of values */
    int query_stages;
    attention_tensor tensors[ATTENTION_TENSORS];
} attention_problem;
