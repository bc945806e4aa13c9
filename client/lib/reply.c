#include "client/lib/reply.h"

#include <stdlib.h>
#include <string.h>

#include "client/include/gputune.h"
#include "schema/util/text.h"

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

const char *gt_member(const char *object, const char *name)
{
    size_t length = strlen(name);
    const char *at = skip_spaces(object);
    for (char separator = '{'; *at == separator; separator = ',') {
        const char *key = skip_spaces(at + 1);
        const char *colon = gt_skip_json(key);
        if (!colon || *colon != ':')
            break;
        const char *value = skip_spaces(colon + 1);
        at = gt_skip_json(value);
        if (!at || (*at != ',' && *at != '}'))
            break;
        if (*key == '"' && strncmp(key + 1, name, length) == 0 && key[length + 1] == '"')
            return value;
    }
    return NULL;
}

int64_t gt_member_int(const char *object, const char *name)
{
    const char *value = gt_member(object, name);
    return value ? strtoll(value, NULL, 10) : 0;
}

/* `*at` is a backslash, and moves to the escape's last character. The daemon escapes only quotes,
 * backslashes and control characters; the last become spaces, as the text is for a log. */
static char unescape(const char **at)
{
    char kind = *++*at;
    if (kind == 'u' && strspn(*at + 1, "0123456789abcdefABCDEF") >= 4)
        *at += 4;
    if (strchr("\"\\/", kind))
        return kind;
    return ' ';
}

bool gt_member_text(const char *object, const char *name, char *out, size_t size)
{
    const char *at = gt_member(object, name);
    *out = '\0';
    if (!at || *at != '"')
        return false;
    size_t length = 0;
    for (at++; *at != '"' && length + 1 < size; at++, length++) {
        out[length] = *at;
        if (*at == '\\')
            out[length] = unescape(&at);
    }
    out[length] = '\0';
    gt_utf8_repair(out);
    return true;
}

int gt_unwrap_reply(char *line)
{
    const char *error = gt_member(line, "error");
    bool refused = error && *error == '{';
    const char *value = refused ? error : gt_member(line, "result");
    if (!value)
        return GPUTUNE_PROTOCOL;
    size_t length = (size_t)(gt_skip_json(value) - value);
    memmove(line, value, length);
    line[length] = '\0';
    return refused ? GPUTUNE_REFUSED : GPUTUNE_OK;
}
