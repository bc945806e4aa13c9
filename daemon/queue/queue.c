#include "daemon/queue/queue.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/json_out.h"
#include "daemon/base/util.h"
#include "daemon/queue/archive.h"
#include "daemon/queue/company.h"
#include "schema/text.h"

enum { TICK_MS = 100 };
static const double READ_EVERY_S = 0.45;

typedef struct {
    gt_queue *queue;
    gt_job *job;
    int64_t id;
    gt_job_state state;
    cJSON *summary; /* only for an end */
    bool stored;
    gt_error error;
} state_write;

static void schedule(gt_queue *queue);

static void changed(gt_queue *queue, gt_job *job)
{
    job->revision++;
    job->progressed = false;
    queue->on_change(queue->observer, job->id);
}

static void remove_job(gt_queue *queue, gt_job *job)
{
    TAILQ_REMOVE(&queue->jobs, job, link);
    gt_job_free(job);
}

static void write_state(void *data)
{
    state_write *task = data;
    gt_store *store = task->queue->node->store;
    task->stored = task->summary
                       ? gt_archive_add(store, task->id, task->state, task->summary, &task->error)
                       : gt_store_set_job_state(store, task->id, gt_job_state_name(task->state), "",
                                                &task->error);
}

/* A job is announced as finished only now, so that whoever hears of it finds its results. */
static void on_end_written(void *data)
{
    state_write *task = data;
    gt_queue *queue = task->queue;
    gt_job *job = task->job;
    gt_job_move(job, task->stored ? task->state : GT_JOB_FAILED);
    if (task->stored) {
        remove_job(queue, job);
    } else {
        gt_error_set(&job->error, "the job's end could not be stored: %s", task->error.message);
        gt_warn("job %" PRId64 ": %s", job->id, job->error.message);
    }
    queue->on_change(queue->observer, task->id);
    cJSON_Delete(task->summary);
    free(task);
}

static void finish(gt_queue *queue, gt_job *job, gt_job_state state, const char *message)
{
    job->finishing = true;
    job->revision++;
    state_write *task = gt_alloc(sizeof *task);
    *task = (state_write){.queue = queue, .job = job, .id = job->id, .state = state};
    task->summary = gt_job_to_json(job);
    gt_put_text(task->summary, "error", message);
    gt_worker_post(queue->node->store_thread, write_state, on_end_written, task);
}

/* Between queued and running. A restart treats both alike, so a failed write loses nothing. */
static void move(gt_queue *queue, gt_job *job, gt_job_state state)
{
    gt_job_move(job, state);
    state_write *task = gt_alloc(sizeof *task);
    *task = (state_write){.queue = queue, .id = job->id, .state = state};
    gt_worker_post(queue->node->store_thread, write_state, free, task);
}

static void on_run_end(void *context, gt_job *job, gt_run_end end, const char *message)
{
    gt_queue *queue = context;
    job->earlier_runs_s += gt_now() - job->run_started_at;
    gt_devices_assign(&queue->node->devices, job->devices, 0);
    if (end == GT_RUN_COMPLETE)
        finish(queue, job, GT_JOB_DONE, "");
    else if (job->cancelling)
        finish(queue, job, GT_JOB_CANCELLED, "");
    else if (end == GT_RUN_FAILED)
        finish(queue, job, GT_JOB_FAILED, message);
    else
        move(queue, job, GT_JOB_QUEUED);
    schedule(queue);
}

static int compile_share(void *context)
{
    const gt_queue *queue = context;
    int running = 0;
    for (gt_job *job = TAILQ_FIRST(&queue->jobs); job; job = TAILQ_NEXT(job, link))
        running += job->run != NULL;
    return gt_compile_share(queue->node->settings.compile_workers, running);
}

/* Compilers would take caches, memory bandwidth and clock from what is being timed. */
static void on_cpu_timing(void *context, bool timing)
{
    gt_queue *queue = context;
    queue->timing_cpu = timing;
    for (gt_job *job = TAILQ_FIRST(&queue->jobs); job; job = TAILQ_NEXT(job, link))
        if (job->run)
            gt_run_freeze_compilers(job->run, timing);
}

