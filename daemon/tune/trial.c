/* Takes one config through check and screening at one shape. */
#include "daemon/tune/state.h"

#include "daemon/tune/stats.h"
#include "schema/util/text.h"

static void start_screen(gt_tuner *tuner, int shape, int config)
{
    const gt_result *best = gt_ledger_best(&tuner->ledger, shape);
    tuner->exploring.screen = (gt_screening){.config = config,
                                             .anchor = best ? best->config : GT_NONE,
                                             .anchor_log_time = best ? best->log_time : 0};
}

static void post_trial(gt_tuner *tuner, int shape)
{
    const gt_screening *screen = &tuner->exploring.screen;
    gt_result *result = gt_ledger_result(&tuner->ledger, shape, screen->config);
    gt_trial *trial = &tuner->trial;
    *trial = (gt_trial){
        .shape = shape, .config = tuner->ledger.configs[screen->config].config, .why = result->why};
    if (trial->why)
        gt_copy(trial->message, sizeof trial->message, result->message ? result->message : "");
    else
        trial->timing = *gt_screening_timing(screen);
    gt_utf8_repair(trial->message);
    result->stalled = gt_timing_stalled(&trial->timing);
    gt_tuner_count_trial(tuner, shape, screen->config, trial->why,
                         trial->why ? 0 : gt_screening_log_time(screen));
    tuner->exploring.trial_shape = GT_NONE;
    tuner->step = (gt_step){.kind = GT_STEP_TRIAL, .trial = trial};
    tuner->posted = true;
}

/* Fails the shape, and all others unless something has been built and timed. */
static void report_broken_toolchain(gt_tuner *tuner, int shape, const char *message)
{
    gt_error text;
    gt_error_set(&text, "the toolchain seems broken, as even the default config does not build: %s",
                 message ? message : "");
    bool nothing_ran = tuner->progress.trials == tuner->progress.failed_trials;
    for (int i = 0; i < tuner->task_count; i++) {
        gt_task *task = &tuner->tasks[i];
        if (task->why || (i != shape && !nothing_ran))
            continue;
        task->why = GT_WHY_COMPILE;
        task->message = gt_duplicate(text.message);
        task->toolchain_broken = true;
    }
    tuner->exploring.trial_shape = GT_NONE;
}

/* A failed build counts against a config only if the default builds. True until that is known. */
static bool test_toolchain(gt_tuner *tuner, int shape)
{
    gt_exploring *state = &tuner->exploring;
    const int *fallback = &tuner->tasks[shape].default_config;
    if (gt_ledger_why(&tuner->ledger, shape, state->screen.config) != GT_WHY_COMPILE ||
        *fallback == GT_NONE || gt_ledger_best(&tuner->ledger, shape))
        return false;
    const gt_result *result = gt_ledger_result(&tuner->ledger, shape, *fallback);
    if (result->why == GT_WHY_COMPILE) {
        report_broken_toolchain(tuner, shape, result->message);
        return true;
    }
    if (result->why || result->checked_by || state->asked_default)
        return false;
    state->asked_default = true;
    gt_tuner_start_action(tuner, GT_ACTION_CHECK, shape, fallback, 1);
    return true;
}

static void sample_or_post(gt_tuner *tuner, int shape)
{
    gt_screening *screen = &tuner->exploring.screen;
    if (test_toolchain(tuner, shape))
        return;
    int count =
        gt_ledger_why(&tuner->ledger, shape, screen->config) ? 0 : gt_screening_plan(screen);
    if (count)
        gt_tuner_start_action(tuner, GT_ACTION_MEASURE, shape, screen->order, count);
    else
        post_trial(tuner, shape);
}

void gt_trial_begin(gt_tuner *tuner, int shape, int config)
{
    tuner->exploring.trial_shape = shape;
    tuner->exploring.asked_default = false;
    start_screen(tuner, shape, config);
    sample_or_post(tuner, shape);
}

void gt_trial_continue(gt_tuner *tuner)
{
    gt_exploring *state = &tuner->exploring;
    int shape = state->trial_shape;
    switch (tuner->session.state) {
    case GT_ACTION_SHAPE_FAILED:
        gt_tuner_fail_shape(tuner, shape);
        state->trial_shape = GT_NONE;
        return;
    case GT_ACTION_CONFIG_FAILED: /* it may have been the anchor */
        start_screen(tuner, shape, state->screen.config);
        break;
    case GT_ACTION_UNFINISHED:
        if (state->screen.anchor == GT_NONE) {
            gt_tuner_fail_shape(tuner, shape);
            state->trial_shape = GT_NONE;
            return;
        }
        state->screen.anchor = GT_NONE;
        break;
    default:
        gt_screening_record(&state->screen, &tuner->session.samples);
    }
    sample_or_post(tuner, shape);
}
