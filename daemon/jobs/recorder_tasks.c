#include "daemon/jobs/recorder_tasks.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/util.h"

enum { MAX_UNWRITTEN_LOG = 1 << 20 };

typedef struct {
    gt_recorder_tasks *tasks;
    gt_recorder_outcome outcome;
    gt_error error;
    gt_findings findings;
    size_t count;
    char bytes[];
} recorder_task;

static void finish(void *data)
{
    recorder_task *task = data;
    gt_recorder_tasks *tasks = task->tasks;
    tasks->unwritten_log -= task->count;
    tasks->on_done(tasks->owner, &task->outcome);
    gt_findings_free(&task->findings);
    free(task);
}

static void post(gt_recorder_tasks *tasks, gt_task_fn *work, recorder_task *task)
{
    task->tasks = tasks;
    tasks->on_posted(tasks->owner);
    gt_worker_post(tasks->recorder.node->store_thread, work, finish, task);
}

static void conclude(recorder_task *task, bool ok)
{
    task->outcome.failure = ok ? NULL : task->error.message;
}

static void open_recorder(void *data)
{
    recorder_task *task = data;
    task->outcome.opened = gt_recorder_open(&task->tasks->recorder, &task->error);
    conclude(task, task->outcome.opened);
}

void gt_recorder_tasks_open(gt_recorder_tasks *tasks)
{
    post(tasks, open_recorder, gt_alloc(sizeof(recorder_task)));
}

static void write_findings(void *data)
{
    recorder_task *task = data;
    conclude(task, gt_recorder_write(&task->tasks->recorder, &task->findings, &task->error));
}

void gt_recorder_tasks_write(gt_recorder_tasks *tasks, gt_findings *findings)
{
    if (findings->trial_count == 0 && findings->verdict_count == 0)
        return;
    recorder_task *task = gt_alloc(sizeof *task);
    task->findings = *findings;
    *findings = (gt_findings){0};
    post(tasks, write_findings, task);
}

static void write_log(void *data)
{
    recorder_task *task = data;
    gt_recorder_log(&task->tasks->recorder, task->bytes, task->count);
}

void gt_recorder_tasks_log(gt_recorder_tasks *tasks, const char *bytes, size_t count)
{
    if (tasks->unwritten_log > MAX_UNWRITTEN_LOG)
        return;
    recorder_task *task = gt_alloc(sizeof *task + count);
    memcpy(task->bytes, bytes, count);
    task->count = count;
    tasks->unwritten_log += count;
    post(tasks, write_log, task);
}

static void note_hello_failure(void *data)
{
    recorder_task *task = data;
    task->tasks->recorder.entry->hello_failure = task->error;
}

void gt_recorder_tasks_note_hello_failure(gt_recorder_tasks *tasks, const gt_error *cause)
{
    recorder_task *task = gt_alloc(sizeof *task);
    task->error = *cause;
    post(tasks, note_hello_failure, task);
}
