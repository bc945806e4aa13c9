/* The gputuned that --local runs for the length of one command. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "client/tunectl/cli/exit.h"
#include "client/tunectl/cli/options.h"
#include "client/tunectl/view/screen.h"

/* {0} is "not running". */
typedef struct {
    pid_t pid;
    int stdin_pipe;    /* its standard input: it stops when this closes, even if we are killed */
    int announcements; /* its standard output */
    FILE *log;         /* its standard error */
    off_t relayed;
    char socket[PATH_MAX];
} gt_private_daemon;

/* Starts the process. */
bool gt_private_daemon_spawn(gt_private_daemon *daemon, const char *state_dir,
                             const gt_arguments *arguments, gt_error *error);

/* Waits until `socket` is known. If the daemon fails without saying why, `error` is not empty. */
gt_exit gt_private_daemon_await(gt_private_daemon *daemon, gt_error *error);

/* Passes on what it has written since the last call. */
void gt_private_daemon_relay(gt_private_daemon *daemon, const gt_screen *screen);

/* Returns once the process is gone, with its exit status, or -1 if a signal ended it.
 * Safe in a signal handler. */
int gt_private_daemon_stop(gt_private_daemon *daemon);
void gt_private_daemon_free(gt_private_daemon *daemon);
