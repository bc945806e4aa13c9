/* import: each file goes in whole or not at all, and a bad one does not stop the others. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "client/tunectl/cli/axes.h"
#include "client/tunectl/commands/commands.h"
#include "client/tunectl/commands/model_request.h"
#include "client/tunectl/io/values.h"
#include "client/tunectl/tables/family.h"
#include "client/tunectl/tables/folder.h"
#include "client/tunectl/tables/moe_table.h"
#include "client/tunectl/tables/registry.h"
#include "client/tunectl/view/units.h"
#include "schema/util/memory.h"

enum { PART_BYTES = 512 << 10 }; /* well below the socket's limit on a request */

typedef struct {
    gt_session *session;
    const gt_file_format *format; /* NULL to detect it */
    gt_import_options options;
    cJSON *files, *failed, *skipped; /* the lists of the result */
    int foreign;                     /* files in folders that are no tables of ours */
} importer;

/* Moves rows into a new part until it is full. Returns the first one that is left. */
static const cJSON *fill_part(cJSON *params, const cJSON *row)
{
    cJSON *part = gt_must(cJSON_CreateArray());
    for (size_t bytes = 0; row; row = row->next) {
        char *text = gt_must(cJSON_PrintUnformatted(row));
        bytes += strlen(text) + 1;
        bool fits = bytes <= PART_BYTES || !part->child;
        if (fits)
            cJSON_AddItemToArray(part, gt_must(cJSON_CreateRaw(text)));
        cJSON_free(text);
        if (!fits)
            break;
    }
    gt_json_set(params, "rows", part);
    gt_json_set(params, "more", gt_must(cJSON_CreateBool(row != NULL)));
    return row;
}

static gt_exit send_rows(gt_session *session, const gt_import *import, cJSON **result)
{
    cJSON *params = gt_must(cJSON_CreateObject());
    cJSON_AddStringToObject(params, "source", import->source);
    cJSON_AddStringToObject(params, "merge", import->merge);
    const cJSON *rest = import->rows->child;
    gt_exit status = GT_EXIT_DONE;
    do {
        gt_json_set(params, "upload", gt_json_copy(gt_json_get(*result, "upload")));
        cJSON_Delete(*result);
        rest = fill_part(params, rest);
        status = gt_call(session, "import", params, result);
    } while (rest && status == GT_EXIT_DONE);
    if (gt_flag(*result, "unpublished"))
        gt_complain(&session->err, GT_WARN,
                    "stored, but lookups do not see it yet; 'tunectl status' says why");
    cJSON_Delete(params);
    return status;
}

/* The daemon says "row N: cause", and knows no lines. */
static void locate_refusal(const gt_json_file *file, const gt_import *import, gt_error *error)
{
    char *cause = error->message;
    size_t row = strncmp(cause, "row ", 4) == 0 ? strtoul(cause + 4, &cause, 10) : 0;
    if (row < 1 || row > import->count) {
        gt_error_set(error, "%s: %s", file->path, error->message);
        return;
    }
    gt_error_set(error, "%s", cause + strspn(cause, ": "));
    gt_json_file_locate(file, import->items[row - 1], error);
}

static void add_entry(cJSON *list, const char *path, gt_error *why)
{
    cJSON *entry = gt_must(cJSON_CreateObject());
    cJSON_AddStringToObject(entry, "path", path);
    cJSON_AddStringToObject(entry, "why", why->message);
    cJSON_AddItemToArray(list, entry);
    why->message[0] = '\0';
}

static void list_problem(importer *self, const char *path, bool skipped)
{
    gt_session *session = self->session;
    gt_complain(&session->err, skipped ? GT_DIM : GT_BAD, "%s%s", skipped ? "skipped " : "",
                session->error.message);
    add_entry(skipped ? self->skipped : self->failed, path, &session->error);
}

