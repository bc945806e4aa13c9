/* A runner that is started before its job, so that it loads and compiles while another has the
 * GPU. It gets no request until a run takes it over. */
#pragma once

#include "daemon/runners/runner.h"

typedef struct gt_standby gt_standby;

/* Copies `setup`. Of its callbacks only `on_closed` is used: once, when the process has ended or
 * has been handed over. */
gt_standby *gt_standby_start(const gt_runner_setup *setup, const char *visible_devices);
void gt_standby_freeze(gt_standby *standby, bool frozen);

/* Either of these two ends the standby. */
void gt_standby_kill(gt_standby *standby);
/* The runner, now as if made from `setup`, which gets its output so far. NULL if it has died. */
gt_runner *gt_standby_hand_over(gt_standby *standby, const gt_runner_setup *setup);
