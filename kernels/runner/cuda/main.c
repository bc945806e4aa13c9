/* gputune-cuda-runner: checks and times the built-in CUDA ops, or the user's kernel that the
 * manifest in its working folder names. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cuda_ops.h"
#include "kernels/harness/problem.h"
#include "kernels/harness/timer.h"
#include "kernels/ops/registry.h"
#include "kernels/runner/backend.h"
#include "kernels/runner/cuda/self_test.h"
#include "kernels/runner/user/runner.h"
#include "schema/util/text.h"

typedef struct {
    const char *cache_dir;
    gt_harness harness; /* opened by the first hello */
    gt_timer timer;
    const gt_cuda_problem *problem;
    void *problem_state;
    gt_shape shape;
    bool sustained;
    gt_plan plans[GT_TIMER_BATCH];
} cuda_runner;

_Static_assert(GT_TIMER_BATCH *GT_PLAN_KERNELS < GT_MODULE_CAPACITY,
               "a batch's kernels stay loaded");

#define DECLARE(name) extern const gt_cuda_problem gt_##name##_problem;
#define ADDRESS(name) &gt_##name##_problem,

GT_CUDA_OPS(DECLARE)

static const gt_cuda_problem *find_problem(const char *name, gt_error *error)
{
    static const gt_cuda_problem *const problems[] = {GT_CUDA_OPS(ADDRESS) NULL};
    const gt_cuda_op *op = gt_cuda_op_find(name, error);
    const gt_cuda_problem *const *problem = problems;
    while (*problem && (*problem)->op != op)
        problem++;
    return *problem;
}

static gt_why hello(void *state, const char *op, gt_identity *identity, gt_error *error)
{
    cuda_runner *r = state;
    r->problem = find_problem(op, error);
    if (!r->problem)
        return GT_WHY_ERROR;
    free(r->problem_state);
    r->problem_state = calloc(1, r->problem->state_bytes);
    if (!r->problem_state)
        return gt_refuse(GT_WHY_MEMORY, error, "out of host memory");
    if (!r->harness.stream)
        GT_TRY(gt_harness_open(&r->harness, r->cache_dir, error));

    GT_TRY(gt_harness_identify(&r->harness, identity, error));
    if (r->problem->op->add_libraries)
        r->problem->op->add_libraries(identity->toolchain, sizeof identity->toolchain);
    gt_cuda_op_hash(r->problem->op, identity->kernel);
    return GT_WHY_NONE;
}

static gt_why compile(void *state, const char *name, const char *arch, const gt_shape *shape,
                      const gt_config *config, gt_error *error)
{
    const cuda_runner *r = state;
    /* The protocol lets a request name no op, even before hello. */
    const gt_cuda_op *op = gt_cuda_op_find(*name ? name : "fused_moe", error);
    if (!op)
        return GT_WHY_ERROR;
    gt_gpu gpu;
    gt_plan plan;
    GT_TRY(gt_gpu_from_arch(arch, &gpu, error));
    GT_TRY(op->design(&gpu, shape, config, &plan, error));
    return gt_plan_compile(&plan, gpu.arch, r->cache_dir, error);
}

static gt_why make_problem(cuda_runner *r, bool release, gt_prepared *prepared, gt_error *error)
{
    gt_harness_reset(&r->harness, release);
    gt_plan plan;
    GT_TRY(r->problem->op->design(&r->harness.gpu, &r->shape, &prepared->default_config, &plan,
                                  error));
    GT_TRY(gt_buffer_reserve(&r->harness.workspace, plan.workspace_bytes, error));
    GT_TRY(r->problem->prepare(r->problem_state, &r->harness, &r->shape, prepared, error));
    GT_TRY_CUDA(cuStreamSynchronize, r->harness.stream);
    return GT_WHY_NONE;
}

