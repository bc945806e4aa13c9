/* Devices as the scheduler sees them, and what a job needs of them. */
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
    bool faulty;  /* the driver cannot read it, or it is set aside */
    bool current; /* these were read lately, and since our last job there */
} gt_slot;

typedef struct {
    gt_device_kind kind;
    int count;
    double memory_bytes; /* on each */
    bool share;
    bool lockless;                   /* neither waits for other daemons nor keeps them away */
    const char *name;                /* the kind of device that it began on, or NULL */
    gt_device_set beside_requesters; /* where it may run beside the processes that are there now */
    gt_device_set avoided;           /* where its runner failed to start */
} gt_need;

static inline bool gt_device_in(gt_device_set set, int index)
{
    return (set >> index & 1) != 0;
}
