/* jobs, watch, cancel, pause and resume. Pending jobs come from the queue, and finished ones from
 * the store. */
#include "daemon/server/methods/methods.h"

#include <inttypes.h>
#include <stdlib.h>

#include "daemon/base/json_out.h"
#include "daemon/base/util.h"
#include "daemon/jobs/archive.h"
#include "daemon/store/owners.h"

enum { DEFAULT_LIMIT = 100, MAX_LIMIT = 10000, DEFAULT_TIMEOUT_S = 10, MAX_TIMEOUT_S = 60 };
enum { ALL_JOBS = 0 }; /* in place of an id: a pause waits for all to leave their devices */

/* A request that waits for a job to change. Its timer also brings the answer back to the top of
 * the loop, so that the client's next request never runs in the middle of the queue's work. */
typedef struct gt_waiter {
    LIST_ENTRY(gt_waiter) link;
    gt_request *request;
    int64_t id;
    bool until_finished;
    bool woken;
    uv_timer_t timer;
} waiter;

static int64_t id_of(const cJSON *object, const char *name)
{
    int64_t id = 0;
    gt_json_int(gt_json_get(object, name), &id);
    return id;
}

static void read_finished(void *data)
{
    gt_request *request = data;
    int64_t id = id_of(request->params, "job");
    if (gt_archive_job(request->node->store, id, &request->result, &request->error) &&
        !request->result)
        (void)gt_request_bad(request, "there is no job %" PRId64 "; tunectl jobs lists them", id);
}

static void send_job(gt_request *request, int64_t id)
{
    const gt_job *job = gt_queue_find(request->server->queue, id);
    if (!job) {
        gt_request_offload(request, read_finished, gt_request_finish);
        return;
    }
    request->result = gt_job_to_json(job);
    cJSON_AddArrayToObject(request->result, "results");
    gt_request_finish(request);
}

static void send_paused(gt_request *request)
{
    request->result = cJSON_CreateObject();
    cJSON_AddBoolToObject(request->result, "paused", request->server->queue->paused);
    gt_request_finish(request);
}

static void free_waiter(uv_handle_t *timer)
{
    free(timer->data);
}

static void stop_waiting(uv_timer_t *timer)
{
    waiter *waiting = timer->data;
    LIST_REMOVE(waiting, link);
    waiting->request->call->on_abandoned = NULL;
    uv_close((uv_handle_t *)timer, free_waiter);
    if (waiting->id == ALL_JOBS)
        send_paused(waiting->request);
    else
        send_job(waiting->request, waiting->id);
}

static void wake(waiter *waiting, int delay_ms)
{
    waiting->woken = true;
    uv_timer_start(&waiting->timer, stop_waiting, (uint64_t)delay_ms, 0);
}

static void on_abandoned(void *waiting)
{
    wake(waiting, 0);
}

static void wait_for_job(gt_request *request, int64_t id, double timeout_s, bool until_finished)
{
    waiter *waiting = gt_alloc(sizeof *waiting);
    *waiting = (waiter){.request = request, .id = id, .until_finished = until_finished};
    LIST_INSERT_HEAD(&request->server->waiters, waiting, link);
    uv_timer_init(&request->node->loop, &waiting->timer);
    waiting->timer.data = request->call->data = waiting;
    request->call->on_abandoned = on_abandoned;
    uv_timer_start(&waiting->timer, stop_waiting, (uint64_t)(timeout_s * 1000), 0);
}

static bool pending(const gt_job *job)
{
    return job && !gt_job_state_final(job->state);
}

static bool pausing(const gt_queue *queue)
{
    const gt_devices *devices = &queue->node->devices;
    for (int i = 0; i < devices->count && queue->paused; i++)
        if (devices->items[i].job)
            return true;
    return queue->paused && queue->standby_count > 0;
}

static bool wait_is_over(const waiter *waiting, const gt_queue *queue, int64_t changed)
{
    if (waiting->id == ALL_JOBS)
        return !pausing(queue);
    return waiting->id == changed &&
           !(waiting->until_finished && pending(gt_queue_find(queue, changed)));
}

/* Wakes one a millisecond, so that other clients are served between a crowd's answers. */
void gt_server_job_changed(void *observer, int64_t id)
{
    gt_server *server = observer;
    int ahead = 0;
    for (waiter *each = LIST_FIRST(&server->waiters); each; each = LIST_NEXT(each, link))
        ahead += each->woken;
    for (waiter *each = LIST_FIRST(&server->waiters); each; each = LIST_NEXT(each, link))
        if (!each->woken && wait_is_over(each, server->queue, id))
            wake(each, ahead++);
}

