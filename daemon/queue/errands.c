#include "daemon/queue/errands.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/util.h"

enum { MAX_UNWRITTEN_LOG = 1 << 20 };

typedef struct {
    gt_errands *errands;
    gt_errand_outcome outcome;
    gt_error error;
    gt_findings findings;
    size_t count;
    char bytes[];
} errand;

static void finish(void *data)
{
    errand *task = data;
    gt_errands *errands = task->errands;
    errands->unwritten_log -= task->count;
    errands->on_done(errands->owner, &task->outcome);
    gt_findings_free(&task->findings);
    free(task);
}

static void post(gt_errands *errands, gt_task_fn *work, errand *task)
{
    task->errands = errands;
    errands->on_posted(errands->owner);
    gt_worker_post(errands->recorder.node->store_thread, work, finish, task);
}

static void conclude(errand *task, bool ok)
{
    task->outcome.failure = ok ? NULL : task->error.message;
}

static void open_recorder(void *data)
{
    errand *task = data;
    task->outcome.opened = gt_recorder_open(&task->errands->recorder, &task->error);
    conclude(task, task->outcome.opened);
}

void gt_errands_open(gt_errands *errands)
{
    post(errands, open_recorder, gt_alloc(sizeof(errand)));
}

static void write_findings(void *data)
{
    errand *task = data;
    conclude(task, gt_recorder_write(&task->errands->recorder, &task->findings, &task->error));
}

void gt_errands_write(gt_errands *errands, gt_findings *findings)
{
    if (findings->trial_count == 0 && findings->verdict_count == 0)
        return;
    errand *task = gt_alloc(sizeof *task);
    task->findings = *findings;
    *findings = (gt_findings){0};
    post(errands, write_findings, task);
}

static void write_log(void *data)
{
    errand *task = data;
    gt_recorder_log(&task->errands->recorder, task->bytes, task->count);
}

void gt_errands_log(gt_errands *errands, const char *bytes, size_t count)
{
    if (errands->unwritten_log > MAX_UNWRITTEN_LOG)
        return;
    errand *task = gt_alloc(sizeof *task + count);
    memcpy(task->bytes, bytes, count);
    task->count = count;
    errands->unwritten_log += count;
    post(errands, write_log, task);
}

static void note_hello_failure(void *data)
{
    errand *task = data;
    task->errands->recorder.entry->hello_failure = task->error;
}

void gt_errands_note_hello_failure(gt_errands *errands, const gt_error *cause)
{
    errand *task = gt_alloc(sizeof *task);
    task->error = *cause;
    post(errands, note_hello_failure, task);
}