static gt_exit store_file(importer *self, const gt_file_format *format, const gt_json_file *file,
                          const gt_import *import)
{
    cJSON *result = NULL;
    gt_exit status = send_rows(self->session, import, &result);
    if (status != GT_EXIT_DONE) {
        locate_refusal(file, import, &self->session->error);
        return status;
    }
    cJSON_AddStringToObject(result, "path", file->path);
    cJSON_AddStringToObject(result, "format", format->name);
    if (import->hint)
        cJSON_AddStringToObject(result, "partial", import->hint);
    if (import->warning) {
        cJSON_AddStringToObject(result, "warning", import->warning);
        gt_complain(&self->session->err, GT_WARN, "warning: %s: %s", file->path, import->warning);
    }
    cJSON_AddItemToArray(self->files, result);
    return status;
}

/* An engine has hundreds of such files, so in a folder they share one line. */
static void pass_over(importer *self, const char *path, bool in_folder)
{
    gt_error *error = &self->session->error;
    if (gt_is_other_kernels_table(path))
        gt_error_set(error, "%s: a table of a kernel that gputune does not tune", path);
    else
        gt_error_set(error, "%s: not a table of vLLM, SGLang, MORI or gputune", path);
    self->foreign += in_folder;
    if (in_folder)
        add_entry(self->skipped, path, error);
    else
        list_problem(self, path, false);
}

/* In a folder, a file that is sound but not what was asked for is only skipped. */
static gt_exit import_file(importer *self, const char *path, bool in_folder)
{
    gt_error *error = &self->session->error;
    gt_json_file file;
    gt_import import = gt_import_new();
    bool read = gt_json_file_read(path, GT_IMPORT_MAX_MIB, &file, error);
    const gt_file_format *format =
        self->format || !file.root ? self->format : gt_file_format_of(&file);
    gt_exit status = GT_EXIT_BAD_INPUT;
    bool in_family = gt_family_of_file(path) && (!format || format == &gt_vllm_format);
    if ((gt_is_other_kernels_table(path) && !in_family) || (file.root && !format)) {
        pass_over(self, path, in_folder);
        status = GT_EXIT_DONE;
    } else if (read && format && format->read(format, &file, &self->options, &import, error)) {
        status = store_file(self, format, &file, &import);
    }
    if (status == GT_EXIT_BAD_INPUT)
        list_problem(self, path, import.other_model && in_folder);
    gt_import_free(&import);
    gt_json_file_free(&file);
    return status == GT_EXIT_BAD_INPUT ? GT_EXIT_DONE : status;
}

static gt_exit import_path(importer *self, const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISDIR(status.st_mode))
        return import_file(self, path, false);
    cJSON *paths = gt_must(cJSON_CreateArray());
    gt_error *error = &self->session->error;
    gt_exit outcome = GT_EXIT_DONE;
    if (!gt_folder_scan(path, paths, error) ||
        !(paths->child || gt_fail(error, "%s: the folder has no .json files", path)))
        list_problem(self, path, false);
    else
        for (const cJSON *file = paths->child; file && outcome == GT_EXIT_DONE; file = file->next)
            outcome = import_file(self, file->valuestring, true);
    cJSON_Delete(paths);
    return outcome;
}

static double total(const cJSON *files, const char *figure)
{
    double sum = 0;
    for (const cJSON *file = files->child; file; file = file->next)
        sum += gt_json_number(file, figure, 0);
    return sum;
}

static void print_hints(const gt_screen *screen, const cJSON *files)
{
    cJSON *hints = gt_must(cJSON_CreateObject());
    for (const cJSON *file = files->child; file; file = file->next)
        if (gt_json_get(file, "partial"))
            cJSON_AddItemToArray(gt_json_group(hints, gt_json_text(file, "partial", "")),
                                 cJSON_CreateNull());
    for (const cJSON *hint = hints->child; hint; hint = hint->next)
        gt_write_entry(screen, 6, "Note:",
                       "the rows of %s are listed and exported, but no lookup finds them: %s.",
                       gt_plural(cJSON_GetArraySize(hint), "file").text, hint->string);
    cJSON_Delete(hints);
}

