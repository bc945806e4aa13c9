#include "daemon/gpus/devices.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/util.h"
#include "daemon/gpus/choice.h"
#include "daemon/gpus/gpu_lock.h"
#include "schema/util/text.h"

static const double CURRENT_FOR_S = 1.5;
/* NVML's figure for the load covers up to a second, so until then it may show our own job. */
static const double LOAD_LAGS_S = 1.5;
static const double LEAST_SET_ASIDE_S = 5;
static const double MOST_SET_ASIDE_S = 300;
/* The driver may take seconds to give up on a dead GPU, and readings wait meanwhile. */
static const double LEAST_RETRY_S = 1;
static const double MOST_RETRY_S = 30;

typedef struct {
    gt_devices *devices;
    gt_task_fn *done;
    void *data;
    double started_at;
    int count;
    bool locked[GT_MAX_DEVICES];
    gt_gpu_state states[];
} gpu_reading;

typedef struct {
    gt_devices *devices;
    gt_gpu_list found;
} gpu_listing;

/* Other threads see the count rise only once the device is in place. */
static void add_device(gt_devices *devices, gt_device_kind kind, const gt_gpu_info *info)
{
    devices->items[devices->count] =
        (gt_device){.kind = kind, .info = *info, .state.free_bytes = -1};
    devices->count++;
    devices->gpu_count += kind == GT_DEVICE_GPU;
}

static bool has_gpu(const gt_devices *devices, const gt_gpu_info *gpu)
{
    for (int i = 0; i < devices->count; i++)
        if (strcmp(devices->items[i].info.uuid, gpu->uuid) == 0)
            return true;
    return false;
}

static void add_gpus(gt_devices *devices, const gt_gpu_list *chosen)
{
    devices->unopened.message[0] = '\0';
    for (const gt_gpu_info *gpu = chosen->items; gpu < chosen->items + chosen->count; gpu++) {
        if (gpu->fault)
            gt_append(
                devices->unopened.message, sizeof devices->unopened.message,
                "%sGPU %d could not be opened, and is set aside until it can: %s (NVML error %d)",
                devices->unopened.message[0] ? "; " : "", gpu->index,
                gt_nvml_error_text(devices->nvml, gpu->fault), gpu->fault);
        else if (!has_gpu(devices, gpu) && devices->gpu_count < GT_MAX_GPUS)
            add_device(devices, GT_DEVICE_GPU, gpu);
    }
}

static void add_cpu(gt_devices *devices)
{
    uint64_t total = uv_get_total_memory();
    uint64_t allowed = uv_get_constrained_memory();
    double bytes = (double)(allowed > 0 && allowed < total ? allowed : total);
    add_device(devices, GT_DEVICE_CPU,
               &(gt_gpu_info){.uuid = "cpu", .name = "CPU", .memory_bytes = bytes});
}

bool gt_devices_open(gt_devices *devices, uv_loop_t *loop, const char *list, gt_error *error)
{
    gt_gpu_list found = {0};
    gt_gpu_list chosen;
    gt_error_set(&devices->no_gpu, "the NVIDIA driver reports no GPU");
    devices->list = list;
    devices->nvml = gt_nvml_open(&devices->no_gpu);
    found.count = devices->nvml ? gt_nvml_list(devices->nvml, found.items) : 0;
    if (!gt_choose_gpus(&found, list, &chosen, error)) {
        if (found.count == 0)
            gt_error_set(error, "%s; %s", error->message, devices->no_gpu.message);
        return false;
    }
    add_gpus(devices, &chosen);
    if (devices->unopened.message[0]) {
        gt_warn("%s", devices->unopened.message);
        devices->no_gpu = devices->unopened;
    } else if (found.count > 0) {
        gt_error_set(&devices->no_gpu, "%s leaves the daemon no GPU",
                     list ? "--gpus" : "CUDA_VISIBLE_DEVICES");
    }
    add_cpu(devices);
    devices->thread = gt_worker_start(loop);
    return true;
}

