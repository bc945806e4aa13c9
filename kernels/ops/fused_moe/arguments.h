/* What the launch code and the kernels of fused_moe agree on. Both C and CUDA read this.
 *
 * A slot is one (token, choice) pair. Sorted by expert, slots become the rows of both products. */
#pragma once

enum {
    /* Up to here, each block sorts the slots itself, which saves a launch. */
    MOE_INLINE_SLOTS = 256,
    MOE_MAX_STAGES = 32,
    MOE_MMA_MAX_STAGES = 4,
    MOE_MAX_BLOCK_M = 256,
    /* Two terms give the same sum in either order, so atomic adds still repeat bit for bit. */
    MOE_MAX_ADDED_TOPK = 2,
    /* With two layers of quantised weights. In fp8 beyond 128, half are multiplied at a time. */
    MOE_MAX_SCALED_BLOCK_M = 160,
    MOE_ROUTE_THREADS = 1024,
    MOE_COMBINE_THREADS = 128,
    MOE_COMBINE_LANES = 16, /* that sum one token, each for eight features */
    MOE_QUANTISE_THREADS = 256,
    MOE_MAXIMA = 256, /* partial maxima behind one scale for a whole tensor */
    MOE_MAXIMA_THREADS = 1024,
    MOE_GEMV_MAX_WARPS = 16,
    MOE_ON_CHIP_UNIT = 128, /* features that are kept on chip are padded to this, a whole stage */
    /* For each scale group, a stage holds its tokens' scales and two for each multiplying warp. */
    MOE_WEIGHT_SCALES = 16,
    /* The epilogue that quantises takes tiles of this many features, so many rows at a time. */
    MOE_QUANTISED_FEATURES = 128,
    MOE_QUANTISED_ROWS = 32,
    MOE_QUANTISED_ROW_BYTES = 4 * (MOE_QUANTISED_FEATURES + 4),
};

typedef enum {
    MOE_SILU,
    MOE_GELU,
    MOE_GELU_TANH,
    MOE_RELU2,
    MOE_SILU_CLAMP,
    MOE_SWIGLU_OAI
} moe_activation;

/* What shares a scale, if the weights are fp8. */
typedef enum {
    MOE_UNSCALED,
    MOE_PER_BLOCK,
    MOE_PER_TENSOR,
    MOE_STATIC,
    MOE_PER_CHANNEL
} moe_scaling;

/* Where a row comes from. */
typedef struct __attribute__((aligned(8))) {
    int token;
    float weight;
} moe_source;

/* Shared memory after the stages. Three ints per expert, and two more, follow it. */
typedef struct {
    unsigned char staging[8][512]; /* where each warp transposes its results */
    unsigned long long barriers[2 * MOE_MAX_STAGES];
    int sort_keys[MOE_INLINE_SLOTS];
    moe_source sources[MOE_INLINE_SLOTS];
} moe_scratch;

/* The start of the gemv kernel's shared memory. Its operand and that one's scales follow. */
typedef struct __attribute__((aligned(16))) {
    float sums[MOE_GEMV_MAX_WARPS][16];
    float maxima[MOE_GEMV_MAX_WARPS];
} moe_partials;

/* Of the gemv kernel, where one launch runs both products. */
typedef struct {
    unsigned up_blocks;
    int up_warps;
    int down_warps;
} moe_gemv_grid;

typedef struct {
    const int *expert_ids;           /* [slots] */
    const float *expert_weights;     /* [slots] */
    const int *expert_map;           /* [global_experts], or NULL if the ids are local */
    int *expert_rows;                /* [experts], then their sum */
    moe_source *sources;             /* [slots] */
    int *slot_rows;                  /* [slots]; -1 if skipped */
    unsigned long long *pieces_done; /* [experts]: 16-byte pieces that the up product has stored */
    unsigned *tiles_claimed;         /* by the down product */
    float *maxima;                   /* [MOE_MAXIMA]: of the activations, for a per-tensor scale */
    void *totals; /* the layer's output if the down product adds into it, or else NULL */
    float output_scale;
    int tokens;
    int slots;
    int topk;
    int experts;
    int global_experts;
    int hidden;
    int sorts_inline; /* there is no route kernel */
} moe_routing;

/* Rows to turn into fp8. */
typedef struct {
    const void *source; /* [rows, depth]: the layer's input, or activations in fp32 */
    void *target;
    float *scales; /* [rows, groups], or one for a tensor */
    const float *static_scale;
    float *maxima;        /* [MOE_MAXIMA] */
    const int *row_count; /* replaces `rows` unless it is NULL */
    int rows;
    int depth;
    int e8m0; /* scales are rounded up to powers of two */
} moe_quantisation;

/* Evenly spaced pieces of the up product's weights, from their start. */
typedef struct {
    int pieces;
    int piece_bytes;
    int stride;
} moe_prefetch;

typedef struct {
    moe_routing routing;
    const void *input;   /* [rows, depth], or [tokens, depth] if the up product gathers */
    const void *weights; /* [experts, features, depth], with twice the rows if there is a gate */
    void *output;        /* [rows, features] */
    const void *bias;    /* one for each weight row */
    const float *weight_scales;
    const float *input_scales; /* by token in the up product, and by row in the down product */
    float *output_scales;      /* if the epilogue quantises; only read if they are static */
    float alpha;
    float limit;
    int depth; /* in 16-bit words, each of which holds two fp8 values */
    int features;
    int e8m0;
    int stages;
    int balance;        /* leave blocks idle so that every wave is equally full */
    int claims;         /* blocks take tiles as they become free, not in turn */
    int overlap;        /* down waits for each expert's pieces, not for the whole up product */
    int evicts_weights; /* those that one tile alone reads are the first to leave L2 */
    moe_prefetch prefetch;
} moe_product;
