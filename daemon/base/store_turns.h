/* Requests on their way to the store's thread. Users take turns there, and only a few requests are
 * posted at a time, so a crowd delays neither another user nor a job's writes. Runs on the loop. */
#pragma once

#include "daemon/base/worker.h"

/* {0} is empty. */
typedef struct {
    struct gt_lane *lanes; /* one for each user who waits, the next to be served first */
    int posted;
} gt_store_turns;

/* As gt_worker_post. One user's tasks keep their order. */
void gt_store_turns_post(gt_store_turns *turns, gt_worker *thread, uid_t user, gt_task_fn *work,
                         gt_task_fn *done, void *data);
