#include "daemon/jobs/recorder_tasks.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/util.h"
#include "schema/ops/axis.h"

enum { MAX_UNWRITTEN_LOG = 1 << 20, MAX_WAITING_TRIALS = 256, MAX_WAITING_VERDICTS = 16 };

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

static void post(gt_recorder_tasks *tasks, gt_task_fn *work, gt_task_fn *done, recorder_task *task)
{
    task->tasks = tasks;
    tasks->on_posted(tasks->owner);
    gt_worker_post(tasks->recorder.node->store_thread, work, done, task);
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
    post(tasks, open_recorder, finish, gt_alloc(sizeof(recorder_task)));
}

static bool axes_changed(const gt_recorder *recorder)
{
    const gt_op *ours = recorder->entry->op;
    const gt_entry *now = gt_catalog_find(&recorder->node->catalog, ours->name, NULL);
    bool changed = now && now->op->axis_count != ours->axis_count;
    for (int i = 0; now && now->op != ours && i < ours->axis_count; i++)
        changed |= gt_axis_find(now->op, ours->axes[i].name) < 0;
    return changed;
}

static void write_findings(void *data)
{
    recorder_task *task = data;
    gt_recorder *recorder = &task->tasks->recorder;
    task->outcome.outdated = axes_changed(recorder);
    if (task->outcome.outdated)
        return;
    bool ok = gt_recorder_write(recorder, &task->findings, &task->error);
    task->outcome.stored = ok ? &task->findings : NULL;
    conclude(task, ok);
}

static void write_waiting(gt_recorder_tasks *tasks);

static void finish_write(void *data)
{
    gt_recorder_tasks *tasks = ((const recorder_task *)data)->tasks;
    tasks->writing = false;
    write_waiting(tasks);
    finish(data);
}

static void write_waiting(gt_recorder_tasks *tasks)
{
    if (tasks->writing || (tasks->waiting.trial_count == 0 && tasks->waiting.verdict_count == 0))
        return;
    recorder_task *task = gt_alloc(sizeof *task);
    task->findings = tasks->waiting;
    tasks->waiting = (gt_findings){0};
    tasks->writing = true;
    post(tasks, write_findings, finish_write, task);
}

void gt_recorder_tasks_write(gt_recorder_tasks *tasks, gt_findings *findings)
{
    gt_findings_take(&tasks->waiting, findings);
    write_waiting(tasks);
}

bool gt_recorder_tasks_behind(const gt_recorder_tasks *tasks)
{
    return tasks->waiting.trial_count >= MAX_WAITING_TRIALS ||
           tasks->waiting.verdict_count >= MAX_WAITING_VERDICTS;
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
    post(tasks, write_log, finish, task);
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
    post(tasks, note_hello_failure, finish, task);
}
