#include "daemon/queue/pruner.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/trim.h"
#include "daemon/base/util.h"
#include "daemon/store/prune.h"

enum { EVERY_MS = 5 * 60 * 1000, CACHE_GRACE_S = 600 };

typedef struct {
    gt_pruner *pruner;
    gt_node *node;
    uv_work_t work;
    time_t began_at;
    bool jobs_running;
    bool more_rows;
    int64_t *pending; /* their ids */
    size_t pending_count;
} sweep;

static bool is_pending_log(void *context, const char *name)
{
    const sweep *pass = context;
    const char *dash = strchr(name, '-');
    int64_t id = dash ? strtoll(dash + 1, NULL, 10) : 0;
    for (size_t i = 0; i < pass->pending_count; i++)
        if (pass->pending[i] == id)
            return true;
    return false;
}

/* Whatever is newer than the sweep may belong to a job that has started since. */
static void trim_folders(uv_work_t *work)
{
    sweep *pass = work->data;
    const gt_node *node = pass->node;
    atomic_bool *stop = &pass->pruner->stopping;
    gt_trim_folder(node->log_dir,
                   &(gt_trim){.max_bytes = (int64_t)node->settings.max_logs_mib << 20,
                              .spare_since = pass->began_at,
                              .spare = is_pending_log,
                              .context = pass,
                              .stop = stop});
    gt_trim_folder(
        node->cache_dir,
        &(gt_trim){.max_bytes = (int64_t)node->settings.max_cache_mib << 20,
                   .spare_since = pass->began_at - (pass->jobs_running ? CACHE_GRACE_S : 0),
                   .stop = stop});
}

static void prune_rows(void *data)
{
    sweep *pass = data;
    const gt_settings *settings = &pass->node->settings;
    gt_keep keep = {.trials = settings->max_trials, .jobs = settings->max_finished_jobs};
    gt_error error;
    if (!gt_store_prune(pass->node->store, keep, &pass->more_rows, &error))
        gt_warn("cannot prune old trials: %s", error.message);
}

/* One batch at a time, so that requests are served in between. */
static void continue_with_rows(void *data)
{
    sweep *pass = data;
    gt_pruner *pruner = pass->pruner;
    if (pass->more_rows && !pruner->stopping) {
        gt_worker_post(pass->node->store_thread, prune_rows, continue_with_rows, pass);
        return;
    }
    free(pass->pending);
    free(pass);
    pruner->sweeping = false;
    if (pruner->again)
        gt_pruner_wake(pruner);
}

static void on_folders_trimmed(uv_work_t *work, int status)
{
    (void)status;
    continue_with_rows(work->data);
}

static void note_jobs(sweep *pass, const gt_queue *queue)
{
    size_t count = 0;
    for (const gt_job *job = TAILQ_FIRST(&queue->jobs); job; job = TAILQ_NEXT(job, link))
        count++;
    pass->pending = gt_alloc(count * sizeof *pass->pending);
    for (const gt_job *job = TAILQ_FIRST(&queue->jobs); job; job = TAILQ_NEXT(job, link)) {
        pass->pending[pass->pending_count++] = job->id;
        pass->jobs_running |= job->state == GT_JOB_RUNNING;
    }
}

void gt_pruner_wake(gt_pruner *pruner)
{
    pruner->again = pruner->sweeping;
    if (!pruner->queue || pruner->sweeping || pruner->stopping)
        return;
    pruner->sweeping = true;
    gt_node *node = pruner->queue->node;
    sweep *pass = gt_alloc(sizeof *pass);
    *pass = (sweep){.pruner = pruner,
                    .node = node,
                    .work.data = pass,
                    .began_at = time(NULL),
                    .more_rows = true};
    note_jobs(pass, pruner->queue);
    /* Files first: on a full disk, removing rows needs room. */
    uv_queue_work(&node->loop, &pass->work, trim_folders, on_folders_trimmed);
}

static void on_timer(uv_timer_t *timer)
{
    gt_pruner_wake(timer->data);
}

void gt_pruner_start(gt_pruner *pruner, const gt_queue *queue)
{
    pruner->queue = queue;
    uv_timer_init(&queue->node->loop, &pruner->timer);
    pruner->timer.data = pruner;
    uv_timer_start(&pruner->timer, on_timer, 0, EVERY_MS);
    uv_unref((uv_handle_t *)&pruner->timer);
}

void gt_pruner_stop(gt_pruner *pruner)
{
    pruner->stopping = true;
}
