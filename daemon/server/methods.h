/* The socket's methods (docs/socket.md). */
#pragma once

#include "daemon/base/store_turns.h"
#include "daemon/doctor/inquiry.h"
#include "daemon/queue/queue.h"
#include "daemon/server/backup.h"
#include "daemon/server/request_book.h"
#include "daemon/server/rpc.h"
#include "schema/ops/shapes.h"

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

/* A gt_call_fn; the context is a gt_server. */
void gt_server_dispatch(void *context, gt_call *call);
/* For gt_queue's `on_change`. */
void gt_server_job_changed(void *observer, int64_t id);
/* Ends the long polls, and doctor's runners. */
void gt_server_stop(gt_server *server);

/* Sends the result, or else the error, and frees the request. A gt_task_fn. */
void gt_request_finish(void *data);
/* Runs `work` on the store's thread, then `done` on the loop. */
void gt_request_offload(gt_request *request, gt_task_fn *work, gt_task_fn *done);
/* The same for work that may make recheck jobs, in the gt_rechecks at `extra`. It is finished. */
void gt_request_offload_with_rechecks(gt_request *request, gt_task_fn *work);
/* Sets the code to match, for `return gt_request_bad(request, ...)`. */
#define gt_request_bad(request, ...)                                                               \
    ((request)->code = GT_RPC_BAD_INPUT, gt_fail(&(request)->error, __VA_ARGS__))

/* The dispatcher has checked the names and types of parameters. These check the range, and leave
 * `*value` alone if the parameter is absent. */
bool gt_param_int(gt_request *request, const char *name, int64_t least, int64_t most,
                  int64_t *value);
bool gt_param_seconds(gt_request *request, const char *name, double least, double most,
                      double *value);

cJSON *gt_shapes_to_json(const gt_shape_list *shapes);
/* On the store's thread: checks the shapes and stores a job for them, as `tune` does. `*text` is
 * its stored request, for gt_queue_add, and the caller's to free even after a failure. */
bool gt_submit_shapes(gt_request *request, const gt_entry *entry, const gt_shape_list *shapes,
                      const gt_job_options *options, char **text, int64_t *id);

/* Methods are gt_task_fns whose `data` is the request. */

/* These run on the loop, and finish the request themselves. */
void gt_method_status(void *data);
void gt_method_doctor(void *data);
void gt_method_pause(void *data);
void gt_method_resume(void *data);
void gt_method_backup(void *data);
void gt_method_tune(void *data);
void gt_method_request(void *data);
void gt_method_jobs(void *data);
void gt_method_watch(void *data);
void gt_method_cancel(void *data);
void gt_method_bench(void *data);
void gt_method_recheck(void *data);
void gt_method_regime(void *data);
void gt_method_pin(void *data);
void gt_method_unpin(void *data);
void gt_method_rollback(void *data);
void gt_method_report(void *data);
void gt_method_metrics(void *data);

/* These run on the store's thread, and only fill in the result or the error. */
void gt_method_ops(void *data);
void gt_method_import(void *data);
void gt_method_export(void *data);
void gt_method_get(void *data);
void gt_method_list(void *data);
void gt_method_history(void *data);
