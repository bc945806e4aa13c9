#include "kernels/harness/harness.h"

#include <stdio.h>

#include "schema/util/text.h"

#define GIB 1073741824.0

static CUdeviceptr device_pointer(const void *address)
{
    return (CUdeviceptr)(uintptr_t)address;
}

gt_why gt_harness_open(gt_harness *harness, const char *cache_dir, gt_error *error)
{
    CUdevice device;
    harness->peers[0] = harness;
    harness->gpus = 1;
    GT_TRY(gt_driver_load(error));
    GT_TRY_CUDA(cuDeviceGet, &device, harness->ordinal);
    GT_TRY(gt_gpu_describe(device, &harness->gpu, error));
    GT_TRY_CUDA(cuDevicePrimaryCtxRetain, &harness->context, device);
    GT_TRY_CUDA(cuCtxSetCurrent, harness->context);
    harness->modules.gpu = &harness->gpu;
    harness->modules.cache_dir = cache_dir;
    GT_TRY_CUDA(cuStreamCreate, &harness->stream, CU_STREAM_NON_BLOCKING);
    return GT_WHY_NONE;
}

gt_harness *gt_harness_enter(const gt_harness *harness, int ordinal)
{
    gt_cu.cuCtxSetCurrent(harness->peers[ordinal]->context);
    return harness->peers[ordinal];
}

gt_why gt_harness_identify(const gt_harness *harness, gt_identity *identity, gt_error *error)
{
    int major, minor, driver;
    gt_compiler_version(&major, &minor);
    GT_TRY_CUDA(cuDriverGetVersion, &driver);
    snprintf(identity->toolchain, sizeof identity->toolchain, "nvrtc %d.%d, driver API %d.%d",
             major, minor, driver / 1000, driver % 1000 / 10);
    gt_copy(identity->target, sizeof identity->target, harness->gpu.name);
    gt_copy(identity->arch, sizeof identity->arch, harness->gpu.arch);
    return GT_WHY_NONE;
}

bool gt_harness_faulted(const gt_harness *harness)
{
    for (int gpu = 0; harness->stream && gpu < harness->gpus; gpu++)
        if (gt_cu.cuStreamSynchronize(harness->peers[gpu]->stream) != CUDA_SUCCESS)
            return true;
    return false;
}

void gt_buffer_release(gt_buffer *buffer)
{
    if (buffer->address)
        gt_cu.cuMemFree(device_pointer(buffer->address));
    *buffer = (gt_buffer){0};
}

static void reset_one(gt_harness *harness, bool release)
{
    harness->buffers_used = 0;
    if (!release)
        return;
    gt_buffer_release(&harness->workspace);
    for (int i = 0; i < GT_HARNESS_BUFFERS; i++)
        gt_buffer_release(&harness->buffers[i]);
}

void gt_harness_reset(gt_harness *harness, bool release)
{
    harness->gpus = 1;
    for (int ordinal = GT_HARNESS_GPUS - 1; ordinal >= 0; ordinal--)
        if (harness->peers[ordinal])
            reset_one(gt_harness_enter(harness, ordinal), release);
}

gt_why gt_buffer_reserve(gt_buffer *buffer, size_t bytes, gt_error *error)
{
    if (bytes <= buffer->bytes)
        return GT_WHY_NONE;
    gt_buffer_release(buffer);
    CUdeviceptr address;
    CUresult result = gt_cu.cuMemAlloc(&address, bytes);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
        size_t available = 0;
        size_t total = 0;
        gt_cu.cuMemGetInfo(&available, &total);
        return gt_refuse(GT_WHY_MEMORY, error,
                         "the shape does not fit in GPU memory: it needs another %.1f GiB, and "
                         "%.1f of %.1f GiB are free",
                         (double)bytes / GIB, (double)available / GIB, (double)total / GIB);
    }
    GT_TRY(gt_cuda_status(result, "allocating", error));
    *buffer = (gt_buffer){(void *)(uintptr_t)address, bytes}; // NOLINT(performance-no-int-to-ptr)
    return GT_WHY_NONE;
}

gt_why gt_harness_buffer(gt_harness *harness, size_t bytes, void **address, gt_error *error)
{
    if (harness->buffers_used == GT_HARNESS_BUFFERS)
        return gt_refuse(GT_WHY_ERROR, error, "an op may use %d buffers", GT_HARNESS_BUFFERS);
    gt_buffer *buffer = &harness->buffers[harness->buffers_used++];
    GT_TRY(gt_buffer_reserve(buffer, bytes, error));
    *address = buffer->address;
    return GT_WHY_NONE;
}

gt_why gt_harness_run(gt_harness *harness, const gt_program *program, const char *entry,
                      gt_grid grid, void **arguments, gt_error *error)
{
    CUfunction function;
    GT_TRY(gt_modules_function(&harness->modules, program, entry, &function, error));
    return gt_launch(function, grid, arguments, harness->stream, error);
}

static gt_program data_program(bool bf16)
{
    gt_program program = {.file = "kernels/harness/data.cu"};
    snprintf(program.macros, sizeof program.macros, "DTYPE_BF16=%d", bf16);
    return program;
}

gt_why gt_harness_random(gt_harness *harness, size_t count, bool bf16, double deviation,
                         void **address, gt_error *error)
{
    size_t pairs = (count + 1) / 2;
    GT_TRY(gt_harness_buffer(harness, 4 * pairs, address, error));
    gt_program program = data_program(bf16);
    float scale = (float)deviation;
    int seed = harness->ordinal * GT_HARNESS_BUFFERS + harness->buffers_used;
    return gt_harness_run(harness, &program, "fill_random",
                          (gt_grid){.blocks = {8 * harness->gpu.sm_count}, .threads = 256},
                          (void *[]){address, &pairs, &scale, &seed}, error);
}

gt_why gt_harness_copy(gt_harness *harness, void *target, const void *source, size_t bytes,
                       gt_error *error)
{
    GT_TRY_CUDA(cuMemcpyAsync, device_pointer(target), device_pointer(source), bytes,
                harness->stream);
    GT_TRY_CUDA(cuStreamSynchronize, harness->stream);
    return GT_WHY_NONE;
}

gt_why gt_harness_poison(gt_harness *harness, void *address, size_t bytes, gt_error *error)
{
    GT_TRY_CUDA(cuMemsetD8Async, device_pointer(address), 0xff, bytes, harness->stream);
    return GT_WHY_NONE;
}

gt_why gt_harness_compare(gt_harness *harness, const void *actual, const void *expected,
                          const void *variances, bool bf16, int rows, int columns,
                          const char *label, gt_error *error)
{
    /* Counting the rows that pass means that a comparison which never ran cannot succeed. */
    int passed = 0;
    GT_TRY(gt_buffer_reserve(&harness->verdict, sizeof passed, error));
    GT_TRY_CUDA(cuMemsetD8Async, device_pointer(harness->verdict.address), 0, sizeof passed,
                harness->stream);
    gt_program program = data_program(bf16);
    GT_TRY(gt_harness_run(
        harness, &program, "count_close_rows",
        (gt_grid){.blocks = {rows}, .threads = 256, .shared_bytes = 12},
        (void *[]){&actual, &expected, &variances, &columns, &harness->verdict.address}, error));
    GT_TRY(gt_harness_copy(harness, &passed, harness->verdict.address, sizeof passed, error));
    if (passed != rows)
        return gt_refuse(GT_WHY_WRONG, error, "%d of %d output rows differ from the reference (%s)",
                         rows - passed, rows, label);
    return GT_WHY_NONE;
}
