#include "kernels/ops/attention/heuristic.h"

#include <math.h>
#include <stdlib.h>

#include "kernels/ops/attention/settings.h"
#include "schema/util/text.h"

enum { SHORT_SEQ = 512 };

typedef struct {
    int head_dim;
    int block_m, block_n, stages, query_stages, cluster;
    bool query_registers;
    double cost; /* of a query meeting a key, against the best with that head_dim */
} attention_candidate;

/* Costs are rough, from an H100 at long sequences. */
static const attention_candidate hopper[] = {
    {128, 128, 128, 5, 2, 2, true, 1.01},  {128, 192, 64, 8, 2, 1, false, 1},
    {128, 128, 128, 4, 3, 1, false, 1.04}, {128, 192, 80, 6, 2, 2, false, 1.01},
    {128, 64, 128, 6, 2, 1, true, 1.5},    {64, 192, 128, 8, 3, 1, false, 1},
    {64, 256, 64, 8, 3, 1, false, 1.03},   {64, 128, 128, 8, 3, 1, true, 1.25},
    {64, 64, 128, 8, 3, 1, true, 2},
};

static const attention_candidate portable[] = {
    {128, 128, 64, 2, 1, 1, false, 1},   {128, 64, 64, 3, 1, 1, false, 1.2},
    {128, 128, 32, 4, 1, 1, false, 1.2}, {64, 128, 128, 2, 1, 1, false, 1},
    {64, 128, 64, 3, 1, 1, false, 1.05}, {64, 64, 64, 4, 1, 1, false, 1.2},
};

/* Counts what is lost to padding, to the causal diagonal and to SMs without a tile. */
static double estimate(const gt_gpu *gpu, const gt_attention_shape *shape,
                       const attention_candidate *c)
{
    double heads = (double)shape->batch * (shape->seq == 1 ? shape->kv_heads : shape->heads);
    double rows = shape->seq == 1 ? shape->heads / (double)shape->kv_heads : shape->seq;
    double tile_rows = c->block_m * c->cluster;
    double workers = fmax(1, gpu->sm_count / (double)c->cluster);
    double waves = heads * ceil(rows / tile_rows) / workers;
    double longest = ceil(gt_attention_keys(shape) / (double)c->block_n) * c->block_n;
    double mean = longest - fmax(0, fmin(shape->seq, longest) - tile_rows) / 2;
    if (c->block_m % c->block_n != 0)
        mean += c->block_n;
    double keys = shape->causal ? fmax(longest, waves * mean) : ceil(waves) * longest;
    return keys * c->block_m * c->cost;
}

static gt_attention_config to_config(const gt_attention_shape *shape, const attention_candidate *c,
                                     bool mma)
{
    /* Four warpgroups differ so much in their causal work that taking turns holds them up. */
    bool turns = c->block_m > 64 && !(c->block_m == 256 && shape->causal);
    /* Short sequences are bound by memory, and a head's tiles then share keys best side by side. */
    bool tapered = shape->causal && shape->seq > SHORT_SEQ;
    return (gt_attention_config){.mma = mma,
                                 .block_m = c->block_m,
                                 .block_n = c->block_n,
                                 .stages = c->stages,
                                 .query_stages = c->query_stages,
                                 .cluster = c->cluster,
                                 .overlap = !mma,
                                 .pingpong = !mma && turns,
                                 .query_registers = c->query_registers,
                                 .order = tapered ? GT_ORDER_TAPERED : GT_ORDER_HEADS};
}

typedef struct {
    gt_attention_config config;
    double estimate;
} attention_ranked;

static int cheaper_first(const void *a, const void *b)
{
    double difference =
        ((const attention_ranked *)a)->estimate - ((const attention_ranked *)b)->estimate;
    return (difference > 0) - (difference < 0);
}

gt_why gt_attention_suggest(const gt_gpu *gpu, const gt_shape *fields, gt_config *configs,
                            int *count, gt_error *error)
{
    gt_attention_shape shape;
    if (!gt_attention_read_shape(fields, &shape, error))
        return GT_WHY_INVALID;
    bool mma = gpu->capability != 90;
    const attention_candidate *first = mma ? portable : hopper;
    const attention_candidate *end = first + (mma ? GT_COUNT(portable) : GT_COUNT(hopper));
    attention_ranked ranking[GT_COUNT(hopper) + GT_COUNT(portable)];
    int found = 0;
    for (const attention_candidate *c = first; c < end; c++)
        if (c->head_dim == shape.head_dim)
            ranking[found++] =
                (attention_ranked){to_config(&shape, c, mma), estimate(gpu, &shape, c)};
    qsort(ranking, found, sizeof *ranking, cheaper_first);
    *count = found < *count ? found : *count;
    for (int i = 0; i < *count; i++)
        gt_attention_write_config(&ranking[i].config, &configs[i]);
    return GT_WHY_NONE;
}