void gt_devices_close(gt_devices *devices)
{
    if (devices->thread)
        gt_worker_stop(devices->thread);
    gt_nvml_close(devices->nvml);
}

static void read_states(void *data)
{
    gpu_reading *task = data;
    const gt_devices *devices = task->devices;
    task->started_at = gt_now();
    for (int i = 0; i < task->count; i++) {
        if (devices->items[i].kind != GT_DEVICE_GPU)
            continue;
        task->locked[i] = gt_gpu_locked(devices->items[i].info.uuid);
        gt_nvml_sample(devices->nvml, &devices->items[i].info, &task->states[i]);
    }
}

bool gt_device_works(const gt_devices *devices, const gt_device *device, gt_error *problem)
{
    const gt_gpu_info *gpu = &device->info;
    int fault = device->state.fault;
    if (fault)
        return gt_fail(problem,
                       "GPU %d (%s) is set aside until the driver can read it: %s (NVML error %d)",
                       gpu->index, gpu->uuid, gt_nvml_error_text(devices->nvml, fault), fault);
    return !device->start_failure.message[0] ||
           gt_fail(problem, "%s", device->start_failure.message);
}

void gt_device_set_aside(gt_device *device, const char *op, const char *cause)
{
    device->set_aside_s = fmin(fmax(2 * device->set_aside_s, LEAST_SET_ASIDE_S), MOST_SET_ASIDE_S);
    device->set_aside_until = gt_now() + device->set_aside_s;
    gt_error_set(&device->start_failure,
                 "GPU %d (%s) is set aside, and later jobs try it again: the runner of %s starts "
                 "on another GPU but not there: %s",
                 device->info.index, device->info.uuid, op, cause);
    gt_warn("%s", device->start_failure.message);
}

static void announce_recovery(const gt_device *device)
{
    gt_warn("GPU %d (%s) works again", device->info.index, device->info.uuid);
}

static void list_gpus(void *data)
{
    gpu_listing *task = data;
    task->found.count = gt_nvml_list(task->devices->nvml, task->found.items);
}

static void add_recovered(void *data)
{
    gpu_listing *task = data;
    gt_devices *devices = task->devices;
    int before = devices->count;
    gt_gpu_list chosen;
    gt_choose_gpus(&task->found, devices->list, &chosen, NULL);
    /* A driver that lists nothing has not said that the GPU is gone for good. */
    if (task->found.count > 0)
        add_gpus(devices, &chosen);
    for (int i = before; i < devices->count; i++)
        announce_recovery(&devices->items[i]);
    devices->retry_s = fmin(fmax(2 * devices->retry_s, LEAST_RETRY_S), MOST_RETRY_S);
    devices->retry_at = gt_now() + devices->retry_s;
    free(task);
}

void gt_devices_retry_unopened(gt_devices *devices)
{
    if (!devices->unopened.message[0] || gt_now() < devices->retry_at)
        return;
    devices->retry_at = INFINITY;
    gpu_listing *task = gt_alloc(sizeof *task);
    task->devices = devices;
    gt_worker_post(devices->thread, list_gpus, add_recovered, task);
}

void gt_device_take_back(gt_device *device)
{
    if (device->start_failure.message[0])
        announce_recovery(device);
    device->start_failure.message[0] = '\0';
    device->set_aside_s = device->set_aside_until = 0;
}

static void keep_state(const gt_devices *devices, gt_device *device, const gt_gpu_state *state)
{
    bool was_lost = device->state.fault;
    device->state = *state;
    device->read_at = gt_now();
    gt_error problem;
    if (state->fault && !was_lost && !gt_device_works(devices, device, &problem))
        gt_warn("%s", problem.message);
    if (was_lost && !state->fault) {
        device->start_failure.message[0] = '\0';
        gt_device_take_back(device);
        announce_recovery(device);
    }
    if (!device->job && device->read_at - device->released_at > LOAD_LAGS_S)
        gt_idle_memory_watch(&device->idle_memory, state, device->read_at,
                             devices->idle_memory_wait_s);
    gt_idle_memory_add_unlisted(&device->idle_memory, &device->state);
}

