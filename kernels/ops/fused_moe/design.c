#include "kernels/ops/fused_moe/design.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "kernels/ops/fused_moe/heuristic.h"
#include "schema/util/text.h"

#define FOLDER "kernels/ops/fused_moe/"

enum { SM_RESERVED_SHARED = 1024 };

static_assert(sizeof(gt_moe_setup) <= GT_PLAN_SETTINGS_BYTES, "a plan holds the setup");
static_assert((int)GT_MOE_KERNELS <= GT_PLAN_KERNELS, "and the kernels");

static size_t reserve(size_t *end, size_t bytes)
{
    size_t start = *end;
    *end += (bytes + 255) / 256 * 256;
    return start;
}

gt_moe_workspace gt_moe_lay_out(const gt_moe_shape *shape)
{
    size_t slots = (size_t)shape->tokens * shape->topk;
    size_t activations = slots * shape->intermediate;
    bool fp8 = gt_moe_is_fp8(shape);
    gt_moe_workspace at = {0};
    at.pieces_done = reserve(&at.end, shape->experts * sizeof(uint64_t));
    at.tiles_claimed = reserve(&at.end, sizeof(int));
    at.expert_rows = reserve(&at.end, (shape->experts + 1) * sizeof(int));
    at.sources = reserve(&at.end, slots * sizeof(moe_source));
    at.slot_rows = reserve(&at.end, slots * sizeof(int));
    at.activations = reserve(&at.end, activations * (fp8 ? 1 : 2));
    at.results = reserve(&at.end, slots * shape->hidden * 2);
    if (fp8) {
        size_t inputs = (size_t)shape->tokens * shape->hidden;
        at.input = reserve(&at.end, inputs);
        at.input_scales = reserve(&at.end, inputs / 32 * sizeof(float));
        at.wide_activations = reserve(&at.end, activations * sizeof(float));
        at.activation_scales = reserve(&at.end, activations / 32 * sizeof(float));
        at.input_maxima = reserve(&at.end, MOE_MAXIMA * sizeof(float));
        at.activation_maxima = reserve(&at.end, MOE_MAXIMA * sizeof(float));
    }
    return at;
}

gt_program gt_moe_program(const gt_moe_shape *shape, const char *file)
{
    gt_program program = {.file = file};
    snprintf(program.macros, sizeof program.macros,
             "DTYPE_BF16=%d SCALING=%d CODES=%d GROUP=%d ZERO_POINTS=%d WEIGHS_INPUT=%d",
             shape->bf16, shape->scaling, shape->codes, shape->group, shape->zero_points,
             shape->weight_on_input);
    return program;
}

gt_kernel gt_moe_pack_kernel(const gt_moe_shape *shape)
{
    return (gt_kernel){gt_moe_program(shape, FOLDER "pack.cu"), "moe_pack", NULL};
}

static gt_program product_program(const gt_moe_setup *s, bool up)
{
    const gt_moe_shape *shape = &s->shape;
    const gt_moe_product_setup *product = up ? &s->up : &s->down;
    const gt_moe_tiles *tiles = &product->tiles;
    gt_program program =
        gt_moe_program(shape, tiles->kernel == GT_MOE_GEMV      ? FOLDER "gemv.cu"
                              : tiles->kernel == GT_MOE_MMA     ? FOLDER "product_mma.cu"
                              : tiles->kernel == GT_MOE_ON_CHIP ? FOLDER "product_on_chip.cu"
                                                                : FOLDER "product_wgmma.cu");
    gt_append(program.macros, sizeof program.macros, " UP=%d ACTIVATION=%d BIAS=%d BLOCK_K=%d", up,
              up ? shape->activation : 0, shape->bias, tiles->block_k);
    if (tiles->kernel == GT_MOE_GEMV)
        gt_append(program.macros, sizeof program.macros, " ONE_LAUNCH=%d", s->one_kernel);
    else
        gt_append(program.macros, sizeof program.macros,
                  " BLOCK_M=%d BLOCK_N=%d CLUSTER=%d CONSUMERS=%d PINGPONG=%d GATHERS=%d "
                  "SPLIT=%d QUANTISES=%d RESIDENT=%d ON_CHIP=%d",
                  tiles->block_m, tiles->block_n, tiles->cluster,
                  tiles->kernel == GT_MOE_SOLO ? 1 : 2, tiles->kernel == GT_MOE_PINGPONG,
                  !tiles->tma_tokens, tiles->kernel == GT_MOE_SPLIT, product->footprint.quantises,
                  product->footprint.resident, s->one_kernel);
    return program;
}

