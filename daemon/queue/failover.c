#include "daemon/queue/failover.h"

#include "daemon/gpus/placement.h"

static void set_aside_failed(gt_job *job, gt_devices *devices)
{
    gt_job_starts *starts = &job->starts;
    if (!starts->succeeded)
        return;
    for (int i = 0; i < devices->count; i++)
        if (gt_device_in(job->need.avoided & ~starts->set_aside, i))
            gt_device_set_aside(&devices->items[i], job->op, starts->cause.message);
    starts->set_aside = job->need.avoided;
}

void gt_failover_started(gt_job *job, gt_device_set set, gt_devices *devices)
{
    job->starts.succeeded |= set;
    for (int i = 0; i < devices->count; i++)
        if (gt_device_in(set, i))
            gt_device_take_back(&devices->items[i]);
    set_aside_failed(job, devices);
}

bool gt_failover_failed(gt_job *job, gt_device_set set, const char *cause, gt_devices *devices)
{
    /* Of several GPUs, nothing says which one it was. */
    if (job->need.kind != GT_DEVICE_GPU || job->need.count > 1)
        return false;
    job->need.avoided |= set;
    job->starts.succeeded &= ~set;
    gt_error_set(&job->starts.cause, "%s", cause);
    gt_slot slots[GT_MAX_DEVICES];
    gt_devices_slots(devices, slots);
    for (int i = 0; i < devices->count; i++)
        slots[i].current = true;
    gt_wait wait = gt_place(slots, devices->count, 0, &job->need).wait;
    if (wait == GT_WAIT_IMPOSSIBLE || (wait < GT_WAIT_TURN && !job->starts.succeeded))
        return false;
    set_aside_failed(job, devices);
    return true;
}
