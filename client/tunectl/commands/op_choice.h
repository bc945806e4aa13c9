/* The ops that `tune --model` tunes when none is named. */
#pragma once

#include "client/tunectl/cli/session.h"

/* Sets `ops` to "OP[,OP...]": what the installed engines use for the model. Says on standard error
 * what it chose, what it left and why. The caller frees `ops` even on failure. */
gt_exit gt_choose_ops(gt_session *session, char **ops);
