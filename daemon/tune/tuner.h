/* One job from start to end, as a state machine without I/O. The caller is a pump:
 *
 *     tuner = gt_tuner_new(...), then the gt_tuner_know_* calls
 *     loop: step = gt_tuner_next(tuner, now)
 *           while a compile worker is idle and gt_tuner_take_compile: send it the request
 *           PREPARE, CHECK, MEASURE: send it to the runner; gt_tuner_reply when it answers
 *           RESTART:                 replace the runner; gt_tuner_reply with {0}
 *           TRIAL, VERDICT:          store it (nothing to reply)
 *           WAIT:                    go on after the next gt_tuner_compiled
 *           DONE:                    free the tuner
 *
 * The tuner orders every prepare and check itself, and may visit a shape many times. Times are
 * seconds on any monotonic clock. It copies what it is given, except `op` and `constraints`. */
#pragma once

#include "daemon/tune/core/types.h"

/* The shapes are distinct, and there is at least one. */
gt_tuner *gt_tuner_new(const gt_op *op, gt_constraints *constraints, const gt_shape *shapes,
                       int shape_count, const gt_tune_options *options);
void gt_tuner_free(gt_tuner *tuner);

/* What the store knows, for this target. All of it comes before the first gt_tuner_next. */

/* A winner of origin `tuned`, `default` or `pinned`, stale and withheld ones too: every winner is
 * checked before it is timed. A pinned one is only checked and timed. */
void gt_tuner_know_winner(gt_tuner *tuner, int shape, const gt_config *config, bool pinned);
/* A winner of origin `imported`. It challenges the default, and leaves only if it loses a duel. */
void gt_tuner_know_served_import(gt_tuner *tuner, int shape, const gt_config *config);
/* An import that waits as a challenger. */
void gt_tuner_know_import(gt_tuner *tuner, int shape, const gt_config *config);
/* With GT_TUNE_RECHECK: an operator's config is the only challenger at every shape, and a shape at
 * which it does not work fails. One to pin meets no incumbent, so give no winners then. */
void gt_tuner_know_proposal(gt_tuner *tuner, const gt_config *config, gt_proposal proposal);
/* The winner of any other shape of the op. The tuner picks the near ones. */
void gt_tuner_know_neighbour(gt_tuner *tuner, const gt_shape *shape, const gt_config *config);
/* A trial of an earlier job with this kernel, at any shape of the op. It only guides the search.
 * Give the newest first; a few thousand are plenty. */
void gt_tuner_know_history(gt_tuner *tuner, const gt_shape *shape, const gt_config *config,
                           gt_why why, double median_us);
/* A trial that this job stored before it was interrupted. It is not tried or yielded again. */
void gt_tuner_know_trial(gt_tuner *tuner, int shape, const gt_config *config, gt_why why,
                         double median_us);
/* This job has stored the shape's verdict already. */
void gt_tuner_know_done(gt_tuner *tuner, int shape);

/* Never NULL. Asking again before a runner step has its reply gives the same step. */
const gt_step *gt_tuner_next(gt_tuner *tuner, double now_s);
void gt_tuner_reply(gt_tuner *tuner, const gt_reply *reply, double now_s);

/* The runner is gone through no fault of a config, as when the job is paused or steps aside.
 * Forgets the unanswered step and any half-done duel, and stops the budget's clock until the next
 * gt_tuner_next. Compiles that were taken still need their gt_tuner_compiled. */
void gt_tuner_runner_lost(gt_tuner *tuner, double now_s);

/* False if there is nothing to compile for now. Try again after every gt_tuner_next. */
bool gt_tuner_take_compile(gt_tuner *tuner, gt_compile *compile);
/* Exactly once for each compile taken, at any time, unless the tuner is freed first. `invalid` and
 * `compile` count against the config. After any other failure (use GT_WHY_ERROR if the worker
 * cannot start or was stopped) the runner is left to compile it during check. */
void gt_tuner_compiled(gt_tuner *tuner, int ticket, gt_why why, const char *message, double now_s);

gt_tune_progress gt_tuner_progress(const gt_tuner *tuner);
