/* One run of an engine: the process `python -m gputune.compare`, and the workers that it starts. */
#pragma once

#include <sys/types.h>

#include "schema/util/json.h"

/* {0} is "not running". */
typedef struct {
    pid_t pid;
    int channel; /* its standard input and output. It ends when this closes */
    char *log;   /* the path of its standard error */
    char *received;
} gt_engine_process;

typedef enum { GT_ENGINE_WORKING, GT_ENGINE_ANSWERED, GT_ENGINE_ENDED } gt_engine_state;

/* Free it even on failure. */
bool gt_engine_spawn(gt_engine_process *engine, const char **argv, const char *log,
                     gt_error *error);
/* Takes `request`. */
void gt_engine_send(gt_engine_process *engine, cJSON *request);
/* The caller deletes `*answer`, which is set only if there is one. */
gt_engine_state gt_engine_poll(gt_engine_process *engine, int timeout_ms, cJSON **answer);
/* Kills what is left of it. True once all its processes, and so their GPU memory, are gone. */
bool gt_engine_kill(gt_engine_process *engine);
void gt_engine_free(gt_engine_process *engine);

/* The distinct things that the plug-in has said in the log, as an array of strings. */
cJSON *gt_engine_plugin_lines(const gt_engine_process *engine);
/* The log's last line that is not blank. The caller frees it. */
char *gt_engine_last_words(const gt_engine_process *engine);
