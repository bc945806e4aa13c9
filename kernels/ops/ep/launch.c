#include "kernels/ops/ep/launch.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "kernels/cuda/operands.h"
#include "kernels/ops/ep/arguments.h"
#include "kernels/ops/ep/heuristic.h"
#include "kernels/ops/ep/settings.h"
#include "schema/util/text.h"

#define FOLDER "kernels/ops/ep/"

enum { DEFAULT_TIMEOUT_MS = 10000, MAX_TIMEOUT_MS = 3600000, MAX_SCALE_BYTES = 1 << 16 };

typedef struct {
    gt_ep_shape shape;
    gt_ep_config config;
    bool chained;
} ep_setup;

static_assert(sizeof(ep_setup) <= GT_PLAN_SETTINGS_BYTES, "a plan holds the setup");
static_assert(sizeof(ep_signals) <= GPUTUNE_EP_SIGNAL_BYTES, "callers make room for the signals");
static_assert((int)EP_MAX_RANKS == (int)GPUTUNE_EP_MAX_RANKS, "the tables are of one size");

static gt_why design(gt_ep_phase phase, const gt_gpu *gpu, const gt_shape *shape,
                     const gt_config *config, gt_plan *plan, gt_error *error)
{
    ep_setup s = {0};
    if (!gt_ep_read_shape(phase, shape, &s.shape, error) ||
        !gt_ep_read_config(&s.shape, config, &s.config, error))
        return GT_WHY_INVALID;
    s.chained = s.config.overlap && gpu->capability >= 90;
    bool dispatch = phase == GT_EP_DISPATCH;
    gt_program program = {.file = dispatch ? FOLDER "dispatch.cu" : FOLDER "combine.cu"};
    snprintf(program.macros, sizeof program.macros, "DTYPE_BF16=1 RANKS=%d UNROLL=%d WIRE_FP8=%d",
             s.shape.ranks, s.config.unroll, s.shape.wire_fp8);
    *plan =
        (gt_plan){.kernel_count = 2,
                  .kernels = {{.program = program, .entry = dispatch ? "ep_route" : "ep_offer"},
                              {.program = program, .entry = dispatch ? "ep_send" : "ep_gather"}}};
    memcpy(plan->settings, &s, sizeof s);
    return GT_WHY_NONE;
}

static gt_why design_dispatch(const gt_gpu *gpu, const gt_shape *shape, const gt_config *config,
                              gt_plan *plan, gt_error *error)
{
    return design(GT_EP_DISPATCH, gpu, shape, config, plan, error);
}

static gt_why design_combine(const gt_gpu *gpu, const gt_shape *shape, const gt_config *config,
                             gt_plan *plan, gt_error *error)
{
    return design(GT_EP_COMBINE, gpu, shape, config, plan, error);
}

const gt_cuda_op gt_ep_dispatch = {.name = "ep_dispatch",
                                   .folder = FOLDER,
                                   .suggest = gt_ep_suggest_dispatch,
                                   .design = design_dispatch};
const gt_cuda_op gt_ep_combine = {.name = "ep_combine",
                                  .folder = FOLDER,
                                  .suggest = gt_ep_suggest_combine,
                                  .design = design_combine};

static gt_why check_range(const char *name, int64_t value, int64_t most, gt_error *error)
{
    if (value < 0 || value > most)
        return gt_refuse(GT_WHY_INVALID, error, "%s is %" PRId64 ": it must be from 0 to %" PRId64,
                         name, value, most);
    return GT_WHY_NONE;
}

static gt_why check_peer(gt_ep_phase phase, const gputune_ep_peer *peer, bool scaled,
                         gt_error *error)
{
    const gt_operand dispatch[] = {{"signals", peer->signals, 16},
                                   {"origins", peer->origins, 4},
                                   {"rows", peer->rows, 16},
                                   {"expert_ids", peer->expert_ids, 4},
                                   {"expert_weights", peer->expert_weights, 4},
                                   {"scales", peer->scales, 4}};
    const gt_operand combine[] = {
        dispatch[0], dispatch[1], {"results", peer->results, 16}, {"returns", peer->returns, 16}};
    return phase == GT_EP_DISPATCH
               ? gt_check_operands(dispatch, GT_COUNT(dispatch) - !scaled, error)
               : gt_check_operands(combine, GT_COUNT(combine), error);
}

static gt_why read_group(const gt_ep_shape *shape, const gputune_ep_group *group, ep_launch *launch,
                         gt_error *error)
{
    if (!group)
        return gt_refuse(GT_WHY_INVALID, error, "the arguments need a group");
    GT_TRY(check_range("max_tokens", group->max_tokens, GT_EP_MAX_TOKENS, error));
    GT_TRY(check_range("timeout_ms", group->timeout_ms, MAX_TIMEOUT_MS, error));
    GT_TRY(check_range("scale_bytes", group->scale_bytes, MAX_SCALE_BYTES, error));
    if (group->scale_bytes % 4 != 0)
        return gt_refuse(GT_WHY_INVALID, error, "scale_bytes must be a multiple of 4");
    launch->scale_words = (int)group->scale_bytes / 4;
    launch->timeout_ns = 1000000ULL * (group->timeout_ms ? group->timeout_ms : DEFAULT_TIMEOUT_MS);
    for (int rank = 0; rank < shape->ranks; rank++) {
        const gputune_ep_peer *peer = &group->peers[rank];
        if (check_peer(shape->phase, peer, launch->scale_words > 0, error))
            return gt_refuse(GT_WHY_INVALID, error, "peers[%d].%s", rank, error->message);
        launch->peers[rank] = (ep_peer){.signals = peer->signals,
                                        .rows = peer->rows,
                                        .scales = peer->scales,
                                        .expert_ids = peer->expert_ids,
                                        .expert_weights = peer->expert_weights,
                                        .origins = (ep_origin *)peer->origins,
                                        .results = peer->results,
                                        .returns = peer->returns};
    }
    return GT_WHY_NONE;
}

