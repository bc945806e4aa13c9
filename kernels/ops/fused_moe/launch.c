#include "kernels/ops/fused_moe/launch.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "kernels/cuda/operands.h"
#include "kernels/ops/fused_moe/arguments.h"
#include "kernels/ops/fused_moe/heuristic.h"
#include "kernels/ops/fused_moe/settings.h"

#define FOLDER "kernels/ops/fused_moe/"

enum { ROUTE, SPREAD, UP, DOWN, COMBINE, KERNEL_COUNT };
enum {
    MAX_ROUTE_BLOCKS = 32,
    TOKENS_PER_CLEARER = 8,
    COMBINE_BLOCKS_PER_SM = 8,
    SM_RESERVED_SHARED = 1024
};

typedef struct {
    gt_moe_tiles tiles;
    gt_moe_footprint footprint;
    int blocks;
} product_setup;

typedef struct {
    gt_moe_shape shape;
    product_setup up;
    product_setup down;
    bool overlap;
    bool down_adds;
    bool chained;
    int sm_count;
} setup;

static_assert(sizeof(setup) <= GT_PLAN_SETTINGS_BYTES, "a plan holds the setup");

/* Offsets into the workspace. */
typedef struct {
    size_t pieces_done, expert_rows, sources, slot_rows, activations, results, end;
} layout;

static size_t claim(size_t *end, size_t bytes)
{
    size_t start = *end;
    *end += (bytes + 255) / 256 * 256;
    return start;
}

static layout lay_out(const gt_moe_shape *shape)
{
    size_t slots = (size_t)shape->tokens * shape->topk;
    layout at = {0};
    at.pieces_done = claim(&at.end, shape->experts * sizeof(uint64_t));
    at.expert_rows = claim(&at.end, shape->experts * sizeof(int));
    at.sources = claim(&at.end, slots * sizeof(moe_source));
    at.slot_rows = claim(&at.end, slots * sizeof(int));
    at.activations = claim(&at.end, slots * shape->intermediate * 2);
    at.results = claim(&at.end, slots * shape->hidden * 2);
    return at;
}

static bool design_product(const gt_gpu *gpu, const gt_moe_shape *shape, const gt_moe_tiles *tiles,
                           bool gated, product_setup *product, gt_kernel *kernel, gt_error *error)
{
    gt_error cause;
    if (!gt_moe_fit(gpu, shape->experts, tiles, &product->footprint, &cause))
        return gt_fail(error, "%s product: %s", gated ? "up" : "down", cause.message);
    bool mma = tiles->kernel == GT_MOE_MMA;
    product->tiles = *tiles;
    product->blocks = gpu->sm_count / tiles->cluster * tiles->cluster;
    /* Without a loader of its own, the mma kernel hides latency behind a second block. */
    if (mma && product->footprint.threads == 128 &&
        2 * product->footprint.shared_bytes + SM_RESERVED_SHARED <= gpu->shared_limit)
        product->blocks *= 2;

    kernel->entry = "moe_multiply";
    kernel->program.file = mma ? FOLDER "product_mma.cu" : FOLDER "product_wgmma.cu";
    snprintf(kernel->program.macros, sizeof kernel->program.macros,
             "DTYPE_BF16=%d GATED=%d BLOCK_M=%d BLOCK_N=%d BLOCK_K=%d CLUSTER=%d CONSUMERS=%d "
             "PINGPONG=%d GATHERS=%d",
             shape->bf16, gated, tiles->block_m, tiles->block_n, tiles->block_k, tiles->cluster,
             tiles->kernel == GT_MOE_SOLO ? 1 : 2, tiles->kernel == GT_MOE_PINGPONG,
             !tiles->tma_tokens);
    return true;
}

static gt_why design(const gt_gpu *gpu, const gt_shape *shape, const gt_config *fields,
                     gt_plan *plan, gt_error *error)
{
    setup s = {.chained = gpu->capability >= 90, .sm_count = gpu->sm_count};
    gt_moe_config config;
    *plan = (gt_plan){.kernel_count = KERNEL_COUNT};
    if (!gt_moe_read_shape(shape, &s.shape, error) || !gt_moe_read_config(fields, &config, error) ||
        !design_product(gpu, &s.shape, &config.up, true, &s.up, &plan->kernels[UP], error) ||
        !design_product(gpu, &s.shape, &config.down, false, &s.down, &plan->kernels[DOWN], error))
        return GT_WHY_INVALID;
    s.overlap = config.overlap && s.chained;
    s.down_adds = config.down_adds && s.shape.topk <= MOE_MAX_ADDED_TOPK &&
                  config.up.kernel != GT_MOE_MMA && config.down.kernel != GT_MOE_MMA;

    gt_program ends = {.file = FOLDER "route_combine.cu"};
    snprintf(ends.macros, sizeof ends.macros, "DTYPE_BF16=%d TOPK_BATCH=%d", s.shape.bf16,
             s.shape.topk <= 2 ? 2 : 8);
    plan->kernels[ROUTE] = (gt_kernel){.program = ends, .entry = "moe_route"};
    plan->kernels[SPREAD] = (gt_kernel){.program = ends, .entry = "moe_spread"};
    plan->kernels[COMBINE] = (gt_kernel){.program = ends, .entry = "moe_combine"};
    plan->workspace_bytes = lay_out(&s.shape).end;
    memcpy(plan->settings, &s, sizeof s);
    return GT_WHY_NONE;
}

