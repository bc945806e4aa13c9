#include "daemon/queue/askers.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "daemon/base/json_out.h"
#include "schema/util/text.h"

gt_asker gt_asker_describe(pid_t pid, uid_t uid)
{
    gt_asker asker = {.pid = pid, .uid = uid};
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/comm", (int)pid);
    FILE *file = fopen(path, "re");
    if (!file)
        return asker;
    if (fgets(asker.name, sizeof asker.name, file))
        asker.name[strcspn(asker.name, "\n")] = '\0';
    fclose(file);
    return asker;
}

static bool has(const gt_askers *askers, pid_t pid)
{
    for (int i = 0; i < askers->count; i++)
        if (askers->items[i].pid == pid)
            return true;
    return false;
}

void gt_askers_add(gt_askers *askers, const gt_asker *asker)
{
    if (has(askers, asker->pid))
        return;
    if (askers->count == GT_MAX_ASKERS)
        memmove(askers->items, askers->items + 1, (size_t)--askers->count * sizeof *asker);
    askers->items[askers->count++] = *asker;
}

cJSON *gt_askers_to_json(const gt_askers *askers)
{
    cJSON *array = cJSON_CreateArray();
    for (const gt_asker *asker = askers->items; asker < askers->items + askers->count; asker++) {
        cJSON *json = cJSON_CreateObject();
        gt_put_positive(json, "pid", asker->pid);
        gt_put_int(json, "uid", asker->uid);
        gt_put_text(json, "name", asker->name);
        cJSON_AddItemToArray(array, json);
    }
    return array;
}

void gt_askers_from_json(const cJSON *array, gt_askers *askers)
{
    for (const cJSON *json = array ? array->child : NULL; json; json = json->next) {
        gt_asker asker = {.pid = (pid_t)gt_json_number(json, "pid", 0),
                          .uid = (uid_t)gt_json_number(json, "uid", 0)};
        gt_copy(asker.name, sizeof asker.name, gt_json_text(json, "name", ""));
        gt_askers_add(askers, &asker);
    }
}

int gt_askers_on(const gt_askers *askers, const gt_gpu_state *gpu)
{
    int count = 0;
    for (int i = 0; i < gpu->process_count; i++)
        count += gpu->processes[i] > 0 && has(askers, gpu->processes[i]);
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

static bool unknown_are_askers(const gt_askers *askers, const gt_devices *devices)
{
    int unplaced = 0;
    for (int i = 0; i < askers->count; i++)
        unplaced += askers->items[i].pid == 0 || exists(askers->items[i].pid);
    for (const gt_device *gpu = devices->items; gpu < devices->items + devices->gpu_count; gpu++) {
        int unknown = count_unknown(&gpu->state);
        bool one_is_our_runner = gpu->job != 0 && unknown > 0;
        unplaced -= gt_askers_on(askers, &gpu->state) + unknown - one_is_our_runner;
    }
    return unplaced >= 0;
}

gt_device_set gt_askers_gpus(const gt_askers *askers, const gt_devices *devices)
{
    if (askers->count == 0)
        return 0;
    bool unknown_too = unknown_are_askers(askers, devices);
    gt_device_set theirs = 0;
    for (int i = 0; i < devices->gpu_count; i++) {
        const gt_gpu_state *gpu = &devices->items[i].state;
        int own = gt_askers_on(askers, gpu) + (unknown_too ? count_unknown(gpu) : 0);
        if (own >= gpu->process_count)
            theirs |= (gt_device_set)1 << i;
    }
    return theirs;
}
