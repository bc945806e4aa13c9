#include "kernels/runner/user/operands.h"

#include <stdlib.h>

#include "kernels/runner/user/report.h"

static CUdeviceptr on_device(const void *address)
{
    return (CUdeviceptr)(uintptr_t)address;
}

char *gt_operand_data(const gt_user_operand *operand)
{
    return (char *)operand->guarded.address + GT_GUARD_BYTES;
}

gt_why gt_operands_run(gt_user_operands *operands, const char *entry, void **arguments,
                       gt_error *error)
{
    static const gt_program program = {.file = "kernels/runner/user/buffers.cu"};
    gt_grid grid = {.blocks = {8 * operands->harness->gpu.sm_count}, .threads = 256};
    return gt_harness_run(operands->harness, &program, entry, grid, arguments, error);
}

/* Takes `elements`. */
static gt_why upload(gt_harness *harness, void *target, void *elements, size_t bytes,
                     gt_error *error)
{
    gt_why why = gt_harness_copy(harness, target, elements, bytes, error);
    free(elements);
    return why;
}

static gt_why fill(gt_user_operands *operands, const gt_user_op *user, const gt_scope *scope,
                   int index, gt_bits count, void *target, gt_error *error)
{
    gt_format format = operands->items[index].type->format;
    gt_pattern pattern;
    void *elements;
    if (!gt_call_fill(user, index, scope, count, &pattern, &elements, error))
        return gt_user_op_locate(user, GT_WHY_INVALID, error);
    if (elements)
        return upload(operands->harness, target, elements, count * format.bytes, error);
    int seed = index + 1;
    return gt_operands_run(operands, "fill", (void *[]){&target, &count, &format, &pattern, &seed},
                           error);
}

static gt_why make_buffer(gt_user_operands *operands, const gt_user_op *user, const gt_scope *scope,
                          int index, gt_bits count, gt_error *error)
{
    gt_user_operand *operand = &operands->items[index];
    gt_role role = operand->argument->role;
    size_t bytes = count * operand->type->format.bytes;
    GT_TRY(gt_buffer_reserve(&operand->guarded, bytes + 2 * GT_GUARD_BYTES, error));
    if (role == GT_ROLE_IN)
        return fill(operands, user, scope, index, count, gt_operand_data(operand), error);
    if (role == GT_ROLE_IN_OUT) {
        GT_TRY(gt_buffer_reserve(&operand->initial, bytes, error));
        GT_TRY(fill(operands, user, scope, index, count, operand->initial.address, error));
    }
    GT_TRY(gt_buffer_reserve(&operand->expected, bytes, error));
    void *elements;
    if (!gt_call_expected(user, index, scope, count, &elements, error))
        return gt_user_op_locate(user, GT_WHY_INVALID, error);
    return elements ? upload(operands->harness, operand->expected.address, elements, bytes, error)
                    : gt_harness_poison(operands->harness, operand->expected.address, bytes, error);
}

gt_why gt_operands_make(gt_user_operands *operands, const gt_user_op *user, const gt_scope *scope,
                        const gt_user_call *call, gt_error *error)
{
    gt_operands_release(operands);
    const gt_user_kernel *kernel = user->op->kernel;
    for (int i = 0; i < kernel->argument_count; i++) {
        const gt_argument *argument = &kernel->arguments[i];
        operands->items[operands->count++] = (gt_user_operand){
            .argument = argument, .type = gt_argument_type(argument, scope->shape)};
        if (argument->role != GT_ROLE_SCALAR && argument->role != GT_ROLE_SCRATCH)
            GT_TRY(make_buffer(operands, user, scope, i, call->values[i], error));
    }
    return GT_WHY_NONE;
}

void gt_operands_release(gt_user_operands *operands)
{
    for (int i = 0; i < operands->count; i++) {
        gt_buffer_release(&operands->items[i].guarded);
        gt_buffer_release(&operands->items[i].initial);
        gt_buffer_release(&operands->items[i].expected);
    }
    operands->count = 0;
}

