/* A small process that outlives the daemon just long enough to kill its runners.
 *
 * PR_SET_PDEATHSIG would not do: libuv has no hook between fork and exec, and the signal would
 * miss whatever a runner has started in turn. */
#pragma once

#include <sys/types.h>

#include "schema/util/error.h"

typedef struct {
    pid_t pid;
    int pipe;
} gt_reaper;

/* Kills a runner and all in its session: a launcher gives each rank a process group of its own. */
void gt_kill_session(pid_t leader);

/* Forks, so call it before starting threads or opening anything. */
bool gt_reaper_start(gt_reaper *reaper, gt_error *error);
void gt_reaper_watch(const gt_reaper *reaper, pid_t group);
void gt_reaper_forget(const gt_reaper *reaper, pid_t group);
void gt_reaper_stop(const gt_reaper *reaper);
