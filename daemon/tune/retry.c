/* A bad spell of the node looks like a broken config. So before one that is served gives way, it
 * must fail again right after its successor has worked. */
#include "daemon/tune/state.h"

enum { MAX_RETRIES = 2 };

bool gt_retry_grant(gt_task *task, int config, gt_why why)
{
    int tries = 0;
    for (int i = 0; i < task->retried.count; i++)
        tries += task->retried.items[i] == config;
    if (!gt_why_transient(why) || tries == MAX_RETRIES)
        return false;
    gt_ints_add(&task->retried, config);
    return true;
}

static bool retry(gt_tuner *tuner, int shape, int config)
{
    gt_task *task = &tuner->tasks[shape];
    if (!gt_retry_grant(task, config, gt_tuner_why(tuner, shape, config)))
        return false;
    gt_ints_add(&task->retrying, config);
    tuner->session.wants_restart = true;
    return true;
}

/* The default matters only where no winner works. */
bool gt_retry_served(gt_tuner *tuner, int shape)
{
    const gt_task *task = &tuner->tasks[shape];
    if (task->winner != GT_NONE && !gt_tuner_why(tuner, shape, task->winner))
        return false;
    return retry(tuner, shape, task->winner) || retry(tuner, shape, task->served_import) ||
           retry(tuner, shape, task->default_config);
}

void gt_retry_end(gt_task *task, int config)
{
    for (int i = 0; i < task->retrying.count; i++)
        if (task->retrying.items[i] == config)
            task->retrying.items[i] = GT_NONE;
}
