#include "kernels/ops/attention/launch.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "kernels/cuda/operands.h"
#include "kernels/ops/attention/arguments.h"
#include "kernels/ops/attention/heuristic.h"
#include "kernels/ops/attention/settings.h"

#define FOLDER "kernels/ops/attention/"
#define STRIDE_LIMIT (INT64_C(1) << 39) /* TMA's, in elements */

/* Two waves of ever shorter tiles, taken back and forth, make up for an unfinished wave of pairs.
 */
enum { TAPER_WAVES = 2 };

typedef struct {
    gt_attention_shape shape;
    gt_attention_config config;
    int sm_count;
} attention_setup;

static_assert(sizeof(attention_setup) <= GT_PLAN_SETTINGS_BYTES, "a plan holds the setup");

static gt_why design(const gt_gpu *gpu, const gt_shape *shape, const gt_config *config,
                     gt_plan *plan, gt_error *error)
{
    attention_setup s = {.sm_count = gpu->sm_count};
    const gt_attention_config *c = &s.config;
    if (!gt_attention_read_shape(shape, &s.shape, error) ||
        !gt_attention_read_config(config, &s.config, error) ||
        !gt_attention_fit(gpu, s.shape.head_dim, c, error))
        return GT_WHY_INVALID;
    *plan = (gt_plan){.kernel_count = 1, .kernels = {{.entry = "attention_forward"}}};
    gt_program *program = &plan->kernels[0].program;
    program->file = c->mma ? FOLDER "forward_mma.cu" : FOLDER "forward_wgmma.cu";
    snprintf(program->macros, sizeof program->macros,
             "DTYPE_BF16=%d HEAD_DIM=%d BLOCK_M=%d BLOCK_N=%d CLUSTER=%d OVERLAP=%d PINGPONG=%d "
             "QUERY_REGISTERS=%d",
             s.shape.bf16, s.shape.head_dim, c->block_m, c->block_n, c->cluster, c->overlap,
             c->pingpong, c->query_registers);
    memcpy(plan->settings, &s, sizeof s);
    return GT_WHY_NONE;
}

const gt_cuda_op gt_attention = {
    .name = "attention", .folder = FOLDER, .suggest = gt_attention_suggest, .design = design};

static gt_why check_sizes(const gt_attention_shape *planned, const gputune_attention_args *args,
                          gt_error *error)
{
    const struct {
        const char *name;
        int64_t value;
        int least, most;
    } sizes[] = {{"batch", args->batch, 0, planned->batch},
                 {"seq", args->seq, 0, planned->seq},
                 {"kv_seq", args->kv_seq, args->seq > 0 && args->batch > 0, GT_ATTENTION_MAX_SEQ}};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        if (sizes[i].value < sizes[i].least || sizes[i].value > sizes[i].most)
            return gt_refuse(GT_WHY_INVALID, error, "%s is %" PRId64 ": this plan takes %d to %d",
                             sizes[i].name, sizes[i].value, sizes[i].least, sizes[i].most);
    if (!(args->scale == 0 || (args->scale >= 1e-30F && args->scale <= 1e30F)))
        return gt_refuse(GT_WHY_INVALID, error,
                         "scale must be from 1e-30 to 1e30, or 0 for 1 / sqrt(head_dim)");
    return GT_WHY_NONE;
}

/* `sizes` are the rows, heads and batch. The stride of a dimension of size 1 is never looked at. */
static gt_why read_tensor(const char *name, const void *data, gputune_attention_strides given,
                          int head_dim, const int sizes[3], attention_tensor *tensor,
                          gt_error *error)
{
    GT_TRY(gt_check_operands(&(gt_operand){name, data, 16}, 1, error));
    bool dense = !given.row && !given.head && !given.batch;
    int64_t strides[] = {given.row, given.head, given.batch};
    int64_t dense_stride = head_dim;
    for (int i = 0; i < 3; dense_stride *= sizes[i++]) {
        if (sizes[i] == 1 || dense)
            strides[i] = sizes[i] == 1 ? head_dim : dense_stride;
        if (strides[i] < 0 || strides[i] >= STRIDE_LIMIT || strides[i] % 8 != 0)
            return gt_refuse(GT_WHY_INVALID, error,
                             "%s has a stride of %" PRId64
                             "; strides must be multiples of 8, from 0 to below 2^39",
                             name, strides[i]);
    }
    *tensor = (attention_tensor){(char *)data, 2 * strides[0], 2 * strides[1], 2 * strides[2]};
    return GT_WHY_NONE;
}

