#include "kernels/ops/fused_moe/launch.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "kernels/cuda/operands.h"
#include "kernels/ops/fused_moe/cache_hints.h"
#include "kernels/ops/fused_moe/design.h"
#include "kernels/ops/fused_moe/heuristic.h"
#include "kernels/ops/fused_moe/maps.h"
#include "schema/util/integers.h"
#include "schema/util/text.h"

enum { MAX_ROUTE_BLOCKS = 32, TOKENS_PER_CLEARER = 8, SMALL_BLOCKS_PER_SM = 8 };

const gt_cuda_op gt_fused_moe = {.name = "fused_moe",
                                 .folder = "kernels/ops/fused_moe/",
                                 .suggest = gt_moe_suggest,
                                 .design = gt_moe_design};

/* One launch of the layer. The shape has its token count. */
typedef struct {
    gt_moe_setup setup;
    const gt_kernel *kernels;
    const gputune_fused_moe_ex_args *args;
    char *workspace;
    gt_moe_workspace at;
    moe_routing routing;
    CUstream stream;
} moe_call;

static gt_why check_arguments(const gt_moe_shape *shape, const gputune_fused_moe_ex_args *args,
                              const void *workspace, gt_error *error)
{
    GT_TRY(gt_check_arguments_size(args->size, sizeof *args, error));
    const gputune_fused_moe_args *layer = &args->layer;
    if (layer->tokens < 0 || layer->tokens > shape->tokens)
        return gt_refuse(GT_WHY_INVALID, error, "%" PRId64 " tokens: this plan takes 0 to %d",
                         layer->tokens, shape->tokens);
    if (!(args->limit >= 0) || !isfinite(args->alpha) || !isfinite(args->output_scale))
        return gt_refuse(GT_WHY_INVALID, error,
                         "limit must not be negative, and alpha and output_scale must be finite");
    bool fp8 = gt_moe_is_fp8(shape), is_static = shape->scaling == MOE_STATIC;
    const gt_optional_operand arrays[] = {
        {{"input", layer->input, 16}, true},
        {{"expert_ids", layer->expert_ids, 4}, true},
        {{"expert_weights", layer->expert_weights, 4}, true},
        {{"gate_up", layer->gate_up, 16}, true},
        {{"down", layer->down, 16}, true},
        {{"output", layer->output, 16}, true},
        {{"workspace", workspace, 16}, true},
        {{"expert_map", args->expert_map, 4}, shape->global_experts > 0},
        {{"gate_up_bias", args->gate_up_bias, 2}, shape->bias},
        {{"down_bias", args->down_bias, 2}, shape->bias},
        {{"gate_up_scales", args->gate_up_scales, 4}, fp8},
        {{"down_scales", args->down_scales, 4}, fp8},
        {{"input_scale", args->input_scale, 4}, is_static},
        {{"activation_scale", args->activation_scale, 4}, is_static}};
    return gt_check_optional_operands(arrays, layer->tokens > 0 ? GT_COUNT(arrays) : 0, error);
}

static bool in_place(const gputune_fused_moe_args *args, int hidden)
{
    uintptr_t input = (uintptr_t)args->input;
    uintptr_t output = (uintptr_t)args->output;
    return (input > output ? input - output : output - input) < 2 * (size_t)args->tokens * hidden;
}

static float or_default(float value, float fallback)
{
    return value == 0 ? fallback : value;
}

/* In fp8 the route kernel runs anyway, to quantise the input. The combine kernel reads the rows
 * early, which is safe only two kernels after they were written. In 4 bits, HBM cannot make up for
 * SMs that idle between the products, so overlapping them may be worth the launch. */
static bool needs_route(const gt_moe_setup *s)
{
    return s->up.tiles.tma_tokens || gt_moe_is_fp8(&s->shape) || s->one_kernel ||
           (s->shape.codes && s->overlap);
}

