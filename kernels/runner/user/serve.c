/* The runner protocol for a user's kernel. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernels/harness/timer.h"
#include "kernels/ops/registry.h"
#include "kernels/runner/backend.h"
#include "kernels/runner/user/files.h"
#include "kernels/runner/user/runner.h"
#include "kernels/runner/user/verify.h"
#include "schema/ops/defaults.h"
#include "schema/ops/manifest.h"

typedef struct {
    const char *cache_dir;
    gt_user_op user; /* read anew by each hello */
    bool user_open;
    gt_harness harness;
    gt_timer timer;
    gt_loader loader;
    gt_user_operands operands;
    gt_shape shape;
    bool sustained;
    bool corrupted;
    gt_user_plan plans[GT_TIMER_BATCH];
} user_runner;

_Static_assert((int)GT_TIMER_BATCH < (int)GT_LOADER_CAPACITY, "a batch's kernels stay loaded");

static gt_why open_op(user_runner *r, gt_error *error)
{
    gt_operands_release(&r->operands);
    gt_user_op_close(&r->user);
    r->user_open = gt_user_op_open(&r->user, ".", error);
    return r->user_open ? GT_WHY_NONE : GT_WHY_ERROR;
}

static gt_why admit(const gt_user_op *user, const gt_scope *scope, gt_error *error)
{
    for (int i = 0; i < user->op->param_count; i++)
        if (!gt_fields_get(scope->config, user->op->params[i].name))
            return gt_refuse(GT_WHY_INVALID, error, "the config lacks %s",
                             user->op->params[i].name);
    const char *broken = gt_constraints_broken(user->evaluator, scope->shape, scope->config);
    return broken ? gt_refuse(GT_WHY_INVALID, error, "the config breaks \"%s\"", broken)
                  : GT_WHY_NONE;
}

static gt_why hello(void *state, const char *op, gt_identity *identity, gt_error *error)
{
    (void)op;
    user_runner *r = state;
    GT_TRY(open_op(r, error));
    if (!r->harness.stream)
        GT_TRY(gt_harness_open(&r->harness, r->cache_dir, error));
    snprintf(identity->kernel, sizeof identity->kernel, "%016" PRIx64, gt_user_op_hash(&r->user));
    return gt_harness_identify(&r->harness, identity, error);
}

static gt_why compile(void *state, const char *op, const char *arch, const gt_shape *given,
                      const gt_config *config, gt_error *error)
{
    (void)op;
    user_runner *r = state;
    gt_gpu gpu;
    gt_shape shape;
    gt_geometry geometry;
    gt_scope scope = {&shape, config, GT_NOMINAL_SM_COUNT};
    if (!r->user_open)
        GT_TRY(open_op(r, error));
    GT_TRY(gt_gpu_from_arch(arch, &gpu, error));
    if (!gt_user_op_shape(&r->user, given, &shape, error))
        return GT_WHY_INVALID;
    GT_TRY(admit(&r->user, &scope, error));
    if (!gt_call_block(&r->user, &r->user.tuned, &gpu, &scope, &geometry, error))
        return GT_WHY_INVALID;
    gt_built built;
    gt_why why = gt_build_run(&(gt_build){&r->user, &r->user.tuned, &scope, gpu.arch, r->cache_dir},
                              &built, error);
    gt_built_free(&built);
    return why;
}

static gt_why make_plan(user_runner *r, const gt_user_program *program, const gt_config *config,
                        gt_user_plan *plan, gt_error *error)
{
    const gt_gpu *gpu = &r->harness.gpu;
    gt_scope scope = {&r->shape, config, gpu->sm_count};
    GT_TRY(admit(&r->user, &scope, error));
    if (!gt_call_design(&r->user, program, gpu, &scope, &plan->call, error))
        return GT_WHY_INVALID;
    gt_build build = {&r->user, program, &scope, gpu->arch, r->cache_dir};
    GT_TRY(gt_loader_get(&r->loader, &build, gpu, plan->call.geometry, &plan->kernel, error));
    return gt_operands_bind(&r->operands, plan, program == &r->user.tuned, error);
}

