/* metrics: the daemon's state from the loop, and then the store's totals from its thread. */
#include "daemon/server/methods/methods.h"

#include <time.h>

#include "daemon/base/json_out.h"
#include "daemon/base/util.h"
#include "daemon/report/metrics.h"

static void add_daemon(cJSON *metrics, const gt_server *server)
{
    cJSON *info = gt_metric_add(metrics, "gputune_build_info", "Always 1, with the version.");
    gt_put_text(gt_metric_sample(info, 1), "version", GPUTUNE_VERSION);
    gt_metric_sample(gt_metric_add(metrics, "gputune_uptime_seconds", "Time since the start."),
                     (double)(int64_t)(gt_now() - server->started_at));
    gt_metric_sample(gt_metric_add(metrics, "gputune_paused", "1 while tuning is paused."),
                     server->queue->paused);
}

static void add_jobs(cJSON *metrics, const gt_queue *queue)
{
    int counts[GT_JOB_CANCELLED + 1] = {0};
    double now = (double)time(NULL), oldest = now;
    for (const gt_job *job = TAILQ_FIRST(&queue->jobs); job; job = TAILQ_NEXT(job, link)) {
        counts[job->state]++;
        if (job->state == GT_JOB_QUEUED && job->created_at < oldest)
            oldest = job->created_at;
    }
    cJSON *jobs = gt_metric_add(metrics, "gputune_jobs", "Jobs that have not ended.");
    gt_put_text(gt_metric_sample(jobs, counts[GT_JOB_QUEUED]), "state", "queued");
    gt_put_text(gt_metric_sample(jobs, counts[GT_JOB_RUNNING]), "state", "running");
    gt_metric_sample(gt_metric_add(metrics, "gputune_oldest_queued_job_age_seconds",
                                   "Age of the oldest job that waits; 0 if none does."),
                     (double)(int64_t)(now - oldest));
}

static void add_devices(cJSON *metrics, const gt_devices *devices)
{
    cJSON *samples = gt_metric_add(metrics, "gputune_device_tuning", "1 while a job holds it.");
    for (const gt_device *device = devices->items; device < devices->items + devices->count;
         device++) {
        cJSON *labels = gt_metric_sample(samples, device->job != 0);
        gt_put_text(labels, "device", device->info.uuid);
        gt_put_text(labels, "name", device->info.name);
    }
}

static void add_problems(cJSON *metrics, gt_node *node)
{
    cJSON *problems = gt_node_problems(node);
    gt_metric_sample(gt_metric_add(metrics, "gputune_problems",
                                   "Faults of GPUs, files and the snapshot; see tunectl status."),
                     cJSON_GetArraySize(problems));
    cJSON_Delete(problems);
}

static void add_ops(cJSON *metrics, const gt_node *node)
{
    cJSON *samples = gt_metric_add(metrics, "gputune_op_available", "1 if it can be tuned here.");
    int broken = 0;
    for (int i = 0; i < node->catalog.count; i++) {
        const gt_entry *entry = node->catalog.entries[i];
        broken += !entry->op;
        if (!entry->op)
            continue;
        gt_error reason = entry->hello_failure;
        bool available = gt_node_can_run(node, entry, &reason) && !reason.message[0];
        gt_put_text(gt_metric_sample(samples, available), "op", entry->op->name);
    }
    gt_metric_sample(gt_metric_add(metrics, "gputune_broken_manifests", "Manifests not loaded."),
                     broken);
}

static void add_stored(void *data)
{
    gt_request *request = data;
    add_ops(request->result, request->node);
    if (!gt_metrics_add_stored(request->node->store, request->result, &request->error)) {
        cJSON_Delete(request->result);
        request->result = NULL;
    }
}

void gt_method_metrics(void *data)
{
    gt_request *request = data;
    request->result = cJSON_CreateArray();
    add_daemon(request->result, request->server);
    add_jobs(request->result, request->server->queue);
    add_devices(request->result, &request->node->devices);
    add_problems(request->result, request->node);
    gt_request_offload(request, add_stored, gt_request_finish);
}
