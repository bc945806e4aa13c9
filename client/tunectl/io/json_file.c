#include "client/tunectl/io/json_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/tunectl/io/text_file.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

static const char blanks[] = " \t\r\n";

static size_t non_finite_length(const char *at)
{
    static const char *const words[] = {"NaN", "Infinity", "-Infinity"};
    for (size_t i = 0; i < GT_COUNT(words); i++)
        if (*at == words[i][0] && strncmp(at, words[i], strlen(words[i])) == 0)
            return strlen(words[i]);
    return 0;
}

static char *without_non_finite(const char *text)
{
    char *clean = gt_must(malloc(strlen(text) / 3 * 4 + 4));
    char *out = clean;
    while (*text) {
        size_t word = non_finite_length(text);
        size_t step = word ? word : gt_json_step(text);
        out = word ? stpcpy(out, "null") : mempcpy(out, text, step);
        text += step;
    }
    *out = '\0';
    return clean;
}

bool gt_json_file_read(const char *path, size_t limit_mib, gt_json_file *file, gt_error *error)
{
    *file = (gt_json_file){.path = path};
    char *text = gt_read_text_file(path, limit_mib, error);
    if (!text)
        return false;
    file->text = without_non_finite(text);
    free(text);
    if (!file->text[strspn(file->text, blanks)])
        return gt_fail(error, "%s: line 1: the file is empty", path);
    file->root = gt_json_parse(file->text, strlen(file->text), error);
    if (!file->root)
        return gt_fail(error, "%s: %s", path, error->message);
    return cJSON_IsObject(file->root) ||
           gt_fail_at(file, file->root, error, "expected a JSON object, in braces");
}

void gt_json_file_free(gt_json_file *file)
{
    cJSON_Delete(file->root);
    free(file->text);
    *file = (gt_json_file){0};
}

void gt_json_file_locate(const gt_json_file *file, const cJSON *item, gt_error *error)
{
    gt_error_set(error, "%s: line %d: %s", file->path, gt_json_line(file->text, file->root, item),
                 error->message);
}

static void print_flat(FILE *out, const cJSON *value)
{
    char *text = gt_must(cJSON_PrintUnformatted(value));
    fputs(text, out);
    cJSON_free(text);
}

static void print_nested(FILE *out, const cJSON *value, int indent, int depth)
{
    if (!value->child) {
        print_flat(out, value);
        return;
    }
    bool object = cJSON_IsObject(value);
    fputc(object ? '{' : '[', out);
    for (const cJSON *child = value->child; child; child = child->next) {
        fprintf(out, "\n%*s", indent * (depth + 1), "");
        if (object) {
            print_flat(out, &(cJSON){.type = cJSON_String, .valuestring = child->string});
            fputs(": ", out);
        }
        print_nested(out, child, indent, depth + 1);
        fputs(child->next ? "," : "", out);
    }
    fprintf(out, "\n%*s%c", indent * depth, "", object ? '}' : ']');
}

char *gt_json_pretty(const cJSON *value, int indent)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = gt_must(open_memstream(&text, &size));
    print_nested(out, value, indent, 0);
    fputc('\n', out);
    return gt_must(fclose(out) == 0 ? text : NULL);
}
