/* Reading a gputune_config. */
#include <stdio.h>
#include <string.h>

#include "client/include/gputune.h"
#include "schema/packed.h"

_Static_assert(sizeof(gputune_config) == 2560 &&
                   sizeof((gputune_config){0}.packed) == GT_PACKED_SIZE,
               "programs allocate this struct themselves");
_Static_assert((int)GPUTUNE_INTEGER == GT_INT && (int)GPUTUNE_BOOLEAN == GT_BOOL &&
                   (int)GPUTUNE_STRING == GT_TEXT,
               "kinds are passed on as they are");

static size_t used(const gputune_config *config)
{
    return config && config->size <= sizeof config->packed ? config->size : 0;
}

static bool next(const gputune_config *config, size_t *offset, gt_packed_value *value)
{
    return config && gt_packed_next(config->packed, used(config), offset, value);
}

static bool find(const gputune_config *config, const char *name, gt_packed_value *value)
{
    for (size_t offset = 0; name && next(config, &offset, value);)
        if (value->name[0] == name[0] && strcmp(value->name, name) == 0)
            return true;
    return false;
}

int64_t gputune_int(const gputune_config *config, const char *name, int64_t fallback)
{
    gt_packed_value value;
    return find(config, name, &value) && value.kind != GT_TEXT ? value.number : fallback;
}

int gputune_bool(const gputune_config *config, const char *name, int fallback)
{
    gt_packed_value value;
    return find(config, name, &value) && value.kind != GT_TEXT ? value.number != 0 : fallback;
}

const char *gputune_string(const gputune_config *config, const char *name, const char *fallback)
{
    gt_packed_value value;
    return find(config, name, &value) && value.kind == GT_TEXT ? value.text : fallback;
}

int gputune_value_at(const gputune_config *config, int index, gputune_value *value)
{
    if (!config || !value || index < 0)
        return GPUTUNE_INVALID;
    gt_packed_value found;
    for (size_t offset = 0; next(config, &offset, &found); index--) {
        if (index == 0) {
            *value = (gputune_value){found.name, found.text, found.number, (int)found.kind};
            return GPUTUNE_OK;
        }
    }
    return GPUTUNE_MISS;
}

int gputune_equal(const gputune_config *a, const gputune_config *b)
{
    return a && b && used(a) == used(b) && memcmp(a->packed, b->packed, used(a)) == 0;
}

size_t gputune_format(const gputune_config *config, char *out, size_t size)
{
    size_t length = 0;
    size = out ? size : 0;
    if (size)
        out[0] = '\0';
    gt_packed_value value;
    for (size_t offset = 0; next(config, &offset, &value);) {
        char number[GT_TEXT_SIZE];
        gt_value_format(&(gt_value){.kind = value.kind, .number = value.number}, number);
        size_t room = length < size ? size - length : 0;
        length += (size_t)snprintf(room ? out + length : NULL, room, "%s%s=%s", length ? " " : "",
                                   value.name, value.kind == GT_TEXT ? value.text : number);
    }
    return length;
}
