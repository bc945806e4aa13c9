#include "daemon/jobs/requesters.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "daemon/base/json_out.h"
#include "schema/util/text.h"

gt_requester gt_requester_describe(pid_t pid, uid_t uid)
{
    gt_requester requester = {.pid = pid, .uid = uid};
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/comm", (int)pid);
    FILE *file = fopen(path, "re");
    if (!file)
        return requester;
    if (fgets(requester.name, sizeof requester.name, file))
        requester.name[strcspn(requester.name, "\n")] = '\0';
    fclose(file);
    return requester;
}

static bool has(const gt_requesters *requesters, pid_t pid)
{
    for (int i = 0; i < requesters->count; i++)
        if (requesters->items[i].pid == pid)
            return true;
    return false;
}

void gt_requesters_add(gt_requesters *requesters, const gt_requester *requester)
{
    if (has(requesters, requester->pid))
        return;
    if (requesters->count == GT_MAX_REQUESTERS)
        memmove(requesters->items, requesters->items + 1,
                (size_t)--requesters->count * sizeof *requester);
    requesters->items[requesters->count++] = *requester;
}

cJSON *gt_requesters_to_json(const gt_requesters *requesters)
{
    cJSON *array = cJSON_CreateArray();
    for (const gt_requester *requester = requesters->items;
         requester < requesters->items + requesters->count; requester++) {
        cJSON *json = cJSON_CreateObject();
        gt_put_positive(json, "pid", requester->pid);
        gt_put_int(json, "uid", requester->uid);
        gt_put_text(json, "name", requester->name);
        cJSON_AddItemToArray(array, json);
    }
    return array;
}

void gt_requesters_from_json(const cJSON *array, gt_requesters *requesters)
{
    for (const cJSON *json = array ? array->child : NULL; json; json = json->next) {
        gt_requester requester = {.pid = (pid_t)gt_json_number(json, "pid", 0),
                                  .uid = (uid_t)gt_json_number(json, "uid", 0)};
        gt_copy(requester.name, sizeof requester.name, gt_json_text(json, "name", ""));
        gt_requesters_add(requesters, &requester);
    }
}

int gt_requesters_on(const gt_requesters *requesters, const gt_gpu_state *gpu)
{
    int count = 0;
    for (int i = 0; i < gpu->process_count; i++)
        count += gpu->processes[i] > 0 && has(requesters, gpu->processes[i]);
    return count;
}

static bool exists(pid_t pid)
{
    return pid > 0 && (kill(pid, 0) == 0 || errno == EPERM);
}

static int count_unknown(const gt_gpu_state *gpu)
{
    int count = 0;
    for (int i = 0; i < gpu->process_count; i++)
        count += !exists(gpu->processes[i]);
    return count;
}

static bool unknown_are_requesters(const gt_requesters *requesters, const gt_devices *devices)
{
    int unplaced = 0;
    for (int i = 0; i < requesters->count; i++)
        unplaced += requesters->items[i].pid == 0 || exists(requesters->items[i].pid);
    for (const gt_device *gpu = devices->items; gpu < devices->items + devices->count; gpu++) {
        int unknown = count_unknown(&gpu->state);
        bool one_is_our_runner = gpu->job != 0 && unknown > 0;
        unplaced -= gt_requesters_on(requesters, &gpu->state) + unknown - one_is_our_runner;
    }
    return unplaced >= 0;
}

gt_device_set gt_requesters_gpus(const gt_requesters *requesters, const gt_devices *devices)
{
    if (requesters->count == 0)
        return 0;
    bool unknown_too = unknown_are_requesters(requesters, devices);
    gt_device_set theirs = 0;
    for (int i = 0; i < devices->count; i++) {
        const gt_gpu_state *gpu = &devices->items[i].state;
        int own = gt_requesters_on(requesters, gpu) + (unknown_too ? count_unknown(gpu) : 0);
        if (devices->items[i].kind == GT_DEVICE_GPU && own >= gpu->process_count)
            theirs |= (gt_device_set)1 << i;
    }
    return theirs;
}
