/* ep_dispatch and ep_combine in the CUDA runner. Dispatch must match the host's routing bit for
 * bit. Combine is checked by the round trip, after a dispatch and a stand-in for the experts. */
#include "kernels/harness/problem.h"
#include "kernels/cuda/options.h"
#include "kernels/ops/ep/problem/group.h"
#include "schema/util/text.h"

static const gt_program reference = {"kernels/ops/ep/problem/reference.cu", "DTYPE_BF16=1"};
static const char *const case_names[GT_ROUTING_KINDS] = {"even routing", "skewed routing"};

typedef struct {
    gt_ep_group group;
    gt_plan dispatch; /* the default one, which comes before a combine */
} ep_problem;

static gt_why back_to_first_gpu(gt_harness *harness, gt_why why)
{
    gt_harness_enter(harness, 0);
    return why;
}

static gt_grid block_per_row(int64_t rows)
{
    return (gt_grid){.blocks = {rows}, .threads = 256};
}

/* Each token's row once, and each copy of it once, for one GPU. */
static double needed_bytes(const gt_ep_group *group, int gpus)
{
    const gt_ep_shape *s = &group->shape;
    double rows = 0;
    for (int rank = 0; rank < s->ranks; rank++)
        rows += s->tokens + group->cases[GT_ROUTING_EVEN].expected_rows[rank];
    return rows * (gt_ep_row_bytes(s) + (double)group->table.scale_bytes) / gpus;
}

static gt_why prepare(gt_ep_phase phase, ep_problem *p, gt_harness *harness, const gt_shape *shape,
                      gt_prepared *prepared, gt_error *error)
{
    if (!gt_ep_read_shape(phase, shape, &p->group.shape, error))
        return GT_WHY_INVALID;
    GT_TRY(back_to_first_gpu(harness, gt_ep_group_make(&p->group, harness, error)));
    prepared->bytes = needed_bytes(&p->group, harness->gpus);
    return GT_WHY_NONE;
}

static gt_why prepare_dispatch(void *state, gt_harness *harness, const gt_shape *shape,
                               gt_prepared *prepared, gt_error *error)
{
    return prepare(GT_EP_DISPATCH, state, harness, shape, prepared, error);
}

static gt_why prepare_combine(void *state, gt_harness *harness, const gt_shape *shape,
                              gt_prepared *prepared, gt_error *error)
{
    ep_problem *p = state;
    GT_TRY(prepare(GT_EP_COMBINE, p, harness, shape, prepared, error));
    gt_shape uncast = *shape;
    gt_config config;
    gt_write_choice("quant", "none", &uncast);
    GT_TRY(gt_ep_dispatch.suggest(&harness->gpu, &uncast, &config, &(int){1}, error));
    /* Blocks that start early would keep out the ranks that share a GPU with them in tests. */
    gt_fields_set(&config, "overlap", gt_value_bool(false), NULL);
    return gt_ep_dispatch.design(&harness->gpu, &uncast, &config, &p->dispatch, error);
}

static gt_why launch(void *state, gt_harness *harness, const gt_plan *plan, gt_error *error)
{
    const ep_problem *p = state;
    return back_to_first_gpu(harness,
                             gt_ep_group_launch(&p->group, harness, plan, GT_ROUTING_EVEN, error));
}

static gt_why poison_deliveries(const gt_ep_group *group, gt_harness *harness, gt_error *error)
{
    const gt_ep_shape *s = &group->shape;
    size_t capacity = (size_t)s->ranks * s->tokens;
    for (int rank = 0; rank < s->ranks; rank++) {
        gt_harness *own = gt_ep_enter(group, harness, rank);
        const gputune_ep_peer *peer = &group->table.peers[rank];
        const gputune_ep_args *args = &group->cases[0].args[rank];
        const gt_buffer arrays[] = {{peer->rows, capacity * gt_ep_row_bytes(s)},
                                    {peer->scales, capacity * group->table.scale_bytes},
                                    {peer->expert_ids, capacity * s->topk * sizeof(int)},
                                    {peer->expert_weights, capacity * s->topk * sizeof(float)},
                                    {peer->origins, capacity * 2 * sizeof(int)},
                                    {args->slots, capacity * sizeof(int)},
                                    {args->received, sizeof(int)}};
        for (size_t i = 0; i < GT_COUNT(arrays); i++)
            if (arrays[i].bytes > 0)
                GT_TRY(gt_harness_poison(own, arrays[i].address, arrays[i].bytes, error));
    }
    return GT_WHY_NONE;
}

