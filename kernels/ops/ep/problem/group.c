#include "kernels/ops/ep/problem/group.h"

#include <stdlib.h>
#include <string.h>

#include "schema/util/text.h"

/* As models have them: an fp32 for 128 values of fp8, and a byte for 32 values of fp4. */
static int scale_bytes(const gt_ep_shape *shape)
{
    return shape->element_bits == 16 ? 0 : 4 * ((shape->hidden + 127) / 128);
}

static gt_why make_shared_arrays(gt_ep_group *group, gt_harness *harness, int rank, gt_error *error)
{
    const gt_ep_shape *s = &group->shape;
    gputune_ep_peer *peer = &group->table.peers[rank];
    size_t capacity = (size_t)s->ranks * s->tokens;
    size_t row_bytes = gt_ep_row_bytes(s);
    const struct {
        void *address;
        size_t bytes;
    } arrays[] = {
        {&peer->signals, GPUTUNE_EP_SIGNAL_BYTES},
        {&peer->rows, capacity * row_bytes},
        {&peer->scales, capacity * scale_bytes(s)},
        {&peer->expert_ids, capacity * s->topk * sizeof(int)},
        {&peer->expert_weights, capacity * s->topk * sizeof(float)},
        {&peer->origins, capacity * 2 * sizeof(int)},
        {&peer->returns, s->phase == GT_EP_COMBINE ? capacity * row_bytes >> s->wire_fp8 : 0},
    };
    for (size_t i = 0; i < GT_COUNT(arrays); i++)
        GT_TRY(gt_harness_buffer(harness, arrays[i].bytes, arrays[i].address, error));
    peer->results = peer->rows;
    static const char zeros[GPUTUNE_EP_SIGNAL_BYTES];
    return gt_harness_copy(harness, peer->signals, zeros, sizeof zeros, error);
}

static gt_why make_own_arrays(gt_ep_group *group, gt_harness *harness, int rank, gt_error *error)
{
    const gt_ep_shape *s = &group->shape;
    size_t tokens = s->tokens;
    size_t outputs = s->phase == GT_EP_COMBINE ? tokens * s->hidden : 0;
    gputune_ep_args args = {.group = &group->table, .rank = rank};
    GT_TRY(gt_harness_random(harness, tokens * gt_ep_row_bytes(s) / 2, true, 1,
                             (void **)&args.input, error));
    GT_TRY(gt_harness_random(harness, tokens * scale_bytes(s) / 2, true, 1, (void **)&args.scales,
                             error));
    GT_TRY(
        gt_harness_buffer(harness, tokens * s->ranks * sizeof(int), (void **)&args.slots, error));
    GT_TRY(gt_harness_buffer(harness, sizeof(int), (void **)&args.received, error));
    GT_TRY(gt_harness_buffer(harness, 2 * outputs, &args.output, error));
    GT_TRY(
        gt_harness_buffer(harness, sizeof(float) * outputs, &group->expected_output[rank], error));
    for (int kind = 0; kind < GT_ROUTING_KINDS; kind++)
        group->cases[kind].args[rank] = args;
    return gt_harness_buffer(harness, sizeof(int), &group->passed[rank], error);
}

/* Under skewed routing the ranks are uneven too, and one of four or more has nothing to send. */
static int tokens_of(const gt_ep_shape *shape, gt_routing_kind kind, int rank)
{
    if (kind == GT_ROUTING_EVEN)
        return shape->tokens;
    return rank == 2 ? 0 : shape->tokens - shape->tokens * rank / shape->ranks;
}

static gt_why upload(gt_harness *harness, const void *source, size_t bytes, void *address,
                     gt_error *error)
{
    GT_TRY(gt_harness_buffer(harness, bytes, address, error));
    return gt_harness_copy(harness, *(void **)address, source, bytes, error);
}

