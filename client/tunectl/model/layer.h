/* An expert layer, and the shape that it has in an op. */
#pragma once

#include "schema/util/json.h"

typedef enum {
    GT_QUANT_NONE,
    GT_QUANT_TENSOR, /* fp8, as are the next three */
    GT_QUANT_STATIC, /* per tensor, with the activations' scales in the checkpoint */
    GT_QUANT_CHANNEL,
    GT_QUANT_BLOCK,
    GT_QUANT_MXFP4, /* 4 bits, as are the rest */
    GT_QUANT_NVFP4,
    GT_QUANT_INT4_GROUP32,
    GT_QUANT_INT4_GROUP64,
    GT_QUANT_INT4_GROUP128,
} gt_quant;

typedef struct {
    int64_t experts, topk, hidden, intermediate; /* 0 where the command line gives them */
    int64_t global_experts;                      /* 0 without expert parallelism */
    const char *dtype;                           /* of input and output; a static string */
    gt_quant quant;
    int64_t block_n, block_k;
    bool e8m0, zero_points;
    char activation[32]; /* as fused_moe names it, or else as the model does */
    bool ungated, bias, weight_on_input;
} gt_layer;

/* How many weights share a scale in a 4-bit format; 0 for the other formats. */
int64_t gt_quant_group(gt_quant quant);

/* What the hidden and intermediate sizes must be multiples of, in a 4-bit format. */
int64_t gt_quant_multiple(gt_quant quant);

/* GT_QUANT_NONE if int4 has no such groups. */
gt_quant gt_quant_int4(int64_t group);

/* An op that moves tokens between GPUs, and so never sees the weights. */
bool gt_op_communicates(const cJSON *op);

/* Takes over the type, block shape and sizes that `given`, the command line's axes, has. */
void gt_layer_override(gt_layer *layer, const cJSON *given);

/* Fails, naming what is missing, if `op`, a manifest, cannot run such a layer. */
bool gt_layer_suits(const gt_layer *layer, const cJSON *op, const cJSON *given, gt_error *error);

/* The op's axes for the layer, those in `given` as they are. */
cJSON *gt_layer_shape(const gt_layer *layer, const cJSON *op, const cJSON *given);

/* "bf16", "fp8 with a scale per channel" and so on. */
const char *gt_layer_weights(const gt_layer *layer);
