/* Starts an engine as it ships and with gputune, in turn, and puts the loads to it. */
#pragma once

#include "client/tunectl/commands/reservation.h"
#include "client/tunectl/compare/summary.h"

typedef struct {
    const char **argv;
    const char *name;            /* of the engine */
    const char *python_variable; /* that chooses argv[0] */
    const char *folder;          /* for the logs */
} gt_engine_command;

/* Appends to `runs` as gt_summarise_runs wants them. Each also has the engine's `version`, and in
 * `plugin` what the plug-in said. */
gt_exit gt_run_engines(gt_session *session, gt_reserved_gpus *gpus,
                       const gt_engine_command *command, const gt_load_plan *workload, cJSON *runs);
