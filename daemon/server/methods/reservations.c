/* reserve, renew and release. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "daemon/base/json_out.h"
#include "daemon/base/util.h"
#include "daemon/server/methods/methods.h"
#include "schema/util/text.h"

static const char *describe_wait(const gt_reservation *reservation)
{
    if (reservation->devices)
        return NULL;
    if (reservation->wait == GT_WAIT_READING)
        return "the driver's report on the GPU";
    if (reservation->wait == GT_WAIT_TURN)
        return "a job or another reservation to leave the GPU";
    if (reservation->wait == GT_WAIT_DAEMON)
        return "another gputuned to leave the GPU";
    if (reservation->wait == GT_WAIT_BUSY)
        return "another process to leave the GPU (--share would not wait)";
    return "a GPU to recover (tunectl status says which)";
}

static cJSON *reservation_to_json(const gt_reservation *reservation, const gt_devices *devices)
{
    cJSON *json = cJSON_CreateObject();
    gt_put_int(json, "reservation", reservation->id);
    gt_put_text(json, "waiting_for", describe_wait(reservation));
    cJSON *gpus = cJSON_AddArrayToObject(json, "gpus");
    const char *target = NULL;
    bool job_running = false;
    for (int i = 0; i < devices->count; i++) {
        if (!gt_device_in(reservation->devices, i))
            continue;
        cJSON_AddItemToArray(gpus, cJSON_CreateString(devices->items[i].info.uuid));
        target = devices->items[i].info.name;
        job_running |= devices->items[i].job != 0;
    }
    gt_put_text(json, "target", target);
    cJSON_AddBoolToObject(json, "job_running", job_running);
    return json;
}

/* `list` is as CUDA_VISIBLE_DEVICES, or NULL for all. */
static gt_device_set gpus_among(const gt_devices *devices, const char *list)
{
    if (!list)
        return ~(gt_device_set)0;
    gt_device_set set = 0;
    char *words = gt_format("%s", list);
    char *rest = NULL;
    for (const char *word = strtok_r(words, ", ", &rest); word;
         word = strtok_r(NULL, ", ", &rest)) {
        int64_t index = -1;
        bool by_index = gt_parse_int(word, &index);
        for (int i = 0; i < devices->count; i++) {
            const gt_gpu_info *gpu = &devices->items[i].info;
            if (by_index ? gpu->ordinal == index : strncasecmp(gpu->uuid, word, strlen(word)) == 0)
                set |= (gt_device_set)1 << i;
        }
    }
    free(words);
    return set;
}

static bool within_quota(gt_request *request)
{
    const gt_caller *caller = &request->call->caller;
    const gt_reservations *all = &request->server->queue->reservations;
    if (caller->is_operator)
        return true;
    if (request->node->settings.max_user_jobs == 0)
        return gt_fail(&request->error,
                       "only operators may reserve GPUs here (max_user_jobs is 0)");
    for (int i = 0; i < all->count; i++)
        if (all->items[i].uid == caller->uid)
            return gt_fail(&request->error,
                           "you have a reservation already; one that is abandoned ends after %d s",
                           GT_RESERVATION_LAPSE_S);
    return true;
}

static bool reserve(gt_request *request)
{
    gt_queue *queue = request->server->queue;
    gt_devices *devices = &request->node->devices;
    int64_t count = 1;
    if (!gt_param_int(request, "gpus", 1, GT_MAX_GPUS, &count) || !within_quota(request))
        return false;
    if (devices->gpu_count == 0)
        return gt_fail(&request->error, "cannot reserve a GPU: %s", devices->no_gpu.message);
    gt_reservation *reservation = gt_reservations_add(&queue->reservations);
    if (!reservation)
        return gt_fail(&request->error, "there are %d reservations already, which is the limit",
                       GT_MAX_RESERVATIONS);
    const char *among = gt_json_text(request->params, "among", NULL);
    bool share = cJSON_IsTrue(gt_json_get(request->params, "share"));
    reservation->uid = request->call->caller.uid;
    reservation->among = gpus_among(devices, among);
    reservation->need = (gt_need){.kind = GT_DEVICE_GPU,
                                  .count = (int)count,
                                  .share = share,
                                  .lockless = share && request->node->settings.private};
    gt_queue_renew(queue, reservation, false);
    if (reservation->wait == GT_WAIT_IMPOSSIBLE) {
        gt_queue_release(queue, reservation);
        return gt_request_bad(request, "the daemon does not have %d GPU%s%s%.200s", (int)count,
                              count > 1 ? "s of one kind" : "", among ? " among " : "",
                              among ? among : "");
    }
    request->result = reservation_to_json(reservation, devices);
    return true;
}

void gt_method_reserve(void *data)
{
    reserve(data);
    gt_request_finish(data);
}

static gt_reservation *find_own(gt_request *request)
{
    int64_t id = 0;
    if (!gt_param_int(request, "reservation", 1, INT64_MAX, &id))
        return NULL;
    const gt_caller *caller = &request->call->caller;
    gt_reservation *found = gt_reservations_find(&request->server->queue->reservations, id);
    if (!found) {
        gt_error_set(&request->error,
                     "the reservation has ended: it was released or not renewed for %d s, or the "
                     "daemon restarted",
                     GT_RESERVATION_LAPSE_S);
    } else if (found->uid != caller->uid && !caller->is_operator) {
        request->code = GT_RPC_DENIED;
        gt_error_set(&request->error, "the reservation is another user's");
        return NULL;
    }
    return found;
}

void gt_method_renew(void *data)
{
    gt_request *request = data;
    gt_reservation *reservation = find_own(request);
    if (reservation) {
        gt_queue_renew(request->server->queue, reservation,
                       cJSON_IsTrue(gt_json_get(request->params, "tuning")));
        request->result = reservation_to_json(reservation, &request->node->devices);
    }
    gt_request_finish(request);
}

void gt_method_release(void *data)
{
    gt_request *request = data;
    gt_reservation *reservation = find_own(request);
    if (reservation) {
        request->result = cJSON_CreateObject();
        gt_put_int(request->result, "reservation", reservation->id);
        gt_queue_release(request->server->queue, reservation);
    }
    gt_request_finish(request);
}
