/* How the daemon was told to run: flags, over the config file, over the defaults. */
#pragma once

#include <limits.h>

#include "daemon/base/callers.h"

enum { GT_MAX_OPS_DIRS = 64, GT_MAX_COMPILE_WORKERS = 64 };

/* Beside whom a job that applications asked for may run. */
typedef enum { GT_SHARE_REQUESTERS, GT_SHARE_ALWAYS, GT_SHARE_NEVER } gt_request_share;

typedef struct {
    char state_dir[PATH_MAX];
    char socket[PATH_MAX];
    int activated_fd; /* a service manager's socket at that path, or 0 */
    char *ops_dirs[GT_MAX_OPS_DIRS];
    int ops_dir_count;
    char *gpus; /* NULL: those of CUDA_VISIBLE_DEVICES, or else all */
    int compile_workers;
    int max_pending_jobs;
    int max_requested_shapes; /* an hour */
    int request_budget_s;     /* for each shape; 0 if none */
    gt_request_share request_share;
    gt_operators operators;
    mode_t socket_mode;
    int max_user_jobs; /* these two are pending, for a user who is no operator */
    int max_user_shapes;
    int max_connections;
    int stall_timeout_s;
    int idle_memory_wait_s;
    int max_trials;
    int max_finished_jobs;
    int max_logs_mib;
    int max_cache_mib;
    bool private;
    bool help;
    bool version;
} gt_settings;

extern const char gt_usage[];

/* Call gt_settings_free whatever the outcome. */
bool gt_settings_read(int argc, char **argv, gt_settings *settings, gt_error *error);
void gt_settings_free(gt_settings *settings);
