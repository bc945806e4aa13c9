/* The mini-server's stand-in for a model: Mixtral 8x7B's MoE layers with random weights, inputs
 * and routing. Nothing here is specific to gputune. Failures end the program. */
#ifndef MINI_MODEL_H
#define MINI_MODEL_H

#include <cuda_runtime_api.h>

#include <gputune_kernels.h>

enum { EXPERTS = 8, TOPK = 2, HIDDEN = 4096, INTERMEDIATE = 14336 };
enum { MAX_LAYERS = 32, MAX_TOKENS = 2048 };

typedef struct {
    int layers;
    int intermediate; /* this rank's part */
    void *gate_up[MAX_LAYERS];
    void *down[MAX_LAYERS];
    int32_t *expert_ids[MAX_LAYERS];
    float *expert_weights;
    char *input;
    char *output;
} model;

void must(cudaError_t result, const char *doing);

void model_load(model *m, int layers, int tensor_parallel);
void model_free(model *m);

/* One layer's operands for `tokens` tokens from `position` on. */
gputune_fused_moe_args model_operands(const model *m, int layer, int position, int tokens);

#endif
