#include "daemon/queue/queue.h"

#include <time.h>

#include "daemon/base/util.h"
#include "daemon/gpus/placement.h"
#include "daemon/queue/ahead.h"
#include "daemon/queue/contention.h"
#include "daemon/queue/placing.h"
#include "schema/util/text.h"

enum { TICK_MS = 100 };
static const double READ_EVERY_S = 0.45;
static const double NOTE_EVERY_S = 0.25;

static void schedule(gt_queue *queue);

static void interrupt(gt_job *job)
{
    for (gt_part *part = LIST_FIRST(&job->parts); part; part = LIST_NEXT(part, link))
        gt_run_interrupt(part->run);
}

static void on_last_part_end(gt_queue *queue, gt_job *job)
{
    bool failed = job->error.message[0] != '\0';
    if (!failed && job->progress.shapes_done == job->shape_count) {
        gt_queue_finish(queue, job, GT_JOB_DONE, "");
    } else if (job->cancelling) {
        gt_queue_finish(queue, job, GT_JOB_CANCELLED, "");
    } else if (failed) {
        gt_queue_finish(queue, job, GT_JOB_FAILED, job->error.message);
    } else {
        gt_queue_note_run(queue, job);
        gt_queue_move(queue, job, GT_JOB_QUEUED);
    }
}

static void on_run_end(void *context, gt_part *part, gt_run_end end, const char *message)
{
    gt_queue *queue = context;
    gt_job *job = part->job;
    gt_devices_release(&queue->node->devices, part->devices);
    gt_part_free(part, end == GT_RUN_COMPLETE);
    if (end == GT_RUN_FAILED && !job->error.message[0]) {
        gt_error_set(&job->error, "%s", message);
        interrupt(job);
    }
    if (LIST_EMPTY(&job->parts))
        on_last_part_end(queue, job);
    schedule(queue);
}

static int compile_share(void *context)
{
    const gt_queue *queue = context;
    int running = 0;
    for (gt_job *job = TAILQ_FIRST(&queue->jobs); job; job = TAILQ_NEXT(job, link))
        for (gt_part *part = LIST_FIRST(&job->parts); part; part = LIST_NEXT(part, link))
            running++;
    return gt_compile_share(queue->node->settings.compile_workers, running);
}

/* Compilers would take caches, memory bandwidth and clock from what is being timed. */
static void on_cpu_timing(void *context, bool timing)
{
    gt_queue *queue = context;
    queue->timing_cpu = timing;
    gt_ahead_freeze(queue, timing);
    for (gt_job *job = TAILQ_FIRST(&queue->jobs); job; job = TAILQ_NEXT(job, link))
        for (gt_part *part = LIST_FIRST(&job->parts); part; part = LIST_NEXT(part, link))
            gt_run_freeze_compilers(part->run, timing);
}

static void on_rechecks(void *context, gt_rechecks *made)
{
    gt_queue_adopt(context, made);
}

static void on_devices_read(void *data)
{
    gt_queue *queue = data;
    gt_devices *devices = &queue->node->devices;
    queue->reading = false;
    for (gt_job *job = TAILQ_FIRST(&queue->jobs); job; job = TAILQ_NEXT(job, link)) {
        gt_contention_learn(job, devices);
        for (gt_part *part = LIST_FIRST(&job->parts); part; part = LIST_NEXT(part, link))
            if (gt_devices_lost(devices, part->devices) ||
                gt_contention_check(part, gt_run_pid(part->run), devices))
                gt_run_interrupt(part->run);
    }
    schedule(queue);
}

static void read_devices(gt_queue *queue)
{
    if (queue->reading)
        return;
    queue->reading = true;
    queue->read_at = gt_now();
    gt_devices_read(&queue->node->devices, on_devices_read, queue);
}

static bool active(const gt_job *job)
{
    return !job->finishing && !job->dormant;
}

static void interrupt_on(gt_queue *queue, gt_device_set devices)
{
    for (gt_job *job = TAILQ_FIRST(&queue->jobs); job; job = TAILQ_NEXT(job, link))
        for (gt_part *part = LIST_FIRST(&job->parts); part; part = LIST_NEXT(part, link))
            if (part->devices & devices)
                gt_run_interrupt(part->run);
}

void gt_queue_renew(gt_queue *queue, gt_reservation *reservation, bool tuning)
{
    reservation->renewed_at = gt_now();
    reservation->tuning = tuning;
    if (!tuning)
        interrupt_on(queue, reservation->devices);
    schedule(queue);
}

void gt_queue_release(gt_queue *queue, gt_reservation *reservation)
{
    /* Those jobs have no lock of their own. */
    interrupt_on(queue, reservation->devices);
    gt_reservations_remove(&queue->reservations, reservation, &queue->node->devices);
    schedule(queue);
}

static void release_lapsed(gt_queue *queue)
{
    for (int i = queue->reservations.count - 1; i >= 0; i--)
        if (gt_now() - queue->reservations.items[i].renewed_at > GT_RESERVATION_LAPSE_S)
            gt_queue_release(queue, &queue->reservations.items[i]);
}

