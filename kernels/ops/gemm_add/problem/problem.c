/* gemm_add in the CUDA runner: random operands, the reference, and the check against it. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "kernels/harness/problem.h"
#include "kernels/ops/gemm_add/launch.h"
#include "kernels/ops/gemm_add/settings.h"

enum { TILE = 64, THREADS = 256, TILE_SHARED_BYTES = 2 * 16 * (TILE + 4) * 4 };

typedef struct {
    gt_gemm_shape shape;
    gt_program reference;
    size_t outputs;
    void *a, *b, *c, *d, *expected, *agreeing;
} gemm_test_problem;

static gt_grid everywhere(const gt_harness *harness)
{
    return (gt_grid){.blocks = {8 * harness->gpu.sm_count}, .threads = THREADS};
}

static gt_why make_filled(const gemm_test_problem *p, gt_harness *harness, const char *filler,
                          size_t bytes, void **address, gt_error *error)
{
    size_t words = bytes / 8;
    GT_TRY(gt_harness_buffer(harness, bytes, address, error));
    return gt_harness_run(harness, &p->reference, filler, everywhere(harness),
                          (void *[]){address, &words, &harness->buffers_used}, error);
}

/* Floats are scaled so that the product's deviation is 1, like C's. */
static gt_why make_factor(const gemm_test_problem *p, gt_harness *harness, int rows, void **address,
                          gt_error *error)
{
    const gt_gemm_shape *s = &p->shape;
    size_t count = (size_t)s->batch * rows * s->k;
    if (s->dtype == GT_GEMM_INT8)
        return make_filled(p, harness, "fill_bits", count, address, error);
    return gt_harness_random(harness, count, s->dtype == GT_GEMM_BF16, pow(s->k, -0.25), address,
                             error);
}

static gt_why prepare(void *state, gt_harness *harness, const gt_shape *shape,
                      gt_prepared *prepared, gt_error *error)
{
    gemm_test_problem *p = state;
    gt_gemm_shape *s = &p->shape;
    if (!gt_gemm_read_shape(shape, s, error))
        return GT_WHY_INVALID;
    bool integers = s->dtype == GT_GEMM_INT8;
    p->outputs = gt_gemm_outputs(s);
    p->reference.file = "kernels/ops/gemm_add/problem/reference.cu";
    snprintf(p->reference.macros, sizeof p->reference.macros, "DTYPE_BF16=%d DTYPE_INT8=%d",
             s->dtype == GT_GEMM_BF16, integers);
    GT_TRY(make_factor(p, harness, s->m, &p->a, error));
    GT_TRY(make_factor(p, harness, s->n, &p->b, error));
    GT_TRY(make_filled(p, harness, integers ? "fill_bits" : "fill_floats", 4 * p->outputs, &p->c,
                       error));
    GT_TRY(gt_harness_buffer(harness, 4 * p->outputs, &p->d, error));
    GT_TRY(gt_harness_buffer(harness, 4 * p->outputs, &p->expected, error));
    GT_TRY(gt_harness_buffer(harness, sizeof(uint64_t), &p->agreeing, error));

    int words = gt_gemm_k_bytes(s) / 4;
    prepared->flops = 2.0 * (double)p->outputs * s->k;
    prepared->bytes = 4.0 * words * s->batch * (s->m + s->n) + 8.0 * (double)p->outputs;
    prepared->eight_bit = integers;
    gt_grid grid = {.blocks = {s->batch * ((s->m + TILE - 1) / TILE) * ((s->n + TILE - 1) / TILE)},
                    .threads = THREADS,
                    .shared_bytes = TILE_SHARED_BYTES};
    return gt_harness_run(harness, &p->reference, "reference", grid,
                          (void *[]){&p->a, &p->b, &p->c, &p->expected, &s->m, &s->n, &words},
                          error);
}

static gt_why launch(void *state, gt_harness *harness, const gt_plan *plan, gt_error *error)
{
    const gemm_test_problem *p = state;
    gputune_gemm_add_args args = {p->shape.m, p->a, p->b, p->c, p->d};
    return gt_gemm_launch(plan, &args, harness->workspace.address, harness->stream, error);
}

/* The tensor cores cut off a sum's last bits once for every 16 terms, always towards zero. Sums
 * stay below 8, where that bit is worth 2^-21. The constant covers the reference's own rounding. */
static float tolerance(const gt_gemm_shape *shape)
{
    return 0x1p-21f * (32 + (float)shape->k / 8);
}

static gt_why check(void *state, gt_harness *harness, const gt_plan *plan, gt_error *error)
{
    gemm_test_problem *p = state;
    GT_TRY(gt_harness_poison(harness, p->d, 4 * p->outputs, error));
    if (plan->workspace_bytes > 0)
        GT_TRY(
            gt_harness_poison(harness, harness->workspace.address, plan->workspace_bytes, error));
    GT_TRY(launch(p, harness, plan, error));

    /* Counting what agrees means that a comparison which never ran cannot succeed. */
    uint64_t agreeing = 0;
    size_t quads = p->outputs / 4;
    float limit = tolerance(&p->shape);
    GT_TRY(gt_harness_copy(harness, p->agreeing, &agreeing, sizeof agreeing, error));
    GT_TRY(gt_harness_run(harness, &p->reference, "count_agreeing", everywhere(harness),
                          (void *[]){&p->d, &p->expected, &quads, &limit, &p->agreeing}, error));
    GT_TRY(gt_harness_copy(harness, &agreeing, p->agreeing, sizeof agreeing, error));
    if (agreeing != p->outputs)
        return gt_refuse(GT_WHY_WRONG, error,
                         "%" PRIu64 " of %zu outputs differ from the reference",
                         p->outputs - agreeing, p->outputs);
    return GT_WHY_NONE;
}

const gt_cuda_problem gt_gemm_add_problem = {
    &gt_gemm_add, sizeof(gemm_test_problem), prepare, launch, check, .timed_inputs = 1};