static moe_routing describe_routing(const moe_call *call)
{
    const gt_moe_shape *shape = &call->setup.shape;
    const gputune_fused_moe_args *layer = &call->args->layer;
    int slots = shape->tokens * shape->topk;
    return (moe_routing){
        .expert_ids = layer->expert_ids,
        .expert_weights = layer->expert_weights,
        .expert_map = call->args->expert_map,
        .expert_rows = (int *)(call->workspace + call->at.expert_rows),
        .sources = (moe_source *)(call->workspace + call->at.sources),
        .slot_rows = (int *)(call->workspace + call->at.slot_rows),
        .pieces_done = (unsigned long long *)(call->workspace + call->at.pieces_done),
        .tiles_claimed = (unsigned *)(call->workspace + call->at.tiles_claimed),
        .maxima = (float *)(call->workspace + call->at.activation_maxima),
        /* Totals are cleared before the input has been read. */
        .totals = call->setup.down_adds && !in_place(layer, shape->hidden) ? layer->output : NULL,
        .output_scale = or_default(call->args->output_scale, 1),
        .tokens = shape->tokens,
        .slots = slots,
        .topk = shape->topk,
        .experts = shape->experts,
        .global_experts = shape->global_experts,
        .hidden = shape->hidden,
        .sorts_inline = slots <= MOE_INLINE_SLOTS && !needs_route(&call->setup),
    };
}

/* All but where it reads and writes. */
static moe_product describe_product(const moe_call *call, bool up)
{
    const gputune_fused_moe_ex_args *args = call->args;
    const gt_moe_shape *shape = &call->setup.shape;
    const gt_moe_product_setup *how = up ? &call->setup.up : &call->setup.down;
    int depth = gt_moe_depth(shape, up);
    return (moe_product){.routing = call->routing,
                         .weights = up ? args->layer.gate_up : args->layer.down,
                         .bias = up ? args->gate_up_bias : args->down_bias,
                         .weight_scales = up ? args->gate_up_scales : args->down_scales,
                         .input_scales = up ? args->input_scale : args->activation_scale,
                         .alpha = or_default(args->alpha, 1.702f),
                         .limit = or_default(args->limit, 7),
                         .depth = gt_moe_is_fp8(shape) ? depth / 2 : depth,
                         .features = up ? shape->intermediate : shape->hidden,
                         .e8m0 = shape->e8m0,
                         .stages = how->footprint.stages,
                         .balance = how->tiles.balance};
}

/* Every kernel waits for the one before it by itself, be that ours or the caller's. */
static gt_why queue(const moe_call *call, int kernel, gt_grid grid, void **arguments,
                    gt_error *error)
{
    grid.chained = call->setup.chained;
    return gt_launch(call->kernels[kernel].function, grid, arguments, call->stream, error);
}

static unsigned blocks_for(int64_t items, int64_t per_block, int64_t most)
{
    return (unsigned)gt_smaller(gt_ceil_div(items, per_block), most);
}

static gt_why launch_gemv(const moe_call *call, gt_error *error)
{
    const gt_moe_setup *s = &call->setup;
    moe_product up = describe_product(call, true);
    moe_product down = describe_product(call, false);
    up.input = call->args->layer.input;
    up.output = call->workspace +
                (gt_moe_is_fp8(&s->shape) ? call->at.wide_activations : call->at.activations);
    down.input = up.output;
    down.output = call->args->layer.output;

    gt_grid up_grid = {.blocks = {gt_ceil_div(gt_moe_up_rows(&s->shape), 16), call->routing.slots},
                       .threads = s->up.footprint.threads,
                       .shared_bytes = s->up.footprint.shared_bytes};
    gt_grid down_grid = {.blocks = {gt_ceil_div(s->shape.hidden, 16), s->shape.tokens},
                         .threads = s->down.footprint.threads,
                         .shared_bytes = s->down.footprint.shared_bytes};
    if (!s->one_kernel) {
        GT_TRY(queue(call, GT_MOE_UP, up_grid, (void *[]){&up}, error));
        return queue(call, GT_MOE_DOWN, down_grid, (void *[]){&down}, error);
    }
    moe_gemv_grid parts = {up_grid.blocks[0] * up_grid.blocks[1], s->up.footprint.threads / 32,
                           s->down.footprint.threads / 32};
    gt_grid grid = {.blocks = {parts.up_blocks + down_grid.blocks[0] * down_grid.blocks[1]},
                    .threads = gt_larger(up_grid.threads, down_grid.threads),
                    .shared_bytes = gt_larger(up_grid.shared_bytes, down_grid.shared_bytes)};
    return queue(call, GT_MOE_UP, grid, (void *[]){&up, &down, &parts}, error);
}

