/* One turn of a job's tuner: tell it what happened, and collect what it wants next. A turn may
 * take long, so the loop fills it in, hands it to a thread, and reads it afterwards. */
#pragma once

#include "daemon/base/settings.h"
#include "daemon/runners/protocol.h"

typedef struct {
    int ticket;
    gt_why why;
    char message[GT_TUNE_MESSAGE_SIZE];
} gt_compiled;

typedef struct {
    int ticket;
    cJSON *request;
} gt_compile_order;

/* What there is to store. */
typedef struct {
    gt_trial *trials;
    int trial_count;
    gt_verdict *verdicts;
    int verdict_count;
} gt_findings;

typedef struct {
    gt_parsed_reply *reply; /* or NULL */
    bool runner_lost;       /* through no config's fault */
    gt_compiled compiled[GT_MAX_COMPILE_WORKERS];
    int compiled_count;
    bool wants_step; /* false while the last step is still with the runner */
    int wants_compiles;

    gt_step_kind step; /* GT_STEP_WAIT unless a step was wanted */
    cJSON *request;    /* for the runner, or NULL */
    gt_compile_order orders[GT_MAX_COMPILE_WORKERS];
    int order_count;
    gt_findings findings;
    gt_tune_progress progress;
} gt_turn;

void gt_turn_take(gt_turn *turn, gt_tuner *tuner, const gt_op *op, const char *arch);
/* Also frees whatever was not taken out of it. */
void gt_turn_free(gt_turn *turn);
/* Appends `more`, and leaves it empty. */
void gt_findings_take(gt_findings *findings, gt_findings *more);
void gt_findings_free(gt_findings *findings);
