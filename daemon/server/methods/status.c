/* status and ops: the state of the daemon itself. */
#include "daemon/server/methods/methods.h"

#include <unistd.h>

#include "daemon/base/json_out.h"
#include "daemon/base/util.h"
#include "schema/ops/manifest.h"

static cJSON *device_to_json(const gt_devices *devices, const gt_device *device)
{
    gt_error fault;
    cJSON *json = cJSON_CreateObject();
    gt_put_text(json, "kind", device->kind == GT_DEVICE_GPU ? "gpu" : "cpu");
    gt_put_int(json, "index", device->info.index);
    gt_put_text(json, "uuid", device->kind == GT_DEVICE_GPU ? device->info.uuid : NULL);
    gt_put_text(json, "name", device->info.name);
    gt_put_positive(json, "memory_bytes", device->info.memory_bytes);
    gt_put_figure(json, "free_bytes", device->state.free_bytes, device->state.free_bytes >= 0);
    cJSON_AddBoolToObject(json, "busy", device->busy || device->locked);
    gt_put_positive(json, "job", (double)device->job);
    gt_put_text(json, "fault", gt_device_works(devices, device, &fault) ? NULL : fault.message);
    return json;
}

static void put_devices(cJSON *array, const gt_devices *devices, gt_device_kind kind)
{
    for (int i = 0; i < devices->count; i++)
        if (devices->items[i].kind == kind)
            cJSON_AddItemToArray(array, device_to_json(devices, &devices->items[i]));
}

static void put_job_counts(cJSON *status, const gt_queue *queue)
{
    int counts[GT_JOB_CANCELLED + 1] = {0};
    for (const gt_job *job = TAILQ_FIRST(&queue->jobs); job; job = TAILQ_NEXT(job, link))
        counts[job->state]++;
    cJSON *jobs = cJSON_AddObjectToObject(status, "jobs");
    gt_put_int(jobs, "queued", counts[GT_JOB_QUEUED]);
    gt_put_int(jobs, "running", counts[GT_JOB_RUNNING]);
}

static void send_status(void *data)
{
    gt_request *request = data;
    const gt_node *node = request->node;
    cJSON *status = request->result = cJSON_CreateObject();
    gt_put_text(status, "version", GPUTUNE_VERSION);
    gt_put_int(status, "pid", getpid());
    gt_put_figure(status, "uptime_s", gt_now() - request->server->started_at, true);
    gt_put_text(status, "state_dir", node->settings.state_dir);
    gt_put_text(status, "socket", node->settings.socket);
    cJSON_AddBoolToObject(status, "paused", request->server->queue->paused);
    cJSON *caller = cJSON_AddObjectToObject(status, "caller");
    gt_put_int(caller, "uid", request->call->caller.uid);
    cJSON_AddBoolToObject(caller, "operator", request->call->caller.is_operator);
    gt_put_int(status, "winners", node->winner_count);
    put_job_counts(status, request->server->queue);
    cJSON *devices = cJSON_AddArrayToObject(status, "devices");
    put_devices(devices, &node->devices, GT_DEVICE_GPU);
    put_devices(devices, &node->devices, GT_DEVICE_CPU);
    cJSON_AddItemToObject(status, "requests",
                          gt_recent_requests_to_json(&request->server->recent_requests));
    cJSON *problems = gt_node_problems(request->node);
    cJSON_AddItemToObject(status, "problems", problems);
    for (int i = 0; i < node->catalog.count; i++)
        if (node->catalog.entries[i]->broken)
            cJSON_AddItemToArray(problems, cJSON_CreateString(node->catalog.entries[i]->broken));
    gt_request_finish(request);
}

static void send_to_waiters(void *data)
{
    gt_server *server = data;
    gt_request *next = server->status_waiters;
    server->status_waiters = NULL;
    while (next) {
        gt_request *request = next;
        next = request->extra;
        send_status(request);
    }
}

/* A crowd shares one reading, or else the jobs' own would wait behind theirs. */
static void wait_for_reading(gt_request *request)
{
    gt_server *server = request->server;
    request->extra = server->status_waiters;
    server->status_waiters = request;
    if (!request->extra)
        gt_devices_read(&request->node->devices, send_to_waiters, server);
}

void gt_method_status(void *data)
{
    gt_request *request = data;
    gt_devices *devices = &request->node->devices;
    gt_slot slots[GT_MAX_DEVICES];
    gt_devices_slots(devices, slots);
    bool current = true;
    for (int i = 0; i < devices->count; i++)
        current &= slots[i].current;
    if (current)
        send_status(request);
    else
        wait_for_reading(request);
}

static cJSON *entry_to_json(const gt_node *node, const gt_entry *entry)
{
    cJSON *json = entry->op ? gt_manifest_to_json(entry->op) : cJSON_CreateObject();
    gt_error reason = entry->hello_failure;
    if (!entry->op)
        gt_put_text(json, "name", entry->name);
    bool available = entry->op && gt_node_can_run(node, entry, &reason) && !reason.message[0];
    gt_put_text(json, "folder", entry->folder);
    gt_put_text(json, "state", available ? "available" : entry->op ? "unavailable" : "broken");
    gt_put_text(json, "reason", entry->op ? reason.message : entry->broken);
    return json;
}

void gt_method_ops(void *data)
{
    gt_request *request = data;
    const gt_catalog *catalog = &request->node->catalog;
    const char *name = gt_json_text(request->params, "op", NULL);
    const gt_entry *only = name ? gt_catalog_named(catalog, name) : NULL;
    if (name && !only) {
        request->code = GT_RPC_BAD_INPUT;
        gt_catalog_find(catalog, name, &request->error);
        return;
    }
    request->result = cJSON_CreateArray();
    for (int i = 0; i < catalog->count; i++)
        if (!only || only == catalog->entries[i])
            cJSON_AddItemToArray(request->result,
                                 entry_to_json(request->node, catalog->entries[i]));
}
