#include "daemon/queue/ahead.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/util.h"

enum { MOST_STANDBYS = 8 };

static void on_closed(void *context)
{
    gt_queue *queue = context;
    queue->standby_count--;
    queue->on_change(queue->observer, 0);
}

static bool is_waiting(const gt_job *job)
{
    return job->state == GT_JOB_QUEUED && !job->finishing && !job->dormant && job->entry;
}

/* Those that the job is likely to get next: the devices of a part that runs. 0 if there is none. */
static gt_device_set likely_devices(const gt_queue *queue, const gt_need *need)
{
    for (gt_job *job = TAILQ_FIRST(&queue->jobs); job; job = TAILQ_NEXT(job, link))
        for (gt_part *part = LIST_FIRST(&job->parts); part; part = LIST_NEXT(part, link))
            if (job->need.kind == need->kind && job->need.count == need->count &&
                (!need->name || strcmp(need->name, job->options.kind) == 0))
                return part->devices;
    return 0;
}

static void start(gt_queue *queue, gt_job *job, gt_device_set devices)
{
    gt_node *node = queue->node;
    gt_runner_setup setup = {
        .loop = &node->loop,
        .reaper = &node->reaper,
        .command = job->entry->command,
        .folder = job->entry->folder,
        .cache_dir = node->cache_dir,
        .ahead_workers = node->settings.compile_workers,
        .context = queue,
        .on_closed = on_closed,
    };
    char *uuids = gt_devices_uuids(&node->devices, devices);
    job->ahead = (gt_job_ahead){.standby = gt_standby_start(&setup, uuids),
                                .entry = job->entry,
                                .devices = devices,
                                .until = gt_now() + job->entry->op->timeout_s};
    free(uuids);
    queue->standby_count++;
    gt_standby_freeze(job->ahead.standby, queue->timing_cpu);
}

/* Whether our own jobs are all that the queued ones wait for. A reading comes between two jobs. */
static bool is_moving(const gt_queue *queue)
{
    bool running = false;
    for (gt_job *job = TAILQ_FIRST(&queue->jobs); job; job = TAILQ_NEXT(job, link))
        running |= job->need.kind == GT_DEVICE_GPU && !LIST_EMPTY(&job->parts);
    return !queue->paused && !queue->stopping && (running || queue->wants_reading);
}

void gt_ahead_update(gt_queue *queue)
{
    bool moving = is_moving(queue);
    int most = (queue->node->settings.compile_workers + 1) / 2;
    most = most < MOST_STANDBYS ? most : MOST_STANDBYS;
    int place = 0;
    for (gt_job *job = TAILQ_FIRST(&queue->jobs); job; job = TAILQ_NEXT(job, link)) {
        gt_job_ahead *ahead = &job->ahead;
        bool next = moving && is_waiting(job) && job->need.kind == GT_DEVICE_GPU && place++ < most;
        if (ahead->standby && (!next || ahead->entry != job->entry || gt_now() > ahead->until)) {
            gt_standby_kill(ahead->standby);
            ahead->standby = NULL;
        }
        /* Otherwise a job gets only one, which may be what made the running job step aside. */
        if (queue->paused)
            ahead->entry = NULL;
        if (!next || !job->entry->op->start_ahead || ahead->entry == job->entry ||
            queue->standby_count >= most)
            continue;
        gt_device_set devices = likely_devices(queue, &job->need);
        if (devices)
            start(queue, job, devices);
    }
}

void gt_ahead_freeze(gt_queue *queue, bool frozen)
{
    for (gt_job *job = TAILQ_FIRST(&queue->jobs); job; job = TAILQ_NEXT(job, link))
        if (job->ahead.standby)
            gt_standby_freeze(job->ahead.standby, frozen);
}

gt_standby *gt_ahead_take(gt_job *job, gt_device_set devices)
{
    gt_job_ahead *ahead = &job->ahead;
    gt_standby *standby = ahead->standby;
    if (ahead->devices != devices || ahead->entry != job->entry)
        return NULL;
    ahead->standby = NULL;
    return standby;
}
