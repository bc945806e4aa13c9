#include "mini_model.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Larger arrays repeat a block of this prime length, so that their rows still differ. */
enum { BLOCK = 1048573, BF16_BYTES = 2 };

void must(cudaError_t result, const char *doing)
{
    if (result == cudaSuccess)
        return;
    fprintf(stderr, "mini-server: %s: %s\n", doing, cudaGetErrorString(result));
    exit(EXIT_FAILURE);
}

static uint32_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 32);
}

/* `bytes` of device memory, filled with repeats of the first `given`. */
static void *upload(const void *host, size_t given, size_t bytes)
{
    void *device;
    must(cudaMalloc(&device, bytes), "allocating the model (try fewer layers)");
    must(cudaMemcpy(device, host, given < bytes ? given : bytes, cudaMemcpyHostToDevice),
         "uploading the model");
    for (size_t done = given; done < bytes; done *= 2)
        must(cudaMemcpy((char *)device + done, device, done < bytes - done ? done : bytes - done,
                        cudaMemcpyDeviceToDevice),
             "filling the model");
    return device;
}

/* Zeros would draw less power, and so run faster, than real weights do. */
static void *random_bf16(size_t count, double deviation, uint64_t *seed)
{
    uint16_t *block = malloc((size_t)BLOCK * BF16_BYTES);
    must(block ? cudaSuccess : cudaErrorMemoryAllocation, "allocating host memory");
    for (size_t i = 0; i < BLOCK; i++) {
        float value = (float)((next_random(seed) * 0x1p-31 - 1) * sqrt(3) * deviation);
        uint32_t bits;
        memcpy(&bits, &value, sizeof bits);
        block[i] = (uint16_t)(bits >> 16);
    }
    void *device = upload(block, (size_t)BLOCK * BF16_BYTES, count * BF16_BYTES);
    free(block);
    return device;
}

static int32_t *random_routing(uint64_t *seed)
{
    int32_t ids[MAX_TOKENS][TOPK];
    for (int token = 0; token < MAX_TOKENS; token++) {
        ids[token][0] = (int32_t)(next_random(seed) % EXPERTS);
        ids[token][1] =
            (ids[token][0] + 1 + (int32_t)(next_random(seed) % (EXPERTS - 1))) % EXPERTS;
    }
    return upload(ids, sizeof ids, sizeof ids);
}

void model_load(model *m, int layers, int tensor_parallel)
{
    static const float weights[TOPK] = {0.6F, 0.4F};
    uint64_t seed = 1;
    *m = (model){.layers = layers, .intermediate = INTERMEDIATE / tensor_parallel};
    size_t matrix = (size_t)EXPERTS * HIDDEN * m->intermediate;
    for (int layer = 0; layer < layers; layer++) {
        m->gate_up[layer] = random_bf16(2 * matrix, 1 / sqrt(HIDDEN), &seed);
        m->down[layer] = random_bf16(matrix, 1 / sqrt(m->intermediate), &seed);
        m->expert_ids[layer] = random_routing(&seed);
    }
    m->expert_weights = upload(weights, sizeof weights, MAX_TOKENS * sizeof weights);
    m->input = random_bf16((size_t)MAX_TOKENS * HIDDEN, 1, &seed);
    m->output = random_bf16((size_t)MAX_TOKENS * HIDDEN, 0, &seed);
    must(cudaDeviceSynchronize(), "loading the model");
}

void model_free(model *m)
{
    for (int layer = 0; layer < m->layers; layer++) {
        cudaFree(m->gate_up[layer]);
        cudaFree(m->down[layer]);
        cudaFree(m->expert_ids[layer]);
    }
    cudaFree(m->expert_weights);
    cudaFree(m->input);
    cudaFree(m->output);
}

/* With no attention or norms between them, every layer takes the same input. */
gputune_fused_moe_args model_operands(const model *m, int layer, int position, int tokens)
{
    size_t row = (size_t)position * HIDDEN * BF16_BYTES, slot = (size_t)position * TOPK;
    return (gputune_fused_moe_args){
        .tokens = tokens,
        .input = m->input + row,
        .expert_ids = m->expert_ids[layer] + slot,
        .expert_weights = m->expert_weights + slot,
        .gate_up = m->gate_up[layer],
        .down = m->down[layer],
        .output = m->output + row,
    };
}
