/* tunectl new: copies a template into a folder. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/tunectl/commands/commands.h"
#include "schema/fields.h"
#include "schema/util/embedded.h"
#include "schema/util/memory.h"

#define PLACEHOLDER "@NAME@"

extern const gt_embedded_file gt_templates[];

/* Where the file goes, or NULL if it belongs to another template. The caller frees it. */
static char *destination(const gt_embedded_file *file, const char *template, const char *folder)
{
    size_t length = strlen(template);
    return strncmp(file->name, template, length) == 0
               ? gt_format("%s/%s", folder, file->name + length)
               : NULL;
}

static bool make_folders(char *folder, gt_error *error)
{
    for (char *end = folder + 1;; end++) {
        char kept = *end;
        if (kept && kept != '/')
            continue;
        *end = '\0';
        if (mkdir(folder, 0777) != 0 && errno != EEXIST)
            return gt_fail(error, "cannot make %s: %s", folder, strerror(errno));
        *end = kept;
        if (!kept)
            return true;
    }
}

static bool write_file(const char *path, const char *text, const char *name, gt_error *error)
{
    FILE *file = fopen(path, "wxe");
    if (!file && errno == EEXIST)
        return gt_fail(error, "%s is there already; choose another name", path);
    if (!file)
        return gt_fail(error, "cannot write %s: %s", path, strerror(errno));
    for (const char *at; (at = strstr(text, PLACEHOLDER)); text = at + strlen(PLACEHOLDER))
        fprintf(file, "%.*s%s", (int)(at - text), text, name);
    fputs(text, file);
    if (fclose(file) == 0)
        return true;
    gt_error_set(error, "cannot write %s: %s", path, strerror(errno));
    unlink(path);
    return false;
}

/* All of the files, or none. */
static bool write_template(const char *template, const char *folder, const char *name,
                           cJSON *written, gt_error *error)
{
    bool ok = true;
    for (const gt_embedded_file *file = gt_templates; ok && file->name; file++) {
        char *path = destination(file, template, folder);
        ok = !path || write_file(path, file->text, name, error);
        if (ok && path)
            cJSON_AddItemToArray(written, cJSON_CreateString(path));
        free(path);
    }
    for (const cJSON *path = written->child; !ok && path; path = path->next)
        unlink(path->valuestring);
    return ok;
}

static void print_next_steps(gt_session *session, const cJSON *result)
{
    const gt_screen *out = &session->out;
    const char *folder = gt_json_text(result, "folder", "");
    for (const cJSON *path = gt_json_get(result, "files")->child; path; path = path->next)
        gt_write_wrapped(out, GT_PLAIN, 0, "Wrote %s", path->valuestring);
    gt_write(out, GT_PLAIN, "Check it:  tunectl ops --check %s", folder);
    gt_newline(out);
    gt_write(out, GT_PLAIN, "Tune it:   tunectl --local state --ops %s tune %s", folder,
             gt_json_text(result, "name", ""));
    gt_newline(out);
}

gt_exit gt_run_new(gt_session *session)
{
    char *folder = gt_format("%s", session->arguments->words[0]);
    for (size_t length = strlen(folder); length > 1 && folder[length - 1] == '/';)
        folder[--length] = '\0';
    const char *slash = strrchr(folder, '/');
    const char *name = slash ? slash + 1 : folder;
    cJSON *result = gt_must(cJSON_CreateObject());
    cJSON_AddStringToObject(result, "name", name);
    cJSON_AddStringToObject(result, "folder", folder);
    gt_error *error = &session->error;
    bool ok = (gt_name_valid(name) ||
               gt_fail(error,
                       "'%.80s' cannot name an op: use up to %d letters, digits and '_', not "
                       "starting with a digit",
                       name, GT_NAME_SIZE - 1)) &&
              make_folders(folder, error) &&
              write_template(gt_given(session->arguments, GT_OPT_TRITON) ? "triton/" : "cuda/",
                             folder, name, gt_must(cJSON_AddArrayToObject(result, "files")), error);
    if (ok)
        gt_show(session, result, print_next_steps);
    cJSON_Delete(result);
    free(folder);
    return ok ? GT_EXIT_DONE : GT_EXIT_BAD_INPUT;
}
