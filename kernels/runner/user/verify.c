#include "kernels/runner/user/verify.h"

#include "kernels/runner/user/report.h"
#include "schema/util/text.h"

/* One buffer, in the form that the kernels of buffers.cu take their arguments. */
typedef struct {
    gt_user_operand *operand;
    const gt_argument *argument;
    char *data;
    gt_bits count, bytes;
    gt_format format;
    int mark;
    gt_report *report; /* on the device */
} view;

/* False for a scalar. A mark reads as NaN, which exposes a read beyond a buffer. It differs between
 * buffers, and in both bytes between inputs and the rest, which exposes a copy of guard to guard.
 */
static bool look(gt_user_operands *operands, const gt_user_call *call, int index, view *v)
{
    gt_user_operand *operand = &operands->items[index];
    if (operand->argument->role == GT_ROLE_SCALAR)
        return false;
    *v = (view){.operand = operand,
                .argument = operand->argument,
                .data = gt_operand_data(operand),
                .count = call->values[index],
                .bytes = call->values[index] * operand->type->format.bytes,
                .format = operand->type->format,
                .mark = (operand->argument->role == GT_ROLE_IN ? 0xff81 : 0x7f81) + index,
                .report = (gt_report *)operands->harness->workspace.address + index};
    return true;
}

static gt_why launch_guarded(gt_user_operands *operands, const gt_user_plan *plan, gt_error *error)
{
    view v;
    for (int i = 0; i < operands->count; i++) {
        if (!look(operands, &plan->call, i, &v))
            continue;
        GT_TRY(
            gt_operands_run(operands, "lay_guards", (void *[]){&v.data, &v.bytes, &v.mark}, error));
        if (v.argument->role == GT_ROLE_OUT)
            GT_TRY(gt_operands_run(
                operands, "poison",
                (void *[]){&v.data, &v.count, &v.format, &v.operand->expected.address}, error));
    }
    GT_TRY(gt_operands_restore(operands, plan, error));
    GT_TRY(gt_operands_launch(operands, plan, error));
    CUresult result = gt_cu.cuStreamSynchronize(operands->harness->stream);
    gt_why why = gt_cuda_status(result, "running the kernel", error);
    return result == CUDA_ERROR_ILLEGAL_ADDRESS ? GT_WHY_WRONG : why;
}

static gt_why inspect_buffer(gt_user_operands *operands, view *v, gt_error *error)
{
    gt_user_operand *operand = v->operand;
    void *constant[] = {v->argument->role == GT_ROLE_IN ? v->data : operand->initial.address,
                        operand->expected.address};
    for (int i = 0; i < (int)GT_COUNT(constant); i++)
        if (constant[i])
            GT_TRY(gt_operands_run(operands, "add_checksum",
                                   (void *[]){&constant[i], &v->count, &v->format, &i, &v->report},
                                   error));
    if (operand->expected.address)
        GT_TRY(
            gt_operands_run(operands, "compare",
                            (void *[]){&v->data, &v->count, &v->format, &operand->expected.address,
                                       &operand->tolerance, &v->report},
                            error));
    return gt_operands_run(operands, "inspect_guards",
                           (void *[]){&v->data, &v->bytes, &v->mark, &v->report}, error);
}

static gt_why inspect(gt_user_operands *operands, const gt_user_call *call, gt_report *reports,
                      gt_error *error)
{
    gt_harness *harness = operands->harness;
    size_t bytes = (size_t)operands->count * sizeof *reports;
    GT_TRY_CUDA(cuMemsetD8Async, (CUdeviceptr)(uintptr_t)harness->workspace.address, 0, bytes,
                harness->stream);
    view v;
    for (int i = 0; i < operands->count; i++)
        if (look(operands, call, i, &v) && v.operand->guarded.address)
            GT_TRY(inspect_buffer(operands, &v, error));
    return gt_harness_copy(harness, reports, harness->workspace.address, bytes, error);
}

static gt_why judge_bounds(const view *v, const gt_report *report, gt_error *error)
{
    for (int side = 0; side < 2; side++)
        if (report->intact_guard_bytes[side] != GT_GUARD_BYTES)
            return gt_refuse(GT_WHY_WRONG, error, "it wrote out of bounds, %s '%s' (%llu elements)",
                             side ? "past the end of" : "before the start of", v->argument->name,
                             v->count);
    if (report->checksum == v->operand->checksum)
        return GT_WHY_NONE;
    if (v->argument->role == GT_ROLE_IN)
        return gt_refuse(GT_WHY_WRONG, error, "it changed '%s', whose role is \"in\"",
                         v->argument->name);
    return gt_refuse(GT_WHY_WRONG, error, "it wrote far out of bounds, into the runner's own data");
}

