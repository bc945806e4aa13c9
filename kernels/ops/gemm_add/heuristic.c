#include "kernels/ops/gemm_add/heuristic.h"

#include <math.h>
#include <stdlib.h>

#include "kernels/ops/gemm_add/cublaslt.h"
#include "kernels/ops/gemm_add/settings.h"
#include "schema/util/text.h"

enum { OWN_SUGGESTIONS = 6, MAX_SPLIT = 64, STEPS_PER_SPLIT = 4 };
enum { FEW_STEPS = 2, LONG_STEPS = 16, PREFETCH_STEPS = 3 };
enum { STREAMING_TILE = 128 * 128, STREAMING_STAGES = 3 };

/* For one SM in one clock, roughly as on an H100. A product is of one byte of A and one of B. */
static const double PRODUCTS = 4096;
static const double L2_BYTES = 48;
static const double MEMORY_BYTES = 13;
static const double SUM_KERNEL_CLOCKS = 5000;
static const double LARGE_STREAMING_COST = 1.05;

typedef struct {
    gt_gemm_kernel kernel;
    int block_m, block_n, block_k_bytes, cluster_m, cluster_n;
    double cost; /* of a product, against the best tile's */
} candidate;

/* Few, so that the shapes of one job share their builds. The last seldom ranks first, but reads
 * long rows of B faster than TMA does. */
static const candidate hopper[] = {
    {GT_GEMM_WGMMA, 128, 256, 128, 1, 1, 1},    {GT_GEMM_WGMMA, 128, 256, 128, 2, 1, 1.015},
    {GT_GEMM_WGMMA, 128, 256, 128, 1, 2, 1.04}, {GT_GEMM_WGMMA, 128, 192, 128, 2, 1, 1.04},
    {GT_GEMM_WGMMA, 256, 128, 128, 1, 1, 1.02}, {GT_GEMM_WGMMA, 128, 128, 128, 1, 1, 1.15},
    {GT_GEMM_WGMMA, 128, 64, 128, 1, 1, 1.5},   {GT_GEMM_SKINNY, 16, 128, 256, 1, 1, 4},
    {GT_GEMM_SKINNY, 16, 256, 128, 1, 1, 4},    {GT_GEMM_SKINNY, 32, 64, 256, 1, 1, 2},
    {GT_GEMM_SKINNY, 64, 64, 256, 1, 1, 2},     {GT_GEMM_MMA, 16, 128, 256, 1, 1, 8},
};

static const candidate portable[] = {
    {GT_GEMM_MMA, 128, 256, 128, 1, 1, 2},  {GT_GEMM_MMA, 128, 128, 128, 1, 1, 2.1},
    {GT_GEMM_MMA, 64, 128, 128, 1, 1, 2.5}, {GT_GEMM_MMA, 32, 64, 256, 1, 1, 4},
    {GT_GEMM_MMA, 16, 64, 256, 1, 1, 6},
};

typedef struct {
    gt_gemm_config config;
    double clocks;
} ranked;

/* With almost no k, the kernel does little but copy C to D. */
static bool streams(const gt_gemm_shape *shape, const gt_gemm_config *c)
{
    return c->kernel == GT_GEMM_WGMMA && gt_gemm_steps(shape, c) <= FEW_STEPS;
}

static bool large_tile(const gt_gemm_config *c)
{
    return c->block_m * c->block_n > STREAMING_TILE;
}

/* Counts what is lost to padding, to SMs without a tile and to the partial sums of a split. */
static double estimate(const gt_gpu *gpu, const gt_gemm_shape *shape, const gt_gemm_config *c,
                       double cost)
{
    double splits = gt_gemm_splits(shape, c);
    double tiles = splits * shape->batch * (double)gt_gemm_tiles_down(shape, c) *
                   (double)gt_gemm_tiles_across(shape, c);
    double waves = ceil(tiles * c->cluster_m * c->cluster_n / gpu->sm_count);
    double depth = ceil(gt_gemm_steps(shape, c) / splits) * c->block_k_bytes;
    double rows = c->kernel == GT_GEMM_WGMMA ? c->block_m : fmin(c->block_m, shape->m);
    double multiplying = depth * c->block_m * c->block_n * cost / PRODUCTS;
    double loaded = depth * (rows / c->cluster_n + c->block_n / (double)c->cluster_m);
    double own = waves * fmax(multiplying, (loaded + 8 * rows * c->block_n) / L2_BYTES);

    double outputs = (double)gt_gemm_outputs(shape);
    double inputs = (double)shape->batch * gt_gemm_k_bytes(shape) * (shape->m + shape->n);
    double memory = (inputs + 8 * outputs) / (MEMORY_BYTES * gpu->sm_count);
    memory *= streams(shape, c) && large_tile(c) ? LARGE_STREAMING_COST : 1;
    double summing = SUM_KERNEL_CLOCKS + 8 * splits * outputs / (MEMORY_BYTES * gpu->sm_count);
    /* The two limits never hide each other completely. */
    return fmax(own, memory) + 0.1 * fmin(own, memory) + (splits > 1 ? summing : 0);
}

