#include "daemon/queue/lifecycle.h"

#include <inttypes.h>
#include <stdlib.h>

#include "daemon/base/json_out.h"
#include "daemon/base/util.h"
#include "daemon/jobs/archive.h"
#include "daemon/node/publish.h"
#include "daemon/node/reserve.h"
#include "schema/util/text.h"

typedef struct {
    gt_store *store;
    int64_t id;
    double spent_s;
    char device_name[GT_GPU_TEXT_SIZE];
} run_note;

typedef struct {
    gt_queue *queue;
    gt_job *job;
    int64_t id;
    gt_job_state state;
    cJSON *summary; /* only for an end */
    bool stored;
    gt_error error;
} state_write;

gt_job *gt_queue_find(const gt_queue *queue, int64_t id)
{
    for (gt_job *job = TAILQ_FIRST(&queue->jobs); job; job = TAILQ_NEXT(job, link))
        if (job->id == id)
            return job;
    return NULL;
}

void gt_queue_changed(gt_queue *queue, gt_job *job)
{
    job->revision++;
    job->progressed = false;
    queue->on_change(queue->observer, job->id);
}

void gt_queue_remove(gt_queue *queue, gt_job *job)
{
    TAILQ_REMOVE(&queue->jobs, job, link);
    gt_job_free(job);
}

static void write_state(void *data)
{
    state_write *task = data;
    gt_store_set_job_state(task->queue->node->store, task->id, gt_job_state_name(task->state), "",
                           NULL);
}

static bool archive(state_write *task)
{
    cJSON *summary = cJSON_Duplicate(task->summary, true); /* even a failed attempt changes it */
    bool ok =
        gt_archive_add(task->queue->node->store, task->id, task->state, summary, &task->error);
    cJSON_Delete(summary);
    return ok;
}

/* A job whose end is not stored would run again after a restart, so this may use the reserve. */
static void write_end(void *data)
{
    state_write *task = data;
    gt_node *node = task->queue->node;
    if (!gt_node_publish(node))
        cJSON_AddItemToArray(cJSON_GetObjectItemCaseSensitive(task->summary, "notes"),
                             cJSON_CreateString("its winners are stored, but lookups do not see "
                                                "them yet; tunectl status says why"));
    task->stored = archive(task);
    if (!task->stored) {
        gt_reserve_spend(&node->settings);
        task->stored = archive(task);
    }
    gt_reserve_keep(&node->settings);
}

/* A job is announced as finished only now, so that whoever hears of it finds its results. */
static void on_end_written(void *data)
{
    state_write *task = data;
    gt_queue *queue = task->queue;
    gt_job *job = task->job;
    gt_job_move(job, task->stored ? task->state : GT_JOB_FAILED);
    if (task->stored) {
        gt_queue_remove(queue, job);
    } else {
        gt_error_set(&job->error, "the job's end could not be stored: %s", task->error.message);
        gt_warn("job %" PRId64 ": %s", job->id, job->error.message);
    }
    queue->on_change(queue->observer, task->id);
    cJSON_Delete(task->summary);
    free(task);
}

void gt_queue_finish(gt_queue *queue, gt_job *job, gt_job_state state, const char *message)
{
    job->finishing = true;
    job->revision++;
    state_write *task = gt_alloc(sizeof *task);
    *task = (state_write){.queue = queue, .job = job, .id = job->id, .state = state};
    task->summary = gt_job_to_json(job);
    gt_put_text(task->summary, "error", message);
    gt_worker_post(queue->node->store_thread, write_end, on_end_written, task);
}

/* A restart treats queued and running alike, so a failed write loses nothing. */
void gt_queue_move(gt_queue *queue, gt_job *job, gt_job_state state)
{
    gt_job_move(job, state);
    state_write *task = gt_alloc(sizeof *task);
    *task = (state_write){.queue = queue, .id = job->id, .state = state};
    gt_worker_post(queue->node->store_thread, write_state, free, task);
}

static void write_run_note(void *data)
{
    const run_note *note = data;
    gt_store_note_job_run(note->store, note->id, note->spent_s, note->device_name, NULL);
}

void gt_queue_note_run(gt_queue *queue, gt_job *job)
{
    run_note *note = gt_alloc(sizeof *note);
    *note =
        (run_note){.store = queue->node->store, .id = job->id, .spent_s = gt_job_elapsed_s(job)};
    gt_copy(note->device_name, sizeof note->device_name, job->options.kind);
    job->noted_at = gt_now();
    gt_worker_post(queue->node->store_thread, write_run_note, free, note);
}
