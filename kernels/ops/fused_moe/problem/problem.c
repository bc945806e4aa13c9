/* fused_moe in the CUDA runner: random operands, the reference, and the check against it. */
#include <math.h>
#include <stdio.h>

#include "kernels/harness/problem.h"
#include "kernels/ops/fused_moe/launch.h"
#include "kernels/ops/fused_moe/problem/routing.h"

enum { TILE = 64, TILE_THREADS = 256, TILE_SHARED_BYTES = 2 * 16 * (TILE + 4) * sizeof(float) };

typedef struct {
    void *ids;
    void *weights;
    void *expected;
} routed;

typedef struct {
    gt_moe_shape shape;
    void *input, *gate_up, *down, *output;
    /* For the reference alone. */
    void *sorted_slots, *starts, *projections, *results;
    routed cases[GT_ROUTING_KINDS];
} problem;

static gt_why make_operands(problem *p, gt_harness *harness, gt_error *error)
{
    const gt_moe_shape *s = &p->shape;
    size_t slots = (size_t)s->tokens * s->topk;
    size_t matrices = (size_t)s->experts * s->hidden * s->intermediate;
    size_t activations = (size_t)s->tokens * s->hidden;
    /* These deviations keep every value near 1, well within fp16's range. */
    GT_TRY(
        gt_harness_random(harness, 2 * matrices, s->bf16, 1 / sqrt(s->hidden), &p->gate_up, error));
    GT_TRY(
        gt_harness_random(harness, matrices, s->bf16, 2 / sqrt(s->intermediate), &p->down, error));
    GT_TRY(gt_harness_random(harness, activations, s->bf16, 1, &p->input, error));
    GT_TRY(gt_harness_buffer(harness, 2 * activations, &p->output, error));
    GT_TRY(gt_harness_buffer(harness, slots * sizeof(int), &p->sorted_slots, error));
    GT_TRY(gt_harness_buffer(harness, (s->experts + 1) * sizeof(int), &p->starts, error));
    GT_TRY(gt_harness_buffer(harness, slots * 2 * s->intermediate * sizeof(float), &p->projections,
                             error));
    GT_TRY(gt_harness_buffer(harness, slots * s->hidden * sizeof(float), &p->results, error));
    for (routed *c = p->cases; c < p->cases + GT_ROUTING_KINDS; c++) {
        GT_TRY(gt_harness_buffer(harness, slots * sizeof(int), &c->ids, error));
        GT_TRY(gt_harness_buffer(harness, slots * sizeof(float), &c->weights, error));
        GT_TRY(gt_harness_buffer(harness, activations * sizeof(float), &c->expected, error));
    }
    return GT_WHY_NONE;
}

static gt_why compute_reference(problem *p, gt_harness *harness, const gt_routing *routing,
                                routed *c, gt_error *error)
{
    gt_moe_shape *s = &p->shape;
    size_t slots = (size_t)s->tokens * s->topk;
    GT_TRY(gt_harness_copy(harness, c->ids, routing->ids, slots * sizeof(int), error));
    GT_TRY(gt_harness_copy(harness, c->weights, routing->weights, slots * sizeof(float), error));
    GT_TRY(gt_harness_copy(harness, p->sorted_slots, routing->sorted_slots, slots * sizeof(int),
                           error));
    GT_TRY(gt_harness_copy(harness, p->starts, routing->starts, (s->experts + 1) * sizeof(int),
                           error));

    gt_program program = {.file = "kernels/ops/fused_moe/problem/reference.cu"};
    snprintf(program.macros, sizeof program.macros, "DTYPE_BF16=%d", s->bf16);
    gt_grid grid = {.blocks = {(routing->most_rows + TILE - 1) / TILE,
                               (2 * s->intermediate + TILE - 1) / TILE, s->experts},
                    .threads = TILE_THREADS,
                    .shared_bytes = TILE_SHARED_BYTES};
    GT_TRY(gt_harness_run(harness, &program, "reference_up", grid,
                          (void *[]){&p->input, &p->gate_up, &p->projections, &p->sorted_slots,
                                     &p->starts, &s->hidden, &s->intermediate, &s->topk},
                          error));
    grid.blocks[1] = (s->hidden + TILE - 1) / TILE;
    GT_TRY(gt_harness_run(harness, &program, "reference_down", grid,
                          (void *[]){&p->projections, &p->down, &p->results, &p->sorted_slots,
                                     &p->starts, &s->hidden, &s->intermediate},
                          error));
    return gt_harness_run(
        harness, &program, "reference_sum",
        (gt_grid){.blocks = {s->tokens}, .threads = TILE_THREADS},
        (void *[]){&p->results, &c->ids, &c->weights, &c->expected, &s->hidden, &s->topk}, error);
}

static gt_why prepare(void *state, gt_harness *harness, const gt_shape *shape,
                      gt_prepared *prepared, gt_error *error)
{
    problem *p = state;
    const gt_moe_shape *s = &p->shape;
    if (!gt_moe_read_shape(shape, &p->shape, error))
        return GT_WHY_INVALID;
    GT_TRY(make_operands(p, harness, error));
    double expert_weights = 3.0 * s->hidden * s->intermediate;
    prepared->flops = 2 * expert_weights * s->tokens * s->topk;
    for (gt_routing_kind kind = 0; kind < GT_ROUTING_KINDS; kind++) {
        gt_routing routing;
        gt_why why = gt_routing_make(s, kind, &routing)
                         ? compute_reference(p, harness, &routing, &p->cases[kind], error)
                         : gt_refuse(GT_WHY_MEMORY, error, "no host memory for the routing");
        if (kind == GT_ROUTING_EVEN)
            prepared->bytes =
                2 * (expert_weights * routing.busy_experts + 2.0 * s->tokens * s->hidden);
        gt_routing_free(&routing);
        GT_TRY(why);
    }
    return GT_WHY_NONE;
}

static gt_why launch_case(const problem *p, gt_harness *harness, const gt_plan *plan,
                          const routed *c, gt_error *error)
{
    gputune_fused_moe_args args = {p->shape.tokens, p->input, c->ids,   c->weights,
                                   p->gate_up,      p->down,  p->output};
    return gt_moe_launch(plan, &args, harness->workspace.address, harness->stream, error);
}

static gt_why launch(void *state, gt_harness *harness, const gt_plan *plan, gt_error *error)
{
    const problem *p = state;
    return launch_case(p, harness, plan, &p->cases[GT_ROUTING_EVEN], error);
}

static gt_why check(void *state, gt_harness *harness, const gt_plan *plan, gt_error *error)
{
    static const char *const labels[] = {"even routing", "skewed routing"};
    const problem *p = state;
    const gt_moe_shape *s = &p->shape;
    for (int kind = 0; kind < GT_ROUTING_KINDS; kind++) {
        GT_TRY(gt_harness_poison(harness, p->output, 2 * (size_t)s->tokens * s->hidden, error));
        GT_TRY(
            gt_harness_poison(harness, harness->workspace.address, plan->workspace_bytes, error));
        GT_TRY(launch_case(p, harness, plan, &p->cases[kind], error));
        GT_TRY(gt_harness_compare(harness, p->output, p->cases[kind].expected, s->bf16, s->tokens,
                                  s->hidden, labels[kind], error));
    }
    return GT_WHY_NONE;
}

const gt_cuda_problem gt_fused_moe_problem = {&gt_fused_moe, sizeof(problem), prepare, launch,
                                              check};
