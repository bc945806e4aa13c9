#include "kernels/runner/user/sources.h"

#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "kernels/runner/user/files.h"
#include "schema/util/decode.h"
#include "schema/util/text.h"

enum { MAX_FILES = 2048, MAX_FILE_MIB = 16 };

#define BLANKS " \t"

typedef struct {
    const char *folder;
    const gt_kernel_spec *spec;
    gt_sources *sources;
    gt_error *error;
} reading;

static bool is_kind(const char *path, mode_t kind)
{
    struct stat status;
    return stat(path, &status) == 0 && (status.st_mode & S_IFMT) == kind;
}

/* The file's index, or -1. A new file's text is read later. */
static int add(reading *r, const char *path, const char *real)
{
    gt_sources *sources = r->sources;
    for (int i = 0; i < sources->count; i++)
        if (strcmp(sources->items[i].real_path, real) == 0)
            return i;
    if (sources->count == MAX_FILES) {
        gt_error_set(r->error, "it includes more than the limit of %d files", MAX_FILES);
        return -1;
    }
    gt_source *source = &sources->items[sources->count];
    *source = (gt_source){.path = strdup(path), .real_path = strdup(real)};
    snprintf(source->alias, sizeof source->alias, GT_NO_FOLDER "%d.h", sources->count++);
    if (source->path && source->real_path)
        return sources->count - 1;
    gt_error_set(r->error, "out of memory");
    return -1;
}

static int add_file(reading *r, const char *path)
{
    char real[PATH_MAX];
    return add(r, path, realpath(path, real) ? real : path);
}

static void write_place(FILE *out, const char *path, int line)
{
    fprintf(out, "#line %d \"", line);
    for (const char *c = path; *c; c++)
        fputc(strchr("\"\\\n", *c) ? '?' : *c, out);
    fputs("\"\n", out);
}

/* A toolkit header is reached through a text that hides the parameters from it. A missing one is
 * blamed on the first line that names it. libcu++ redefines the limits of our stdint.h (47). */
static int add_wrapper(reading *r, const char *includer, int line, const char *name)
{
    char spelling[PATH_MAX + 2];
    snprintf(spelling, sizeof spelling, "<%s>", name);
    int index = add(r, spelling, spelling);
    if (index < 0 || r->sources->items[index].text)
        return index;
    size_t size;
    FILE *out = open_memstream(&r->sources->items[index].text, &size);
    if (out) {
        fputs("#include <" GT_HIDE_MACROS ">\n#pragma nv_diag_suppress 47\n", out);
        write_place(out, includer, line);
        fprintf(out, "#include %s\n", spelling);
        fputs("#pragma nv_diag_default 47\n#include <" GT_SHOW_MACROS ">\n", out);
    }
    r->sources->hash = gt_hash(r->sources->hash, spelling, strlen(spelling));
    if (out && fclose(out) == 0)
        return index;
    gt_error_set(r->error, "out of memory");
    return -1;
}

/* Looks where a compiler would. False leaves the header to the toolkit. */
static bool find_header(const reading *r, const char *includer, const char *name, bool quoted,
                        char path[PATH_MAX])
{
    char folder[PATH_MAX];
    gt_copy(folder, sizeof folder, includer);
    if (quoted && gt_path_join(path, dirname(folder), name) && is_kind(path, S_IFREG))
        return true;
    for (char *const *include = r->spec->include; include && *include; include++)
        if (gt_path_join(folder, r->folder, *include) && gt_path_join(path, folder, name) &&
            is_kind(path, S_IFREG))
            return true;
    return false;
}

static bool is_probe(const char *text, const char *word)
{
    static const char lead[] = "__has_";
    return (size_t)(word - text) >= strlen(lead) &&
           strncmp(word - strlen(lead), lead, strlen(lead)) == 0;
}

static int line_of(const char *text, const char *at)
{
    int line = 1;
    for (; text < at; text++)
        line += *text == '\n';
    return line;
}