static gt_why read_tensors(const gt_attention_shape *shape, const gputune_attention_args *args,
                           attention_tensor *tensors, gt_error *error)
{
    const int queries[] = {(int)args->seq, shape->heads, (int)args->batch};
    const int keys[] = {(int)args->kv_seq, shape->kv_heads, (int)args->batch};
    GT_TRY(read_tensor("query", args->query, args->query_strides, shape->head_dim, queries,
                       &tensors[ATTENTION_QUERY], error));
    GT_TRY(read_tensor("key", args->key, args->key_strides, shape->head_dim, keys,
                       &tensors[ATTENTION_KEY], error));
    GT_TRY(read_tensor("value", args->value, args->value_strides, shape->head_dim, keys,
                       &tensors[ATTENTION_VALUE], error));
    attention_tensor *output = &tensors[ATTENTION_OUTPUT];
    GT_TRY(read_tensor("output", args->output, args->output_strides, shape->head_dim, queries,
                       output, error));
    long long row = 2LL * shape->head_dim;
    if (output->row_stride < row || output->head_stride < row || output->batch_stride < row)
        return gt_refuse(GT_WHY_INVALID, error,
                         "the output's rows overlap; its strides must be at least head_dim");
    return GT_WHY_NONE;
}

/* A lone query sees every key, so the heads of a group can be the rows of one tile, which then
 * reads the group's keys and values once. */
static void pack_group(attention_problem *problem)
{
    attention_tensor *packed[] = {&problem->tensors[ATTENTION_QUERY],
                                  &problem->tensors[ATTENTION_OUTPUT]};
    problem->seq = problem->group;
    problem->heads /= problem->group;
    for (int i = 0; i < 2; i++) {
        packed[i]->row_stride = packed[i]->head_stride;
        if (problem->heads > 1)
            packed[i]->head_stride *= problem->group;
    }
    problem->group = 1;
}

static attention_schedule make_schedule(const attention_setup *s, const attention_problem *problem,
                                        int batch)
{
    const gt_attention_config *c = &s->config;
    int rows = c->block_m * c->cluster;
    attention_schedule schedule = {.heads = batch * problem->heads,
                                   .tiles = (problem->seq + rows - 1) / rows,
                                   .workers = s->sm_count / c->cluster};
    gt_attention_order order = s->shape.causal ? c->order : GT_ORDER_HEADS;
    int taper = (int)fmax(1, round((double)TAPER_WAVES * schedule.workers / schedule.tiles));
    if (order == GT_ORDER_PAIRED)
        schedule.paired_heads = schedule.heads;
    if (order == GT_ORDER_TAPERED && schedule.heads > taper)
        schedule.paired_heads = schedule.heads - taper;
    schedule.longest_first = order != GT_ORDER_HEADS;
    /* The mma kernel leaves the waves to the GPU. */
    if (c->mma || attention_units(&schedule) < schedule.workers)
        schedule.workers = attention_units(&schedule);
    return schedule;
}

static gt_why make_maps(const attention_setup *s, const attention_problem *p, int batch,
                        CUtensorMap *maps, gt_error *error)
{
    for (int i = 0; i < ATTENTION_TENSORS; i++) {
        const attention_tensor *t = &p->tensors[i];
        bool keyed = i == ATTENTION_KEY || i == ATTENTION_VALUE;
        int rows = keyed ? s->config.block_n / s->config.cluster : s->config.block_m;
        gt_view view = {.sizes = {s->shape.head_dim, keyed ? p->kv_seq : p->seq,
                                  keyed ? p->heads / p->group : p->heads, batch},
                        .strides = {t->row_stride, t->head_stride, t->batch_stride},
                        .rank = 4,
                        .box = {64, rows, 1, 1}};
        GT_TRY(gt_map_tensor(&maps[i], t->data, view, error));
    }
    return GT_WHY_NONE;
}

gt_why gt_attention_launch(const gt_plan *plan, const gputune_attention_args *args, CUstream stream,
                           gt_error *error)
{
    attention_setup s;
    memcpy(&s, plan->settings, sizeof s);
    GT_TRY(check_sizes(&s.shape, args, error));
    if (args->batch == 0 || args->seq == 0)
        return GT_WHY_NONE;
    double scale = args->scale == 0 ? 1 / sqrt(s.shape.head_dim) : args->scale;
    attention_problem problem = {
        .seq = (int)args->seq,
        .kv_seq = (int)args->kv_seq,
        .heads = s.shape.heads,
        .group = s.shape.heads / s.shape.kv_heads,
        .reach = (int)(s.shape.causal ? args->kv_seq - args->seq + 1 : args->kv_seq),
        .scale = (float)(scale * M_LOG2E),
        .stages = s.config.stages,
        .query_stages = s.config.query_stages,
    };
    GT_TRY(read_tensors(&s.shape, args, problem.tensors, error));
    if (problem.seq == 1)
        pack_group(&problem);
    problem.schedule = make_schedule(&s, &problem, (int)args->batch);

    CUtensorMap maps[ATTENTION_TENSORS];
    if (!s.config.mma)
        GT_TRY(make_maps(&s, &problem, (int)args->batch, maps, error));
    gt_grid grid = {.blocks = {problem.schedule.workers * s.config.cluster},
                    .threads = s.config.mma ? 128 : 128 + 2 * s.config.block_m,
                    .shared_bytes = gt_attention_shared_bytes(s.shape.head_dim, &s.config),
                    .cluster = s.config.cluster};
    return gt_launch(plan->kernels[0].function, grid, (void *[]){&problem, maps}, stream, error);
}
