/* Who runs where: decisions on plain data. */
#pragma once

#include "schema/ops/op.h"

enum { GT_MAX_DEVICES = 64 };

typedef uint64_t gt_device_set; /* one bit per index */

typedef struct {
    const char *name;
    double memory_bytes; /* 0 if unknown */
    double free_bytes;   /* negative if unknown */
    gt_device_kind kind;
    bool taken;   /* by one of our jobs */
    bool busy;    /* another process computes on it */
    bool locked;  /* by a job of another daemon */
    bool current; /* these were read lately, and since our last job there */
} gt_slot;

typedef struct {
    gt_device_kind kind;
    int count;
    double memory_bytes; /* on each */
    bool share;
    bool lockless;         /* neither waits for other daemons nor keeps them away */
    const char *name;      /* the kind of device that it began on, or NULL */
    gt_device_set invited; /* where it may run beside the processes that are there now */
} gt_need;

/* Ordered by how near the job is to starting. */
typedef enum {
    GT_WAIT_IMPOSSIBLE, /* this node has no such devices */
    GT_WAIT_MEMORY,
    GT_WAIT_BUSY,
    GT_WAIT_DAEMON,
    GT_WAIT_TURN,
    GT_WAIT_READING,
    GT_WAIT_NONE,
} gt_wait;

typedef struct {
    gt_wait wait;
    /* With GT_WAIT_NONE, the devices to run on. Otherwise those to keep from later jobs, so that
     * a job for several GPUs is not starved by jobs for one. */
    gt_device_set devices;
} gt_placement;

bool gt_device_in(gt_device_set set, int index);

/* Devices in `reserved` count as taken. */
gt_placement gt_place(const gt_slot *slots, int slot_count, gt_device_set reserved,
                      const gt_need *need);

/* How many of the `listed` processes on a GPU are surely not ours. `recognised` of them have our
 * runner's PIDs. In a container NVML may show the host's PIDs instead, so if none is recognised,
 * `hidden` of the listed are taken to be our runner. */
int gt_foreign_processes(int listed, int recognised, int hidden);

/* Compile workers for each of `running` jobs. */
int gt_compile_share(int workers, int running);