static void print_imported(gt_session *session, const cJSON *result)
{
    const gt_screen *screen = &session->out;
    const cJSON *files = gt_json_get(result, "files");
    for (const cJSON *file = files->child; file; file = file->next) {
        gt_write(screen, GT_PLAIN, "%-7s %9s  %s", gt_json_text(file, "format", ""),
                 gt_plural(gt_figure(file, "rows"), "row").text, gt_json_text(file, "path", ""));
        gt_newline(screen);
    }
    char *text = gt_format("Imported %s from %s", gt_plural(total(files, "rows"), "row").text,
                           gt_plural(cJSON_GetArraySize(files), "file").text);
    if (total(files, "waiting") > 0)
        gt_extend(&text, "; ", "%.0f waiting to challenge measured winners at the next tune",
                  total(files, "waiting"));
    if (total(files, "outranked") > 0)
        gt_extend(&text, "; ", "%.0f behind better or newer imports", total(files, "outranked"));
    gt_write_wrapped(screen, GT_BOLD, 0, "%s.", text);
    free(text);
    print_hints(screen, files);
}

static gt_exit import_paths(importer *self, const char *const *paths, int count)
{
    gt_session *session = self->session;
    cJSON *result = gt_must(cJSON_CreateObject());
    self->files = gt_json_group(result, "files");
    self->failed = gt_json_group(result, "failed");
    self->skipped = gt_json_group(result, "skipped");
    gt_exit status = GT_EXIT_DONE;
    for (int i = 0; i < count && status == GT_EXIT_DONE; i++)
        status = import_path(self, paths[i]);
    if (self->foreign)
        gt_complain(&session->err, GT_DIM, "skipped %s of other kernels or programs",
                    gt_plural(self->foreign, "file").text);
    if (self->files->child)
        gt_show(session, result, print_imported);
    int failed = cJSON_GetArraySize(self->failed);
    if (status == GT_EXIT_DONE && (failed || !self->files->child)) {
        status = GT_EXIT_BAD_INPUT;
        if (self->files->child)
            gt_error_set(&session->error, "%s not imported", gt_plural(failed, "file").text);
        else if (!failed)
            gt_error_set(&session->error, "no file was imported");
    }
    cJSON_Delete(result);
    return status;
}

/* Tables have '=' in their names too. */
static bool is_axis(const char *word)
{
    struct stat status;
    return strchr(word, '=') && !strchr(word, '/') && !strcasestr(word, ".json") &&
           stat(word, &status) != 0;
}

static gt_exit import_with(importer *self, const char *const *paths, int count)
{
    gt_session *session = self->session;
    const gt_option_value *options = session->arguments->options;
    const char *format = options[GT_OPT_FORMAT].text;
    if (count == 0)
        return gt_refuse(session, "missing PATH; usage: tunectl import PATH... [AXIS=V...]");
    if (format && !(self->format = gt_file_format_named(format, &session->error)))
        return GT_EXIT_BAD_INPUT;
    gt_model model = {0};
    gt_exit status = GT_EXIT_BAD_INPUT;
    cJSON *gpus = NULL;
    if (options[GT_OPT_MODEL].text)
        self->options.model = &model;
    if (!self->options.model || gt_model_read(options[GT_OPT_MODEL].text, self->options.given,
                                              false, &model, &session->error))
        status = gt_local_gpus(session, &gpus);
    self->options.gpus = gpus;
    self->options.target = options[GT_OPT_TARGET].text;
    if (status == GT_EXIT_DONE) {
        gt_print_model_notes(session, &model);
        status = import_paths(self, paths, count);
    }
    self->options.model = NULL;
    cJSON_Delete(gpus);
    gt_model_free(&model);
    return status;
}

gt_exit gt_run_import(gt_session *session)
{
    const gt_arguments *arguments = session->arguments;
    size_t room = (size_t)arguments->word_count;
    const char **paths = gt_must(calloc(2 * room, sizeof(const char *)));
    const char **axes = paths + room;
    int path_count = 0, axis_count = 0;
    for (size_t i = 0; i < room; i++) {
        if (is_axis(arguments->words[i]))
            axes[axis_count++] = arguments->words[i];
        else
            paths[path_count++] = arguments->words[i];
    }
    cJSON *given = gt_axes_parse(axes, axis_count, false, &session->error);
    importer self = {.session = session, .options.given = given};
    gt_exit status = given ? import_with(&self, paths, path_count) : GT_EXIT_BAD_INPUT;
    cJSON_Delete(given);
    free(paths);
    return status;
}