const gt_cuda_op gt_fused_moe = {
    .name = "fused_moe", .folder = FOLDER, .suggest = gt_moe_suggest, .design = design};

/* Fills producer.cuh's Maps. Gated weights are seen as (k, row in group, gate or up, group,
 * expert), so that a box arrives with gate and up rows alternating in groups of eight. */
static gt_why make_maps(const moe_product *product, const gt_moe_tiles *tiles, bool gated,
                        CUtensorMap *maps, gt_error *error)
{
    int depth = product->depth;
    int experts = product->routing.experts;
    cuuint64_t row = 2 * (cuuint64_t)depth;
    cuuint64_t matrix = row * product->features;
    cuuint32_t box_rows = tiles->block_n / tiles->cluster;
    gt_view plain = {
        {depth, product->features, experts}, {row, matrix}, 3, .box = {64, box_rows, 1}};
    gt_view interleaved = {{depth, 8, 2, product->features / 8, experts},
                           {row, matrix, 8 * row, 2 * matrix},
                           5,
                           .box = {64, 8, 2, box_rows / 16, 1}};
    gt_view weights = gated ? interleaved : plain;
    weights.exact_fetch = true;
    GT_TRY(gt_map_tensor(&maps[0], product->weights, weights, error));
    for (int units = 1; tiles->tma_tokens && units <= tiles->block_m / 16; units++) {
        gt_view tokens = {{depth, product->routing.slots, 1},
                          {row, row},
                          3,
                          .box = {64, 16 * units, 1},
                          .exact_fetch = true};
        GT_TRY(gt_map_tensor(&maps[units], product->input, tokens, error));
    }
    return GT_WHY_NONE;
}

static gt_why launch_product(CUfunction function, const product_setup *how, moe_product product,
                             bool gated, bool chained, CUstream stream, gt_error *error)
{
    product.stages = how->footprint.stages;
    product.balance = how->tiles.balance;
    CUtensorMap maps[1 + MOE_MAX_BLOCK_M / 16] = {0};
    if (how->tiles.kernel != GT_MOE_MMA)
        GT_TRY(make_maps(&product, &how->tiles, gated, maps, error));
    gt_grid grid = {{how->blocks},
                    how->footprint.threads,
                    how->footprint.shared_bytes,
                    how->tiles.cluster,
                    chained};
    return gt_launch(function, grid, (void *[]){&product, maps}, stream, error);
}

static unsigned blocks_for(int64_t items, int per_block, int most)
{
    int64_t blocks = (items + per_block - 1) / per_block;
    return (unsigned)(blocks < most ? blocks : most);
}

static gt_why check_arguments(const setup *s, const gputune_fused_moe_args *args,
                              const void *workspace, gt_error *error)
{
    if (args->tokens < 0 || args->tokens > s->shape.tokens)
        return gt_refuse(GT_WHY_INVALID, error, "%" PRId64 " tokens: this plan takes 0 to %d",
                         args->tokens, s->shape.tokens);
    const gt_operand buffers[] = {{"input", args->input, 16},
                                  {"expert_ids", args->expert_ids, 4},
                                  {"expert_weights", args->expert_weights, 4},
                                  {"gate_up", args->gate_up, 16},
                                  {"down", args->down, 16},
                                  {"output", args->output, 16},
                                  {"workspace", workspace, 16}};
    return gt_check_operands(buffers, args->tokens ? sizeof buffers / sizeof *buffers : 0, error);
}

static bool in_place(const gputune_fused_moe_args *args, int hidden)
{
    uintptr_t input = (uintptr_t)args->input;
    uintptr_t output = (uintptr_t)args->output;
    return (input > output ? input - output : output - input) < 2 * (size_t)args->tokens * hidden;
}

