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
    MOE_ROUTE_THREADS = 1024,
    MOE_COMBINE_THREADS = 128,
    MOE_COMBINE_FEATURES = 256, /* per warp and step */
};

/* Where a row comes from. */
typedef struct __attribute__((aligned(8))) {
    int token;
    float weight;
} moe_source;

/* Shared memory after the stages. Three ints per expert, and two more, follow it. */
typedef struct {
    unsigned char turntable[8][512]; /* where each warp transposes its results */
    unsigned long long barriers[2 * MOE_MAX_STAGES];
    int sort_keys[MOE_INLINE_SLOTS];
    moe_source sources[MOE_INLINE_SLOTS];
} moe_scratch;

typedef struct {
    const int *expert_ids;           /* [slots]; ids outside 0 .. experts-1 are skipped */
    const float *expert_weights;     /* [slots] */
    int *expert_rows;                /* [experts] */
    moe_source *sources;             /* [slots] */
    int *slot_rows;                  /* [slots]; -1 if skipped */
    unsigned long long *pieces_done; /* [experts]: 16-byte pieces that the up product has stored */
    void *totals; /* the layer's output if the down product adds into it, or else NULL */
    int tokens;
    int slots;
    int topk;
    int experts;
    int hidden;
    int sorts_inline; /* there is no route kernel */
} moe_routing;

typedef struct {
    moe_routing routing;
    const void *input;   /* [rows, depth], or [tokens, depth] if the up product gathers */
    const void *weights; /* up: [experts, 2 * features, depth]; down: [experts, features, depth] */
    void *output;        /* [rows, features] */
    int depth;
    int features;
    int stages;
    int balance; /* leave blocks idle so that every wave is equally full */
    int overlap; /* down waits for each expert's pieces, not for the whole up product */
} moe_product;