static bool design_product(const gt_gpu *gpu, const gt_moe_shape *shape, const gt_moe_tiles *tiles,
                           bool up, gt_moe_product_setup *product, gt_error *error)
{
    gt_error cause;
    if (!gt_moe_fit(gpu, shape, tiles, up, &product->footprint, &cause))
        return gt_fail(error, "%s product: %s", up ? "up" : "down", cause.message);
    product->tiles = *tiles;
    product->blocks = gpu->sm_count / tiles->cluster * tiles->cluster;
    if (product->footprint.resident == 2 &&
        2 * product->footprint.shared_bytes + SM_RESERVED_SHARED <= gpu->shared_limit)
        product->blocks *= 2;
    return true;
}

static void list_kernels(const gt_moe_setup *s, gt_plan *plan)
{
    gt_program ends = gt_moe_program(&s->shape, FOLDER "route_combine.cu");
    gt_append(ends.macros, sizeof ends.macros, " TOPK=%d", s->shape.topk);
    gt_program passes = gt_moe_program(&s->shape, FOLDER "quantise.cu");
    *plan = (gt_plan){
        .kernels = {[GT_MOE_UP] = {product_program(s, true), "moe_multiply", NULL},
                    [GT_MOE_DOWN] = {product_program(s, s->one_kernel), "moe_multiply", NULL},
                    [GT_MOE_ROUTE] = {ends, "moe_route", NULL},
                    [GT_MOE_SPREAD] = {ends, "moe_spread", NULL},
                    [GT_MOE_COMBINE] = {ends, "moe_combine", NULL},
                    [GT_MOE_MAXIMA] = {passes, "moe_maxima", NULL},
                    [GT_MOE_QUANTISE] = {passes, "moe_quantise", NULL}},
        .kernel_count = s->up.tiles.kernel == GT_MOE_GEMV ? GT_MOE_ROUTE
                        : gt_moe_is_fp8(&s->shape)        ? GT_MOE_KERNELS
                                                          : GT_MOE_MAXIMA};
    if (s->shape.codes)
        plan->kernels[plan->kernel_count++] = gt_moe_pack_kernel(&s->shape);
}

gt_why gt_moe_design(const gt_gpu *gpu, const gt_shape *shape, const gt_config *fields,
                     gt_plan *plan, gt_error *error)
{
    gt_moe_setup s = {.chained = gpu->capability >= 90, .sm_count = gpu->sm_count};
    gt_moe_config config;
    if (!gt_moe_read_shape(shape, &s.shape, error) || !gt_moe_read_config(fields, &config, error))
        return GT_WHY_INVALID;
    /* A lookup may serve a config at any token count, and gemv would crawl at a large one. */
    if (config.up.kernel == GT_MOE_GEMV && s.shape.tokens * s.shape.topk > GT_MOE_GEMV_SLOTS &&
        gt_moe_candidates(gpu, &s.shape, &config, 1, error) == 0)
        return GT_WHY_INVALID;
    s.one_kernel = gt_moe_is_one_kernel(&config) && s.chained && !gt_moe_is_fp8(&s.shape);
    if (s.one_kernel && config.up.kernel == GT_MOE_GEMV)
        config.down.block_k = config.up.block_k;
    else if (s.one_kernel)
        config.down = config.up;
    if (!design_product(gpu, &s.shape, &config.up, true, &s.up, error) ||
        !design_product(gpu, &s.shape, &config.down, false, &s.down, error))
        return GT_WHY_INVALID;
    s.overlap = config.overlap && s.chained;
    s.down_adds = config.down_adds && gt_moe_may_add(&s.shape) && config.up.kernel != GT_MOE_MMA &&
                  config.down.kernel != GT_MOE_MMA;
    /* pingpong's warpgroups must know each other's next tile in advance. */
    s.down_claims = config.down.kernel != GT_MOE_MMA && config.down.kernel != GT_MOE_PINGPONG;
    list_kernels(&s, plan);
    plan->workspace_bytes = gt_moe_lay_out(&s.shape).end;
    memcpy(plan->settings, &s, sizeof s);
    return GT_WHY_NONE;
}
