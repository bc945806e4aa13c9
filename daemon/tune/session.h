/* The conversation with the runner. Given an action, it yields the waits, prepares and checks that
 * must come first, and splits a measurement into requests that fit the timeout.
 *
 * A config is blamed, in the ledger, only when it fails alone. Unless the failure is a verdict on
 * the config (invalid, compile, wrong), it must do so again. */
#pragma once

#include "daemon/tune/core/builds.h"

typedef enum { GT_ACTION_PREPARE, GT_ACTION_CHECK, GT_ACTION_MEASURE } gt_action_kind;

typedef enum {
    GT_ACTION_RUNNING,
    GT_ACTION_DONE,
    GT_ACTION_CONFIG_FAILED,
    GT_ACTION_SHAPE_FAILED,
    GT_ACTION_UNFINISHED, /* it keeps failing, and no config can be blamed */
} gt_action_state;

typedef struct {
    gt_action_kind kind;
    int shape;
    int configs[GT_MAX_MEASURE];
    int count;
    int trusted[2]; /* the winner and the default, against which only single samples count */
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
    bool wants_restart;

    gt_action action;
    gt_action_state state;
    int failures;     /* of the action, that were no single config's */
    int retries;      /* after those that were */
    int most_entries; /* in one request, after a failure at this shape */
    int suspect; /* while entries of a failed measure are tried alone, the next; else GT_NONE */
    int subject; /* the config of the step under way, or the one blamed; else GT_NONE */

    gt_shape_facts shape_facts;
    gt_reply samples; /* of the last measure action, so far */
    gt_why why;       /* of the last failure */
    char message[GT_TUNE_MESSAGE_SIZE];
} gt_runner_session;

/* Whether something other than the config may cause such a failure. */
bool gt_why_transient(gt_why why);

void gt_runner_session_init(gt_runner_session *session, gt_ledger *ledger, gt_builds *builds);
void gt_runner_session_free(gt_runner_session *session);

void gt_runner_session_start(gt_runner_session *session, const gt_action *action);
/* Writes the action's next step. False once it has ended; `state` tells how. */
bool gt_runner_session_step(gt_runner_session *session, gt_step *step);
/* `took_s` is how long the runner took to reply. */
void gt_runner_session_reply(gt_runner_session *session, const gt_step *step, const gt_reply *reply,
                             double took_s);
void gt_runner_session_runner_lost(gt_runner_session *session);
/* Whether so many runners have died in a row that the fault cannot lie with the configs. */
bool gt_runner_session_hopeless(const gt_runner_session *session);
