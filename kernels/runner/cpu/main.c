/* gputune-cpu-runner: checks and times cpu_gemm on one core. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/ops/cpu_gemm/problem.h"
#include "kernels/runner/backend.h"
#include "kernels/runner/cpu/host.h"
#include "kernels/runner/cpu/timing.h"
#include "schema/util/text.h"

#ifdef __clang__
#define COMPILER __VERSION__
#else
#define COMPILER "gcc " __VERSION__
#endif

enum {
    LIMIT_SAMPLES = 3,
    /* A duel's 60 samples have to fit in the manifest's timeout. */
    LONGEST_PRODUCT_S = 4,
};

#define MEMORY_SHARE 0.9

typedef struct {
    const gt_cpu_tiles *tiles;
    clockid_t clock;
    double probe_flops;
    double peak_flops_per_us;
    gt_cpu_gemm_problem *problem;
    gt_cpu_gemm_plan plan;
    float *workspace;
    int64_t workspace_floats;
} cpu_runner;

static gt_why check_op(const char *op, gt_error *error)
{
    if (strcmp(op, "cpu_gemm") == 0)
        return GT_WHY_NONE;
    gt_error_set(error, "the built-in CPU runner has no op '%.60s'; accepted: cpu_gemm", op);
    return GT_WHY_ERROR;
}

static gt_why hello(void *state, const char *op, gt_identity *identity, gt_error *error)
{
    const cpu_runner *r = state;
    gt_host_cpu_name(identity->target, sizeof identity->target);
    snprintf(identity->kernel, sizeof identity->kernel, "%016" PRIx64, gt_cpu_gemm_hash(r->tiles));
    snprintf(identity->toolchain, sizeof identity->toolchain, "%s, %s", COMPILER, r->tiles->name);
    return check_op(op, error);
}

/* Every variant is compiled in, so this only refuses invalid configs. */
static gt_why compile(void *state, const char *op, const char *arch, const gt_shape *shape,
                      const gt_config *config, gt_error *error)
{
    (void)arch, (void)shape;
    const cpu_runner *r = state;
    gt_cpu_gemm_plan plan;
    if (*op && check_op(op, error))
        return GT_WHY_ERROR;
    return gt_cpu_gemm_make_plan(r->tiles, config, &plan, error) ? GT_WHY_NONE : GT_WHY_INVALID;
}

static void multiply_registers(void *state)
{
    cpu_runner *r = state;
    r->probe_flops = r->tiles->multiply_registers(10000);
}

static void read_operands(void *state)
{
    const cpu_runner *r = state;
    const gt_cpu_gemm_operands *x = &r->problem->operands;
    r->tiles->read_memory(x->a, x->m * x->k);
    r->tiles->read_memory(x->b, x->k * x->n);
    r->tiles->read_memory(x->c, x->m * x->n);
}

static void run_product(void *state)
{
    cpu_runner *r = state;
    gt_cpu_gemm_run(&r->plan, &r->problem->operands, r->workspace);
}

static double best_time_us(cpu_runner *r, gt_timed_function *function)
{
    double best = INFINITY;
    for (int i = 0; i < LIMIT_SAMPLES; i++)
        best = fmin(best, gt_timing_sample(r->clock, function, r).time_us);
    return best;
}

/* The best rate seen so far, since a busy moment can only lower it. */
static double peak_flops_per_us(cpu_runner *r)
{
    double time_us = best_time_us(r, multiply_registers);
    r->peak_flops_per_us = fmax(r->peak_flops_per_us, r->probe_flops / time_us);
    return r->peak_flops_per_us;
}

static gt_why check_fits(double bytes, double arithmetic_us, gt_error *error)
{
    double usable = MEMORY_SHARE * gt_host_free_memory();
    if (bytes > usable) {
        gt_error_set(error,
                     "the shape does not fit in memory: it needs %.4g GiB and %.4g GiB can be "
                     "used; choose smaller sizes",
                     bytes / 0x1p30, usable / 0x1p30);
        return GT_WHY_MEMORY;
    }
    if (arithmetic_us > LONGEST_PRODUCT_S * 1e6) {
        gt_error_set(error,
                     "the shape is too slow to tune: one product needs at least %.3g s on this "
                     "core, and up to %d s is accepted; choose smaller sizes",
                     arithmetic_us / 1e6, LONGEST_PRODUCT_S);
        return GT_WHY_INVALID;
    }
    return GT_WHY_NONE;
}

