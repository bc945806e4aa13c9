/* The conversation with the runner. Given an action, it yields the waits, prepares and checks
 * that must come first, retries what may have been bad luck, and finds who is to blame. A config
 * that fails is marked in the ledger. */
#pragma once

#include "daemon/tune/core/builds.h"

typedef enum { GT_ACTION_PREPARE, GT_ACTION_CHECK, GT_ACTION_MEASURE } gt_action_kind;

typedef enum {
    GT_ACTION_RUNNING,
    GT_ACTION_DONE,
    GT_ACTION_CONFIG_FAILED,
    GT_ACTION_SHAPE_FAILED,
} gt_action_state;

typedef struct {
    gt_action_kind kind;
    int shape;
    int configs[GT_MAX_MEASURE];
    int count;
    int trusted[2]; /* the winner and the default: only a repeated accident counts against them */
} gt_action;

/* What the last prepare that succeeded said. */
typedef struct {
    int default_config;
    gt_ints seeds;
    double flops;
    double bytes;
    double floor_us;
} gt_shape_facts;

typedef struct {
    gt_ledger *ledger;
    gt_builds *builds;
    int process;  /* counts runner processes, from 1 */
    int prepared; /* shape */
    int deaths;   /* since a config was last timed */

    gt_action action;
    gt_action_state state;
    int accidents;
    int suspect; /* while entries of a failed measure are tried alone, the next; else GT_NONE */
    int subject; /* the config of the step under way; GT_NONE if it has none or several */

    gt_shape_facts shape_facts;
    gt_reply samples; /* of the last measure action that is done */
    gt_why why;       /* of the last failure */
    char message[GT_TUNE_MESSAGE_SIZE];
} gt_runner_session;

void gt_runner_session_init(gt_runner_session *session, gt_ledger *ledger, gt_builds *builds);
void gt_runner_session_free(gt_runner_session *session);

void gt_runner_session_start(gt_runner_session *session, const gt_action *action);
/* Writes the action's next step. False once it has ended; `state` tells how. */
bool gt_runner_session_step(gt_runner_session *session, gt_step *step);
void gt_runner_session_reply(gt_runner_session *session, const gt_step *step,
                             const gt_reply *reply);
void gt_runner_session_runner_lost(gt_runner_session *session);
/* Whether so many runners have died in a row that the fault cannot lie with the configs. */
bool gt_runner_session_hopeless(const gt_runner_session *session);