void gt_server_stop(gt_server *server)
{
    for (waiter *each = LIST_FIRST(&server->waiters); each; each = LIST_NEXT(each, link))
        wake(each, 0);
    gt_inquiries_stop(&server->inquiries);
}

void gt_method_watch(void *data)
{
    gt_request *request = data;
    int64_t id = 0;
    int64_t after = -1;
    double timeout_s = DEFAULT_TIMEOUT_S;
    if (!gt_param_int(request, "job", 1, INT64_MAX, &id) ||
        !gt_param_int(request, "after", -1, INT64_MAX, &after) ||
        !gt_param_seconds(request, "timeout", 0, MAX_TIMEOUT_S, &timeout_s)) {
        gt_request_finish(request);
        return;
    }
    gt_job *job = gt_queue_find(request->server->queue, id);
    if (job)
        gt_queue_wake(request->server->queue, job);
    if (pending(job) && job->revision == after && request->call->wants_reply)
        wait_for_job(request, id, timeout_s, false);
    else
        send_job(request, id);
}

static void cancel(void *data)
{
    gt_request *request = data;
    int64_t id = id_of(request->params, "job");
    gt_job *job = gt_queue_find(request->server->queue, id);
    if (!pending(job)) {
        send_job(request, id);
    } else if (request->error.message[0]) {
        gt_request_finish(request);
    } else {
        wait_for_job(request, id, DEFAULT_TIMEOUT_S, true);
        gt_queue_cancel(request->server->queue, job);
    }
}

static void check_owner(void *data)
{
    gt_request *request = data;
    int64_t id = id_of(request->params, "job");
    uid_t uid = request->call->caller.uid;
    bool alone;
    if (!gt_store_owns_alone(request->node->store, id, uid, &alone, &request->error) || alone)
        return;
    request->code = GT_RPC_DENIED;
    gt_error_set(&request->error,
                 "permission denied: somebody else asked for job %" PRId64
                 ", so cancelling it needs an operator, and uid %u is not one",
                 id, uid);
}

void gt_method_cancel(void *data)
{
    gt_request *request = data;
    int64_t id = 0;
    if (!gt_param_int(request, "job", 1, INT64_MAX, &id))
        gt_request_finish(request);
    else if (request->call->caller.is_operator ||
             !pending(gt_queue_find(request->server->queue, id)))
        cancel(request);
    else
        gt_request_offload(request, check_owner, cancel);
}

void gt_method_pause(void *data)
{
    gt_request *request = data;
    gt_queue_pause(request->server->queue, true);
    if (pausing(request->server->queue))
        wait_for_job(request, ALL_JOBS, DEFAULT_TIMEOUT_S, false);
    else
        send_paused(request);
}

void gt_method_resume(void *data)
{
    gt_request *request = data;
    gt_queue_pause(request->server->queue, false);
    send_paused(request);
}

static void list_finished(void *data)
{
    gt_request *request = data;
    int64_t limit = DEFAULT_LIMIT;
    if (gt_param_int(request, "limit", 0, MAX_LIMIT, &limit))
        request->result = gt_archive_list(request->node->store, (int)limit, &request->error);
}

static cJSON *merge_by_id(cJSON *finished, const gt_queue *queue)
{
    cJSON *all = cJSON_CreateArray();
    const gt_job *job = TAILQ_FIRST(&queue->jobs);
    while (job || finished->child) {
        if (job && (!finished->child || job->id < id_of(finished->child, "id"))) {
            cJSON_AddItemToArray(all, gt_job_to_json(job));
            job = TAILQ_NEXT(job, link);
        } else {
            cJSON_AddItemToArray(all, cJSON_DetachItemFromArray(finished, 0));
        }
    }
    cJSON_Delete(finished);
    return all;
}

/* Jobs enter and leave the queue in the order of the store's thread, so none is missed. */
static void add_pending(void *data)
{
    gt_request *request = data;
    if (request->result)
        request->result = merge_by_id(request->result, request->server->queue);
    gt_request_finish(request);
}

void gt_method_jobs(void *data)
{
    gt_request_offload(data, list_finished, add_pending);
}