static gt_gemm_config to_config(const candidate *c, int split_k)
{
    return (gt_gemm_config){.kernel = c->kernel,
                            .block_m = c->block_m,
                            .block_n = c->block_n,
                            .block_k_bytes = c->block_k_bytes,
                            .cluster_m = c->cluster_m,
                            .cluster_n = c->cluster_n,
                            .stages = 32,
                            .group = 8,
                            .split_k = split_k,
                            .persistent = true,
                            .heuristic = 1};
}

/* With a short k, moving C and D is most of the work: memory has no time to spare for a prefetch,
 * and neither is worth keeping in L2. */
static void choose_traffic(const gt_gemm_shape *shape, gt_gemm_config *config)
{
    if (config->kernel != GT_GEMM_WGMMA || config->split_k > 1)
        return;
    int steps = gt_gemm_steps(shape, config);
    bool reuses_a = gt_gemm_tiles_across(shape, config) > 1;
    config->prefetch = steps >= LONG_STEPS && reuses_a ? PREFETCH_STEPS : 0;
    config->evict_first = steps <= 2 * LONG_STEPS ? GT_GEMM_EVICT_C | GT_GEMM_EVICT_D : 0;
    if (!streams(shape, config))
        return;
    /* Memory copies fastest with few bytes in flight, taken along the rows. A large tile has too
     * many for that, and does best in a block of its own. */
    if (large_tile(config)) {
        config->persistent = false;
        return;
    }
    config->stages = STREAMING_STAGES;
    config->group = 1;
    config->evict_first = GT_GEMM_EVICT_D;
}

static ranked with_best_split(const gt_gpu *gpu, const gt_gemm_shape *shape, const candidate *c)
{
    ranked best = {to_config(c, 1), INFINITY};
    int most = gt_gemm_steps(shape, &best.config) / STEPS_PER_SPLIT;
    for (int split_k = 1; split_k == 1 || (split_k <= most && split_k <= MAX_SPLIT); split_k *= 2) {
        gt_gemm_config config = to_config(c, split_k);
        double clocks = estimate(gpu, shape, &config, c->cost);
        if (clocks < best.clocks)
            best = (ranked){config, clocks};
    }
    choose_traffic(shape, &best.config);
    return best;
}

static int cheaper_first(const void *a, const void *b)
{
    double difference = ((const ranked *)a)->clocks - ((const ranked *)b)->clocks;
    return (difference > 0) - (difference < 0);
}

/* op.json holds the parameters that cuBLASLt ignores to these values. */
static gt_gemm_config cublaslt_config(int heuristic)
{
    gt_gemm_config config = to_config(&(candidate){GT_GEMM_CUBLASLT, 128, 128, 128, 1, 1, 1}, 1);
    config.heuristic = heuristic;
    return config;
}

gt_why gt_gemm_suggest(const gt_gpu *gpu, const gt_shape *fields, gt_config *configs, int *count,
                       gt_error *error)
{
    gt_gemm_shape shape;
    if (!gt_gemm_read_shape(fields, &shape, error))
        return GT_WHY_INVALID;
    const candidate *first = gpu->capability == 90 ? hopper : portable;
    int found = first == hopper ? GT_COUNT(hopper) : GT_COUNT(portable);
    ranked ranking[GT_COUNT(hopper) + GT_COUNT(portable)];
    for (int i = 0; i < found; i++)
        ranking[i] = with_best_split(gpu, &shape, &first[i]);
    qsort(ranking, found, sizeof *ranking, cheaper_first);

    /* A plan that wants only the default should not load cuBLASLt. Otherwise the two take turns,
     * so that a short search sees both. */
    int capacity = *count;
    bool library = capacity > 1 && gt_cublaslt_present(NULL);
    *count = 0;
    for (int i = 0; i < GT_GEMM_HEURISTICS; i++) {
        gt_gemm_config theirs = cublaslt_config(i + 1);
        if (i < found && i < OWN_SUGGESTIONS && *count < capacity)
            gt_gemm_write_config(&ranking[i].config, &configs[(*count)++]);
        if (library && *count < capacity)
            gt_gemm_write_config(&theirs, &configs[(*count)++]);
    }
    return GT_WHY_NONE;
}
