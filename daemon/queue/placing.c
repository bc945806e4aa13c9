#include "daemon/queue/placing.h"

#include <string.h>

#include "daemon/queue/ahead.h"
#include "daemon/queue/assign.h"
#include "daemon/queue/contention.h"
#include "schema/util/text.h"

static void start(gt_queue *queue, gt_job *job, const gt_assignment *assignment)
{
    gt_devices *devices = &queue->node->devices;
    gt_copy(job->options.kind, sizeof job->options.kind,
            devices->items[__builtin_ctzll(assignment->parts[0])].info.name);
    job->need.name = job->options.kind;
    for (int i = 0; i < assignment->count; i++)
        gt_contention_start(gt_part_new(job, assignment->parts[i], assignment->count - i), devices);
    for (gt_part *part = LIST_FIRST(&job->parts); part; part = LIST_NEXT(part, link)) {
        if (!part->run)
            part->run =
                gt_run_start(queue->node, part, gt_ahead_take(job, part->devices), &queue->hooks);
        gt_run_freeze_compilers(part->run, queue->timing_cpu);
    }
    if (job->state == GT_JOB_QUEUED)
        gt_queue_move(queue, job, GT_JOB_RUNNING);
    gt_queue_changed(queue, job);
}

static void wait_for(gt_queue *queue, gt_job *job, const char *what)
{
    if (job->state != GT_JOB_QUEUED || strcmp(job->waiting_for, what) == 0)
        return;
    gt_copy(job->waiting_for, sizeof job->waiting_for, what);
    gt_queue_changed(queue, job);
}

static void ask_for_way(gt_queue *queue, gt_device_set devices)
{
    for (gt_job *job = TAILQ_FIRST(&queue->jobs); job; job = TAILQ_NEXT(job, link))
        for (gt_part *part = LIST_FIRST(&job->parts); part; part = LIST_NEXT(part, link))
            part->giving_way |= job->requesters.count == 0 && (part->devices & devices) != 0;
}

/* Those that an application's job would get if operators' jobs left. */
static gt_device_set devices_to_take(const gt_queue *queue, const gt_job *job, const gt_slot *slots,
                                     gt_device_set reserved)
{
    int count = queue->node->devices.count;
    gt_slot vacated[GT_MAX_DEVICES];
    for (int i = 0; i < count; i++) {
        const gt_job *holder = gt_queue_find(queue, queue->node->devices.items[i].job);
        vacated[i] = slots[i];
        if (holder && holder->requesters.count == 0)
            vacated[i] = (gt_slot){.name = slots[i].name,
                                   .kind = slots[i].kind,
                                   .memory_bytes = slots[i].memory_bytes,
                                   .free_bytes = -1,
                                   .current = true};
    }
    return gt_place(vacated, count, reserved, &job->need).devices;
}

/* Cards of one kind differ a little, so a bench stays on one. */
static bool spreads(const gt_job *job)
{
    return job->options.mode != GT_TUNE_BENCH;
}

/* The reservation in which one of the job's requesters lets it run, or NULL. */
static const gt_reservation *own_reservation(const gt_queue *queue, const gt_job *job)
{
    const gt_reservation *found = NULL;
    for (int i = 0; !found && i < job->requesters.count; i++)
        found = gt_reservations_open_to(&queue->reservations, job->requesters.items[i].uid);
    return found;
}

