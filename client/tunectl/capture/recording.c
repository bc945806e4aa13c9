#include "client/tunectl/capture/recording.h"

#include <errno.h>
#include <ftw.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/tunectl/io/draft.h"
#include "schema/util/embedded.h"
#include "schema/util/memory.h"

enum { OPEN_FOLDERS = 4 };

extern const gt_embedded_file gt_capture_hook[];

static bool write_hook(const char *scratch, gt_error *error)
{
    char *path = gt_format("%s/%s", scratch, gt_capture_hook->name);
    gt_draft draft;
    bool ok = gt_draft_open(&draft, path, error);
    if (ok) {
        ok = gt_draft_write(&draft, gt_capture_hook->text, strlen(gt_capture_hook->text), error) &&
             gt_draft_commit(&draft, error);
        gt_draft_close(&draft);
    }
    free(path);
    return ok;
}

static void set_environment(const char *folder, const char *scratch, const char *report)
{
    const char *inherited = getenv("PYTHONPATH");
    char *path = gt_format("%s", scratch);
    if (inherited && *inherited)
        gt_extend(&path, ":", "%s", inherited);
    setenv("PYTHONPATH", path, 1);
    setenv("GPUTUNE_CAPTURE_DIR", folder, 1);
    setenv("GPUTUNE_CAPTURE_REPORT", report, 1);
    free(path);
}

/* Signals go to the command, so that there is a summary after it has stopped. */
static void await(pid_t pid, const sigset_t *signals, gt_recording *recording)
{
    while (waitpid(pid, &recording->status, WNOHANG) == 0) {
        siginfo_t info;
        if (sigwaitinfo(signals, &info) < 0 || info.si_signo == SIGCHLD)
            continue;
        recording->interrupted = true;
        /* The terminal has sent its Ctrl-C to the command too. */
        if (info.si_code != SI_KERNEL)
            kill(pid, info.si_signo);
    }
}

static bool run(const char *const *argv, int output, gt_recording *recording, gt_error *error)
{
    sigset_t signals, before;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, &before);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &before);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    pid_t pid;
    int failure = posix_spawnp(&pid, argv[0], &actions, &attributes, (char *const *)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    if (!failure)
        await(pid, &signals, recording);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return !failure || gt_fail(error, "cannot run %.200s: %s", argv[0], strerror(failure));
}

/* A process that was killed may have left half a line. */
static void read_report(const char *path, cJSON *entries)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t length; (length = getline(&line, &capacity, file)) > 0;)
        cJSON_AddItemToArray(entries, gt_json_parse(line, (size_t)length, NULL));
    free(line);
    fclose(file);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

bool gt_record_command(const char *folder, const char *const *argv, int output,
                       gt_recording *recording, gt_error *error)
{
    *recording = (gt_recording){.entries = gt_must(cJSON_CreateArray())};
    const char *temporary = getenv("TMPDIR");
    char *scratch =
        gt_format("%s/gputune-capture-XXXXXX", temporary && *temporary == '/' ? temporary : "/tmp");
    bool ok = mkdtemp(scratch) || gt_fail(error, "cannot make %s: %s", scratch, strerror(errno));
    if (ok) {
        char *report = gt_format("%s/report", scratch);
        set_environment(folder, scratch, report);
        ok = write_hook(scratch, error) && run(argv, output, recording, error);
        read_report(report, recording->entries);
        nftw(scratch, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
        free(report);
    }
    free(scratch);
    return ok;
}
