#include "client/lib/reply.h"

#include <stdbool.h>
#include <string.h>

#include "client/include/gputune.h"

#define SPACES " \t\r\n"

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, SPACES);
}

static const char *skip_string(const char *text)
{
    for (text++; *text != '"'; text++)
        if (*text == '\0' || (*text == '\\' && *++text == '\0'))
            return NULL;
    return text + 1;
}

static const char *skip_brackets(const char *text)
{
    size_t depth = 0;
    do {
        if (*text == '\0')
            return NULL;
        depth += *text == '{' || *text == '[';
        depth -= *text == '}' || *text == ']';
        text = *text == '"' ? skip_string(text) : text + 1;
    } while (text && depth > 0);
    return text;
}

const char *gt_skip_json(const char *text)
{
    text = skip_spaces(text);
    const char *end = text + strcspn(text, SPACES ",:]}\"{[");
    if (*text == '"')
        end = skip_string(text);
    else if (*text == '{' || *text == '[')
        end = skip_brackets(text);
    return end && end != text ? skip_spaces(end) : NULL;
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

int gt_unwrap_reply(char *line)
{
    const char *at = skip_spaces(line);
    for (char separator = '{'; *at == separator; separator = ',') {
        const char *name = skip_spaces(at + 1);
        const char *colon = gt_skip_json(name);
        if (!colon || *colon != ':')
            break;
        const char *value = skip_spaces(colon + 1);
        at = gt_skip_json(value);
        if (!at || (*at != ',' && *at != '}'))
            break;
        bool refused = starts_with(name, "\"error\"") && *value == '{';
        if (refused || starts_with(name, "\"result\"")) {
            size_t length = (size_t)(at - value);
            memmove(line, value, length);
            line[length] = '\0';
            return refused ? GPUTUNE_REFUSED : GPUTUNE_OK;
        }
    }
    return GPUTUNE_PROTOCOL;
}