static gt_why prepare(void *state, const gt_shape *shape, bool sustained, gt_prepared *prepared,
                      gt_error *error)
{
    cuda_runner *r = state;
    const gt_gpu *gpu = &r->harness.gpu;
    r->shape = *shape;
    r->sustained = sustained;
    r->timer.last_busy_s = 0;

    gt_config suggested[1 + GT_MAX_SEEDS];
    int count = GT_COUNT(suggested);
    GT_TRY(r->problem->op->suggest(gpu, shape, suggested, &count, error));
    prepared->default_config = suggested[0];
    for (int i = 1; i < count; i++)
        prepared->seeds[prepared->seed_count++] = suggested[i];

    gt_why why = make_problem(r, false, prepared, error);
    /* Buffers kept from larger shapes may be what is in the way. */
    if (why == GT_WHY_MEMORY)
        why = make_problem(r, true, prepared, error);
    if (why == GT_WHY_MEMORY)
        gt_harness_reset(&r->harness, true);
    double flops_per_s = gpu->peak_flops * (prepared->eight_bit ? 2 : 1);
    if (flops_per_s > 0 && gpu->peak_bytes_per_s > 0)
        prepared->floor_us =
            1e6 * fmax(prepared->flops / flops_per_s, prepared->bytes / gpu->peak_bytes_per_s);
    return why;
}

static gt_why make_plan(cuda_runner *r, const gt_config *config, gt_plan *plan, gt_error *error)
{
    GT_TRY(r->problem->op->design(&r->harness.gpu, &r->shape, config, plan, error));
    GT_TRY(gt_buffer_reserve(&r->harness.workspace, plan->workspace_bytes, error));
    return gt_plan_load(plan, &r->harness.modules, error);
}

static gt_why check(void *state, const gt_config *config, gt_error *error)
{
    cuda_runner *r = state;
    GT_TRY(make_plan(r, config, &r->plans[0], error));
    return r->problem->check(r->problem_state, &r->harness, &r->plans[0], error);
}

static gt_why launch_plan(void *state, int index, gt_error *error)
{
    cuda_runner *r = state;
    return r->problem->launch(r->problem_state, &r->harness, &r->plans[index], error);
}

static gt_why sample_plans(cuda_runner *r, int count, gt_sample *samples, gt_error *error)
{
    int inputs = r->problem->timed_inputs;
    memset(samples, 0, count * sizeof *samples);
    for (int input = 0; input < inputs; input++) {
        gt_sample parts[GT_TIMER_BATCH];
        r->harness.input = input;
        GT_TRY(gt_timer_sample(&r->timer, &r->harness, r->sustained,
                               (gt_workload){.launch = launch_plan, .context = r}, count, parts,
                               error));
        for (int i = 0; i < count; i++) {
            samples[i].time_us += parts[i].time_us / inputs;
            samples[i].clock_mhz += parts[i].clock_mhz / inputs;
            samples[i].disturbed |= parts[i].disturbed;
        }
    }
    return GT_WHY_NONE;
}

static gt_why measure(void *state, const gt_config *configs, int count, gt_sample *samples,
                      gt_error *error)
{
    cuda_runner *r = state;
    for (int first = 0; first < count; first += GT_TIMER_BATCH) {
        int batch = count - first < GT_TIMER_BATCH ? count - first : GT_TIMER_BATCH;
        for (int i = 0; i < batch; i++)
            GT_TRY(make_plan(r, &configs[first + i], &r->plans[i], error));
        GT_TRY(sample_plans(r, batch, samples + first, error));
    }
    return GT_WHY_NONE;
}

static bool poisoned(void *state)
{
    const cuda_runner *r = state;
    return gt_harness_faulted(&r->harness);
}

int main(int argc, char **argv)
{
    if (argc == 5 && strcmp(argv[1], "--check") == 0)
        return gt_user_check(argv[2], argv[3], argv[4]);
    if (argc == 2 && strcmp(argv[1], "--self-test") == 0)
        return gt_self_test();
    static cuda_runner r;
    r.cache_dir = getenv("GPUTUNE_CACHE_DIR");
    if (r.cache_dir && !*r.cache_dir)
        r.cache_dir = NULL;
    if (gt_user_op_here())
        return gt_user_serve(r.cache_dir);
    int status =
        gt_runner_serve(&(gt_backend){&r, hello, compile, prepare, check, measure, poisoned});
    free(r.problem_state);
    return status;
}