static gt_why check_own_operands(gt_ep_phase phase, const gputune_ep_args *args, gt_error *error)
{
    bool dispatch = phase == GT_EP_DISPATCH;
    bool busy = args->tokens > 0;
    bool routed = busy && (dispatch || args->expert_weights);
    const struct {
        bool needed;
        gt_operand operand;
    } all[] = {{true, {"received", args->received, 4}},
               {args->status != NULL, {"status", args->status, 4}},
               {busy, {"slots", args->slots, 16}},
               {routed, {"expert_ids", args->expert_ids, 4}},
               {routed, {"expert_weights", args->expert_weights, 4}},
               {busy && dispatch, {"input", args->input, 16}},
               {busy && dispatch && args->group->scale_bytes, {"scales", args->scales, 4}},
               {busy && !dispatch, {"output", args->output, 16}}};
    for (size_t i = 0; i < GT_COUNT(all); i++)
        if (all[i].needed)
            GT_TRY(gt_check_operands(&all[i].operand, 1, error));
    return GT_WHY_NONE;
}

static gt_why read_rank(const gt_ep_shape *shape, const gputune_ep_args *args, ep_rank *rank,
                        gt_error *error)
{
    GT_TRY(check_range("rank", args->rank, shape->ranks - 1, error));
    if (args->tokens < 0 || args->tokens > shape->tokens || args->tokens > args->group->max_tokens)
        return gt_refuse(GT_WHY_INVALID, error,
                         "%" PRId64
                         " tokens: this plan takes 0 to %d, and the group up to %" PRId64,
                         args->tokens, shape->tokens, args->group->max_tokens);
    GT_TRY(check_own_operands(shape->phase, args, error));
    *rank = (ep_rank){.rank = (int)args->rank,
                      .tokens = (int)args->tokens,
                      .input = args->input,
                      .scales = args->scales,
                      .expert_ids = args->expert_ids,
                      .expert_weights = args->expert_weights,
                      .slots = args->slots,
                      .received = args->received,
                      .output = args->output,
                      .status = args->status};
    return GT_WHY_NONE;
}

/* A rank with no work still needs a block to enter the barrier. */
static int groups_of(int size, int items, int most)
{
    int groups = (items + size - 1) / size;
    return groups < 1 ? 1 : groups < most ? groups : most;
}

static gt_grid first_grid(const ep_setup *s, int tokens, int ranks)
{
    const gt_ep_config *c = &s->config;
    if (s->shape.phase == GT_EP_DISPATCH)
        return (gt_grid){.blocks = {1, ranks},
                         .threads = 32 * groups_of(32, tokens, EP_ROUTE_WARPS),
                         .shared_bytes = sizeof(int[EP_ROUTE_WARPS][EP_MAX_RANKS])};
    if (!c->push)
        return (gt_grid){.blocks = {1, ranks}, .threads = 32};
    /* Only the device knows how many rows arrived. This is the most if the routing is even. */
    int copies = s->shape.topk < s->shape.ranks ? s->shape.topk : s->shape.ranks;
    int pieces = gt_ep_pieces(&s->shape, copies * s->shape.tokens, EP_PUSH_UNROLL(c->unroll));
    return (gt_grid){.blocks = {groups_of(c->warps, pieces, c->blocks), ranks},
                     .threads = 32 * c->warps};
}

gt_why gt_ep_launch(const gt_plan *plan, const gputune_ep_args *args, CUstream stream,
                    gt_error *error)
{
    ep_setup s;
    memcpy(&s, plan->settings, sizeof s);
    const gt_ep_config *c = &s.config;
    ep_launch launch = {.row_vectors = gt_ep_row_bytes(&s.shape) / 16,
                        .topk = s.shape.topk,
                        .local_experts = s.shape.experts / s.shape.ranks,
                        .push = c->push,
                        .stream_loads = c->stream_loads,
                        .stream_stores = c->stream_stores};
    GT_TRY(read_group(&s.shape, args->group, &launch, error));
    int ranks = s.shape.loopback ? s.shape.ranks : 1;
    int tokens = 0;
    for (int i = 0; i < ranks; i++) {
        if (s.shape.loopback && (args[i].rank != i || args[i].group != args->group))
            return gt_refuse(GT_WHY_INVALID, error,
                             "a loopback plan takes the arguments of ranks 0 to %d of one group, "
                             "in that order",
                             ranks - 1);
        GT_TRY(read_rank(&s.shape, &args[i], &launch.ranks[i], error));
        tokens = launch.ranks[i].tokens > tokens ? launch.ranks[i].tokens : tokens;
    }
    int pieces = gt_ep_pieces(&s.shape, tokens, c->unroll);
    gt_grid second = {.blocks = {groups_of(c->warps, pieces, c->blocks), ranks},
                      .threads = 32 * c->warps,
                      .chained = s.chained};
    void *arguments[] = {&launch};
    GT_TRY(gt_launch(plan->kernels[0].function, first_grid(&s, tokens, ranks), arguments, stream,
                     error));
    return gt_launch(plan->kernels[1].function, second, arguments, stream, error);
}
