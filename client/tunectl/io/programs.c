#include "client/tunectl/io/programs.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "schema/util/memory.h"
#include "schema/util/text.h"

enum { POLL_MS = 5, MAX_OUTPUT = 1 << 20 };

void gt_find_program(const char *name, char path[PATH_MAX])
{
    ssize_t length = readlink("/proc/self/exe", path, PATH_MAX - 1);
    path[length > 0 ? length : 0] = '\0';
    char *slash = strrchr(path, '/');
    if (slash)
        slash[1] = '\0';
    if (!slash || !gt_append(path, PATH_MAX, "%s", name) || access(path, X_OK) != 0)
        gt_copy(path, PATH_MAX, name);
}

int gt_spawn_program(const char **argv, const int streams[3], pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < 3; i++)
        posix_spawn_file_actions_adddup2(&actions, streams[i], i);
    /* Its own session keeps Ctrl-C from the runners, where it would read as a config's crash. */
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    int failure = posix_spawnp(pid, argv[0], &actions, &attributes, (char *const *)argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

static int await(pid_t pid, int limit_s, int *status)
{
    for (int waited_ms = 0; waitpid(pid, status, WNOHANG) == 0; waited_ms += POLL_MS) {
        if (waited_ms >= limit_s * 1000) {
            kill(pid, SIGKILL);
            return ETIMEDOUT;
        }
        poll(NULL, 0, POLL_MS);
    }
    return 0;
}

int gt_run_program(const char **argv, int limit_s, int *status, char **output)
{
    *status = 0;
    *output = gt_must(calloc(MAX_OUTPUT + 1, 1));
    FILE *log = tmpfile();
    if (!log)
        return errno;
    pid_t pid;
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    int failure = gt_spawn_program(argv, (int[]){nothing, fileno(log), fileno(log)}, &pid);
    close(nothing);
    if (!failure)
        failure = await(pid, limit_s, status);
    if (!failure && pread(fileno(log), *output, MAX_OUTPUT, 0) < 0)
        failure = errno;
    fclose(log);
    return failure;
}
