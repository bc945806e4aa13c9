/* attention in the CUDA runner: random operands, the reference, and the check against it. */
#include <limits.h>
#include <math.h>
#include <stdio.h>

#include "kernels/harness/problem.h"
#include "kernels/ops/attention/launch.h"
#include "kernels/ops/attention/settings.h"

enum { TILE = 64, TILE_THREADS = 256, SQUARE_BYTES = sizeof(float[TILE][TILE + 4]) };
enum { ORDINARY, LARGE, CASES };

/* With large logits a row's maximum keeps outgrowing the last, and exp overflows without care. */
static const struct {
    const char *label;
    double deviation; /* of the logits */
} cases[CASES] = {{"ordinary logits", 1}, {"large logits", 30}};

typedef struct {
    gt_attention_shape shape;
    int rows; /* of all heads */
    void *query, *key, *value, *output;
    void *expected[CASES];
} attention_test_problem;

static float scale_for(const attention_test_problem *p, int which)
{
    return (float)(cases[which].deviation / sqrt(p->shape.head_dim));
}

static gt_why compute_reference(attention_test_problem *p, gt_harness *harness, int which,
                                gt_error *error)
{
    gt_attention_shape *s = &p->shape;
    GT_TRY(gt_harness_buffer(harness, sizeof(float) * p->rows * s->head_dim, &p->expected[which],
                             error));
    gt_program program = {.file = "kernels/ops/attention/problem/reference.cu"};
    snprintf(program.macros, sizeof program.macros, "DTYPE_BF16=%d HEAD_DIM=%d", s->bf16,
             s->head_dim);
    gt_grid grid = {.blocks = {s->batch * s->heads * ((s->seq + TILE - 1) / TILE)},
                    .threads = TILE_THREADS,
                    .shared_bytes = (s->head_dim / TILE + 2) * SQUARE_BYTES};
    return gt_harness_run(harness, &program, "reference_attention", grid,
                          (void *[]){&p->query, &p->key, &p->value, &p->expected[which], &s->seq,
                                     &(int){gt_attention_keys(s)}, &(int){s->heads / s->kv_heads},
                                     &(int){s->causal}, &(float){scale_for(p, which)}},
                          error);
}

/* The area of the mask, which is half the square if it is causal and the lengths are equal. */
static double visible_pairs(const gt_attention_shape *s)
{
    double keys = gt_attention_keys(s);
    double rows = s->causal ? fmin(s->seq, keys) : s->seq;
    return rows * keys - (s->causal ? rows * rows / 2 : 0);
}

static gt_why prepare(void *state, gt_harness *harness, const gt_shape *shape,
                      gt_prepared *prepared, gt_error *error)
{
    attention_test_problem *p = state;
    const gt_attention_shape *s = &p->shape;
    if (!gt_attention_read_shape(shape, &p->shape, error))
        return GT_WHY_INVALID;
    size_t rows = (size_t)s->batch * s->heads * s->seq;
    if (rows > INT_MAX)
        return gt_refuse(GT_WHY_MEMORY, error, "%zu rows of queries do not fit in GPU memory",
                         rows);
    p->rows = (int)rows;
    size_t queries = rows * s->head_dim;
    size_t keys = (size_t)s->batch * s->kv_heads * gt_attention_keys(s) * s->head_dim;
    GT_TRY(gt_harness_random(harness, queries, s->bf16, 1, &p->query, error));
    GT_TRY(gt_harness_random(harness, keys, s->bf16, 1, &p->key, error));
    GT_TRY(gt_harness_random(harness, keys, s->bf16, 1, &p->value, error));
    GT_TRY(gt_harness_buffer(harness, 2 * queries, &p->output, error));
    for (int which = 0; which < CASES; which++)
        GT_TRY(compute_reference(p, harness, which, error));
    prepared->flops = 4.0 * s->batch * s->heads * s->head_dim * visible_pairs(s);
    prepared->bytes = 4.0 * (double)(queries + keys);
    return GT_WHY_NONE;
}

static gt_why launch_case(const attention_test_problem *p, gt_harness *harness, const gt_plan *plan,
                          int which, gt_error *error)
{
    gputune_attention_args args = {.batch = p->shape.batch,
                                   .seq = p->shape.seq,
                                   .kv_seq = gt_attention_keys(&p->shape),
                                   .query = p->query,
                                   .key = p->key,
                                   .value = p->value,
                                   .output = p->output,
                                   .scale = scale_for(p, which)};
    return gt_attention_launch(plan, &args, harness->stream, error);
}

static gt_why launch(void *state, gt_harness *harness, const gt_plan *plan, gt_error *error)
{
    return launch_case(state, harness, plan, ORDINARY, error);
}

static gt_why check(void *state, gt_harness *harness, const gt_plan *plan, gt_error *error)
{
    const attention_test_problem *p = state;
    for (int which = 0; which < CASES; which++) {
        GT_TRY(
            gt_harness_poison(harness, p->output, 2 * (size_t)p->rows * p->shape.head_dim, error));
        GT_TRY(launch_case(p, harness, plan, which, error));
        GT_TRY(gt_harness_compare(harness, p->output, p->expected[which], NULL, p->shape.bf16,
                                  p->rows, p->shape.head_dim, cases[which].label, error));
    }
    return GT_WHY_NONE;
}

const gt_cuda_problem gt_attention_problem = {
    &gt_attention, sizeof(attention_test_problem), prepare, launch, check, .timed_inputs = 1};