static gt_why make_problem(user_runner *r, const gt_scope *scope, gt_error *error)
{
    gt_reference kind = r->user.op->kernel->reference_kind;
    const gt_user_program *program =
        kind == GT_REFERENCE_KERNEL ? &r->user.reference : &r->user.tuned;
    gt_user_plan *plan = r->plans;
    if (!gt_call_design(&r->user, program, &r->harness.gpu, scope, &plan->call, error))
        return gt_user_op_locate(&r->user, GT_WHY_INVALID, error);
    GT_TRY(gt_operands_make(&r->operands, &r->user, scope, &plan->call, error));
    if (kind == GT_REFERENCE_FILES)
        return gt_verify_prepare(&r->operands, &plan->call, NULL, error);
    gt_why why = make_plan(r, program, scope->config, plan, error);
    if (!why)
        why = gt_verify_prepare(&r->operands, &plan->call, plan, error);
    if (why)
        gt_error_set(error, "the reference (%s) fails: %s",
                     kind == GT_REFERENCE_KERNEL ? program->spec->entry : "the default config",
                     error->message);
    return why;
}

static gt_why prepare(void *state, const gt_shape *shape, bool sustained, gt_prepared *prepared,
                      gt_error *error)
{
    user_runner *r = state;
    const gt_user_op *user = &r->user;
    r->sustained = sustained;
    r->timer.last_busy_s = 0;
    if (!gt_user_op_shape(user, shape, &r->shape, error))
        return GT_WHY_INVALID;
    gt_scope scope = {&r->shape, &prepared->default_config, r->harness.gpu.sm_count};
    if (!gt_default_config(user->op, user->evaluator, &r->shape, &prepared->default_config, error))
        return gt_user_op_locate(user, GT_WHY_INVALID, error);
    /* These two only decorate reports, so one that overflows is left at 0. */
    gt_quantity_real(&user->op->kernel->flops, user->evaluator, &scope, &prepared->flops, NULL);
    gt_quantity_real(&user->op->kernel->bytes, user->evaluator, &scope, &prepared->bytes, NULL);
    gt_why why = make_problem(r, &scope, error);
    if (why)
        gt_operands_release(&r->operands);
    return why;
}

static gt_why check(void *state, const gt_config *config, gt_error *error)
{
    user_runner *r = state;
    GT_TRY(make_plan(r, &r->user.tuned, config, r->plans, error));
    return gt_verify(&r->operands, r->plans, &r->corrupted, error);
}

static gt_why restore(void *state, int index, gt_error *error)
{
    user_runner *r = state;
    return gt_operands_restore(&r->operands, &r->plans[index], error);
}

static gt_why launch(void *state, int index, gt_error *error)
{
    user_runner *r = state;
    return gt_operands_launch(&r->operands, &r->plans[index], error);
}

static gt_why measure(void *state, const gt_config *configs, int count, gt_sample *samples,
                      gt_error *error)
{
    user_runner *r = state;
    gt_workload work = {.launch = launch, .context = r, .restore = restore};
    for (int done = 0, batch = 0; done < count; done += batch) {
        for (batch = 0; batch < GT_TIMER_BATCH && done + batch < count; batch++)
            GT_TRY(make_plan(r, &r->user.tuned, &configs[done + batch], &r->plans[batch], error));
        GT_TRY(gt_timer_sample(&r->timer, &r->harness, r->sustained, work, batch, samples + done,
                               error));
    }
    return GT_WHY_NONE;
}

static bool poisoned(void *state)
{
    const user_runner *r = state;
    return r->corrupted || gt_harness_faulted(&r->harness);
}

bool gt_user_op_here(void)
{
    size_t size;
    char *text = gt_file_read("op.json", 1, &size, NULL);
    gt_op *op = text ? gt_manifest_parse(text, size, ".", NULL) : NULL;
    bool built_in = op && !op->kernel && (!op->builtin_runner || gt_cuda_op_find(op->name, NULL));
    bool here = text && !built_in;
    gt_op_free(op);
    free(text);
    return here;
}

int gt_user_serve(const char *cache_dir)
{
    static user_runner r;
    r.cache_dir = cache_dir;
    r.operands.harness = &r.harness;
    int status =
        gt_runner_serve(&(gt_backend){&r, hello, compile, prepare, check, measure, poisoned});
    gt_user_op_close(&r.user);
    return status;
}
