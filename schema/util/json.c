#include "schema/util/json.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "schema/util/text.h"

/* cJSON prints 15 significant digits, so larger integers are kept as raw text. */
#define EXACT_LIMIT 1e15

static bool fail_at(const char *text, const char *at, const char *cause, gt_error *error)
{
    int line = 1;
    int column = 1;
    for (const char *p = text; p < at; p++) {
        bool starts_character = (*p & 0xc0) != 0x80;
        line += *p == '\n';
        column = *p == '\n' ? 1 : column + starts_character;
    }
    return gt_fail(error, "line %d, column %d: %s", line, column, cause);
}

static bool unicode_escape_valid(const char *digits)
{
    for (int i = 0; i < 4; i++)
        if (!digits[i] || !strchr("0123456789abcdefABCDEF", digits[i]))
            return false;
    return strncmp(digits, "0000", 4) != 0;
}

/* Finds what cJSON would let through or cut short. */
static bool check_text(const char *text, size_t length, gt_error *error)
{
    const char *end = text + length;
    bool quoted = false;
    int depth = 0;
    for (const char *p = text; p < end;) {
        size_t step = gt_utf8_length(p, (size_t)(end - p));
        if (step == 0)
            return fail_at(text, p, "the text is not UTF-8", error);
        if ((unsigned char)*p < ' ' && (quoted || !*p || !strchr("\t\r\n", *p)))
            return fail_at(text, p, "a control character, or a missing closing quote", error);
        if (quoted && *p == '\\') {
            if (p[1] == 'u' && !unicode_escape_valid(p + 2))
                return fail_at(text, p, "\\u needs four hex digits, not 0000", error);
            step = p[1] == '"' || p[1] == '\\' ? 2 : 1;
        } else if (*p == '"') {
            quoted = !quoted;
        } else if (!quoted) {
            depth += (*p == '{' || *p == '[') - (*p == '}' || *p == ']');
            if (depth > GT_JSON_MAX_DEPTH)
                return fail_at(text, p, "nested more than 64 levels deep", error);
        }
        p += step;
    }
    return true;
}

/* A walk over the text in step with a walk over its tree. */
typedef struct {
    const char *text;
    const char *at;
} cursor;

/* Moves past the next string or number, and returns its start. */
static const char *next_token(cursor *walk)
{
    const char *start = walk->at + strcspn(walk->at, "\"-0123456789");
    const char *p = start + 1;
    if (*start == '"') {
        while (*p != '"')
            p += *p == '\\' ? 2 : 1;
        p++;
    } else {
        p += strspn(p, "0123456789+-.eE");
    }
    walk->at = p;
    return start;
}

static bool keep_exact(cJSON *number, cursor *walk, gt_error *error)
{
    const char *start = next_token(walk);
    size_t length = (size_t)(walk->at - start);
    if (!isfinite(number->valuedouble))
        return fail_at(walk->text, start, "the number is too large", error);
    if (fabs(number->valuedouble) < EXACT_LIMIT || strspn(start, "-0123456789") != length)
        return true;
    number->valuestring = strndup(start, length);
    number->type = cJSON_Raw;
    return number->valuestring || gt_fail(error, "out of memory");
}

typedef struct {
    const char *name;
    const char *at;
} key;

static int compare_keys(const void *left, const void *right)
{
    const key *a = left;
    const key *b = right;
    int order = strcmp(a->name, b->name);
    return order ? order : (a->at > b->at) - (a->at < b->at);
}

static bool keys_distinct(key *keys, size_t count, const char *text, gt_error *error)
{
    qsort(keys, count, sizeof *keys, compare_keys);
    for (size_t i = 1; i < count; i++)
        if (strcmp(keys[i - 1].name, keys[i].name) == 0) {
            char cause[100];
            snprintf(cause, sizeof cause, "\"%.60s\" is given twice", keys[i].name);
            return fail_at(text, keys[i].at, cause, error);
        }
    return true;
}

static bool check_tree(cJSON *item, cursor *walk, gt_error *error)
{
    if (cJSON_IsNumber(item))
        return keep_exact(item, walk, error);
    if (cJSON_IsString(item))
        next_token(walk);
    key *keys = NULL;
    if (cJSON_IsObject(item) && item->child) {
        keys = calloc((size_t)cJSON_GetArraySize(item), sizeof *keys);
        if (!keys)
            return gt_fail(error, "out of memory");
    }
    size_t count = 0;
    bool ok = true;
    for (cJSON *child = item->child; ok && child; child = child->next) {
        if (keys)
            keys[count++] = (key){child->string, next_token(walk)};
        ok = check_tree(child, walk, error);
    }
    ok = ok && (!keys || keys_distinct(keys, count, walk->text, error));
    free(keys);
    return ok;
}

