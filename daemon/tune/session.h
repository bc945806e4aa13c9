/* The conversation with the runner. Given an errand, it yields the waits, prepares and checks
 * that must come first, retries what may have been bad luck, and finds who is to blame. A config
 * that fails is marked in the ledger. */
#pragma once

#include "daemon/tune/builds.h"

typedef enum { GT_ERRAND_PREPARE, GT_ERRAND_CHECK, GT_ERRAND_MEASURE } gt_errand_kind;

typedef enum {
    GT_ERRAND_RUNNING,
    GT_ERRAND_DONE,
    GT_ERRAND_CONFIG_FAILED,
    GT_ERRAND_SHAPE_FAILED,
} gt_errand_state;

typedef struct {
    gt_errand_kind kind;
    int shape;
    int configs[GT_MAX_MEASURE];
    int count;
    int trusted[2]; /* the winner and the default: only a repeated accident counts against them */
} gt_errand;

/* What the last prepare that succeeded said. */
typedef struct {
    int default_config;
    gt_ints seeds;
    double flops;
    double bytes;
    double floor_us;
} gt_briefing;

typedef struct {
    gt_ledger *ledger;
    gt_builds *builds;
    int process;  /* counts runner processes, from 1 */
    int prepared; /* shape */
    int deaths;   /* since a config was last timed */

    gt_errand errand;
    gt_errand_state state;
    int accidents;
    int suspect; /* while entries of a failed measure are tried alone, the next; else GT_NONE */
    int subject; /* the config of the step under way; GT_NONE if it has none or several */

    gt_briefing briefing;
    gt_reply samples; /* of the last measure errand that is done */
    gt_why why;       /* of the last failure */
    char message[GT_TUNE_MESSAGE_SIZE];
} gt_session;

void gt_session_init(gt_session *session, gt_ledger *ledger, gt_builds *builds);
void gt_session_free(gt_session *session);

void gt_session_start(gt_session *session, const gt_errand *errand);
/* Writes the errand's next step. False once it has ended; `state` tells how. */
bool gt_session_step(gt_session *session, gt_step *step);
void gt_session_reply(gt_session *session, const gt_step *step, const gt_reply *reply);
void gt_session_runner_lost(gt_session *session);
/* Whether so many runners have died in a row that the fault cannot lie with the configs. */
bool gt_session_hopeless(const gt_session *session);
