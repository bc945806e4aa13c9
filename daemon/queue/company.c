#include "daemon/queue/company.h"

#include <unistd.h>

/* One reading alone may show a runner of ours that has only just been replaced. */
enum { STRIKES = 2 };

static int count_recognised(const gt_gpu_state *state, pid_t runner)
{
    int count = 0;
    for (int i = 0; i < state->process_count; i++)
        count += state->processes[i] > 0 && getsid(state->processes[i]) == runner;
    return count;
}

void gt_company_start(gt_job *job, const gt_devices *devices)
{
    job->company.unknown_askers = 0;
    for (int i = 0; i < devices->gpu_count; i++) {
        const gt_gpu_state *gpu = &devices->items[i].state;
        int unknown = gpu->process_count - gt_askers_on(&job->askers, gpu);
        if (gt_device_in(job->devices & job->need.invited, i) &&
            unknown > job->company.unknown_askers)
            job->company.unknown_askers = unknown;
    }
}

static int count_askers(const gt_job *job, const gt_gpu_state *gpu)
{
    return job->company.invited ? gt_askers_on(&job->askers, gpu) + job->company.unknown_askers : 0;
}

bool gt_company_check(gt_job *job, pid_t runner, gt_devices *devices)
{
    gt_job_company *company = &job->company;
    if (!runner)
        return false;
    bool found = false;
    company->listed = 0;
    for (int i = 0; i < devices->gpu_count; i++) {
        gt_device *device = &devices->items[i];
        if (!gt_device_in(job->devices, i))
            continue;
        int listed = device->state.process_count;
        int recognised = count_recognised(&device->state, runner);
        int others = gt_foreign_processes(listed, recognised, company->hidden);
        device->busy = others > 0;
        found |= others > count_askers(job, &device->state);
        if (device->busy && listed > company->listed)
            company->listed = listed;
    }
    company->strikes = found && !job->need.share ? company->strikes + 1 : 0;
    if (company->strikes < STRIKES)
        company->listed = 0;
    return company->strikes >= STRIKES;
}

void gt_company_learn(gt_job *job, const gt_devices *devices)
{
    bool alone = true;
    for (int i = 0; i < devices->gpu_count; i++) {
        const gt_device *device = &devices->items[i];
        if (!gt_device_in(job->devices, i))
            continue;
        if (device->read_at < device->released_at)
            return;
        alone &= device->state.process_count == 0;
    }
    if (alone && job->company.listed > job->company.hidden)
        job->company.hidden = job->company.listed;
    job->company.listed = 0;
    job->company.strikes = 0;
}
