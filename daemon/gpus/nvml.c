#include "daemon/gpus/nvml.h"

#include <dlfcn.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/util.h"
#include "schema/util/text.h"

/* The few declarations of nvml.h that we need, so that building takes no CUDA toolkit. */
enum {
    NVML_SUCCESS = 0,
    NVML_ERROR_NOT_SUPPORTED = 3,
    NVML_ERROR_NO_PERMISSION = 4,
    NVML_ERROR_INSUFFICIENT_SIZE = 7,
    NVML_ERROR_GPU_IS_LOST = 15,
    NVML_ERROR_RESET_REQUIRED = 16,
    NVML_ERROR_OPERATING_SYSTEM = 17, /* blocked by a cgroup */
};
enum { NVML_TEMPERATURE_GPU = 0 };

typedef struct {
    unsigned long long total;
    unsigned long long free;
    unsigned long long used;
} nvml_memory;

typedef struct {
    unsigned version;
    unsigned long long total;
    unsigned long long reserved;
    unsigned long long free;
    unsigned long long used;
} nvml_memory_v2;

typedef struct {
    unsigned pid;
    unsigned long long used_memory;
    unsigned gpu_instance;
    unsigned compute_instance;
} nvml_process;

typedef int nvml_lister(void *device, unsigned *count, nvml_process *processes);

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
    int (*memory_v2)(void *device, nvml_memory_v2 *memory);
    int (*display_active)(void *device, int *active);
    nvml_lister *processes;
    nvml_lister *graphics_processes;
    nvml_lister *mps_clients;
    int (*process_name)(unsigned pid, char *text, unsigned size);
    int (*utilization)(void *device, unsigned percent[2]); /* of kernels, and of memory */
    int (*handle_by_uuid)(const char *uuid, void **device);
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
    find(library, "nvmlDeviceGetGraphicsRunningProcesses_v3", &nvml->graphics_processes);
    find(library, "nvmlDeviceGetMPSComputeRunningProcesses_v3", &nvml->mps_clients);
    find(library, "nvmlSystemGetProcessName", &nvml->process_name);
    find(library, "nvmlDeviceGetUtilizationRates", &nvml->utilization);
    find(library, "nvmlDeviceGetHandleByUUID", &nvml->handle_by_uuid);
    find(library, "nvmlDeviceGetMemoryInfo_v2", &nvml->memory_v2);
    find(library, "nvmlDeviceGetDisplayActive", &nvml->display_active);
    find(library, "nvmlDeviceGetMaxMigDeviceCount", &nvml->slice_limit);
    find(library, "nvmlDeviceGetMigDeviceHandleByIndex", &nvml->slice);
    return find(library, "nvmlInit_v2", &nvml->init) &&
           find(library, "nvmlShutdown", &nvml->shutdown) &&
           find(library, "nvmlDeviceGetCount_v2", &nvml->count) &&
           find(library, "nvmlDeviceGetHandleByIndex_v2", &nvml->handle) &&
           find(library, "nvmlDeviceGetUUID", &nvml->uuid) &&
           find(library, "nvmlDeviceGetName", &nvml->name);
}

const char *gt_nvml_error_text(const gt_nvml *nvml, int code)
{
    return nvml->error_text ? nvml->error_text(code) : "failure";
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
                                           gt_nvml_error_text(nvml, code), code);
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

/* Returns NVML's code. */
static int describe(const gt_nvml *nvml, void *device, unsigned index, gt_gpu_info *gpu)
{
    *gpu = (gt_gpu_info){.handle = device, .index = (int)index};
    int code = nvml->uuid(device, gpu->uuid, sizeof gpu->uuid);
    if (code != NVML_SUCCESS)
        return code;
    if (nvml->name(device, gpu->name, sizeof gpu->name) != NVML_SUCCESS)
        gt_copy(gpu->name, sizeof gpu->name, "NVIDIA GPU");
    nvml_memory memory;
    if (nvml->memory && nvml->memory(device, &memory) == NVML_SUCCESS)
        gpu->memory_bytes = (double)memory.total;
    return NVML_SUCCESS;
}

static int list_slices(const gt_nvml *nvml, void *device, unsigned index, gt_gpu_info *gpus,
                       int room)
{
    unsigned limit;
    if (!nvml->slice_limit || !nvml->slice || nvml->slice_limit(device, &limit) != NVML_SUCCESS)
        return 0;
    int count = 0;
    for (unsigned i = 0; i < limit && count < room; i++) {
        void *slice;
        if (nvml->slice(device, i, &slice) == NVML_SUCCESS)
            count += describe(nvml, slice, index, &gpus[count]) == NVML_SUCCESS;
    }
    return count;
}

/* As opposed to a query that this GPU or this user cannot make. */
static bool is_fault(int code)
{
    return code != NVML_SUCCESS && code != NVML_ERROR_NOT_SUPPORTED &&
           code != NVML_ERROR_NO_PERMISSION && code != NVML_ERROR_OPERATING_SYSTEM;
}

int gt_nvml_list(const gt_nvml *nvml, gt_gpu_info gpus[GT_MAX_GPUS])
{
    unsigned total;
    if (nvml->count(&total) != NVML_SUCCESS)
        return 0;
    int count = 0;
    int visible = 0;
    for (unsigned i = 0; i < total && count < GT_MAX_GPUS; i++) {
        void *device;
        int code = nvml->handle(i, &device);
        int slices = code == NVML_SUCCESS
                         ? list_slices(nvml, device, i, &gpus[count], GT_MAX_GPUS - count)
                         : 0;
        if (code == NVML_SUCCESS && slices == 0)
            code = describe(nvml, device, i, &gpus[count]);
        if (is_fault(code))
            gpus[count] = (gt_gpu_info){.index = (int)i, .fault = code};
        else if (code != NVML_SUCCESS)
            continue; /* the count includes those that a container or cgroup hides */
        for (int j = 0; j < (slices ? slices : 1); j++)
            gpus[count++].ordinal = visible;
        visible++;
    }
    return count;
}

