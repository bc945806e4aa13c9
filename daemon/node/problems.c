#include "daemon/node/problems.h"

#include <string.h>

#include "daemon/base/util.h"

/* True if that changes it. */
static bool put(gt_problems *problems, gt_problem kind, const char *message)
{
    gt_error fresh;
    gt_error_set(&fresh, "%s", message);
    pthread_mutex_lock(&problems->lock);
    bool changed = strcmp(problems->items[kind].message, fresh.message) != 0;
    problems->items[kind] = fresh;
    pthread_mutex_unlock(&problems->lock);
    return changed;
}

void gt_problems_set(gt_problems *problems, gt_problem kind, const char *message)
{
    if (put(problems, kind, message))
        gt_warn("%s", message);
}

bool gt_problems_clear(gt_problems *problems, gt_problem kind)
{
    return put(problems, kind, "");
}

cJSON *gt_problems_to_json(gt_problems *problems)
{
    cJSON *list = cJSON_CreateArray();
    pthread_mutex_lock(&problems->lock);
    for (int kind = 0; kind < GT_PROBLEM_KINDS; kind++)
        if (problems->items[kind].message[0])
            cJSON_AddItemToArray(list, cJSON_CreateString(problems->items[kind].message));
    pthread_mutex_unlock(&problems->lock);
    return list;
}