/* cJSON stops at the mistake or one byte after it. */
static const char *syntax_cause(const char *text, const char *stop)
{
    for (const char *at = stop > text ? stop - 1 : stop; at <= stop; at++) {
        const char *word_end = at;
        while (word_end > text && strchr(" \t\r\n", word_end[-1]))
            word_end--;
        if ((*at == '}' || *at == ']') && word_end > text && word_end[-1] == ',')
            return "JSON allows no comma before a closing bracket";
        if (*at == '/' || *at == '#')
            return "JSON allows no comments";
        if (*at == '`')
            return "a Markdown fence is not JSON; remove the lines with ```";
        if (strncmp(at, "NaN", 3) == 0 || strncmp(at, "Infinity", 8) == 0)
            return "JSON has no NaN or Infinity; give a number";
    }
    if (!*stop)
        return "the JSON ends too early";
    return "not valid JSON; look for a missing comma, bracket or double quote";
}

static cJSON *parse_terminated(const char *text, size_t length, gt_error *error)
{
    if (!check_text(text, length, error))
        return NULL;
    const char *stop = text;
    cJSON *root = cJSON_ParseWithLengthOpts(text, length + 1, &stop, true);
    if (!root) {
        fail_at(text, stop, syntax_cause(text, stop), error);
        return NULL;
    }
    if (!check_tree(root, &(cursor){text, text}, error)) {
        cJSON_Delete(root);
        return NULL;
    }
    return root;
}

cJSON *gt_json_parse(const char *text, size_t length, gt_error *error)
{
    if (length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0) {
        text += 3;
        length -= 3;
    }
    char *copy = calloc(length + 1, 1);
    if (!copy) {
        gt_error_set(error, "out of memory");
        return NULL;
    }
    if (length > 0)
        memcpy(copy, text, length);
    cJSON *root = parse_terminated(copy, length, error);
    free(copy);
    return root;
}

size_t gt_json_step(const char *at)
{
    if (*at != '"')
        return 1;
    size_t length = 1;
    while (at[length] && at[length] != '"')
        length += at[length] == '\\' && at[length + 1] ? 2 : 1;
    return length + (at[length] == '"');
}

/* Counts the values that start before `wanted`. */
static bool count_until(const cJSON *item, const cJSON *wanted, size_t *count)
{
    if (item == wanted)
        return true;
    ++*count;
    for (const cJSON *child = item->child; child; child = child->next)
        if (count_until(child, wanted, count))
            return true;
    return false;
}

int gt_json_line(const char *text, const cJSON *root, const cJSON *item)
{
    static const char blanks[] = " \t\r\n";
    size_t before = 0;
    if (!count_until(root, item, &before))
        before = 0;
    /* Each value but the root follows an opening bracket or a comma. */
    const char *at = text + strspn(text, blanks);
    while (before > 0 && *at) {
        bool opens = strchr("{[,", *at) != NULL;
        at += gt_json_step(at);
        at += strspn(at, blanks);
        before -= opens && *at != '}' && *at != ']';
    }
    int line = 1;
    for (const char *p = text; p < at; p++)
        line += *p == '\n';
    return line;
}

const cJSON *gt_json_get(const cJSON *object, const char *name)
{
    return cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, name) : NULL;
}

const char *gt_json_text(const cJSON *object, const char *name, const char *fallback)
{
    const cJSON *item = gt_json_get(object, name);
    return item && cJSON_IsString(item) ? item->valuestring : fallback;
}

double gt_json_number(const cJSON *object, const char *name, double fallback)
{
    const cJSON *item = gt_json_get(object, name);
    return item && (cJSON_IsNumber(item) || cJSON_IsRaw(item)) ? item->valuedouble : fallback;
}

bool gt_json_int(const cJSON *item, int64_t *value)
{
    if (cJSON_IsRaw(item))
        return gt_parse_int(item->valuestring, value);
    if (!cJSON_IsNumber(item) || !(fabs(item->valuedouble) < 0x1p53) ||
        item->valuedouble != floor(item->valuedouble))
        return false;
    *value = (int64_t)item->valuedouble;
    return true;
}

cJSON *gt_json_from_int(int64_t value)
{
    if (fabs((double)value) < EXACT_LIMIT)
        return cJSON_CreateNumber((double)value);
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, value);
    cJSON *item = cJSON_CreateRaw(digits);
    if (item)
        item->valuedouble = (double)value;
    return item;
}
