#include "kernels/ops/gemm_add/launch.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "kernels/cuda/operands.h"
#include "kernels/ops/gemm_add/arguments.h"
#include "kernels/ops/gemm_add/cublaslt.h"
#include "kernels/ops/gemm_add/heuristic.h"
#include "schema/util/integers.h"
#include "schema/util/text.h"

#define FOLDER "kernels/ops/gemm_add/"

/* What createpolicy gives on Hopper. As arguments they take none of the loader's few registers. */
#define EVICT_NORMAL UINT64_C(0x1000000000000000)
#define EVICT_FIRST UINT64_C(0x12F0000000000000)

enum { MULTIPLY, SUM_SPLITS };
enum { SUM_BLOCKS_PER_SM = 8 };

typedef struct {
    gt_gemm_shape shape;
    gt_gemm_config config;
    gt_gemm_footprint footprint;
    gt_cublaslt_choice choice;
    int steps;
    int splits;
    int sm_count;
    int resident_clusters;
} gemm_setup;

static_assert(sizeof(gemm_setup) <= GT_PLAN_SETTINGS_BYTES, "a plan holds the setup");

static int64_t tile_count(const gemm_setup *s)
{
    return gt_gemm_tiles_down(&s->shape, &s->config) * gt_gemm_tiles_across(&s->shape, &s->config) *
           s->shape.batch * s->splits;
}

static gt_grid grid_of(const gemm_setup *s, int64_t clusters)
{
    unsigned cluster = s->config.cluster_m * s->config.cluster_n;
    return (gt_grid){.blocks = {(unsigned)clusters * cluster},
                     .threads = s->footprint.threads,
                     .shared_bytes = s->footprint.shared_bytes,
                     .cluster = cluster};
}

static gt_why complete(gt_plan *plan, gt_error *error)
{
    gemm_setup s;
    memcpy(&s, plan->settings, sizeof s);
    if (s.config.kernel == GT_GEMM_CUBLASLT)
        GT_TRY(gt_cublaslt_choose(&s.shape, s.config.heuristic, &s.choice, error));
    else if (s.config.kernel != GT_GEMM_MMA)
        GT_TRY(gt_resident_clusters(plan->kernels[MULTIPLY].function, grid_of(&s, s.sm_count),
                                    &s.resident_clusters, error));
    memcpy(plan->settings, &s, sizeof s);
    return GT_WHY_NONE;
}

static void name_kernels(const gemm_setup *s, gt_plan *plan)
{
    const gt_gemm_config *c = &s->config;
    const gt_gemm_footprint *f = &s->footprint;
    gt_program program = {.file = FOLDER "sum_splits.cu"};
    snprintf(program.macros, sizeof program.macros, "DTYPE_BF16=%d DTYPE_INT8=%d",
             s->shape.dtype == GT_GEMM_BF16, s->shape.dtype == GT_GEMM_INT8);
    plan->kernels[SUM_SPLITS] = (gt_kernel){.program = program, .entry = "gemm_sum_splits"};

    program.file = c->kernel == GT_GEMM_MMA ? FOLDER "product_mma.cu" : FOLDER "product_wgmma.cu";
    gt_append(program.macros, sizeof program.macros,
              " BLOCK_M=%d BLOCK_N=%d SLABS=%d CLUSTER_M=%d CLUSTER_N=%d SKINNY=%d CONSUMERS=%d"
              " PIECE_BOXES=%d HELD_CHUNKS=%d BUFFERS=%d",
              c->block_m, c->block_n, c->block_k_bytes / GEMM_SLAB_BYTES, c->cluster_m,
              c->cluster_n, c->kernel == GT_GEMM_SKINNY, f->consumers, f->piece_boxes,
              f->held_chunks, f->buffers);
    plan->kernels[MULTIPLY] = (gt_kernel){.program = program, .entry = "gemm_multiply"};
    plan->kernel_count = s->splits > 1 ? 2 : 1;
}