/* Called for each rank in turn. `rows` counts what each rank has been sent so far. */
static void route_on_host(const gt_ep_shape *s, int tokens, const int *ids, int *rows, int *slots)
{
    memset(slots, -1, sizeof(int) * s->tokens * s->ranks);
    for (int choice = 0; choice < tokens * s->topk; choice++) {
        if (ids[choice] < 0)
            continue;
        int rank = ids[choice] / (s->experts / s->ranks);
        int *slot = &slots[choice / s->topk * s->ranks + rank];
        if (*slot < 0)
            *slot = rows[rank]++;
    }
}

static gt_why upload_routing(gt_ep_group *group, gt_harness *harness, gt_routing_kind kind,
                             const gt_routing *routing, int *slots, gt_error *error)
{
    const gt_ep_shape *s = &group->shape;
    gt_ep_case *c = &group->cases[kind];
    size_t choices = (size_t)s->tokens * s->topk;
    memset(c->expected_rows, 0, sizeof c->expected_rows);
    for (int rank = 0; rank < s->ranks; rank++) {
        gt_harness *own = gt_ep_enter(group, harness, rank);
        gputune_ep_args *args = &c->args[rank];
        const int *ids = routing->ids + rank * choices;
        args->tokens = tokens_of(s, kind, rank);
        route_on_host(s, (int)args->tokens, ids, c->expected_rows, slots);
        GT_TRY(upload(own, ids, sizeof(int) * choices, (void *)&args->expert_ids, error));
        GT_TRY(upload(own, routing->weights + rank * choices, sizeof(float) * choices,
                      (void *)&args->expert_weights, error));
        GT_TRY(upload(own, slots, sizeof(int) * s->tokens * s->ranks, &c->expected_slots[rank],
                      error));
    }
    return GT_WHY_NONE;
}

static gt_why make_case(gt_ep_group *group, gt_harness *harness, gt_routing_kind kind,
                        gt_error *error)
{
    const gt_ep_shape *s = &group->shape;
    gt_moe_shape whole = {.tokens = s->ranks * s->tokens, .experts = s->experts, .topk = s->topk};
    gt_routing routing;
    int *slots = calloc(whole.tokens, sizeof *slots);
    gt_why why = gt_routing_make(&whole, kind, &routing) && slots
                     ? upload_routing(group, harness, kind, &routing, slots, error)
                     : gt_refuse(GT_WHY_MEMORY, error, "out of host memory");
    gt_routing_free(&routing);
    free(slots);
    return why;
}

gt_why gt_ep_group_make(gt_ep_group *group, gt_harness *harness, gt_error *error)
{
    const gt_ep_shape *s = &group->shape;
    if (!s->loopback)
        GT_TRY(gt_harness_span(harness, s->ranks, error));
    group->table = (gputune_ep_group){.max_tokens = s->tokens, .scale_bytes = scale_bytes(s)};
    for (int rank = 0; rank < s->ranks; rank++) {
        gt_harness *own = gt_ep_enter(group, harness, rank);
        GT_TRY(make_shared_arrays(group, own, rank, error));
        GT_TRY(make_own_arrays(group, own, rank, error));
    }
    for (int kind = 0; kind < GT_ROUTING_KINDS; kind++)
        GT_TRY(make_case(group, harness, kind, error));
    return GT_WHY_NONE;
}

gt_why gt_ep_group_launch(const gt_ep_group *group, gt_harness *harness, const gt_plan *plan,
                          gt_routing_kind kind, gt_error *error)
{
    /* Loading may wait for running kernels, so it must be over before any rank waits for another.
     */
    gt_plan plans[GT_HARNESS_GPUS];
    for (int gpu = 0; gpu < harness->gpus; gpu++) {
        plans[gpu] = *plan;
        if (gpu > 0 || !plan->kernels[0].function)
            GT_TRY(gt_plan_load(&plans[gpu], &gt_harness_enter(harness, gpu)->modules, error));
    }
    for (int gpu = 0; gpu < harness->gpus; gpu++)
        GT_TRY(gt_ep_launch(&plans[gpu], &group->cases[kind].args[gpu],
                            gt_harness_enter(harness, gpu)->stream, error));
    return GT_WHY_NONE;
}
