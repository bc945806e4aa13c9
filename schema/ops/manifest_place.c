#include "schema/ops/manifest_place.h"

#include <stdlib.h>
#include <string.h>

static const cJSON *member(const cJSON *object, const char *name, size_t length)
{
    for (const cJSON *item = object->child; item; item = item->next)
        if (item->string && strlen(item->string) == length &&
            strncmp(item->string, name, length) == 0)
            return item;
    return NULL;
}

/* Long strings are quoted only in part. */
static const cJSON *quoted_element(const cJSON *list, const char *quote)
{
    const char *end = strstr(quote, "\": ");
    size_t length = end ? (size_t)(end - quote) : 0;
    const cJSON *found = NULL;
    for (const cJSON *item = list->child; end && item; item = item->next)
        if (cJSON_IsString(item) && strncmp(item->valuestring, quote, length) == 0 &&
            (!found || !item->valuestring[length]))
            found = item;
    return found;
}

static const cJSON *step(const cJSON *item, const char **rest)
{
    static const char unknown[] = "unknown field '";
    const char *at = *rest + strspn(*rest, ".: ");
    if (*at == '[') {
        *rest = at + strcspn(at, ":.");
        return cJSON_GetArrayItem(item, (int)strtol(at + 1, NULL, 10));
    }
    *rest = "";
    if (*at == '"')
        return quoted_element(item, at + 1);
    if (strncmp(at, unknown, strlen(unknown)) == 0)
        return member(item, at + strlen(unknown), strcspn(at + strlen(unknown), "'"));
    *rest = at + strcspn(at, ".:[");
    const cJSON *found = member(item, at, (size_t)(*rest - at));
    if (found)
        return found;
    *rest = "";
    return member(item, at, strcspn(at, " "));
}

const cJSON *gt_manifest_place(const cJSON *manifest, const char *message)
{
    const cJSON *place = manifest;
    for (const cJSON *next; *message && (next = step(place, &message));)
        place = next;
    /* An element of a list has no key, and its brace often has a line to itself. */
    const cJSON *name = cJSON_GetObjectItemCaseSensitive(place, "name");
    return name && place != manifest && !place->string ? name : place;
}
