#include "daemon/queue/contention.h"

#include <math.h>
#include <unistd.h>

#include "daemon/gpus/placement.h"

/* One reading alone may show a runner of ours that has only just been replaced. */
enum { CONTENDED_READINGS = 2 };

typedef struct {
    int processes;
    double bytes;
} share;

static share recognise(const gt_gpu_state *state, pid_t runner, int hidden)
{
    share ours = {0};
    bool unlisted = false;
    for (int i = 0; i < state->process_count; i++) {
        unlisted |= state->processes[i] == GT_UNLISTED_PID;
        if (state->processes[i] > 0 && getsid(state->processes[i]) == runner) {
            ours.processes++;
            ours.bytes += state->process_bytes[i];
        }
    }
    /* The driver books some memory to nobody, such as managed memory. */
    if (unlisted && ours.processes > 0 && ours.processes < hidden)
        ours.processes++;
    return ours;
}

void gt_contention_start(gt_part *part, const gt_devices *devices)
{
    const gt_job *job = part->job;
    for (int i = 0; i < devices->count; i++) {
        const gt_gpu_state *gpu = &devices->items[i].state;
        int unknown = gpu->process_count - gt_requesters_on(&job->requesters, gpu);
        if (gt_device_in(part->devices & job->need.beside_requesters, i) &&
            unknown > part->unknown_requesters)
            part->unknown_requesters = unknown;
    }
}

static int count_requesters(const gt_part *part, const gt_gpu_state *gpu)
{
    const gt_job *job = part->job;
    return job->contention.beside_requesters
               ? gt_requesters_on(&job->requesters, gpu) + part->unknown_requesters
               : 0;
}

bool gt_contention_check(gt_part *part, pid_t runner, gt_devices *devices)
{
    gt_job_contention *contention = &part->job->contention;
    const gt_need *need = &part->job->need;
    if (!runner)
        return false;
    int listed = 0;
    double free_bytes = -1;
    for (int i = 0; i < devices->count; i++) {
        gt_device *device = &devices->items[i];
        const gt_gpu_state *state = &device->state;
        if (!gt_device_in(part->devices, i) || device->kind != GT_DEVICE_GPU)
            continue;
        share ours = recognise(state, runner, contention->hidden);
        int others = gt_foreign_processes(state->process_count, ours.processes, contention->hidden);
        device->busy = others > 0;
        if (others > count_requesters(part, state) && !need->share && state->process_count > listed)
            listed = state->process_count;
        if (state->free_bytes >= 0 &&
            state->free_bytes + fmax(ours.bytes, contention->own_bytes) < need->memory_bytes)
            free_bytes = state->free_bytes;
    }
    part->contended_readings = listed > 0 || free_bytes >= 0 ? part->contended_readings + 1 : 0;
    if (part->contended_readings < CONTENDED_READINGS)
        return false;
    contention->left = part->devices;
    contention->listed = listed;
    contention->free_bytes = free_bytes;
    return true;
}

void gt_contention_learn(gt_job *job, const gt_devices *devices)
{
    gt_job_contention *contention = &job->contention;
    if (!contention->left)
        return;
    bool alone = true;
    double free_bytes = INFINITY;
    for (int i = 0; i < devices->count; i++) {
        const gt_device *device = &devices->items[i];
        if (!gt_device_in(contention->left, i))
            continue;
        if (device->job || device->read_at < device->released_at)
            return;
        alone &= device->state.process_count == 0;
        free_bytes = fmin(free_bytes, device->state.free_bytes);
    }
    /* Once may be chance: a short load that ended while the runner did. */
    int vanished = alone ? contention->listed : 0;
    if (vanished > contention->hidden && contention->vanished > contention->hidden)
        contention->hidden = vanished < contention->vanished ? vanished : contention->vanished;
    contention->vanished = vanished;
    /* Doubling bounds the restarts of a runner whose use grows from shape to shape. */
    if (contention->free_bytes >= 0 && free_bytes >= job->need.memory_bytes)
        contention->own_bytes =
            fmax(free_bytes - contention->free_bytes, 2 * contention->own_bytes);
    contention->left = 0;
}
