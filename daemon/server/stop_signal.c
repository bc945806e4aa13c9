#include "daemon/server/stop_signal.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "daemon/base/util.h"

static const double GRACE_S = 1.7;

static sigset_t stop_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    return signals;
}

/* Leaving abruptly is safe: what was acknowledged is stored, and the reaper ends the runners. */
static void *await_signal(void *data)
{
    int fd = *(int *)data;
    free(data);
    sigset_t signals = stop_signals();
    int number;
    sigwait(&signals, &number);
    double deadline = gt_now() + GRACE_S;
    eventfd_write(fd, 1);
    while (gt_now() < deadline)
        usleep(10000);
    _exit(EXIT_SUCCESS);
}

bool gt_stop_signal_watch(int *fd, gt_error *error)
{
    *fd = eventfd(0, EFD_CLOEXEC);
    if (*fd < 0)
        return gt_fail(error, "cannot watch for signals: %s", strerror(errno));
    sigset_t signals = stop_signals();
    pthread_sigmask(SIG_BLOCK, &signals, NULL); /* uv_spawn clears the mask in children */
    int *copy = gt_alloc(sizeof *copy);
    *copy = *fd;
    pthread_t thread;
    int cause = pthread_create(&thread, NULL, await_signal, copy);
    if (cause) {
        free(copy);
        return gt_fail(error, "cannot start a thread: %s", strerror(cause));
    }
    pthread_detach(thread);
    return true;
}