static gt_why design(const gt_gpu *gpu, const gt_shape *shape, const gt_config *config,
                     gt_plan *plan, gt_error *error)
{
    gemm_setup s = {.sm_count = gpu->sm_count};
    *plan = (gt_plan){.complete = complete};
    if (!gt_gemm_read_shape(shape, &s.shape, error) ||
        !gt_gemm_read_config(config, &s.config, error))
        return GT_WHY_INVALID;
    if (s.config.kernel == GT_GEMM_CUBLASLT) {
        plan->workspace_bytes = GT_CUBLASLT_WORKSPACE_BYTES;
    } else {
        if (!gt_gemm_fit(gpu, &s.config, &s.footprint, error))
            return GT_WHY_INVALID;
        s.steps = gt_gemm_steps(&s.shape, &s.config);
        s.splits = gt_gemm_splits(&s.shape, &s.config);
        if (tile_count(&s) * s.config.cluster_m * s.config.cluster_n > INT32_MAX)
            return gt_refuse(GT_WHY_INVALID, error,
                             "the shape has over 2^31 tiles: use larger ones, or a lower split_k");
        plan->workspace_bytes = s.splits > 1 ? 4 * (size_t)gt_gemm_outputs(&s.shape) * s.splits : 0;
        name_kernels(&s, plan);
    }
    memcpy(plan->settings, &s, sizeof s);
    return GT_WHY_NONE;
}

const gt_cuda_op gt_gemm_add = {.name = "gemm_add",
                                .folder = FOLDER,
                                .suggest = gt_gemm_suggest,
                                .design = design,
                                .add_libraries = gt_cublaslt_add_version};

/* Rounding the multiplier up is exact for numbers below 2^31, which the kernel doubles. */
static gemm_divisor divisor(int64_t value)
{
    unsigned shift = 0;
    while (INT64_C(1) << shift < value)
        shift++;
    return (gemm_divisor){(unsigned)value, (unsigned)gt_ceil_div(INT64_C(1) << (31 + shift), value),
                          shift};
}

static gemm_problem describe(const gemm_setup *s, const gputune_gemm_add_args *args,
                             void *workspace)
{
    int64_t down = gt_gemm_tiles_down(&s->shape, &s->config);
    int64_t across = gt_gemm_tiles_across(&s->shape, &s->config);
    int64_t group = gt_smaller(s->config.group, down);
    bool exact = s->config.kernel == GT_GEMM_SKINNY;
    gemm_problem p = {.a = args->a,
                      .b = args->b,
                      .c = args->c,
                      .d = s->splits > 1 ? workspace : args->d,
                      .m = s->shape.m,
                      .n = s->shape.n,
                      .k_bytes = gt_gemm_k_bytes(&s->shape),
                      .steps = s->steps,
                      .tiles = (int)tile_count(s),
                      .tiles_n = (int)across,
                      .full_groups = (int)((down - 1) / group),
                      .batch = divisor(s->shape.batch),
                      .splits = divisor(s->splits),
                      .matrix_tiles = divisor(down * across),
                      .group_tiles = divisor(group * across),
                      .group = divisor(group),
                      .last_group = divisor((down - 1) % group + 1),
                      .box_rows =
                          (int)gt_smaller(s->config.block_m, exact ? s->shape.m : INT32_MAX),
                      .stages = s->footprint.stages,
                      .prefetch = s->splits > 1 ? 0 : s->config.prefetch};
    p.policies[GEMM_A] = across == 1 ? EVICT_FIRST : EVICT_NORMAL;
    p.policies[GEMM_B] = EVICT_NORMAL;
    p.policies[GEMM_C] = s->config.evict_first & GT_GEMM_EVICT_C ? EVICT_FIRST : EVICT_NORMAL;
    p.policies[GEMM_D] = s->config.evict_first & GT_GEMM_EVICT_D ? EVICT_FIRST : EVICT_NORMAL;
    return p;
}

/* A batch of dense matrices, seen as 16-bit elements whatever they hold, unless `wide`. */
static gt_view matrices(int count, int rows, int columns, bool wide, int box_rows, int box_columns)
{
    cuuint64_t row_bytes = (cuuint64_t)columns * (wide ? 4 : 2);
    return (gt_view){.sizes = {columns, rows, count},
                     .strides = {row_bytes, row_bytes * rows},
                     .rank = 3,
                     .box = {box_columns, box_rows, 1},
                     .wide = wide};
}

