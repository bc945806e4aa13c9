/* A part of a job at work: carries messages between its tuner, its runner, its compile
 * workers and the store. After an interruption a new run resumes from the store. */
#pragma once

#include "daemon/jobs/recheck.h"
#include "daemon/queue/part.h"

typedef struct gt_run gt_run;

typedef enum { GT_RUN_COMPLETE, GT_RUN_FAILED, GT_RUN_INTERRUPTED } gt_run_end;

typedef struct {
    void *context;
    int (*compile_share)(void *context);
    void (*on_cpu_timing)(void *context, bool timing);
    void (*on_rechecks)(void *context, gt_rechecks *made);
    /* Its processes have ended, its findings are stored, and the run is freed. */
    void (*on_end)(void *context, gt_part *part, gt_run_end end, const char *message);
} gt_run_hooks;

/* Runs on the part's devices, and keeps its progress up to date. `hooks` must outlive it.
 * Takes `standby`, which may be NULL, for its first runner. */
gt_run *gt_run_start(gt_node *node, gt_part *part, gt_standby *standby, const gt_run_hooks *hooks);
/* `on_end` follows later, from the loop. */
void gt_run_interrupt(gt_run *run);
void gt_run_freeze_compilers(gt_run *run, bool frozen);
/* Of the runner that holds the devices; 0 while there is none. */
pid_t gt_run_pid(const gt_run *run);