static gt_why fill_symbol(gt_harness *harness, const gt_user_operand *operand, CUmodule module,
                          size_t bytes, bool required, gt_error *error)
{
    const char *symbol = operand->argument->symbol;
    CUdeviceptr address;
    size_t room;
    if (gt_cu.cuModuleGetGlobal(&address, &room, module, symbol) != CUDA_SUCCESS)
        return required
                   ? gt_refuse(GT_WHY_COMPILE, error,
                               "the source has no global __constant__ or __device__ '%s'", symbol)
                   : GT_WHY_NONE;
    if (room < bytes)
        return gt_refuse(GT_WHY_COMPILE, error, "'%s' holds %zu bytes, but its buffer has %zu",
                         symbol, room, bytes);
    GT_TRY_CUDA(cuMemcpyAsync, address, on_device(gt_operand_data(operand)), bytes,
                harness->stream);
    return GT_WHY_NONE;
}

gt_why gt_operands_bind(gt_user_operands *operands, const gt_user_plan *plan, bool tuned,
                        gt_error *error)
{
    for (int i = 0; i < operands->count; i++) {
        gt_user_operand *operand = &operands->items[i];
        size_t bytes = plan->call.values[i] * operand->type->format.bytes;
        if (operand->argument->role == GT_ROLE_SCRATCH)
            GT_TRY(gt_buffer_reserve(&operand->guarded, bytes + 2 * GT_GUARD_BYTES, error));
        if (operand->argument->symbol)
            GT_TRY(
                fill_symbol(operands->harness, operand, plan->kernel.module, bytes, tuned, error));
    }
    return GT_WHY_NONE;
}

gt_why gt_operands_restore(gt_user_operands *operands, const gt_user_plan *plan, gt_error *error)
{
    CUstream stream = operands->harness->stream;
    for (int i = 0; i < operands->count; i++) {
        const gt_user_operand *operand = &operands->items[i];
        size_t bytes = plan->call.values[i] * operand->type->format.bytes;
        if (operand->argument->role == GT_ROLE_IN_OUT)
            GT_TRY_CUDA(cuMemcpyAsync, on_device(gt_operand_data(operand)),
                        on_device(operand->initial.address), bytes, stream);
        if (operand->argument->role == GT_ROLE_SCRATCH)
            GT_TRY_CUDA(cuMemsetD8Async, on_device(gt_operand_data(operand)), 0, bytes, stream);
    }
    return GT_WHY_NONE;
}

/* The driver reads a narrow scalar from the low bytes of its slot. */
gt_why gt_operands_launch(gt_user_operands *operands, const gt_user_plan *plan, gt_error *error)
{
    gt_bits slots[GT_MAX_ARGUMENTS];
    void *arguments[GT_MAX_ARGUMENTS];
    for (int i = 0; i < operands->count; i++) {
        const gt_user_operand *operand = &operands->items[i];
        slots[i] = operand->argument->role == GT_ROLE_SCALAR ? plan->call.values[i]
                                                             : on_device(gt_operand_data(operand));
        arguments[i] = &slots[i];
    }
    const gt_geometry *g = &plan->call.geometry;
    CUlaunchAttribute cluster = {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                 .value.clusterDim = {g->cluster[0], g->cluster[1], g->cluster[2]}};
    CUlaunchConfig launch = {
        .gridDimX = g->grid[0],
        .gridDimY = g->grid[1],
        .gridDimZ = g->grid[2],
        .blockDimX = g->block[0],
        .blockDimY = g->block[1],
        .blockDimZ = g->block[2],
        .sharedMemBytes = g->shared_bytes,
        .hStream = operands->harness->stream,
        .attrs = &cluster,
        .numAttrs = g->cluster[0] * g->cluster[1] * g->cluster[2] > 1,
    };
    GT_TRY_CUDA(cuLaunchKernelEx, &launch, plan->kernel.function, arguments, NULL);
    return GT_WHY_NONE;
}
