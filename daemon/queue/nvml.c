#include "daemon/queue/nvml.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/util.h"
#include "schema/text.h"

/* The few declarations of nvml.h that we need, so that building takes no CUDA toolkit. */
enum { NVML_SUCCESS = 0, NVML_ERROR_INSUFFICIENT_SIZE = 7, NVML_TEMPERATURE_GPU = 0 };

typedef struct {
    unsigned long long total;
    unsigned long long free;
    unsigned long long used;
} nvml_memory;

typedef struct {
    unsigned pid;
    unsigned long long used_memory;
    unsigned gpu_instance;
    unsigned compute_instance;
} nvml_process;

struct gt_nvml {
    int (*init)(void);
    int (*shutdown)(void);
    int (*count)(unsigned *count);
    int (*handle)(unsigned index, void **device);
    int (*uuid)(void *device, char *text, unsigned size);
    int (*name)(void *device, char *text, unsigned size);
    /* Any of the rest may be NULL. */
    const char *(*error_text)(int code);
    int (*memory)(void *device, nvml_memory *memory);
    int (*temperature)(void *device, int sensor, unsigned *celsius);
    int (*processes)(void *device, unsigned *count, nvml_process *processes);
    int (*slice_limit)(void *device, unsigned *count);
    int (*slice)(void *device, unsigned index, void **slice);
};

static bool find(void *library, const char *name, void *function)
{
    void *address = dlsym(library, name);
    memcpy(function, &address, sizeof address);
    return address != NULL;
}

static bool find_all(void *library, gt_nvml *nvml)
{
    find(library, "nvmlErrorString", &nvml->error_text);
    find(library, "nvmlDeviceGetMemoryInfo", &nvml->memory);
    find(library, "nvmlDeviceGetTemperature", &nvml->temperature);
    if (!find(library, "nvmlDeviceGetComputeRunningProcesses_v3", &nvml->processes))
        find(library, "nvmlDeviceGetComputeRunningProcesses_v2", &nvml->processes);
    find(library, "nvmlDeviceGetMaxMigDeviceCount", &nvml->slice_limit);
    find(library, "nvmlDeviceGetMigDeviceHandleByIndex", &nvml->slice);
    return find(library, "nvmlInit_v2", &nvml->init) &&
           find(library, "nvmlShutdown", &nvml->shutdown) &&
           find(library, "nvmlDeviceGetCount_v2", &nvml->count) &&
           find(library, "nvmlDeviceGetHandleByIndex_v2", &nvml->handle) &&
           find(library, "nvmlDeviceGetUUID", &nvml->uuid) &&
           find(library, "nvmlDeviceGetName", &nvml->name);
}

static bool load(gt_nvml *nvml, gt_error *error)
{
    /* Never unloaded: drivers do not all survive that. */
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    if (!library)
        return gt_fail(error, "no NVIDIA driver is installed (libnvidia-ml.so.1 was not found)");
    if (!find_all(library, nvml))
        return gt_fail(error, "the NVIDIA driver's libnvidia-ml.so.1 is too old");
    int code = nvml->init();
    return code == NVML_SUCCESS || gt_fail(error, "NVML did not start: %s (error %d)",
                                           nvml->error_text ? nvml->error_text(code) : "", code);
}

gt_nvml *gt_nvml_open(gt_error *error)
{
    gt_nvml *nvml = gt_alloc(sizeof *nvml);
    if (load(nvml, error))
        return nvml;
    free(nvml);
    return NULL;
}

void gt_nvml_close(gt_nvml *nvml)
{
    if (nvml)
        nvml->shutdown();
    free(nvml);
}

static bool describe(const gt_nvml *nvml, void *device, unsigned index, gt_gpu *gpu)
{
    *gpu = (gt_gpu){.handle = device, .index = (int)index};
    if (nvml->uuid(device, gpu->uuid, sizeof gpu->uuid) != NVML_SUCCESS)
        return false;
    if (nvml->name(device, gpu->name, sizeof gpu->name) != NVML_SUCCESS)
        gt_copy(gpu->name, sizeof gpu->name, "NVIDIA GPU");
    nvml_memory memory;
    if (nvml->memory && nvml->memory(device, &memory) == NVML_SUCCESS)
        gpu->memory_bytes = (double)memory.total;
    return true;
}

static int list_slices(const gt_nvml *nvml, void *device, unsigned index, gt_gpu *gpus, int room)
{
    unsigned limit;
    if (!nvml->slice_limit || !nvml->slice || nvml->slice_limit(device, &limit) != NVML_SUCCESS)
        return 0;
    int count = 0;
    for (unsigned i = 0; i < limit && count < room; i++) {
        void *slice;
        if (nvml->slice(device, i, &slice) == NVML_SUCCESS)
            count += describe(nvml, slice, index, &gpus[count]);
    }
    return count;
}

int gt_nvml_list(const gt_nvml *nvml, gt_gpu gpus[GT_MAX_GPUS])
{
    unsigned total;
    if (nvml->count(&total) != NVML_SUCCESS)
        return 0;
    int count = 0;
    for (unsigned i = 0; i < total && count < GT_MAX_GPUS; i++) {
        void *device;
        if (nvml->handle(i, &device) != NVML_SUCCESS)
            continue; /* such as one that this container may not open */
        int slices = list_slices(nvml, device, i, &gpus[count], GT_MAX_GPUS - count);
        count += slices ? slices : describe(nvml, device, i, &gpus[count]);
    }
    return count;
}

static void sample_processes(const gt_nvml *nvml, void *device, gt_gpu_state *state)
{
    /* Twice the room, because some drivers write longer entries than their header declares. */
    nvml_process processes[2 * GT_MAX_GPU_PROCESSES] = {0};
    unsigned count = GT_MAX_GPU_PROCESSES;
    int code = nvml->processes(device, &count, processes);
    if (code != NVML_SUCCESS && code != NVML_ERROR_INSUFFICIENT_SIZE)
        return;
    state->process_count = count < GT_MAX_GPU_PROCESSES ? (int)count : GT_MAX_GPU_PROCESSES;
    for (int i = 0; i < state->process_count; i++) {
        unsigned long long used = processes[i].used_memory;
        state->processes[i] = (pid_t)processes[i].pid;
        state->process_bytes[i] = used == ULLONG_MAX ? 0 : (double)used;
    }
}

void gt_nvml_sample(const gt_nvml *nvml, const gt_gpu *gpu, gt_gpu_state *state)
{
    *state = (gt_gpu_state){.free_bytes = -1};
    nvml_memory memory;
    if (nvml->memory && nvml->memory(gpu->handle, &memory) == NVML_SUCCESS && memory.total > 0)
        state->free_bytes = (double)memory.free;
    unsigned celsius;
    if (nvml->temperature &&
        nvml->temperature(gpu->handle, NVML_TEMPERATURE_GPU, &celsius) == NVML_SUCCESS)
        state->temperature_c = celsius;
    if (nvml->processes)
        sample_processes(nvml, gpu->handle, state);
}