static gt_grid grid_for(const gt_moe_product_setup *how)
{
    return (gt_grid){.blocks = {how->blocks},
                     .threads = how->footprint.threads,
                     .shared_bytes = how->footprint.shared_bytes,
                     .cluster = how->tiles.cluster};
}

static gt_why launch_on_chip(const moe_call *call, moe_product up, moe_product down,
                             gt_error *error)
{
    const gt_moe_setup *s = &call->setup;
    CUtensorMap maps[2] = {0}, down_map;
    GT_TRY(gt_moe_make_maps(&s->shape, &up, &s->up.tiles, true, maps, error));
    GT_TRY(gt_moe_make_maps(&s->shape, &down, &s->down.tiles, false, &down_map, error));
    return queue(call, GT_MOE_UP, grid_for(&s->up), (void *[]){&up, maps, &down, &down_map}, error);
}

static gt_why launch_product(const moe_call *call, moe_product product, bool up, gt_error *error)
{
    const gt_moe_product_setup *how = up ? &call->setup.up : &call->setup.down;
    CUtensorMap maps[1 + MOE_MAX_BLOCK_M / 16] = {0};
    if (how->tiles.kernel != GT_MOE_MMA)
        GT_TRY(gt_moe_make_maps(&call->setup.shape, &product, &how->tiles, up, maps, error));
    return queue(call, up ? GT_MOE_UP : GT_MOE_DOWN, grid_for(how), (void *[]){&product, maps},
                 error);
}

/* Of the layer's input, or of the activations. */
static moe_quantisation describe_quantisation(const moe_call *call, bool input)
{
    const gt_moe_shape *shape = &call->setup.shape;
    const gt_moe_workspace *at = &call->at;
    return (moe_quantisation){
        .source = input ? call->args->layer.input : call->workspace + at->wide_activations,
        .target = call->workspace + (input ? at->input : at->activations),
        .scales = (float *)(call->workspace + (input ? at->input_scales : at->activation_scales)),
        .static_scale = input ? call->args->input_scale : call->args->activation_scale,
        .maxima = (float *)(call->workspace + (input ? at->input_maxima : at->activation_maxima)),
        .row_count = input ? NULL : call->routing.expert_rows + shape->experts,
        .rows = input ? shape->tokens : call->routing.slots,
        .depth = input ? shape->hidden : shape->intermediate,
        .e8m0 = shape->e8m0};
}

/* A dynamic scale for the whole input takes a pass of its own. */
static gt_why launch_maxima(const moe_call *call, moe_quantisation job, gt_error *error)
{
    if (call->setup.shape.scaling != MOE_PER_TENSOR)
        return GT_WHY_NONE;
    gt_grid grid = {.blocks = {MOE_MAXIMA},
                    .threads = MOE_MAXIMA_THREADS,
                    .shared_bytes = MOE_MAXIMA_THREADS / 32 * sizeof(float)};
    return queue(call, GT_MOE_MAXIMA, grid, (void *[]){&job}, error);
}

static gt_why launch_quantise(const moe_call *call, moe_quantisation job, gt_error *error)
{
    int64_t warps = job.rows * gt_ceil_div(job.depth, 32 * 16);
    gt_grid grid = {.blocks = {blocks_for(warps, MOE_QUANTISE_THREADS / 32,
                                          call->setup.sm_count * SMALL_BLOCKS_PER_SM / 2)},
                    .threads = MOE_QUANTISE_THREADS};
    return queue(call, GT_MOE_QUANTISE, grid, (void *[]){&job}, error);
}

static gt_why launch_route(const moe_call *call, moe_quantisation input, gt_error *error)
{
    moe_routing routing = call->routing;
    unsigned sorters = blocks_for(routing.slots, MOE_ROUTE_THREADS, MAX_ROUTE_BLOCKS);
    int64_t spare_sms = gt_larger(call->setup.sm_count - (int)sorters, 1);
    unsigned others =
        routing.totals ? blocks_for(routing.tokens, TOKENS_PER_CLEARER, spare_sms) : 0;
    if (gt_moe_is_fp8(&call->setup.shape)) {
        GT_TRY(launch_maxima(call, input, error));
        /* No more than have work, as the up product starts early on the other SMs. */
        others =
            blocks_for((int64_t)routing.tokens * routing.hidden / 16, MOE_ROUTE_THREADS, spare_sms);
    }
    gt_grid grid = {.blocks = {sorters + others},
                    .threads = MOE_ROUTE_THREADS,
                    .shared_bytes = (3 * routing.experts + 1) * sizeof(int)};
    return queue(call, GT_MOE_ROUTE, grid, (void *[]){&routing, &sorters, &input}, error);
}

