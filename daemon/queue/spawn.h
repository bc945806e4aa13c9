/* Starts a runner's process, with its environment and its pipes. */
#pragma once

#include "daemon/queue/runner.h"

enum { GT_PIPE_COUNT = 3 };

/* Opens the initialised `pipes` as our ends of its stdin, stdout and stderr. Returns libuv's
 * status. Whatever that is, `process` (zeroed before) needs uv_close if its `loop` is then set. */
int gt_spawn(const gt_runner_setup *setup, const char *visible_devices, uv_process_t *process,
             uv_pipe_t pipes[GT_PIPE_COUNT], uv_exit_cb on_exit_of);
