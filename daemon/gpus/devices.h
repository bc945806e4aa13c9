/* This node's devices, the chosen GPUs and the CPU, and what was last read about them. */
#pragma once

#include <stdatomic.h>

#include "daemon/base/worker.h"
#include "daemon/gpus/idle_memory.h"
#include "daemon/gpus/slots.h"

typedef struct {
    gt_device_kind kind; /* this and `info` never change, so any thread may read them */
    gt_gpu_info info;    /* for the CPU, `uuid` is "cpu" */
    gt_gpu_state state;
    double read_at;
    double released_at;
    int64_t job; /* 0 if none */
    int lock;    /* held for `job`, or -1 */
    bool locked; /* by another daemon */
    bool busy;
    bool reserved; /* by a client, whose reservation has the lock */
    gt_idle_memory idle_memory;
    gt_error start_failure; /* "" unless a runner failed on it alone, and none has started since */
    double set_aside_s;
    double set_aside_until;
} gt_device;

typedef struct {
    /* A GPU that was dead at start joins at the end, after the CPU, so that no index changes. */
    gt_device items[GT_MAX_DEVICES];
    atomic_int count;
    atomic_int gpu_count;
    const char *list;  /* as for gt_devices_open */
    gt_error no_gpu;   /* why, if there is none */
    gt_error unopened; /* "" unless a chosen GPU has been dead since the start */
    double retry_s;
    double retry_at;
    double idle_memory_wait_s;
    gt_nvml *nvml;
    gt_worker *thread;
} gt_devices;

/* `list` is as for --gpus; only a flaw in it fails. With NULL, CUDA_VISIBLE_DEVICES decides. */
bool gt_devices_open(gt_devices *devices, uv_loop_t *loop, const char *list, gt_error *error);
void gt_devices_close(gt_devices *devices);

/* Adds the GPUs that could not be opened and now can. Asks the driver less and less often. */
void gt_devices_retry_unopened(gt_devices *devices);

/* Reads the GPUs' state off the loop, then calls `done`. Sets `busy` and `locked` where we have
 * no job. */
void gt_devices_read(gt_devices *devices, gt_task_fn *done, void *data);

/* Keeps jobs off a GPU for a while, and for longer each time until it is taken back. */
void gt_device_set_aside(gt_device *device, const char *op, const char *cause);
void gt_device_take_back(gt_device *device);
/* False, with a sentence for `status`, if it is lost or set aside. */
bool gt_device_works(const gt_devices *devices, const gt_device *device, gt_error *problem);

/* Whether the driver could not read one of them. */
bool gt_devices_lost(const gt_devices *devices, gt_device_set set);

void gt_devices_slots(const gt_devices *devices, gt_slot slots[GT_MAX_DEVICES]);
/* All or none. False if another daemon has taken one since the last reading. */
bool gt_devices_take(gt_devices *devices, gt_device_set set, int64_t job, bool lock);
void gt_devices_release(gt_devices *devices, gt_device_set set);
/* Of the largest device of this kind; 0 if unknown. */
double gt_devices_memory(const gt_devices *devices, gt_device_kind kind);
/* For CUDA_VISIBLE_DEVICES. The caller frees it. */
char *gt_devices_uuids(const gt_devices *devices, gt_device_set set);
