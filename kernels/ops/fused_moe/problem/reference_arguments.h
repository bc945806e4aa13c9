/* What the reference's host code and kernels agree on. Both C and CUDA read this. */
#pragma once

enum {
    MOE_REFERENCE_TILE = 64,
    MOE_REFERENCE_DEPTH = 16,
    MOE_REFERENCE_THREADS = 256,
    /* The deviation of random e4m3 weights, before their scales. */
    MOE_CODE_DEVIATION = 100
};

typedef struct {
    const float *input; /* [slots / slots_per_row, depth] */
    const void *weights;
    const void *scales;
    const unsigned *zero_points;
    const float *global_scales;
    const void *bias;          /* or NULL */
    const float *slot_weights; /* for the input, or NULL */
    float *output;             /* [slots, columns] */
    const int *sorted_slots;
    const int *starts;
    int slots_per_row;
    int depth;
    int columns;
    int gated;
    int squares; /* the weights are squared, which carries variances through the product */
} moe_reference_product;

/* Rounds values to what fp8 and a scale can hold, in place. */
typedef struct {
    float *values;
    const float *maxima; /* one for each `span` values; with static scales, the scale itself */
    float *variances;    /* or NULL: see reference.cu */
    unsigned long long span;
    int depth;
    int e8m0;
} moe_reference_rounding;