static moe_routing describe_routing(const setup *s, const gputune_fused_moe_args *args,
                                    char *workspace)
{
    layout at = lay_out(&s->shape);
    int slots = s->shape.tokens * s->shape.topk;
    return (moe_routing){
        .expert_ids = args->expert_ids,
        .expert_weights = args->expert_weights,
        .expert_rows = (int *)(workspace + at.expert_rows),
        .sources = (moe_source *)(workspace + at.sources),
        .slot_rows = (int *)(workspace + at.slot_rows),
        .pieces_done = (unsigned long long *)(workspace + at.pieces_done),
        /* Totals are cleared before the input has been read. */
        .totals = s->down_adds && !in_place(args, s->shape.hidden) ? args->output : NULL,
        .tokens = s->shape.tokens,
        .slots = slots,
        .topk = s->shape.topk,
        .experts = s->shape.experts,
        .hidden = s->shape.hidden,
        .sorts_inline = slots <= MOE_INLINE_SLOTS && !s->up.tiles.tma_tokens,
    };
}

static gt_why launch_route(CUfunction function, const setup *s, moe_routing routing,
                           CUstream stream, gt_error *error)
{
    unsigned sorters = blocks_for(routing.slots, MOE_ROUTE_THREADS, MAX_ROUTE_BLOCKS);
    int spare_sms = s->sm_count > (int)sorters ? s->sm_count - (int)sorters : 1;
    unsigned clearers =
        routing.totals ? blocks_for(routing.tokens, TOKENS_PER_CLEARER, spare_sms) : 0;
    gt_grid grid = {.blocks = {sorters + clearers},
                    .threads = MOE_ROUTE_THREADS,
                    .shared_bytes = (3 * routing.experts + 1) * sizeof(int)};
    return gt_launch(function, grid, (void *[]){&routing, &sorters}, stream, error);
}

/* The spread and combine kernels, which both copy `source` to `target` by the routing. */
static gt_why launch_mover(CUfunction function, const setup *s, int64_t warps, moe_routing routing,
                           const void *source, void *target, CUstream stream, gt_error *error)
{
    gt_grid grid = {.blocks = {blocks_for(warps, MOE_COMBINE_THREADS / 32,
                                          s->sm_count * COMBINE_BLOCKS_PER_SM)},
                    .threads = MOE_COMBINE_THREADS,
                    .chained = s->chained};
    return gt_launch(function, grid, (void *[]){&routing, &source, &target}, stream, error);
}

gt_why gt_moe_launch(const gt_plan *plan, const gputune_fused_moe_args *args, void *workspace,
                     CUstream stream, gt_error *error)
{
    setup s;
    memcpy(&s, plan->settings, sizeof s);
    GT_TRY(check_arguments(&s, args, workspace, error));
    if (args->tokens == 0)
        return GT_WHY_NONE;
    s.shape.tokens = (int)args->tokens;
    moe_routing routing = describe_routing(&s, args, workspace);
    bool routed = !routing.sorts_inline;
    layout at = lay_out(&s.shape);
    moe_product up = {.routing = routing,
                      .input = args->input,
                      .weights = args->gate_up,
                      .output = (char *)workspace + at.activations,
                      .depth = s.shape.hidden,
                      .features = s.shape.intermediate,
                      /* Only the route kernel clears the counters that overlapping needs. */
                      .overlap = s.overlap && routed};
    moe_product down = {.routing = routing,
                        .input = up.output,
                        .weights = args->down,
                        .output = (char *)workspace + at.results,
                        .depth = s.shape.intermediate,
                        .features = s.shape.hidden,
                        .overlap = up.overlap};

    /* The first kernel is never chained: the caller's earlier work may have made the inputs. */
    const gt_kernel *kernels = plan->kernels;
    if (routed)
        GT_TRY(launch_route(kernels[ROUTE].function, &s, routing, stream, error));
    if (s.up.tiles.tma_tokens) {
        /* The down product overwrites an expert's rows only after the up product's last read. */
        up.input = down.output;
        GT_TRY(launch_mover(kernels[SPREAD].function, &s, args->tokens * MOE_COMBINE_THREADS / 32,
                            routing, args->input, down.output, stream, error));
    }
    GT_TRY(
        launch_product(kernels[UP].function, &s.up, up, true, s.chained && routed, stream, error));
    GT_TRY(launch_product(kernels[DOWN].function, &s.down, down, false, s.chained, stream, error));
    if (routing.totals)
        return GT_WHY_NONE;
    int64_t chunks = (s.shape.hidden + MOE_COMBINE_FEATURES - 1) / MOE_COMBINE_FEATURES;
    return launch_mover(kernels[COMBINE].function, &s, args->tokens * chunks, routing, down.output,
                        args->output, stream, error);
}
