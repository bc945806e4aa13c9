#include "daemon/runners/reaper.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/base/util.h"
#include "schema/util/text.h"

enum { MAX_GROUPS = 4096 };

void gt_kill_session(pid_t leader)
{
    kill(-leader, SIGKILL);
    DIR *processes = opendir("/proc");
    if (!processes)
        return;
    int64_t pid;
    for (const struct dirent *entry; (entry = readdir(processes));)
        if (gt_parse_int(entry->d_name, &pid) && getsid((pid_t)pid) == leader)
            kill((pid_t)pid, SIGKILL);
    closedir(processes);
}

/* A message is a process group to watch, or its negative to forget it. */
static void reap(int input)
{
    pid_t groups[MAX_GROUPS];
    int count = 0;
    pid_t message;
    while (read(input, &message, sizeof message) == sizeof message) {
        if (message > 1 && count < MAX_GROUPS)
            groups[count++] = message;
        for (int i = 0; i < count; i++)
            if (groups[i] == -message)
                groups[i] = groups[--count];
    }
    for (int i = 0; i < count; i++)
        gt_kill_session(groups[i]);
}

/* Signals meant for the daemon, by group or by name, must not end the reaper first. */
static void detach(void)
{
    setsid();
    prctl(PR_SET_NAME, "gputune-reaper");
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        close(fd);
}

bool gt_reaper_start(gt_reaper *reaper, gt_error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return gt_fail(error, "cannot make a pipe: %s", strerror(errno));
    pid_t pid = fork();
    if (pid < 0)
        return gt_fail(error, "cannot start a process: %s", strerror(errno));
    if (pid == 0) {
        close(ends[1]);
        detach();
        reap(ends[0]);
        _exit(0);
    }
    close(ends[0]);
    fcntl(ends[1], F_SETFL, O_NONBLOCK);
    *reaper = (gt_reaper){.pid = pid, .pipe = ends[1]};
    return true;
}

static void tell(const gt_reaper *reaper, pid_t message)
{
    if (write(reaper->pipe, &message, sizeof message) != sizeof message)
        gt_warn("gputune-reaper is gone; runners may outlive a daemon that is killed");
}

void gt_reaper_watch(const gt_reaper *reaper, pid_t group)
{
    tell(reaper, group);
}

void gt_reaper_forget(const gt_reaper *reaper, pid_t group)
{
    tell(reaper, -group);
}

void gt_reaper_stop(const gt_reaper *reaper)
{
    close(reaper->pipe);
    kill(reaper->pid, SIGKILL); /* every runner has ended, and the wait must be short */
    waitpid(reaper->pid, NULL, 0);
}
