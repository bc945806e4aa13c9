#include "kernels/ops/fused_moe/problem/reference.h"

#include <limits.h>
#include <stdio.h>

#include "kernels/ops/fused_moe/problem/reference_arguments.h"
#include "schema/util/integers.h"

typedef struct {
    gt_harness *harness;
    const gt_moe_shape *shape;
    gt_moe_reference *scratch;
    const gputune_fused_moe_ex_args *args;
    gt_program program;
    int slots;
    int most_rows;
} reference_run;

gt_why gt_moe_reference_make(gt_harness *harness, const gt_moe_shape *shape,
                             gt_moe_reference *reference, gt_error *error)
{
    size_t slots = (size_t)shape->tokens * shape->topk;
    size_t input_bytes = sizeof(float) * shape->tokens * shape->hidden;
    size_t activation_bytes = sizeof(float) * slots * shape->intermediate;
    *reference = (gt_moe_reference){0};
    GT_TRY(gt_harness_buffer(harness, slots * sizeof(int), &reference->sorted_slots, error));
    GT_TRY(
        gt_harness_buffer(harness, (shape->experts + 1) * sizeof(int), &reference->starts, error));
    GT_TRY(gt_harness_buffer(harness, slots * sizeof(int), &reference->local_ids, error));
    GT_TRY(gt_harness_buffer(harness, input_bytes, &reference->input, error));
    GT_TRY(gt_harness_buffer(harness, 2 * activation_bytes, &reference->projections, error));
    GT_TRY(gt_harness_buffer(harness, activation_bytes, &reference->activations, error));
    GT_TRY(gt_harness_buffer(harness, sizeof(float) * slots * shape->hidden, &reference->results,
                             error));
    if (!gt_moe_is_fp8(shape))
        return GT_WHY_NONE;
    GT_TRY(gt_harness_buffer(harness, (input_bytes + activation_bytes) / 32, &reference->maxima,
                             error));
    return gt_harness_buffer(harness, activation_bytes, &reference->variances, error);
}

static gt_why for_each_row(const reference_run *run, const char *entry, int64_t rows, int threads,
                           void **arguments, gt_error *error)
{
    return gt_harness_run(run->harness, &run->program, entry,
                          (gt_grid){.blocks = {rows}, .threads = threads}, arguments, error);
}

static gt_why multiply(const reference_run *run, const gt_moe_weights *weights,
                       moe_reference_product product, gt_error *error)
{
    product.weights = weights->values;
    product.scales = weights->scales;
    product.zero_points = weights->zero_points;
    product.global_scales = weights->global_scales;
    product.bias = product.squares ? NULL : weights->bias;
    product.sorted_slots = run->scratch->sorted_slots;
    product.starts = run->scratch->starts;
    gt_grid grid = {.blocks = {gt_ceil_div(gt_larger(run->most_rows, 1), MOE_REFERENCE_TILE),
                               gt_ceil_div(product.columns, MOE_REFERENCE_TILE),
                               run->shape->experts},
                    .threads = MOE_REFERENCE_THREADS,
                    .shared_bytes = sizeof(float[2][MOE_REFERENCE_DEPTH][MOE_REFERENCE_TILE + 4])};
    return gt_harness_run(run->harness, &run->program, "reference_product", grid,
                          (void *[]){&product}, error);
}

/* `rounding` lacks its span, and has the static scale for its maxima. */
static gt_why round_to_fp8(const reference_run *run, moe_reference_rounding rounding, int rows,
                           gt_error *error)
{
    moe_scaling scaling = run->shape->scaling;
    if (scaling == MOE_UNSCALED)
        return GT_WHY_NONE;
    int span = scaling == MOE_PER_BLOCK ? run->shape->group : rounding.depth;
    rounding.span =
        scaling == MOE_STATIC || scaling == MOE_PER_TENSOR ? ULLONG_MAX : (unsigned)span;
    rounding.e8m0 = run->shape->e8m0;
    if (scaling != MOE_STATIC) {
        rounding.maxima = run->scratch->maxima;
        GT_TRY(for_each_row(run, "reference_maxima", (int64_t)rows * (rounding.depth / span), 32,
                            (void *[]){&rounding.values, &rounding.maxima, &span}, error));
    }
    if (scaling == MOE_PER_TENSOR)
        GT_TRY(for_each_row(run, "reference_maxima", 1, 32,
                            (void *[]){&rounding.maxima, &rounding.maxima, &rows}, error));
    return for_each_row(run, "reference_round", rows, 32, (void *[]){&rounding}, error);
}

