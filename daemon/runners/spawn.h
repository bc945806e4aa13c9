/* Starts a runner's process, with its environment and its pipes. */
#pragma once

#include <uv.h>

#include "daemon/runners/reaper.h"

/* Must outlive the runners made from it. */
typedef struct {
    uv_loop_t *loop;
    const gt_reaper *reaper;
    char **command;
    const char *folder;
    const char *cache_dir;
    double timeout_s;
    int ahead_workers; /* 0 unless it is started ahead of its job */
    void *context;     /* for the callbacks */
    void (*on_started)(void *context);
    void (*on_output)(void *context, const char *bytes, size_t count);
    void (*on_closed)(void *context);
} gt_runner_setup;

enum { GT_PIPE_COUNT = 3 };

/* Opens the initialised `pipes` as our ends of its stdin, stdout and stderr. Returns libuv's
 * status. Whatever that is, `process` (zeroed before) needs uv_close if its `loop` is then set. */
int gt_spawn(const gt_runner_setup *setup, const char *visible_devices, uv_process_t *process,
             uv_pipe_t pipes[GT_PIPE_COUNT], uv_exit_cb on_exit_of);