/* Given the word "include", finds the quote or bracket that opens the header's name, or NULL. */
static const char *header_name(const char *text, const char *word)
{
    const char *name = word + strlen("include");
    name += strspn(name, BLANKS "(");
    if (*name != '"' && *name != '<')
        return NULL;
    if (is_probe(text, word))
        return name;
    while (word > text && strchr(BLANKS, word[-1]))
        word--;
    return word > text && word[-1] == '#' ? name : NULL;
}

static bool redirect_includes(reading *r, const char *path, const char *text, FILE *out)
{
    const char *written = text;
    for (const char *at = text; (at = strstr(at, "include")); at++) {
        const char *open = at >= written ? header_name(text, at) : NULL;
        size_t length = open ? strcspn(open + 1, "\">\n") : 0;
        if (length == 0 || length >= PATH_MAX || !open[length + 1] || open[length + 1] == '\n')
            continue;
        char name[PATH_MAX];
        char found[PATH_MAX];
        gt_copy(name, length + 1, open + 1);
        for (char *slash = name; (slash = strchr(slash, '\\'));)
            *slash = '/';
        bool is_users = find_header(r, path, name, *open == '"', found);
        if (!is_users && is_probe(text, at))
            continue;
        int index = is_users ? add_file(r, found) : add_wrapper(r, path, line_of(text, at), name);
        if (index < 0)
            return false;
        fprintf(out, "%.*s\"%s\"", (int)(open - written), written, r->sources->items[index].alias);
        written = open + length + 2;
    }
    fprintf(out, "%s\n", written);
    return true;
}

static bool rewrite(reading *r, gt_source *source, const char *text)
{
    size_t size;
    FILE *out = open_memstream(&source->text, &size);
    if (!out)
        return gt_fail(r->error, "out of memory");
    write_place(out, source->path, 1);
    long start = ftell(out);
    bool ok = redirect_includes(r, source->path, text, out);
    if (fclose(out) != 0)
        return gt_fail(r->error, "out of memory");
    r->sources->hash = gt_hash(r->sources->hash, source->text + start, size - (size_t)start + 1);
    return ok;
}

static bool load(reading *r, gt_source *source)
{
    size_t size;
    char *bytes = gt_file_read(source->path, MAX_FILE_MIB, &size, r->error);
    if (!bytes)
        return false;
    gt_error cause;
    char *text = gt_decode_text(bytes, size, NULL, &cause);
    bool ok =
        text ? rewrite(r, source, text) : gt_fail(r->error, "%s: %s", source->path, cause.message);
    free(bytes);
    free(text);
    return ok;
}

bool gt_sources_read(const char *folder, const gt_kernel_spec *spec, gt_sources *sources,
                     gt_error *error)
{
    char path[PATH_MAX];
    *sources = (gt_sources){.items = calloc(MAX_FILES, sizeof(gt_source)), .hash = GT_HASH_START};
    if (!sources->items)
        return gt_fail(error, "out of memory");
    for (int i = 0; spec->include && spec->include[i]; i++)
        if (!gt_path_join(path, folder, spec->include[i]) || !is_kind(path, S_IFDIR))
            return gt_fail(error, "include[%d]: %s is not a folder", i, path);
    gt_error cause = {"the path is too long"};
    reading r = {folder, spec, sources, &cause};
    bool ok = gt_path_join(path, folder, spec->source) && add_file(&r, path) == 0;
    for (int i = 0; ok && i < sources->count; i++)
        ok = sources->items[i].text || load(&r, &sources->items[i]);
    return ok || gt_fail(error, "source: %s", cause.message);
}

void gt_sources_free(gt_sources *sources)
{
    for (int i = 0; i < sources->count; i++) {
        free(sources->items[i].path);
        free(sources->items[i].real_path);
        free(sources->items[i].text);
    }
    free(sources->items);
    *sources = (gt_sources){0};
}