static void keep_states(void *data)
{
    gpu_reading *task = data;
    for (int i = 0; i < task->count; i++) {
        gt_device *device = &task->devices->items[i];
        if (device->kind != GT_DEVICE_GPU)
            continue;
        if (task->started_at < device->released_at)
            continue; /* it may still show our own runner */
        keep_state(task->devices, device, &task->states[i]);
        device->locked = task->locked[i] && !device->job && !device->reserved;
        if (!device->job)
            device->busy = device->state.process_count > 0;
    }
    task->done(task->data);
    free(task);
}

void gt_devices_read(gt_devices *devices, gt_task_fn *done, void *data)
{
    gpu_reading *task = gt_alloc(sizeof *task + (size_t)devices->count * sizeof task->states[0]);
    task->count = devices->count;
    task->devices = devices;
    task->done = done;
    task->data = data;
    gt_worker_post(devices->thread, read_states, keep_states, task);
}

bool gt_devices_lost(const gt_devices *devices, gt_device_set set)
{
    for (int i = 0; i < devices->count; i++)
        if (gt_device_in(set, i) && devices->items[i].state.fault)
            return true;
    return false;
}

void gt_devices_slots(const gt_devices *devices, gt_slot slots[GT_MAX_DEVICES])
{
    double now = gt_now();
    for (int i = 0; i < devices->count; i++) {
        const gt_device *device = &devices->items[i];
        bool read_lately =
            device->read_at > device->released_at && now - device->read_at < CURRENT_FOR_S;
        slots[i] = (gt_slot){
            .kind = device->kind,
            .name = device->info.name,
            .memory_bytes = device->info.memory_bytes,
            .taken = device->job != 0,
            .current = device->kind == GT_DEVICE_CPU || read_lately,
            .busy = device->busy,
            .locked = device->locked,
            .faulty = device->state.fault || now < device->set_aside_until,
            .free_bytes = device->state.free_bytes,
        };
    }
}

bool gt_devices_take(gt_devices *devices, gt_device_set set, int64_t job, bool lock)
{
    gt_device_set taken = 0;
    for (int i = 0; i < devices->count; i++) {
        gt_device *device = &devices->items[i];
        if (!gt_device_in(set, i))
            continue;
        device->lock = -1;
        if (lock && device->kind == GT_DEVICE_GPU && !device->reserved &&
            !gt_gpu_lock(device->info.uuid, &device->lock)) {
            device->locked = true;
            gt_devices_release(devices, taken);
            return false;
        }
        device->job = job;
        taken |= (gt_device_set)1 << i;
    }
    return true;
}

void gt_devices_release(gt_devices *devices, gt_device_set set)
{
    for (int i = 0; i < devices->count; i++) {
        gt_device *device = &devices->items[i];
        if (!gt_device_in(set, i))
            continue;
        gt_gpu_unlock(device->lock);
        device->job = 0;
        device->released_at = gt_now();
    }
}

double gt_devices_memory(const gt_devices *devices, gt_device_kind kind)
{
    double most = 0;
    for (int i = 0; i < devices->count; i++)
        if (devices->items[i].kind == kind && devices->items[i].info.memory_bytes > most)
            most = devices->items[i].info.memory_bytes;
    return most;
}

char *gt_devices_uuids(const gt_devices *devices, gt_device_set set)
{
    size_t size = (size_t)devices->count * GT_GPU_TEXT_SIZE;
    char *list = gt_alloc(size);
    for (int i = 0; i < devices->count; i++)
        if (gt_device_in(set, i) && devices->items[i].kind == GT_DEVICE_GPU)
            gt_append(list, size, "%s%s", list[0] ? "," : "", devices->items[i].info.uuid);
    return list;
}