static gt_why make_maps(const gemm_setup *s, const gemm_problem *p, CUtensorMap *maps,
                        gt_error *error)
{
    const gt_gemm_config *c = &s->config;
    int depth = p->k_bytes / 2;
    int slab = GEMM_SLAB_BYTES / 2;
    gt_view views[GEMM_OPERANDS] = {
        [GEMM_A] = matrices(s->shape.batch, p->m, depth, false, p->box_rows / c->cluster_n, slab),
        [GEMM_B] = matrices(s->shape.batch, p->n, depth, false, c->block_n / c->cluster_m, slab),
        [GEMM_C] = matrices(s->shape.batch, p->m, p->n, true, p->box_rows, GEMM_CHUNK_COLUMNS),
        [GEMM_D] = matrices(s->shape.batch * s->splits, p->m, p->n, true, GEMM_CHUNK_ROWS,
                            GEMM_CHUNK_COLUMNS),
    };
    /* Fetching 256 bytes at a time pays only for an operand that is read once. */
    views[GEMM_A].exact_fetch = p->tiles_n > 1;
    views[GEMM_B].exact_fetch = gt_gemm_tiles_down(&s->shape, c) > 1;
    views[GEMM_C].exact_fetch = views[GEMM_D].exact_fetch = true;
    const void *addresses[GEMM_OPERANDS] = {p->a, p->b, p->c, p->d};
    for (int i = 0; i < GEMM_OPERANDS; i++)
        GT_TRY(gt_map_tensor(&maps[i], addresses[i], views[i], error));
    return GT_WHY_NONE;
}

static gt_why multiply(const gemm_setup *s, CUfunction function, gemm_problem problem,
                       CUstream stream, gt_error *error)
{
    CUtensorMap maps[GEMM_OPERANDS];
    int64_t clusters = problem.tiles;
    if (s->config.kernel != GT_GEMM_MMA) {
        GT_TRY(make_maps(s, &problem, maps, error));
        /* No more blocks than the number of waves needs, so that the last wave is as full. */
        if (s->config.persistent)
            clusters = gt_ceil_div(problem.tiles, gt_ceil_div(problem.tiles, s->resident_clusters));
    }
    return gt_launch(function, grid_of(s, clusters), (void *[]){&problem, maps}, stream, error);
}

static gt_why sum_splits(const gemm_setup *s, CUfunction function, gputune_gemm_add_args args,
                         void *workspace, CUstream stream, gt_error *error)
{
    int64_t quads = gt_gemm_outputs(&s->shape) / 4;
    int splits = s->splits;
    gt_grid grid = {.blocks = {(unsigned)gt_smaller(gt_ceil_div(quads, GEMM_SUM_THREADS),
                                                    s->sm_count * SUM_BLOCKS_PER_SM)},
                    .threads = GEMM_SUM_THREADS,
                    .chained = s->config.kernel != GT_GEMM_MMA};
    return gt_launch(function, grid, (void *[]){&workspace, &args.c, &args.d, &quads, &splits},
                     stream, error);
}

gt_why gt_gemm_launch(const gt_plan *plan, const gputune_gemm_add_args *args, void *workspace,
                      CUstream stream, gt_error *error)
{
    gemm_setup s;
    memcpy(&s, plan->settings, sizeof s);
    if (args->m < 0 || args->m > s.shape.m)
        return gt_refuse(GT_WHY_INVALID, error, "m is %" PRId64 ": this plan takes 0 to %d",
                         args->m, s.shape.m);
    if (args->m == 0)
        return GT_WHY_NONE;
    const gt_operand operands[] = {{"a", args->a, 16},
                                   {"b", args->b, 16},
                                   {"c", args->c, 16},
                                   {"d", args->d, 16},
                                   {"workspace", workspace, 16}};
    GT_TRY(gt_check_operands(operands, GT_COUNT(operands) - (plan->workspace_bytes == 0), error));
    s.shape.m = (int)args->m;
    if (s.config.kernel == GT_GEMM_CUBLASLT)
        return gt_cublaslt_launch(&s.shape, &s.choice, args, workspace, stream, error);
    GT_TRY(multiply(&s, plan->kernels[MULTIPLY].function, describe(&s, args, workspace), stream,
                    error));
    if (s.splits == 1)
        return GT_WHY_NONE;
    return sum_splits(&s, plan->kernels[SUM_SPLITS].function, *args, workspace, stream, error);
}
