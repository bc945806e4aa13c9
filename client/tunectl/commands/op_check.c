/* tunectl ops --check: reads manifests here, and leaves compiling to the CUDA runner. */
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/tunectl/cli/axes.h"
#include "client/tunectl/commands/commands.h"
#include "client/tunectl/commands/script_check.h"
#include "client/tunectl/io/programs.h"
#include "client/tunectl/io/text_file.h"
#include "schema/fields_json.h"
#include "schema/ops/defaults.h"
#include "schema/ops/manifest.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

enum { COMPILE_LIMIT_S = 600 };

#define MANIFEST "op.json"

typedef struct {
    const char *folder;
    const char *arch;
    const cJSON *axes;
    char *path, *text;
    gt_op *op;
    gt_constraints *constraints;
    cJSON *report;
    char *message; /* errors, or a compiler's warnings */
} checking;

static gt_exit blame_manifest(checking *c, gt_error *error)
{
    gt_manifest_locate(c->text, strlen(c->text), error);
    c->message = gt_format("%s: %s", c->path, error->message);
    return GT_EXIT_BAD_INPUT;
}

static gt_exit check_command(checking *c)
{
    const char *program = c->op->command[0];
    char *path =
        *program == '/' ? gt_format("%s", program) : gt_format("%s/%s", c->folder, program);
    gt_error error = {""};
    if (strchr(program, '/') && access(path, X_OK) != 0)
        gt_error_set(&error, "runner: %s cannot be run: %s", program, strerror(errno));
    free(path);
    if (*error.message)
        return blame_manifest(c, &error);
    if (!gt_runs_python(c->op))
        return GT_EXIT_DONE;
    cJSON_AddTrueToObject(c->report, "started");
    char *flaw = gt_script_flaw(c->op, c->folder);
    if (!flaw)
        return GT_EXIT_DONE;
    c->message = gt_format("%s: %s", c->path, flaw);
    free(flaw);
    return GT_EXIT_BAD_INPUT;
}

static gt_exit compile(checking *c, const gt_shape *shape)
{
    char program[PATH_MAX];
    char text[GT_FIELDS_TEXT_SIZE];
    gt_find_program("gputune-cuda-runner", program);
    const char *argv[] = {program, "--check", c->folder, c->arch, gt_fields_format(shape, text),
                          NULL};
    int status;
    int failure = gt_run_program(argv, COMPILE_LIMIT_S, &status, &c->message);
    if (failure == ENOENT)
        gt_extend(&c->message, "\n",
                  "%s is valid, but compiling needs %s; build gputune where the "
                  "CUDA toolkit is installed",
                  c->path, program);
    else if (failure || WIFSIGNALED(status))
        gt_extend(&c->message, "\n", "%s: %s", program,
                  failure ? strerror(failure) : strsignal(WTERMSIG(status)));
    else if (WEXITSTATUS(status) == GT_EXIT_DONE || WEXITSTATUS(status) == GT_EXIT_BAD_INPUT)
        return (gt_exit)WEXITSTATUS(status);
    return GT_EXIT_FAILED;
}

/* After a pass, the runner's last line is the kernel's hash. */
static void take_hash(checking *c)
{
    static const char lead[] = "kernel=";
    char *line = NULL;
    for (char *at = c->message; (at = strstr(at, lead)); at++)
        line = at;
    if (!line)
        return;
    line[strcspn(line, "\n")] = '\0';
    cJSON_AddStringToObject(c->report, "kernel", line + strlen(lead));
    *line = '\0';
}

static gt_exit check_kernel(checking *c)
{
    gt_error error;
    gt_shape shape;
    gt_config config;
    if (!gt_sample_shape(c->op, c->constraints, c->axes, &shape, &error)) {
        c->message = gt_format("%s: found no shape to check: %s\nName one with AXIS=V words.",
                               c->path, error.message);
        return GT_EXIT_BAD_INPUT;
    }
    if (c->op->kernel && gt_default_config(c->op, c->constraints, &shape, &config, NULL)) {
        cJSON_AddItemToObject(c->report, "shape", gt_json_from_fields(&shape));
        cJSON_AddItemToObject(c->report, "default", gt_json_from_fields(&config));
        cJSON_AddStringToObject(c->report, "arch", c->arch);
    }
    gt_exit status = compile(c, &shape);
    if (status == GT_EXIT_DONE)
        take_hash(c);
    return status;
}

static gt_exit check_manifest(checking *c)
{
    gt_error error;
    c->text = gt_read_text_file(c->path, 1, &error);
    c->op = c->text ? gt_manifest_parse(c->text, strlen(c->text), c->folder, &error) : NULL;
    c->constraints = c->op ? gt_constraints_compile(c->op, &error) : NULL;
    if (!c->constraints) {
        c->message =
            c->text ? gt_format("%s: %s", c->path, error.message) : gt_format("%s", error.message);
        return GT_EXIT_BAD_INPUT;
    }
    cJSON_AddStringToObject(c->report, "name", c->op->name);
    if (!c->op->builtin_runner)
        return check_command(c);
    return c->op->device == GT_DEVICE_GPU ? check_kernel(c) : GT_EXIT_DONE;
}