static gt_why judge_values(gt_harness *harness, const view *v, const gt_report *report,
                           gt_error *error)
{
    if (!gt_argument_is_output(v->argument) || report->close_elements == v->count)
        return GT_WHY_NONE;
    gt_bits index = (v->count - report->wrong_from_end) % v->count;
    size_t size = (size_t)v->format.bytes;
    gt_bits actual = 0;
    gt_bits expected = 0;
    GT_TRY(gt_harness_copy(harness, &actual, v->data + index * size, size, error));
    GT_TRY(gt_harness_copy(harness, &expected, (char *)v->operand->expected.address + index * size,
                           size, error));
    gt_error_set(error, "%llu of %llu elements of '%s' are wrong; %s[%llu]",
                 v->count - report->close_elements, v->count, v->argument->name, v->argument->name,
                 index);
    if (v->argument->role == GT_ROLE_OUT && actual == gt_poison(v->format, expected))
        return gt_refuse(GT_WHY_WRONG, error, "%s was never written", error->message);
    return gt_refuse(GT_WHY_WRONG, error, "%s is %.9g, not %.9g (rtol %.3g, atol %.3g)",
                     error->message, gt_decode(v->format, actual), gt_decode(v->format, expected),
                     v->operand->tolerance.rtol, v->operand->tolerance.atol);
}

static gt_why verify(gt_user_operands *operands, const gt_user_plan *plan, bool values,
                     bool *corrupted, gt_error *error)
{
    gt_report reports[GT_MAX_ARGUMENTS];
    GT_TRY(launch_guarded(operands, plan, error));
    GT_TRY(inspect(operands, &plan->call, reports, error));
    view v;
    for (int i = 0; i < operands->count; i++)
        *corrupted |= reports[i].checksum != operands->items[i].checksum;
    for (int i = 0; i < operands->count; i++)
        if (look(operands, &plan->call, i, &v))
            GT_TRY(judge_bounds(&v, &reports[i], error));
    for (int i = 0; values && i < operands->count; i++)
        if (look(operands, &plan->call, i, &v))
            GT_TRY(judge_values(operands->harness, &v, &reports[i], error));
    return GT_WHY_NONE;
}

gt_why gt_verify(gt_user_operands *operands, const gt_user_plan *plan, bool *corrupted,
                 gt_error *error)
{
    return verify(operands, plan, true, corrupted, error);
}

static gt_why take_checksums(gt_user_operands *operands, const gt_user_call *call, gt_error *error)
{
    gt_report reports[GT_MAX_ARGUMENTS];
    GT_TRY(inspect(operands, call, reports, error));
    for (int i = 0; i < operands->count; i++)
        operands->items[i].checksum = reports[i].checksum;
    return GT_WHY_NONE;
}

static gt_why take_expected(gt_user_operands *operands, const gt_user_plan *reference,
                            gt_error *error)
{
    bool corrupted = false;
    GT_TRY(take_checksums(operands, &reference->call, error));
    GT_TRY(verify(operands, reference, false, &corrupted, error));
    view v;
    for (int i = 0; i < operands->count; i++)
        if (look(operands, &reference->call, i, &v) && gt_argument_is_output(v.argument) &&
            !v.argument->expected_file)
            GT_TRY(gt_harness_copy(operands->harness, v.operand->expected.address, v.data, v.bytes,
                                   error));
    return GT_WHY_NONE;
}

/* An element near 0 is often a difference of ordinary ones, and carries their rounding. */
static gt_why set_tolerance(gt_user_operands *operands, view *v, gt_error *error)
{
    gt_harness *harness = operands->harness;
    double values[GT_SCALE_SAMPLES];
    GT_TRY(gt_operands_run(operands, "sample",
                           (void *[]){&v->operand->expected.address, &v->count, &v->format,
                                      &harness->workspace.address},
                           error));
    GT_TRY(gt_harness_copy(harness, values, harness->workspace.address, sizeof values, error));
    double rtol = v->argument->rtol >= 0 ? v->argument->rtol : v->operand->type->rtol;
    double atol = v->argument->atol >= 0 ? v->argument->atol
                                         : rtol * gt_typical_size(values, GT_COUNT(values));
    v->operand->tolerance = (gt_tolerance){rtol, atol};
    return GT_WHY_NONE;
}

gt_why gt_verify_prepare(gt_user_operands *operands, const gt_user_call *call,
                         const gt_user_plan *reference, gt_error *error)
{
    _Static_assert(GT_SCALE_SAMPLES * sizeof(double) >= GT_MAX_ARGUMENTS * sizeof(gt_report),
                   "the workspace holds either");
    GT_TRY(
        gt_buffer_reserve(&operands->harness->workspace, GT_SCALE_SAMPLES * sizeof(double), error));
    if (reference)
        GT_TRY(take_expected(operands, reference, error));
    view v;
    for (int i = 0; i < operands->count; i++)
        if (look(operands, call, i, &v) && gt_argument_is_output(v.argument))
            GT_TRY(set_tolerance(operands, &v, error));
    GT_TRY(take_checksums(operands, call, error));
    bool corrupted = false;
    return reference ? gt_verify(operands, reference, &corrupted, error) : GT_WHY_NONE;
}
