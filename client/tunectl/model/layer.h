/* An expert layer, and the shape that it has in an op. */
#pragma once

#include "schema/util/json.h"

typedef enum {
    GT_QUANT_NONE,
    GT_QUANT_TENSOR, /* fp8, as are the next three */
    GT_QUANT_STATIC, /* per tensor, with the activations' scales in the checkpoint */
    GT_QUANT_CHANNEL,
    GT_QUANT_BLOCK,
} gt_quant;

typedef struct {
    int64_t experts, topk, hidden, intermediate; /* 0 where the command line gives them */
    int64_t global_experts;                      /* 0 without expert parallelism */
    const char *dtype;                           /* of input and output; a static string */
    gt_quant quant;
    int64_t block_n, block_k;
    bool e8m0;
    char activation[32]; /* as fused_moe names it, or else as the model does */
    bool ungated, bias, weight_on_input;
} gt_layer;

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