static gt_why make_activations(const reference_run *run, gt_error *error)
{
    gt_moe_shape s = *run->shape;
    gputune_fused_moe_ex_args args = *run->args;
    gt_moe_reference *r = run->scratch;
    GT_TRY(for_each_row(run, "reference_widen", s.tokens, MOE_REFERENCE_THREADS,
                        (void *[]){&args.layer.input, &r->input, &s.hidden}, error));
    moe_reference_rounding input = {r->input, args.input_scale, .depth = s.hidden};
    GT_TRY(round_to_fp8(run, input, s.tokens, error));
    moe_reference_product up = {r->input,
                                .slot_weights =
                                    s.weight_on_input ? args.layer.expert_weights : NULL,
                                .output = r->projections,
                                .slots_per_row = s.topk,
                                .depth = s.hidden,
                                .columns = gt_moe_up_rows(&s),
                                .gated = s.activation != MOE_RELU2};
    GT_TRY(multiply(run, &r->up, up, error));
    GT_TRY(for_each_row(run, "reference_activate", run->slots, MOE_REFERENCE_THREADS,
                        (void *[]){&r->projections, &r->local_ids, &r->activations, &s.intermediate,
                                   &args.alpha, &args.limit},
                        error));
    moe_reference_rounding activations = {r->activations, args.activation_scale, r->variances,
                                          .depth = s.intermediate};
    return round_to_fp8(run, activations, run->slots, error);
}

/* The down product and the sum, of the activations or of their variances. */
static gt_why make_output(const reference_run *run, bool variances, void **output, gt_error *error)
{
    gt_moe_shape s = *run->shape;
    gputune_fused_moe_ex_args args = *run->args;
    gt_moe_reference *r = run->scratch;
    GT_TRY(gt_harness_buffer(run->harness, sizeof(float) * s.tokens * s.hidden, output, error));
    moe_reference_product down = {variances ? r->variances : r->activations,
                                  .output = r->results,
                                  .slots_per_row = 1,
                                  .depth = s.intermediate,
                                  .columns = s.hidden,
                                  .squares = variances};
    GT_TRY(multiply(run, &r->down, down, error));
    const float *weights = s.weight_on_input ? NULL : args.layer.expert_weights;
    return for_each_row(run, "reference_sum", s.tokens, MOE_REFERENCE_THREADS,
                        (void *[]){&r->results, &r->local_ids, &weights, output, &s.hidden, &s.topk,
                                   &args.output_scale, &down.squares},
                        error);
}

gt_why gt_moe_reference_run(gt_harness *harness, const gt_moe_shape *shape,
                            gt_moe_reference *reference, const gputune_fused_moe_ex_args *args,
                            const gt_routing *routing, gt_moe_expected *expected, gt_error *error)
{
    reference_run run = {harness,
                         shape,
                         reference,
                         args,
                         {.file = "kernels/ops/fused_moe/problem/reference.cu"},
                         shape->tokens * shape->topk,
                         routing->most_rows};
    snprintf(run.program.macros, sizeof run.program.macros,
             "DTYPE_BF16=%d ACTIVATION=%d SCALING=%d CODES=%d GROUP=%d", shape->bf16,
             shape->activation, shape->scaling, shape->codes, shape->group);
    size_t slot_bytes = run.slots * sizeof(int);
    GT_TRY(gt_harness_copy(harness, reference->local_ids, routing->local_ids, slot_bytes, error));
    GT_TRY(gt_harness_copy(harness, reference->sorted_slots, routing->sorted_slots, slot_bytes,
                           error));
    GT_TRY(gt_harness_copy(harness, reference->starts, routing->starts,
                           (shape->experts + 1) * sizeof(int), error));
    *expected = (gt_moe_expected){0};
    GT_TRY(make_activations(&run, error));
    if (gt_moe_is_fp8(shape))
        GT_TRY(make_output(&run, true, &expected->variances, error));
    return make_output(&run, false, &expected->values, error);
}
