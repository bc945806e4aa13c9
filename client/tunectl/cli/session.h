/* What a command works with: its arguments, the screens and the daemon. */
#pragma once

#include "client/include/gputune.h"
#include "client/tunectl/cli/private_daemon.h"
#include "schema/util/json.h"

typedef struct {
    const gt_arguments *arguments;
    gt_screen out, err;
    bool json, local;
    const char *state_dir; /* of the private daemon */
    gputune *handle;       /* opened by the first call */
    gt_private_daemon daemon;
    gt_error error; /* printed when the command ends */
} gt_session;

/* For `return gt_refuse(session, ...)`. */
#define gt_refuse(session, ...) (gt_error_set(&(session)->error, __VA_ARGS__), GT_EXIT_BAD_INPUT)

void gt_session_begin(gt_session *session, const gt_arguments *arguments);

/* Stops a private daemon, prints the error if `status` is one, and returns the final status. */
gt_exit gt_session_end(gt_session *session, gt_exit status);

/* Before the first call: if the user named no daemon and none runs, uses a private one as --local
 * would, and returns true. Keeps `state_dir`. */
bool gt_session_fall_back(gt_session *session, const char *state_dir);

/* `params` may be NULL. The caller deletes `*result`, which is NULL on failure. */
gt_exit gt_call(gt_session *session, const char *method, const cJSON *params, cJSON **result);

/* The op's manifest, which the caller deletes. */
gt_exit gt_fetch_op(gt_session *session, const char *name, cJSON **op);

/* As gt_fetch_op, for putting columns in the manifest's order. NULL if the op is gone. */
cJSON *gt_peek_op(gt_session *session, const char *name);

typedef void gt_printer(gt_session *session, const cJSON *result);

/* Prints `result` as JSON under --json, and else through `print`. */
void gt_show(gt_session *session, const cJSON *result, gt_printer *print);

/* gt_call and gt_show in one. Deletes `params`. */
gt_exit gt_call_and_show(gt_session *session, const char *method, cJSON *params, gt_printer *print);

/* {"op": the first word, "target": --target}, each only if it is given. */
cJSON *gt_op_params(const gt_arguments *arguments);
