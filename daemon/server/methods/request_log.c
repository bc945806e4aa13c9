#include "daemon/server/methods/request_log.h"

#include <math.h>
#include <string.h>

#include "daemon/base/json_out.h"
#include "schema/fields_json.h"

static bool alike(const gt_request_note *a, const gt_request_note *b)
{
    return a->job == b->job && a->miss == b->miss && strcmp(a->op, b->op) == 0 &&
           gt_fields_equal(&a->axes, &b->axes) && a->value_count == b->value_count &&
           memcmp(a->values, b->values, (size_t)a->value_count * sizeof *a->values) == 0 &&
           strcmp(a->refusal.message, b->refusal.message) == 0;
}

void gt_recent_requests_add(gt_recent_requests *recent, const gt_request_note *note)
{
    int place = 0;
    while (place < recent->count && !alike(&recent->items[place], note))
        place++;
    gt_request_note newest = place < recent->count ? recent->items[place] : *note;
    gt_requesters_add(&newest.requesters, &note->requesters.items[0]);
    newest.count++;
    newest.at = note->at;
    if (place == GT_RECENT_REQUESTS)
        place--;
    else if (place == recent->count)
        recent->count++;
    memmove(recent->items + 1, recent->items, (size_t)place * sizeof newest);
    recent->items[0] = newest;
}

static cJSON *note_to_json(const gt_request_note *note)
{
    cJSON *json = cJSON_CreateObject();
    gt_put_time(json, "at", note->at);
    gt_put_text(json, "op", note->op);
    cJSON *shapes = gt_json_from_fields(&note->axes);
    cJSON *values = note->value_count ? cJSON_AddArrayToObject(shapes, note->bucket_axis) : NULL;
    for (int i = 0; i < note->value_count; i++)
        cJSON_AddItemToArray(values, gt_json_from_int(note->values[i]));
    cJSON_AddItemToObject(json, "shapes", shapes);
    cJSON_AddBoolToObject(json, "miss", note->miss);
    gt_put_positive(json, "job", (double)note->job);
    gt_put_text(json, "error", note->refusal.message);
    gt_put_int(json, "count", note->count);
    cJSON_AddItemToObject(json, "asked_by", gt_requesters_to_json(&note->requesters));
    return json;
}

cJSON *gt_recent_requests_to_json(const gt_recent_requests *recent)
{
    cJSON *array = cJSON_CreateArray();
    for (int i = 0; i < recent->count; i++)
        cJSON_AddItemToArray(array, note_to_json(&recent->items[i]));
    return array;
}

int gt_request_tries(const gt_request_limits *limits, uint64_t shape)
{
    int count = 0;
    for (size_t i = 0; i < limits->tries && i < GT_REMEMBERED_SHAPES; i++)
        count += limits->tried[i] == shape;
    return count;
}

void gt_request_note_try(gt_request_limits *limits, uint64_t shape)
{
    limits->tried[limits->tries++ % GT_REMEMBERED_SHAPES] = shape;
}

gt_allowance *gt_request_allowance(gt_request_limits *limits, uid_t uid, int per_hour, double now)
{
    double paid = (now - limits->paid_at) * per_hour / 3600;
    limits->paid_at = now;
    gt_allowance *own = NULL;
    gt_allowance *least = limits->allowances;
    for (int i = 0; i < GT_REMEMBERED_USERS; i++) {
        gt_allowance *each = &limits->allowances[i];
        each->owed = fmax(0, each->owed - paid);
        if (each->uid == uid && each->owed > 0)
            own = each;
        if (each->owed < least->owed)
            least = each;
    }
    if (!own)
        *(own = least) = (gt_allowance){.uid = uid};
    return own;
}