static bool is_listed(const gt_gpu_state *state, pid_t pid)
{
    for (int i = 0; i < state->process_count; i++)
        if (state->processes[i] == pid)
            return true;
    return false;
}

/* Adds those that `state` did not have before. False if the driver gives no list. */
static bool list_processes(nvml_lister *list, void *device, gt_gpu_state *state)
{
    /* Twice the room, because some drivers write longer entries than their header declares. */
    nvml_process processes[2 * GT_MAX_GPU_PROCESSES] = {0};
    unsigned count = GT_MAX_GPU_PROCESSES;
    int code = list ? list(device, &count, processes) : NVML_ERROR_NOT_SUPPORTED;
    if (code != NVML_SUCCESS && code != NVML_ERROR_INSUFFICIENT_SIZE)
        return false;
    const gt_gpu_state before = *state;
    for (unsigned i = 0; i < count && state->process_count < GT_MAX_GPU_PROCESSES; i++) {
        unsigned long long used = processes[i].used_memory;
        if (is_listed(&before, (pid_t)processes[i].pid))
            continue;
        state->processes[state->process_count] = (pid_t)processes[i].pid;
        state->process_bytes[state->process_count++] = used == ULLONG_MAX ? 0 : (double)used;
    }
    return true;
}

static bool is_mps_server(const gt_nvml *nvml, pid_t pid)
{
    char name[256];
    return nvml->process_name &&
           nvml->process_name((unsigned)pid, name, sizeof name) == NVML_SUCCESS &&
           strstr(name, "nvidia-cuda-mps-server");
}

static void drop_mps_servers(const gt_nvml *nvml, gt_gpu_state *state)
{
    int kept = 0;
    for (int i = 0; i < state->process_count; i++) {
        if (is_mps_server(nvml, state->processes[i]))
            continue;
        state->processes[kept] = state->processes[i];
        state->process_bytes[kept++] = state->process_bytes[i];
    }
    state->process_count = kept;
}

/* 0 if unknown. Releases of NVML disagree on whether `used` includes `reserved`. */
static double allocated_bytes(const gt_nvml *nvml, void *device)
{
    nvml_memory_v2 memory = {.version = sizeof memory | 2 << 24};
    if (!nvml->memory_v2 || nvml->memory_v2(device, &memory) != NVML_SUCCESS)
        return 0;
    return (double)memory.total - (double)memory.free - (double)memory.reserved;
}

/* Infinite if the driver does not tell for each process. */
static double listed_bytes(const gt_gpu_state *state)
{
    double sum = 0;
    for (int i = 0; i < state->process_count; i++)
        sum += state->process_bytes[i] > 0 ? state->process_bytes[i] : INFINITY;
    return sum;
}

static bool drives_display(const gt_nvml *nvml, void *device)
{
    int active = 0;
    return nvml->display_active && nvml->display_active(device, &active) == NVML_SUCCESS && active;
}

/* In a container the driver may leave out the processes of other containers. Their memory still
 * shows. It is read on both sides of the list, so that a change in between is not taken for one. */
static void sample_processes(const gt_nvml *nvml, void *device, gt_gpu_state *state)
{
    double before = allocated_bytes(nvml, device);
    if (!list_processes(nvml->processes, device, state))
        return;
    bool clients_listed = list_processes(nvml->mps_clients, device, state);
    if (!drives_display(nvml, device)) {
        gt_gpu_state graphics = {0};
        list_processes(nvml->graphics_processes, device, &graphics);
        double allocated = fmin(before, allocated_bytes(nvml, device));
        state->unlisted_bytes = fmax(allocated - listed_bytes(state) - listed_bytes(&graphics), 0);
    }
    /* The server stays when its clients leave. It stands for them only if they are not listed. */
    if (clients_listed || !state->computing)
        drop_mps_servers(nvml, state);
}

static void sample(const gt_nvml *nvml, void *device, gt_gpu_state *state)
{
    *state = (gt_gpu_state){.free_bytes = -1};
    nvml_memory memory;
    int code = nvml->memory ? nvml->memory(device, &memory) : NVML_ERROR_NOT_SUPPORTED;
    if (is_fault(code)) {
        state->fault = code;
        return;
    }
    if (code == NVML_SUCCESS && memory.total > 0)
        state->free_bytes = (double)memory.free;
    unsigned celsius;
    code = nvml->temperature ? nvml->temperature(device, NVML_TEMPERATURE_GPU, &celsius)
                             : NVML_ERROR_NOT_SUPPORTED;
    if (code == NVML_SUCCESS)
        state->temperature_c = celsius;
    if (code == NVML_ERROR_GPU_IS_LOST || code == NVML_ERROR_RESET_REQUIRED)
        state->fault = code;
    unsigned percent[2];
    state->computing =
        nvml->utilization && nvml->utilization(device, percent) == NVML_SUCCESS && percent[0] > 0;
    sample_processes(nvml, device, state);
}

void gt_nvml_sample(const gt_nvml *nvml, const gt_gpu_info *gpu, gt_gpu_state *state)
{
    sample(nvml, gpu->handle, state);
    /* A GPU that has been reset may need a new handle. */
    void *renewed;
    if (state->fault && nvml->handle_by_uuid &&
        nvml->handle_by_uuid(gpu->uuid, &renewed) == NVML_SUCCESS)
        sample(nvml, renewed, state);
}