static void start(gt_queue *queue, gt_job *job, gt_device_set devices)
{
    gt_devices_assign(&queue->node->devices, devices, job->id);
    job->devices = devices;
    job->need.name = queue->node->devices.items[__builtin_ctzll(devices)].info.name;
    gt_company_start(job, &queue->node->devices);
    job->run_started_at = gt_now();
    job->run = gt_run_start(queue->node, job, &queue->hooks);
    gt_run_freeze_compilers(job->run, queue->timing_cpu);
    move(queue, job, GT_JOB_RUNNING);
    changed(queue, job);
}

static void wait_for(gt_queue *queue, gt_job *job, const char *what)
{
    if (strcmp(job->waiting_for, what) == 0)
        return;
    gt_copy(job->waiting_for, sizeof job->waiting_for, what);
    changed(queue, job);
}

static void on_devices_read(void *data)
{
    gt_queue *queue = data;
    gt_devices *devices = &queue->node->devices;
    queue->reading = false;
    for (gt_job *job = TAILQ_FIRST(&queue->jobs); job; job = TAILQ_NEXT(job, link)) {
        if (!job->run)
            gt_company_learn(job, devices);
        else if (gt_company_check(job, gt_run_pid(job->run), devices))
            gt_run_interrupt(job->run);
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

static void ask_for_way(gt_queue *queue, gt_device_set devices)
{
    for (gt_job *job = TAILQ_FIRST(&queue->jobs); job; job = TAILQ_NEXT(job, link))
        job->giving_way |= job->run && job->askers.count == 0 && (job->devices & devices) != 0;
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
        if (holder && holder->askers.count == 0)
            vacated[i] = (gt_slot){.name = slots[i].name,
                                   .kind = slots[i].kind,
                                   .memory_bytes = slots[i].memory_bytes,
                                   .free_bytes = -1,
                                   .current = true};
    }
    return gt_place(vacated, count, reserved, &job->need).devices;
}

/* Returns the devices that later jobs may not have. */
static gt_device_set place(gt_queue *queue, gt_job *job, const gt_slot *slots,
                           gt_device_set reserved)
{
    if (job->company.invited)
        job->need.invited = gt_askers_gpus(&job->askers, &queue->node->devices);
    gt_placement placement = gt_place(slots, queue->node->devices.count, reserved, &job->need);
    char memory[sizeof job->waiting_for] = "";
    switch (placement.wait) {
    case GT_WAIT_NONE:
        start(queue, job, placement.devices);
        break;
    case GT_WAIT_READING:
        read_devices(queue);
        wait_for(queue, job, "the driver's report on the GPU");
        break;
    case GT_WAIT_TURN:
        if (job->askers.count > 0) {
            placement.devices = devices_to_take(queue, job, slots, reserved);
            ask_for_way(queue, placement.devices);
        }
        wait_for(queue, job, "earlier jobs to finish");
        break;
    case GT_WAIT_BUSY:
        wait_for(queue, job,
                 job->askers.count > 0
                     ? "another process to leave the GPU (see the setting request_share)"
                     : "another process to leave the GPU (--share would not wait)");
        break;
    case GT_WAIT_MEMORY:
        gt_append(memory, sizeof memory, "%.1f GiB of free GPU memory",
                  job->need.memory_bytes / 0x1p30);
        wait_for(queue, job, memory);
        break;
    case GT_WAIT_IMPOSSIBLE:
        finish(queue, job, GT_JOB_FAILED, "the daemon no longer has the devices that it needs");
        break;
    }
    return placement.devices;
}

static bool active(const gt_job *job)
{
    return !job->finishing && !job->dormant;
}

static void on_tick(uv_timer_t *timer)
{
    gt_queue *queue = timer->data;
    bool any = false;
    bool on_gpu = false;
    for (gt_job *job = TAILQ_FIRST(&queue->jobs); job; job = TAILQ_NEXT(job, link)) {
        if (!active(job) || (queue->paused && !job->run))
            continue;
        any = true;
        on_gpu |= job->need.kind == GT_DEVICE_GPU;
        if (job->progressed)
            changed(queue, job);
    }
    if (on_gpu && gt_now() - queue->read_at >= READ_EVERY_S)
        read_devices(queue);
    if (!any)
        uv_timer_stop(timer);
}

/* Applications' jobs if `asked`, else operators'. Returns the devices that are spoken for. */
static gt_device_set place_all(gt_queue *queue, bool asked, const gt_slot *slots,
                               gt_device_set reserved)
{
    for (gt_job *job = TAILQ_FIRST(&queue->jobs); job; job = TAILQ_NEXT(job, link)) {
        if (job->state != GT_JOB_QUEUED || job->finishing || (job->askers.count > 0) != asked)
            continue;
        if (job->dormant)
            wait_for(queue, job, "the same tune request, a watch, or a daemon that is not private");
        else if (!job->entry)
            finish(queue, job, GT_JOB_FAILED, "its op is no longer loaded, or is broken");
        else if (queue->paused)
            wait_for(queue, job, "tunectl resume, as the daemon is paused");
        else
            reserved |= place(queue, job, slots, reserved);
    }
    return reserved;
}

static void schedule(gt_queue *queue)
{
    if (queue->stopping)
        return;
    gt_slot slots[GT_MAX_DEVICES];
    gt_devices_slots(&queue->node->devices, slots);
    for (gt_job *job = TAILQ_FIRST(&queue->jobs); job; job = TAILQ_NEXT(job, link))
        job->giving_way = false;
    place_all(queue, false, slots, place_all(queue, true, slots, 0));
    if (!uv_is_active((uv_handle_t *)&queue->ticker))
        uv_timer_start(&queue->ticker, on_tick, TICK_MS, TICK_MS);
}

static gt_job *append(gt_queue *queue, const gt_stored_job *stored)
{
    gt_job *job = gt_job_new(stored, &queue->node->catalog, queue->node->log_dir);
    job->company.invited = queue->node->settings.request_share != GT_SHARE_NEVER;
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
    queue->hooks = (gt_run_hooks){queue, compile_share, on_cpu_timing, on_run_end};
    uv_timer_init(&queue->node->loop, &queue->ticker);
    queue->ticker.data = queue;
    if (!gt_store_jobs(queue->node->store, 0, take_up, queue, error))
        return false;
    schedule(queue);
    return true;
}

static void interrupt_all(gt_queue *queue)
{
    for (gt_job *job = TAILQ_FIRST(&queue->jobs); job; job = TAILQ_NEXT(job, link))
        if (job->run)
            gt_run_interrupt(job->run);
}

void gt_queue_stop(gt_queue *queue)
{
    queue->stopping = true;
    uv_close((uv_handle_t *)&queue->ticker, NULL);
    interrupt_all(queue);
}

void gt_queue_free(gt_queue *queue)
{
    for (gt_job *job = TAILQ_FIRST(&queue->jobs), *next; job; job = next) {
        next = TAILQ_NEXT(job, link);
        gt_job_free(job);
    }
}

gt_job *gt_queue_find(const gt_queue *queue, int64_t id)
{
    for (gt_job *job = TAILQ_FIRST(&queue->jobs); job; job = TAILQ_NEXT(job, link))
        if (job->id == id)
            return job;
    return NULL;
}

void gt_queue_add(gt_queue *queue, const gt_stored_job *stored)
{
    gt_job *job = gt_queue_find(queue, stored->id);
    if (job && gt_job_state_final(job->state)) {
        remove_job(queue, job);
        job = NULL;
    }
    (job ? job : append(queue, stored))->dormant = false;
    schedule(queue);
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
    if (job->run)
        gt_run_interrupt(job->run);
    else
        finish(queue, job, GT_JOB_CANCELLED, "");
    schedule(queue);
}

void gt_queue_pause(gt_queue *queue, bool paused)
{
    queue->paused = paused;
    if (paused)
        interrupt_all(queue);
    schedule(queue);
}
