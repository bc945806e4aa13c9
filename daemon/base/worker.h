/* A thread that does blocking work for the loop, in the order given. */
#pragma once

#include <uv.h>

typedef struct gt_worker gt_worker;
typedef void gt_task_fn(void *data);

gt_worker *gt_worker_start(uv_loop_t *loop);
/* `work` runs on the thread, then `done` on the loop. Either may be NULL. Until then the task
 * keeps the loop alive; an idle worker does not. */
void gt_worker_post(gt_worker *worker, gt_task_fn *work, gt_task_fn *done, void *data);
/* Only while idle, or from the last task's `done`. The loop must run once more to free it. */
void gt_worker_stop(gt_worker *worker);