static void on_tick(uv_timer_t *timer)
{
    gt_queue *queue = timer->data;
    release_lapsed(queue);
    bool any = queue->reservations.count > 0;
    bool on_gpu = false;
    for (int i = 0; i < queue->reservations.count; i++)
        on_gpu |= !queue->reservations.items[i].devices;
    for (gt_job *job = TAILQ_FIRST(&queue->jobs); job; job = TAILQ_NEXT(job, link)) {
        if (!active(job) || (queue->paused && LIST_EMPTY(&job->parts)))
            continue;
        any = true;
        on_gpu |= job->need.kind == GT_DEVICE_GPU;
        if (!LIST_EMPTY(&job->parts) && gt_now() - job->noted_at >= NOTE_EVERY_S)
            gt_queue_note_run(queue, job);
        if (job->progressed)
            gt_queue_changed(queue, job);
    }
    if (on_gpu && gt_now() - queue->read_at >= READ_EVERY_S)
        read_devices(queue);
    if (!any)
        uv_timer_stop(timer);
}

static void schedule(gt_queue *queue)
{
    if (queue->stopping)
        return;
    gt_queue_place(queue);
    gt_ahead_update(queue);
    if (queue->wants_reading)
        read_devices(queue);
    if (!uv_is_active((uv_handle_t *)&queue->ticker))
        uv_timer_start(&queue->ticker, on_tick, TICK_MS, TICK_MS);
}

static gt_job *append(gt_queue *queue, const gt_stored_job *stored)
{
    gt_job *job = gt_job_new(stored, &queue->node->catalog, queue->node->log_dir);
    job->need.lockless = job->need.share && queue->node->settings.private;
    job->contention.beside_requesters = queue->node->settings.request_share != GT_SHARE_NEVER;
    TAILQ_INSERT_TAIL(&queue->jobs, job, link);
    return job;
}

static bool take_up(void *context, const gt_stored_job *stored)
{
    gt_queue *queue = context;
    append(queue, stored)->dormant = queue->node->settings.private;
    return true;
}

bool gt_queue_open(gt_queue *queue, gt_error *error)
{
    TAILQ_INIT(&queue->jobs);
    queue->hooks = (gt_run_hooks){queue, compile_share, on_cpu_timing, on_rechecks, on_run_end};
    uv_timer_init(&queue->node->loop, &queue->ticker);
    queue->ticker.data = queue;
    gt_rechecks made = {0};
    gt_recheck_at_start(queue->node, &made);
    gt_rechecks_free(&made); /* they are among the pending jobs now */
    if (!gt_store_jobs(queue->node->store, 0, take_up, queue, error))
        return false;
    for (gt_job *job = TAILQ_FIRST(&queue->jobs); job; job = TAILQ_NEXT(job, link))
        if (!gt_job_recall(job, queue->node->store, error))
            return false;
    schedule(queue);
    return true;
}

static void interrupt_all(gt_queue *queue)
{
    for (gt_job *job = TAILQ_FIRST(&queue->jobs); job; job = TAILQ_NEXT(job, link))
        interrupt(job);
}

void gt_queue_stop(gt_queue *queue)
{
    queue->stopping = true;
    uv_close((uv_handle_t *)&queue->ticker, NULL);
    interrupt_all(queue);
    gt_ahead_update(queue);
}

void gt_queue_free(gt_queue *queue)
{
    for (gt_job *job = TAILQ_FIRST(&queue->jobs), *next; job; job = next) {
        next = TAILQ_NEXT(job, link);
        gt_job_free(job);
    }
}

void gt_queue_add(gt_queue *queue, const gt_stored_job *stored)
{
    gt_job *job = gt_queue_find(queue, stored->id);
    if (job && gt_job_state_final(job->state)) {
        gt_queue_remove(queue, job);
        job = NULL;
    }
    (job ? job : append(queue, stored))->dormant = false;
    schedule(queue);
}

void gt_queue_adopt(gt_queue *queue, gt_rechecks *made)
{
    for (const gt_recheck *job = made->items; job && job < made->items + made->count; job++)
        gt_queue_add(queue, &(gt_stored_job){.id = job->intake.id,
                                             .op = job->entry->name,
                                             .request = job->intake.request,
                                             .owner = job->intake.owner,
                                             .created_at = (double)time(NULL)});
    gt_rechecks_free(made);
}

void gt_queue_wake(gt_queue *queue, gt_job *job)
{
    if (!job->dormant)
        return;
    job->dormant = false;
    schedule(queue);
}

void gt_queue_cancel(gt_queue *queue, gt_job *job)
{
    if (job->finishing)
        return;
    job->cancelling = true;
    interrupt(job);
    if (LIST_EMPTY(&job->parts))
        gt_queue_finish(queue, job, GT_JOB_CANCELLED, "");
    schedule(queue);
}

void gt_queue_pause(gt_queue *queue, bool paused)
{
    queue->paused = paused;
    if (paused)
        interrupt_all(queue);
    schedule(queue);
}

void gt_queue_follow_catalog(gt_queue *queue)
{
    for (gt_job *job = TAILQ_FIRST(&queue->jobs); job; job = TAILQ_NEXT(job, link)) {
        gt_entry *entry = gt_catalog_find(&queue->node->catalog, job->op, NULL);
        if (entry == job->entry || (!entry && !LIST_EMPTY(&job->parts)))
            continue;
        job->entry = entry;
        if (entry && entry->op->device != job->need.kind) {
            job->need.kind = entry->op->device;
            job->need.name = NULL;
            job->options.kind[0] = '\0';
        }
        interrupt(job);
    }
    schedule(queue);
}