/* Returns the devices that later jobs may not have. */
static gt_device_set place(gt_queue *queue, gt_job *job, const gt_slot *slots,
                           gt_device_set reserved)
{
    if (job->contention.beside_requesters)
        job->need.beside_requesters = gt_requesters_gpus(&job->requesters, &queue->node->devices);
    const gt_reservation *own = own_reservation(queue, job);
    gt_device_set closed = gt_reservations_held(&queue->reservations) & ~(own ? own->devices : 0);
    reserved |= closed;
    job->need.share |= own && own->need.share;
    /* An engine has more processes than the one that asks. */
    if (own && job->contention.beside_requesters)
        job->need.beside_requesters |= own->devices;
    int open = gt_job_count_shapes(job, GT_SHAPE_OPEN);
    gt_assignment placement = gt_assign(slots, queue->node->devices.count, reserved, &job->need,
                                        spreads(job) && open > 0 ? open : 1);
    if (placement.wait == GT_WAIT_NONE &&
        !gt_devices_take(&queue->node->devices, placement.withheld, job->id, !job->need.lockless))
        placement.wait = GT_WAIT_DAEMON;
    if (placement.wait == GT_WAIT_IMPOSSIBLE && job->need.kind == GT_DEVICE_GPU &&
        !job->need.avoided && queue->node->devices.unopened.message[0])
        placement.wait = GT_WAIT_RECOVERY;
    char memory[sizeof job->waiting_for] = "";
    switch (placement.wait) {
    case GT_WAIT_NONE:
        start(queue, job, &placement);
        break;
    case GT_WAIT_READING:
        queue->wants_reading = true;
        wait_for(queue, job, "the driver's report on the GPU");
        break;
    case GT_WAIT_TURN:
        closed &= placement.withheld;
        if (job->requesters.count > 0 && job->state == GT_JOB_QUEUED) {
            placement.withheld = devices_to_take(queue, job, slots, reserved);
            ask_for_way(queue, placement.withheld);
        }
        wait_for(queue, job, closed ? "a reservation of the GPU to end" : "earlier jobs to finish");
        break;
    case GT_WAIT_DAEMON:
        wait_for(queue, job, "another gputuned to finish its job on the GPU");
        break;
    case GT_WAIT_BUSY:
        wait_for(queue, job,
                 job->requesters.count > 0
                     ? "another process to leave the GPU (see the setting request_share)"
                     : "another process to leave the GPU (--share would not wait)");
        break;
    case GT_WAIT_MEMORY:
        gt_append(memory, sizeof memory, "%.1f GiB of free GPU memory",
                  job->need.memory_bytes / 0x1p30);
        wait_for(queue, job, memory);
        break;
    case GT_WAIT_RECOVERY:
        wait_for(queue, job, "a GPU to recover (tunectl status says which)");
        break;
    case GT_WAIT_IMPOSSIBLE:
        gt_queue_finish(queue, job, GT_JOB_FAILED,
                        "the daemon no longer has the devices that it needs");
        break;
    }
    return placement.withheld & ~gt_reservations_held(&queue->reservations);
}

/* Whether a running job may have further parts. */
static bool may_grow(const gt_queue *queue, const gt_job *job)
{
    return !LIST_EMPTY(&job->parts) && !queue->paused && !job->cancelling && !job->error.message[0];
}

/* Offers devices that no job waits for to those that run. A stopped part's shapes are open again,
 * and are then divided between its devices and the idle ones. */
static void offer_idle(gt_queue *queue, const gt_slot *slots, gt_device_set reserved)
{
    for (gt_job *job = TAILQ_FIRST(&queue->jobs); job; job = TAILQ_NEXT(job, link)) {
        gt_part *part = may_grow(queue, job) && spreads(job) ? gt_part_to_split(job) : NULL;
        if (!part)
            continue;
        gt_need need = job->need;
        need.share = need.lockless = false;
        need.beside_requesters = 0;
        gt_placement idle = gt_place(slots, queue->node->devices.count, reserved, &need);
        if (idle.wait == GT_WAIT_NONE) {
            reserved |= idle.devices;
            gt_run_interrupt(part->run);
        }
    }
}

/* Applications' jobs if `asked`, else operators'. Returns the devices that are spoken for. */
static gt_device_set place_all(gt_queue *queue, bool asked, const gt_slot *slots,
                               gt_device_set reserved)
{
    for (gt_job *job = TAILQ_FIRST(&queue->jobs); job; job = TAILQ_NEXT(job, link)) {
        if ((job->requesters.count > 0) != asked)
            continue;
        if (may_grow(queue, job) && gt_job_count_shapes(job, GT_SHAPE_OPEN) > 0)
            reserved |= place(queue, job, slots, reserved);
        if (job->state != GT_JOB_QUEUED || job->finishing)
            continue;
        if (job->dormant)
            wait_for(queue, job, "the same tune request, a watch, or a daemon that is not private");
        else if (!job->entry)
            gt_queue_finish(queue, job, GT_JOB_FAILED, "its op is no longer loaded, or is broken");
        else if (queue->paused)
            wait_for(queue, job, "tunectl resume, as the daemon is paused");
        else
            reserved |= place(queue, job, slots, reserved);
    }
    return reserved;
}

void gt_queue_place(gt_queue *queue)
{
    gt_slot slots[GT_MAX_DEVICES];
    queue->wants_reading = false;
    gt_devices_slots(&queue->node->devices, slots);
    for (gt_job *job = TAILQ_FIRST(&queue->jobs); job; job = TAILQ_NEXT(job, link))
        for (gt_part *part = LIST_FIRST(&job->parts); part; part = LIST_NEXT(part, link))
            part->giving_way = false;
    gt_device_set reserved = gt_reservations_place(&queue->reservations, &queue->node->devices);
    ask_for_way(queue, reserved);
    reserved = place_all(queue, false, slots, place_all(queue, true, slots, reserved));
    offer_idle(queue, slots, reserved | gt_reservations_held(&queue->reservations));
}
