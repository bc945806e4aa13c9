/* For tests that hold a CUDA op's manifest, at OP_MANIFEST, to its launch code. */
#pragma once

#include <stdio.h>

#include "kernels/cuda/plan.h"
#include "schema/ops/constraints.h"
#include "schema/ops/manifest.h"
#include "tests/unit/support.h"

static gt_op *op;
static gt_constraints *constraints;

static void load_manifest(void)
{
    char text[16384];
    FILE *file = fopen(OP_MANIFEST, "r");
    ck_assert_ptr_nonnull(file);
    size_t length = fread(text, 1, sizeof text, file);
    fclose(file);
    gt_error error = {0};
    op = gt_manifest_parse(text, length, ".", &error);
    constraints = op ? gt_constraints_compile(op, &error) : NULL;
    ck_assert_msg(constraints, "%s", error.message);
}

static void free_manifest(void)
{
    gt_constraints_free(constraints);
    gt_op_free(op);
}

static gt_gpu make_gpu(const char *arch)
{
    gt_gpu gpu;
    ck_assert_int_eq(gt_gpu_from_arch(arch, &gpu, NULL), GT_WHY_NONE);
    gpu.sm_count = 132;
    gpu.l2_bytes = 50 << 20;
    return gpu;
}

static int64_t random_size(uint64_t *seed, int bits)
{
    return random_between(seed, 1, INT64_C(1) << random_between(seed, 0, bits));
}

static bool lists(const gt_param *param, const gt_value *value)
{
    for (int i = 0; value && i < param->value_count; i++)
        if (gt_value_equal(&param->values[i], value))
            return true;
    return false;
}

static void assert_usable(const gt_cuda_op *code, const gt_gpu *gpu, const gt_shape *shape,
                          const gt_config *config)
{
    for (const gt_param *param = op->params; param < op->params + op->param_count; param++)
        if (!lists(param, gt_fields_get(config, param->name)))
            ck_abort_msg("op.json lacks a value of %s", param->name);
    const char *broken = gt_constraints_broken(constraints, shape, config);
    gt_plan plan;
    gt_error error;
    if (broken || code->design(gpu, shape, config, &plan, &error))
        ck_abort_msg("%s", broken ? broken : error.message);
}
