#include "client/tunectl/cli/private_daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/tunectl/io/programs.h"
#include "schema/util/memory.h"

enum { START_LIMIT_S = 120, STOP_LIMIT_MS = 20000, STOP_POLL_MS = 2 };

static const char **command_line(const char *program, const char *state_dir,
                                 const gt_arguments *arguments)
{
    const gt_option_value *ops = &arguments->options[GT_OPT_OPS];
    const char **argv = gt_must(calloc(2 * ops->count + 5, sizeof(const char *)));
    int count = 0;
    argv[count++] = program;
    argv[count++] = "--private";
    argv[count++] = "--state-dir";
    argv[count++] = state_dir;
    for (int i = 0; i < ops->count; i++) {
        argv[count++] = "--ops";
        argv[count++] = ops->texts[i];
    }
    return argv;
}

bool gt_private_daemon_spawn(gt_private_daemon *daemon, const char *state_dir,
                             const gt_arguments *arguments, gt_error *error)
{
    int input[2];
    int output[2];
    daemon->log = tmpfile();
    if (!daemon->log || fcntl(fileno(daemon->log), F_SETFD, FD_CLOEXEC) != 0 ||
        pipe2(input, O_CLOEXEC) != 0 || pipe2(output, O_CLOEXEC) != 0)
        return gt_fail(error, "cannot start a private daemon: %s", strerror(errno));
    daemon->stdin_pipe = input[1];
    daemon->announcements = output[0];

    char program[PATH_MAX];
    gt_find_program("gputuned", program);
    const char **argv = command_line(program, state_dir, arguments);
    int failure =
        gt_spawn_program(argv, (int[]){input[0], output[1], fileno(daemon->log)}, &daemon->pid);
    free(argv);
    close(input[0]);
    close(output[1]);
    if (failure == ENOENT)
        return gt_fail(error,
                       "--local needs gputuned, which is neither beside tunectl nor on PATH");
    return failure == 0 || gt_fail(error, "cannot run %s: %s", program, strerror(failure));
}

gt_exit gt_private_daemon_await(gt_private_daemon *daemon, gt_error *error)
{
    for (size_t used = 0; used < sizeof daemon->socket; used++) {
        struct pollfd waiting = {.fd = daemon->announcements, .events = POLLIN};
        if (poll(&waiting, 1, START_LIMIT_S * 1000) == 0) {
            gt_error_set(error, "the private daemon was not ready after %ds", START_LIMIT_S);
            return GT_EXIT_NO_DAEMON;
        }
        if (read(daemon->announcements, daemon->socket + used, 1) != 1)
            break;
        if (daemon->socket[used] == '\n') {
            daemon->socket[used] = '\0';
            return GT_EXIT_DONE;
        }
    }
    int status = gt_private_daemon_stop(daemon);
    if (lseek(fileno(daemon->log), 0, SEEK_END) <= 0)
        gt_error_set(error, "the private daemon ended before it was ready, and gave no reason");
    return status == GT_EXIT_BAD_INPUT ? GT_EXIT_BAD_INPUT : GT_EXIT_NO_DAEMON;
}

void gt_private_daemon_relay(gt_private_daemon *daemon, const gt_screen *screen)
{
    while (daemon->log) {
        char line[4096];
        ssize_t count = pread(fileno(daemon->log), line, sizeof line - 1, daemon->relayed);
        if (count <= 0)
            return;
        line[count] = '\0';
        size_t length = strcspn(line, "\n");
        daemon->relayed += (off_t)length + (length < (size_t)count);
        gt_write(screen, GT_PLAIN, "%.*s", (int)length, line);
        gt_newline(screen);
    }
}

int gt_private_daemon_stop(gt_private_daemon *daemon)
{
    if (daemon->pid <= 0)
        return 0;
    close(daemon->stdin_pipe);
    int status = 0;
    for (int waited_ms = 0; waitpid(daemon->pid, &status, WNOHANG) == 0;
         waited_ms += STOP_POLL_MS) {
        if (waited_ms == STOP_LIMIT_MS)
            kill(daemon->pid, SIGKILL);
        /* A process stuck in a driver outlasts even that. */
        if (waited_ms == 2 * STOP_LIMIT_MS)
            break;
        poll(NULL, 0, STOP_POLL_MS);
    }
    daemon->pid = 0;
    close(daemon->announcements);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

void gt_private_daemon_free(gt_private_daemon *daemon)
{
    if (daemon->log)
        fclose(daemon->log);
    daemon->log = NULL;
}
