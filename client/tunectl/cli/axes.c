#include "client/tunectl/cli/axes.h"

#include <stdlib.h>
#include <string.h>

#include "schema/fields.h"
#include "schema/util/memory.h"

static const char spaces[] = " \t\r\n";

static bool add_list(cJSON *axes, const char *name, char *values, gt_error *error)
{
    cJSON *list = gt_must(cJSON_AddArrayToObject(axes, name));
    for (const char *value = strsep(&values, ","); value; value = strsep(&values, ",")) {
        if (!*value)
            return gt_fail(error,
                           "the list for '%.80s' has an empty entry; write %.80s=1,16,256 "
                           "without spaces",
                           name, name);
        /* 4,096 would otherwise be tuned as 4 and 96. */
        if (list->child && value[0] == '0' && strlen(value) == 3 &&
            strspn(value, "0123456789") == 3)
            return gt_fail(error,
                           "',%s' in the list for '%.80s' looks like part of a number; "
                           "commas separate values, so write 4096, not 4,096",
                           value, name);
        cJSON_AddItemToArray(list, gt_must(cJSON_CreateString(value)));
    }
    return true;
}

static bool add_axis(cJSON *axes, char *word, bool lists, gt_error *error)
{
    char *equals = strchr(word, '=');
    if (!equals || equals == word)
        return gt_fail(error, "expected AXIS=VALUE, such as tokens=64, but got '%.80s'", word);
    *equals = '\0';
    char *values = equals + 1;
    if (!*values)
        return gt_fail(error, "axis '%.80s' has no value; write %.80s=VALUE without spaces", word,
                       word);
    /* This lookup ignores letter case, as axis names do. */
    if (cJSON_GetObjectItem(axes, word))
        return gt_fail(error, "axis '%.80s' is repeated; give it once%s", word,
                       lists ? ", with commas between several values" : "");
    if (cJSON_GetArraySize(axes) == GT_MAX_FIELDS)
        return gt_fail(error, "a shape has at most %d axes", GT_MAX_FIELDS);
    if (!strchr(values, ',')) {
        gt_must(cJSON_AddStringToObject(axes, word, values));
        return true;
    }
    if (strchr(values, '='))
        return gt_fail(error, "put spaces between axes, not commas: '%.80s=%.80s'", word, values);
    if (!lists)
        return gt_fail(error, "axis '%.80s' takes one value here, not the list '%.80s'", word,
                       values);
    return add_list(axes, word, values, error);
}

cJSON *gt_axes_parse(const char *const *words, int count, bool lists, gt_error *error)
{
    cJSON *axes = gt_must(cJSON_CreateObject());
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        char *copy = gt_must(strdup(words[i]));
        char *rest = NULL;
        for (char *word = strtok_r(copy, spaces, &rest); ok && word;
             word = strtok_r(NULL, spaces, &rest))
            ok = add_axis(axes, word, lists, error);
        free(copy);
    }
    if (ok)
        return axes;
    cJSON_Delete(axes);
    return NULL;
}
