#include "daemon/base/json_out.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "daemon/base/util.h"
#include "schema/fields_json.h"
#include "schema/util/text.h"

static void put(cJSON *object, const char *name, cJSON *item)
{
    cJSON_DeleteItemFromObjectCaseSensitive(object, name);
    cJSON_AddItemToObject(object, name, item ? item : cJSON_CreateNull());
}

void gt_put_text(cJSON *object, const char *name, const char *text)
{
    cJSON *item = text && *text ? cJSON_CreateString(text) : NULL;
    if (item)
        gt_utf8_repair(item->valuestring);
    put(object, name, item);
}

void gt_put_figure(cJSON *object, const char *name, double figure, bool known)
{
    put(object, name, known ? cJSON_CreateNumber(round(figure * 1e6) / 1e6) : NULL);
}

void gt_put_positive(cJSON *object, const char *name, double figure)
{
    gt_put_figure(object, name, figure, figure > 0);
}

void gt_put_int(cJSON *object, const char *name, int64_t value)
{
    put(object, name, gt_json_from_int(value));
}

void gt_put_fields(cJSON *object, const char *name, const gt_fields *fields)
{
    put(object, name, fields ? gt_json_from_fields(fields) : NULL);
}

void gt_put_time(cJSON *object, const char *name, double seconds)
{
    time_t whole = (time_t)seconds;
    struct tm parts;
    char text[32] = "";
    if (seconds > 0 && gmtime_r(&whole, &parts))
        strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", &parts);
    gt_put_text(object, name, text);
}

char *gt_print_json(cJSON *value)
{
    char *text = cJSON_PrintUnformatted(value);
    cJSON_Delete(value);
    return text ? text : gt_format("null");
}

cJSON *gt_parse_stored(const char *text)
{
    return gt_json_parse(text, strlen(text), NULL);
}