/* Adds a report if the folder has a manifest. Takes `folder`. */
static void check_folder(checking c, char *folder, cJSON *reports, gt_exit *worst)
{
    c.folder = folder;
    c.path = gt_format("%s/" MANIFEST, folder);
    if (access(c.path, F_OK) == 0 || errno == EACCES) {
        c.report = gt_must(cJSON_CreateObject());
        cJSON_AddItemToArray(reports, c.report);
        gt_exit status = check_manifest(&c);
        *worst = status > *worst ? status : *worst;
        c.message = c.message ? c.message : gt_format("%s", "");
        gt_utf8_repair(folder);
        gt_utf8_repair(c.message);
        cJSON_AddStringToObject(c.report, "folder", folder);
        cJSON_AddBoolToObject(c.report, "ok", status == GT_EXIT_DONE);
        cJSON_AddStringToObject(c.report, "message", c.message);
    }
    gt_constraints_free(c.constraints);
    gt_op_free(c.op);
    free(c.message);
    free(c.text);
    free(c.path);
    free(folder);
}

static void check_children(checking c, const char *parent, cJSON *reports, gt_exit *worst)
{
    struct dirent **names = NULL;
    int count = scandir(parent, &names, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        if (names[i]->d_name[0] != '.')
            check_folder(c, gt_format("%s/%s", parent, names[i]->d_name), reports, worst);
        free(names[i]);
    }
    free(names);
}

/* Unwrapped, since a compiler's marks point at columns. */
static void print_lines(const gt_screen *screen, const char *text)
{
    for (text += strspn(text, "\n"); *text; text += strspn(text, "\n")) {
        int length = (int)strcspn(text, "\n");
        gt_write(screen, GT_PLAIN, "%.*s", length, text);
        gt_newline(screen);
        text += length;
    }
}

static void print_verdict(const gt_screen *screen, const cJSON *report)
{
    gt_shape shape;
    gt_config config;
    char shape_text[GT_FIELDS_TEXT_SIZE];
    char config_text[GT_FIELDS_TEXT_SIZE];
    const char *name = gt_json_text(report, "name", "");
    if (gt_json_to_fields(gt_json_get(report, "shape"), &shape, NULL) &&
        gt_json_to_fields(gt_json_get(report, "default"), &config, NULL))
        gt_write_wrapped(screen, GT_GOOD, 0, "%s: ok; %s compiles for %s%s%s", name,
                         config.count ? gt_fields_format(&config, config_text) : "it",
                         gt_json_text(report, "arch", ""), shape.count ? " at " : "",
                         gt_fields_format(&shape, shape_text));
    else if (cJSON_IsTrue(gt_json_get(report, "started")))
        gt_write_wrapped(screen, GT_GOOD, 0, "%s: ok; its script starts and answers", name);
    else
        gt_write_wrapped(screen, GT_GOOD, 0,
                         "%s: ok; it names no .cu file, so nothing was compiled", name);
}

static void print_reports(gt_session *session, const cJSON *reports)
{
    for (const cJSON *report = reports->child; report; report = report->next) {
        fflush(session->out.file);
        print_lines(&session->err, gt_json_text(report, "message", ""));
        if (cJSON_IsTrue(gt_json_get(report, "ok")))
            print_verdict(&session->out, report);
    }
}

/* People also name the manifest itself. The caller frees the result. */
static char *folder_of(const char *given)
{
    size_t length = strlen(given);
    const char *slash = strrchr(given, '/');
    if (strcmp(slash ? slash + 1 : given, MANIFEST) == 0)
        length -= strlen(MANIFEST);
    while (length > 1 && given[length - 1] == '/')
        length--;
    return length > 0 ? gt_format("%.*s", (int)length, given) : gt_format(".");
}

gt_exit gt_run_op_check(gt_session *session)
{
    const gt_arguments *arguments = session->arguments;
    cJSON *axes = gt_axes_parse(arguments->words, arguments->word_count, false, &session->error);
    if (!axes)
        return GT_EXIT_BAD_INPUT;
    const char *arch = arguments->options[GT_OPT_ARCH].text;
    checking c = {.arch = arch ? arch : "sm_90a", .axes = axes};
    char *folder = folder_of(arguments->options[GT_OPT_CHECK].text);
    cJSON *reports = gt_must(cJSON_CreateArray());
    gt_exit status = GT_EXIT_DONE;
    check_folder(c, gt_format("%s", folder), reports, &status);
    if (!reports->child)
        check_children(c, folder, reports, &status);
    if (reports->child) {
        gt_show(session, reports, print_reports);
        gt_error_set(&session->error, "%s did not pass the check", folder);
    } else {
        status = gt_refuse(session, "%s: %s; expected a folder with " MANIFEST " or NAME/" MANIFEST,
                           folder, access(folder, F_OK) == 0 ? "no op there" : strerror(errno));
    }
    cJSON_Delete(reports);
    cJSON_Delete(axes);
    free(folder);
    return status;
}
