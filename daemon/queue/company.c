#include "daemon/queue/company.h"

#include <math.h>
#include <unistd.h>

/* One reading alone may show a runner of ours that has only just been replaced. */
enum { STRIKES = 2 };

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

void gt_company_start(gt_part *part, const gt_devices *devices)
{
    const gt_job *job = part->job;
    for (int i = 0; i < devices->gpu_count; i++) {
        const gt_gpu_state *gpu = &devices->items[i].state;
        int unknown = gpu->process_count - gt_askers_on(&job->askers, gpu);
        if (gt_device_in(part->devices & job->need.invited, i) && unknown > part->unknown_askers)
            part->unknown_askers = unknown;
    }
}

static int count_askers(const gt_part *part, const gt_gpu_state *gpu)
{
    const gt_job *job = part->job;
    return job->company.invited ? gt_askers_on(&job->askers, gpu) + part->unknown_askers : 0;
}

bool gt_company_check(gt_part *part, pid_t runner, gt_devices *devices)
{
    gt_job_company *company = &part->job->company;
    const gt_need *need = &part->job->need;
    if (!runner)
        return false;
    int listed = 0;
    double free_bytes = -1;
    for (int i = 0; i < devices->gpu_count; i++) {
        gt_device *device = &devices->items[i];
        const gt_gpu_state *state = &device->state;
        if (!gt_device_in(part->devices, i))
            continue;
        share ours = recognise(state, runner, company->hidden);
        int others = gt_foreign_processes(state->process_count, ours.processes, company->hidden);
        device->busy = others > 0;
        if (others > count_askers(part, state) && !need->share && state->process_count > listed)
            listed = state->process_count;
        if (state->free_bytes >= 0 &&
            state->free_bytes + fmax(ours.bytes, company->own_bytes) < need->memory_bytes)
            free_bytes = state->free_bytes;
    }
    part->strikes = listed > 0 || free_bytes >= 0 ? part->strikes + 1 : 0;
    if (part->strikes < STRIKES)
        return false;
    company->left = part->devices;
    company->listed = listed;
    company->free_bytes = free_bytes;
    return true;
}

void gt_company_learn(gt_job *job, const gt_devices *devices)
{
    gt_job_company *company = &job->company;
    if (!company->left)
        return;
    bool alone = true;
    double free_bytes = INFINITY;
    for (int i = 0; i < devices->gpu_count; i++) {
        const gt_device *device = &devices->items[i];
        if (!gt_device_in(company->left, i))
            continue;
        if (device->job || device->read_at < device->released_at)
            return;
        alone &= device->state.process_count == 0;
        free_bytes = fmin(free_bytes, device->state.free_bytes);
    }
    /* Once may be chance: a short load that ended while the runner did. */
    int vanished = alone ? company->listed : 0;
    if (vanished > company->hidden && company->vanished > company->hidden)
        company->hidden = vanished < company->vanished ? vanished : company->vanished;
    company->vanished = vanished;
    /* Doubling bounds the restarts of a runner whose use grows from shape to shape. */
    if (company->free_bytes >= 0 && free_bytes >= job->need.memory_bytes)
        company->own_bytes = fmax(free_bytes - company->free_bytes, 2 * company->own_bytes);
    company->left = 0;
}
