/* fused_moe in the CUDA runner: random operands, and the check against the reference. */
#include "kernels/harness/problem.h"
#include "kernels/ops/fused_moe/launch.h"
#include "kernels/ops/fused_moe/packing.h"
#include "kernels/ops/fused_moe/problem/reference.h"

/* A sample takes the first kinds of routing, so that no config wins by the luck of one. */
enum { TIMED_ROUTINGS = GT_ROUTING_SKEWED };

static const char *const checked_routings[GT_ROUTING_KINDS] = {
    [GT_ROUTING_EVEN] = "even routing", [GT_ROUTING_SKEWED] = "skewed routing"};

typedef struct {
    gputune_fused_moe_ex_args args;
    gt_moe_expected expected;
} moe_case;

typedef struct {
    gt_moe_shape shape;
    moe_case cases[GT_ROUTING_KINDS];
} moe_problem;

static gt_why upload(gt_harness *harness, const void *values, size_t bytes, void **address,
                     gt_error *error)
{
    GT_TRY(gt_harness_buffer(harness, bytes, address, error));
    return gt_harness_copy(harness, *address, values, bytes, error);
}

/* All but the routing. Every value stays near 1, well within fp16's range, and the limit and the
 * static scales are tight enough that some values are clamped. */
static gt_why make_operands(gt_harness *harness, const gt_moe_shape *s, gt_moe_reference *reference,
                            gputune_fused_moe_ex_args *args, gt_error *error)
{
    static const float static_scales[] = {2.3f / 448, 9.0f / 448};
    size_t elements = (size_t)s->tokens * s->hidden;
    gt_moe_weights up, down;
    void *input, *output, *scales = NULL;
    GT_TRY(gt_moe_weights_make(harness, s, true, 1, &up, error));
    GT_TRY(gt_moe_weights_make(harness, s, false, 2, &down, error));
    GT_TRY(gt_harness_random(harness, elements, s->bf16, 1, &input, error));
    GT_TRY(gt_harness_buffer(harness, 2 * elements, &output, error));
    if (s->scaling == MOE_STATIC)
        GT_TRY(upload(harness, static_scales, sizeof static_scales, &scales, error));
    *args = (gputune_fused_moe_ex_args){
        .size = sizeof *args,
        .layer = {s->tokens, input, .gate_up = up.values, .down = down.values, .output = output},
        .gate_up_bias = up.bias,
        .down_bias = down.bias,
        .gate_up_scales = up.scales,
        .down_scales = down.scales,
        .input_scale = scales,
        .activation_scale = scales ? (float *)scales + 1 : NULL,
        .alpha = 1.702f,
        .limit = 1.5f,
        .output_scale = 1.25f};
    if (s->codes) {
        args->layer.gate_up = up.packed;
        args->layer.down = down.packed;
        args->gate_up_scales = args->down_scales = NULL;
    }
    reference->up = up;
    reference->down = down;
    return GT_WHY_NONE;
}

/* Without `reference`, the case can only be timed. */
static gt_why make_case(gt_harness *harness, const gt_moe_shape *s, gt_moe_reference *reference,
                        const gt_routing *routing, moe_case *c, gt_error *error)
{
    size_t slots = (size_t)s->tokens * s->topk;
    void *ids, *weights, *map = NULL;
    GT_TRY(upload(harness, routing->ids, slots * sizeof(int), &ids, error));
    GT_TRY(upload(harness, routing->weights, slots * sizeof(float), &weights, error));
    if (s->global_experts)
        GT_TRY(upload(harness, routing->map, s->global_experts * sizeof(int), &map, error));
    c->args.layer.expert_ids = ids;
    c->args.layer.expert_weights = weights;
    c->args.expert_map = map;
    if (!reference)
        return GT_WHY_NONE;
    return gt_moe_reference_run(harness, s, reference, &c->args, routing, &c->expected, error);
}

static void count_work(const gt_moe_shape *s, const gt_routing *routing, gt_prepared *prepared)
{
    double expert_weights = (double)s->hidden * (gt_moe_up_rows(s) + s->intermediate);
    prepared->eight_bit = gt_moe_is_fp8(s);
    double expert_bytes = (double)(gt_moe_matrix_bytes(s, true) + gt_moe_matrix_bytes(s, false));
    double weight_bytes = expert_bytes * routing->busy_experts;
    prepared->flops += 2 * expert_weights * routing->starts[s->experts] / TIMED_ROUTINGS;
    prepared->bytes += (weight_bytes + 4.0 * s->tokens * s->hidden) / TIMED_ROUTINGS;
}

static gt_why prepare(void *state, gt_harness *harness, const gt_shape *shape,
                      gt_prepared *prepared, gt_error *error)
{
    moe_problem *p = state;
    const gt_moe_shape *s = &p->shape;
    gputune_fused_moe_ex_args args;
    gt_moe_reference reference;
    if (!gt_moe_read_shape(shape, &p->shape, error))
        return GT_WHY_INVALID;
    GT_TRY(gt_moe_reference_make(harness, s, &reference, error));
    GT_TRY(make_operands(harness, s, &reference, &args, error));
    prepared->flops = prepared->bytes = 0;
    for (gt_routing_kind kind = 0; kind < GT_ROUTING_KINDS; kind++) {
        gt_routing routing;
        p->cases[kind].args = args;
        gt_why why = gt_routing_make(s, kind, &routing)
                         ? make_case(harness, s, checked_routings[kind] ? &reference : NULL,
                                     &routing, &p->cases[kind], error)
                         : gt_refuse(GT_WHY_MEMORY, error, "no host memory for the routing");
        if (!why && (int)kind < TIMED_ROUTINGS)
            count_work(s, &routing, prepared);
        gt_routing_free(&routing);
        GT_TRY(why);
    }
    return GT_WHY_NONE;
}

static gt_why launch(void *state, gt_harness *harness, const gt_plan *plan, gt_error *error)
{
    const moe_problem *p = state;
    return gt_moe_launch(plan, &p->cases[harness->input].args, harness->workspace.address,
                         harness->stream, error);
}

static gt_why check(void *state, gt_harness *harness, const gt_plan *plan, gt_error *error)
{
    const moe_problem *p = state;
    const gt_moe_shape *s = &p->shape;
    for (int kind = 0; kind < GT_ROUTING_KINDS; kind++) {
        if (!checked_routings[kind])
            continue;
        const moe_case *c = &p->cases[kind];
        void *output = c->args.layer.output;
        GT_TRY(gt_harness_poison(harness, output, 2 * (size_t)s->tokens * s->hidden, error));
        GT_TRY(
            gt_harness_poison(harness, harness->workspace.address, plan->workspace_bytes, error));
        GT_TRY(gt_moe_launch(plan, &c->args, harness->workspace.address, harness->stream, error));
        GT_TRY(gt_harness_compare(harness, output, c->expected.values, c->expected.variances,
                                  s->bf16, s->tokens, s->hidden, checked_routings[kind], error));
    }
    return GT_WHY_NONE;
}

const gt_cuda_problem gt_fused_moe_problem = {
    &gt_fused_moe, sizeof(moe_problem), prepare, launch, check, .timed_inputs = TIMED_ROUTINGS};