/* The spread and combine kernels, which both copy `source` to `target` by the routing. */
static gt_why launch_mover(const moe_call *call, int kernel, unsigned blocks, const void *source,
                           void *target, gt_error *error)
{
    moe_routing routing = call->routing;
    gt_grid grid = {.blocks = {blocks}, .threads = MOE_COMBINE_THREADS};
    return queue(call, kernel, grid, (void *[]){&routing, &source, &target}, error);
}

static gt_why launch_tiled(const moe_call *call, gt_error *error)
{
    const gt_moe_setup *s = &call->setup;
    const gputune_fused_moe_args *layer = &call->args->layer;
    moe_quantisation input = describe_quantisation(call, true);
    moe_quantisation activations = describe_quantisation(call, false);
    bool fp8 = gt_moe_is_fp8(&s->shape);
    bool quantises_apart = fp8 && !s->up.footprint.quantises;

    moe_product up = describe_product(call, true);
    moe_product down = describe_product(call, false);
    up.input = fp8 ? input.target : layer->input;
    up.output = quantises_apart ? (void *)activations.source : activations.target;
    down.input = activations.target;
    down.output = call->workspace + call->at.results;
    if (s->shape.scaling != MOE_STATIC) {
        up.input_scales = input.scales;
        down.input_scales = activations.scales;
    }
    up.output_scales = (float *)down.input_scales;
    /* Only the route kernel clears the counters that overlapping and claiming need. */
    down.claims = s->down_claims && !call->routing.sorts_inline;
    up.overlap = down.overlap = s->overlap && !call->routing.sorts_inline && !quantises_apart;
    up.prefetch = gt_moe_prefetch(&s->shape, !call->routing.sorts_inline);
    up.evicts_weights = true;
    down.evicts_weights = call->routing.totals || gt_moe_evicts_down_weights(&s->shape);

    if (!call->routing.sorts_inline)
        GT_TRY(launch_route(call, input, error));
    if (s->up.tiles.tma_tokens) {
        /* The down product overwrites an expert's rows only after the up product's last read. */
        unsigned blocks = blocks_for(layer->tokens, 1, (int64_t)s->sm_count * SMALL_BLOCKS_PER_SM);
        GT_TRY(launch_mover(call, GT_MOE_SPREAD, blocks, up.input, down.output, error));
        up.input = down.output;
    }
    GT_TRY(s->one_kernel ? launch_on_chip(call, up, down, error)
                         : launch_product(call, up, true, error));
    if (quantises_apart)
        GT_TRY(launch_quantise(call, activations, error));
    if (!s->one_kernel)
        GT_TRY(launch_product(call, down, false, error));
    if (call->routing.totals)
        return GT_WHY_NONE;
    int64_t chunks = layer->tokens * gt_ceil_div(s->shape.hidden, 8LL * MOE_COMBINE_LANES);
    unsigned blocks = gt_ceil_div(chunks, MOE_COMBINE_THREADS / MOE_COMBINE_LANES);
    return launch_mover(call, GT_MOE_COMBINE, blocks, down.output, layer->output, error);
}

gt_why gt_moe_launch(const gt_plan *plan, const gputune_fused_moe_ex_args *args, void *workspace,
                     CUstream stream, gt_error *error)
{
    moe_call call = {
        .kernels = plan->kernels, .args = args, .workspace = workspace, .stream = stream};
    memcpy(&call.setup, plan->settings, sizeof call.setup);
    GT_TRY(check_arguments(&call.setup.shape, args, workspace, error));
    if (args->layer.tokens == 0)
        return GT_WHY_NONE;
    call.setup.shape.tokens = (int)args->layer.tokens;
    call.at = gt_moe_lay_out(&call.setup.shape);
    call.routing = describe_routing(&call);
    return call.setup.up.tiles.kernel == GT_MOE_GEMV ? launch_gemv(&call, error)
                                                     : launch_tiled(&call, error);
}
