/* Prepares each shape of a batch once, to learn its default and seeds. Their builds run
 * meanwhile. */
#include "daemon/tune/job.h"

static void add_start(gt_tuner *tuner, int shape, int config)
{
    gt_task *task = &tuner->tasks[shape];
    if (config == GT_NONE || gt_ints_has(&task->starts, config))
        return;
    gt_ints_add(&task->starts, config);
    gt_builds_request(&tuner->builds, shape, config);
}

/* The winner and the default run whatever the manifest says; other configs must obey it. */
static void add_allowed_start(gt_tuner *tuner, int shape, int config)
{
    const gt_ledger *ledger = &tuner->ledger;
    if (config == GT_NONE)
        return;
    /* A config that lacks a parameter cannot be judged here, so the runner has the word. */
    bool whole = ledger->configs[config].config.count >= ledger->space.count;
    if (!whole || !gt_constraints_broken(tuner->constraints, &ledger->shapes[shape].shape,
                                         &ledger->configs[config].config))
        add_start(tuner, shape, config);
}

static void list_starts(gt_tuner *tuner, int shape, const gt_ints *seeds)
{
    const gt_task *task = &tuner->tasks[shape];
    add_start(tuner, shape, task->winner);
    if (task->pinned)
        return;
    add_start(tuner, shape, task->default_config);
    for (int i = 0; i < task->imports.count; i++)
        add_allowed_start(tuner, shape, task->imports.items[i]);
    if (!gt_job_searches(tuner, shape))
        return;
    for (int i = 0; i < GT_NEIGHBOURS; i++)
        add_allowed_start(tuner, shape, task->neighbours[i].index);
    for (int i = 0; i < seeds->count; i++)
        add_allowed_start(tuner, shape, seeds->items[i]);
}

static void take_briefing(gt_tuner *tuner, int shape)
{
    const gt_briefing *briefing = &tuner->session.briefing;
    gt_task *task = &tuner->tasks[shape];
    task->default_config = briefing->default_config;
    task->flops = briefing->flops;
    task->bytes = briefing->bytes;
    task->floor_us = briefing->floor_us;
    if (tuner->options.mode != GT_TUNE_BENCH)
        list_starts(tuner, shape, &briefing->seeds);
}

bool gt_survey(gt_tuner *tuner)
{
    gt_surveying *state = &tuner->surveying;
    if (state->cursor == tuner->batch.count)
        return true;
    /* Backwards, so that it ends at the shape where exploring begins. */
    int shape = tuner->batch.items[tuner->batch.count - 1 - state->cursor];
    if (!state->asked) {
        state->asked = true;
        gt_job_errand(tuner, GT_ERRAND_PREPARE, shape, NULL, 0);
        return false;
    }
    if (tuner->session.state == GT_ERRAND_DONE)
        take_briefing(tuner, shape);
    else
        gt_job_fail_shape(tuner, shape);
    *state = (gt_surveying){.cursor = state->cursor + 1};
    return false;
}