static gt_why prepare(void *state, const gt_shape *shape, bool sustained, gt_prepared *prepared,
                      gt_error *error)
{
    (void)sustained; /* one core does not reach a power cap */
    cpu_runner *r = state;
    gt_cpu_gemm_problem_free(r->problem);
    r->problem = NULL;
    int64_t m = gt_fields_int(shape, "m", 0);
    int64_t n = gt_fields_int(shape, "n", 0);
    int64_t k = gt_fields_int(shape, "k", 0);
    if (m < 1 || n < 1 || k < 1) {
        gt_error_set(error, "cpu_gemm needs m, n and k, each a positive integer");
        return GT_WHY_INVALID;
    }
    prepared->flops = 2 * (double)m * (double)n * (double)k;
    double arithmetic_us = prepared->flops / peak_flops_per_us(r);
    gt_why why = check_fits(gt_cpu_gemm_problem_bytes(m, n, k), arithmetic_us, error);
    if (why)
        return why;
    r->problem = gt_cpu_gemm_problem_new(m, n, k);
    if (!r->problem) {
        gt_error_set(error, "no memory for the matrices; choose smaller sizes");
        return GT_WHY_MEMORY;
    }
    prepared->bytes = (double)(m * k + k * n + m * n) * sizeof(float);
    prepared->floor_us = fmax(arithmetic_us, best_time_us(r, read_operands));
    gt_config suggested[GT_MAX_SEEDS + 1];
    prepared->seed_count = gt_cpu_gemm_suggest(suggested, GT_COUNT(suggested)) - 1;
    prepared->default_config = suggested[0];
    memcpy(prepared->seeds, suggested + 1, (size_t)prepared->seed_count * sizeof *suggested);
    return GT_WHY_NONE;
}

/* All configs share one workspace, so that none gains from a lucky address. */
static gt_why use_config(cpu_runner *r, const gt_config *config, gt_error *error)
{
    if (!gt_cpu_gemm_make_plan(r->tiles, config, &r->plan, error))
        return GT_WHY_INVALID;
    int64_t floats = gt_cpu_gemm_workspace(&r->plan);
    if (floats <= r->workspace_floats)
        return GT_WHY_NONE;
    free(r->workspace);
    r->workspace = gt_cpu_gemm_allocate(floats);
    r->workspace_floats = r->workspace ? floats : 0;
    if (r->workspace)
        return GT_WHY_NONE;
    gt_error_set(error, "no memory for packed blocks of this size");
    return GT_WHY_MEMORY;
}

static gt_why check(void *state, const gt_config *config, gt_error *error)
{
    cpu_runner *r = state;
    gt_why why = use_config(r, config, error);
    if (why)
        return why;
    gt_cpu_gemm_poison(r->problem);
    run_product(r);
    return gt_cpu_gemm_verify(r->problem, error) ? GT_WHY_NONE : GT_WHY_WRONG;
}

static gt_why measure(void *state, const gt_config *configs, int count, gt_sample *samples,
                      gt_error *error)
{
    cpu_runner *r = state;
    for (int i = 0; i < count; i++) {
        gt_why why = use_config(r, &configs[i], error);
        if (why)
            return why;
        samples[i] = gt_timing_sample(r->clock, run_product, r);
    }
    return GT_WHY_NONE;
}

int main(void)
{
    cpu_runner r = {.tiles = gt_cpu_gemm_best_tiles(), .clock = gt_timing_choose_clock()};
    int status = gt_runner_serve(&(gt_backend){.state = &r,
                                               .hello = hello,
                                               .compile = compile,
                                               .prepare = prepare,
                                               .check = check,
                                               .measure = measure});
    gt_cpu_gemm_problem_free(r.problem);
    free(r.workspace);
    return status;
}