static gt_why verify_rank(gt_ep_group *group, gt_harness *own, gt_routing_kind kind, int source,
                          gt_error *error)
{
    gt_ep_shape *s = &group->shape;
    gt_ep_case *c = &group->cases[kind];
    gputune_ep_args *a = &c->args[source];
    int count;
    GT_TRY(gt_harness_copy(own, &count, a->received, sizeof count, error));
    if (count != c->expected_rows[source])
        return gt_refuse(GT_WHY_WRONG, error, "rank %d received %d rows, not %d (%s)", source,
                         count, c->expected_rows[source], case_names[kind]);
    GT_TRY(gt_harness_copy(own, group->passed[source], &(int){0}, sizeof(int), error));
    for (int target = 0; target < s->ranks && a->tokens > 0; target++) {
        gputune_ep_peer *got = &group->table.peers[target];
        GT_TRY(gt_harness_run(
            own, &reference, "count_delivered", block_per_row(a->tokens),
            (void *[]){&source, &target, &s->ranks, &s->topk, &(int){s->experts / s->ranks},
                       &(int){gt_ep_row_bytes(s) / 4}, &(int){(int)group->table.scale_bytes / 4},
                       &c->expected_slots[source], &a->slots, &a->input, &a->scales, &a->expert_ids,
                       &a->expert_weights, &got->rows, &got->scales, &got->expert_ids,
                       &got->expert_weights, &got->origins, &group->passed[source]},
            error));
    }
    GT_TRY(gt_harness_copy(own, &count, group->passed[source], sizeof count, error));
    int pairs = (int)a->tokens * s->ranks;
    if (count != pairs)
        return gt_refuse(GT_WHY_WRONG, error,
                         "from rank %d, %d of %d pairs of token and rank are wrong (%s)", source,
                         pairs - count, pairs, case_names[kind]);
    return GT_WHY_NONE;
}

static gt_why check_dispatch_case(ep_problem *p, gt_harness *harness, const gt_plan *plan,
                                  gt_routing_kind kind, gt_error *error)
{
    gt_ep_group *group = &p->group;
    GT_TRY(poison_deliveries(group, harness, error));
    GT_TRY(gt_ep_group_launch(group, harness, plan, kind, error));
    for (int rank = 0; rank < group->shape.ranks; rank++)
        GT_TRY(verify_rank(group, gt_ep_enter(group, harness, rank), kind, rank, error));
    return GT_WHY_NONE;
}

static gt_why make_results(gt_ep_group *group, gt_harness *own, gt_routing_kind kind, int rank,
                           gt_error *error)
{
    gt_ep_shape *s = &group->shape;
    gputune_ep_peer *peer = &group->table.peers[rank];
    gputune_ep_args *a = &group->cases[kind].args[rank];
    size_t own_bytes = (size_t)s->tokens * gt_ep_row_bytes(s);
    int rows = group->cases[kind].expected_rows[rank];
    GT_TRY(gt_harness_poison(own, a->output, own_bytes, error));
    GT_TRY(gt_harness_poison(own, peer->returns, s->ranks * own_bytes >> s->wire_fp8, error));
    if (rows > 0)
        GT_TRY(gt_harness_run(own, &reference, "run_experts", block_per_row(rows),
                              (void *[]){&peer->rows, &s->hidden, &rank}, error));
    if (a->tokens > 0)
        GT_TRY(gt_harness_run(own, &reference, "reference_round_trip", block_per_row(a->tokens),
                              (void *[]){&a->input, &a->expert_ids, &a->expert_weights, &s->hidden,
                                         &s->topk, &(int){s->experts / s->ranks},
                                         &(int){s->wire_fp8}, &group->expected_output[rank]},
                              error));
    /* A peer may push as soon as it starts, so the poison must be down by then. */
    if (!s->loopback)
        GT_TRY_CUDA(cuStreamSynchronize, own->stream);
    return GT_WHY_NONE;
}

static gt_why check_combine_case(ep_problem *p, gt_harness *harness, const gt_plan *plan,
                                 gt_routing_kind kind, gt_error *error)
{
    gt_ep_group *group = &p->group;
    GT_TRY(gt_ep_group_launch(group, harness, &p->dispatch, kind, error));
    for (int rank = 0; rank < group->shape.ranks; rank++)
        GT_TRY(make_results(group, gt_ep_enter(group, harness, rank), kind, rank, error));
    GT_TRY(gt_ep_group_launch(group, harness, plan, kind, error));
    for (int rank = 0; rank < group->shape.ranks; rank++) {
        const gputune_ep_args *a = &group->cases[kind].args[rank];
        if (a->tokens > 0)
            GT_TRY(gt_harness_compare(gt_ep_enter(group, harness, rank), a->output,
                                      group->expected_output[rank], NULL, true, (int)a->tokens,
                                      group->shape.hidden, case_names[kind], error));
    }
    return GT_WHY_NONE;
}

/* The even case always runs, and last, because samples of combine use what its dispatch left. */
static gt_why check(void *state, gt_harness *harness, const gt_plan *plan, gt_error *error)
{
    ep_problem *p = state;
    __typeof__(check_combine_case) *check_case =
        p->group.shape.phase == GT_EP_DISPATCH ? check_dispatch_case : check_combine_case;
    gt_why skewed = check_case(p, harness, plan, GT_ROUTING_SKEWED, error);
    gt_why even = check_case(p, harness, plan, GT_ROUTING_EVEN, error);
    return back_to_first_gpu(harness, even ? even : skewed);
}

const gt_cuda_problem gt_ep_dispatch_problem = {
    &gt_ep_dispatch, sizeof(ep_problem), prepare_dispatch, launch, check, .timed_inputs = 1};
const gt_cuda_problem gt_ep_combine_problem = {
    &gt_ep_combine, sizeof(ep_problem), prepare_combine, launch, check, .timed_inputs = 1};
