/* What every method works with: the server's state, its request, and its parameters. */
#pragma once

#include "daemon/base/store_turns.h"
#include "daemon/doctor/inquiry.h"
#include "daemon/queue/queue.h"
#include "daemon/server/methods/call.h"
#include "daemon/server/methods/request_log.h"

enum { GT_MAX_BACKUPS = 4 };

/* The copies of the database that clients are fetching. Used on the loop. {0} is none. */
typedef struct {
    struct gt_backup *slots[GT_MAX_BACKUPS];
    atomic_bool stopping;
} gt_backups;

/* Its thread exists only while reports are pending. */
typedef struct {
    int pending;
    gt_worker *thread;
    gt_store_turns turns;
} gt_reporter;

typedef struct {
    gt_node *node;
    gt_queue *queue;
    double started_at;
    LIST_HEAD(, gt_waiter) waiters;
    gt_inquiries inquiries;
    gt_recent_requests recent_requests;
    gt_request_limits request_limits;
    gt_store_turns store_turns;
    gt_store_turns reader_turns;
    gt_reporter reporter;
    gt_backups backups;
    void *status_waiters; /* requests that wait for the driver, linked through `extra` */
} gt_server;

/* One call on its way through a method. */
typedef struct {
    gt_server *server;
    gt_node *node;
    gt_call *call;
    const cJSON *params;
    cJSON *result;
    gt_rpc_code code; /* with `error`, if there is no result */
    gt_error error;
    void *extra;
} gt_request;

/* Sends the result, or else the error, and frees the request. A gt_task_fn. */
void gt_request_finish(void *data);
/* Runs `work` on the store's thread, then `done` on the loop. */
void gt_request_offload(gt_request *request, gt_task_fn *work, gt_task_fn *done);
/* The same for work that may make recheck jobs, in the gt_rechecks at `extra`. It is finished. */
void gt_request_offload_with_rechecks(gt_request *request, gt_task_fn *work);
/* On the store's thread, after a change of winners. The result says if lookups lack it yet. */
void gt_request_publish(gt_request *request);
/* Sets the code to match, for `return gt_request_bad(request, ...)`. */
#define gt_request_bad(request, ...)                                                               \
    ((request)->code = GT_RPC_BAD_INPUT, gt_fail(&(request)->error, __VA_ARGS__))

/* Left out, or null. */
bool gt_param_absent(const cJSON *item);
/* The dispatcher has checked the names and types of parameters. These check the range, and leave
 * `*value` alone if the parameter is absent. */
bool gt_param_int(gt_request *request, const char *name, int64_t least, int64_t most,
                  int64_t *value);
bool gt_param_seconds(gt_request *request, const char *name, double least, double most,
                      double *value);
bool gt_param_budget(gt_request *request, double *seconds);
