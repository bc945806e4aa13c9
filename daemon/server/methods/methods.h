/* The socket's methods (docs/applications/socket.md). */
#pragma once

#include "daemon/server/methods/request.h"
#include "schema/ops/shapes.h"

/* For gt_queue's `on_change`. */
void gt_server_job_changed(void *observer, int64_t id);
/* Ends the long polls, and doctor's runners. */
void gt_server_stop(gt_server *server);

/* At start: removes what a daemon that was killed while copying has left. */
void gt_backups_clean(const gt_node *node);
void gt_backups_stop(gt_backups *backups);

cJSON *gt_shapes_to_json(const gt_shape_list *shapes);
/* On the store's thread: checks the shapes and stores a job for them, as `tune` does. `*text` is
 * its stored request, for gt_queue_add, and the caller's to free even after a failure. */
bool gt_submit_shapes(gt_request *request, const gt_entry *entry, const gt_shape_list *shapes,
                      const gt_job_options *options, char **text, int64_t *id);

/* Methods are gt_task_fns whose `data` is the request. */

/* These run on the loop, and finish the request themselves. */
void gt_method_status(void *data);
void gt_method_get(void *data);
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
void gt_method_challenge(void *data);
void gt_method_recheck(void *data);
void gt_method_regime(void *data);
void gt_method_pin(void *data);
void gt_method_unpin(void *data);
void gt_method_rollback(void *data);
void gt_method_reserve(void *data);
void gt_method_renew(void *data);
void gt_method_release(void *data);
void gt_method_report(void *data);
void gt_method_metrics(void *data);

/* These run on the store's thread, and only fill in the result or the error. */
void gt_method_ops(void *data);
void gt_method_compare(void *data);
void gt_method_import(void *data);
void gt_method_export(void *data);
void gt_method_forget(void *data);
void gt_method_list(void *data);
void gt_method_history(void *data);
