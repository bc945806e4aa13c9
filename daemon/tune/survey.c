/* Prepares each shape of a batch once, to learn its default and seeds. Their builds run
 * meanwhile. */
#include "daemon/tune/state.h"

#include <limits.h>

enum { FEW_STARTS = 5 };

/* Under a cap on trials, seeds leave half of a shape's share to the search. */
static int most_starts(const gt_tuner *tuner)
{
    if (!tuner->options.trials)
        return INT_MAX;
    int half = tuner->options.trials / tuner->task_count / 2;
    return half > FEW_STARTS ? half : FEW_STARTS;
}

static void list_starts(gt_tuner *tuner, int shape, const gt_ints *seeds)
{
    const gt_task *task = &tuner->tasks[shape];
    gt_tuner_require(tuner, shape, task->winner);
    if (tuner->proposal && !task->pinned)
        gt_tuner_require(tuner, shape, tuner->proposed);
    if (task->pinned || tuner->proposal == GT_PROPOSAL_PIN)
        return;
    gt_tuner_require(tuner, shape, task->default_config);
    for (int i = 0; i < task->imports.count; i++)
        gt_tuner_suggest(tuner, shape, task->imports.items[i]);
    if (!gt_tuner_searches(tuner, shape))
        return;
    const gt_fields_list *listed = &tuner->ledger.space.op->listed_configs;
    for (int i = 0; i < listed->count; i++)
        gt_tuner_suggest(tuner, shape, gt_ledger_config(&tuner->ledger, &listed->items[i]));
    if (gt_tuner_keeps_to_list(tuner))
        return;
    for (int i = 0; i < GT_NEIGHBOURS; i++)
        gt_tuner_suggest(tuner, shape, task->neighbours[i].index);
    for (int i = 0; i < seeds->count && task->starts.count < most_starts(tuner); i++)
        gt_tuner_suggest(tuner, shape, seeds->items[i]);
}

static void take_shape_facts(gt_tuner *tuner, int shape)
{
    const gt_shape_facts *shape_facts = &tuner->session.shape_facts;
    gt_task *task = &tuner->tasks[shape];
    task->default_config = shape_facts->default_config;
    task->flops = shape_facts->flops;
    task->bytes = shape_facts->bytes;
    task->floor_us = shape_facts->floor_us;
    if (tuner->options.mode != GT_TUNE_BENCH)
        list_starts(tuner, shape, &shape_facts->seeds);
}

bool gt_survey(gt_tuner *tuner)
{
    gt_surveying *state = &tuner->surveying;
    if (state->cursor == tuner->batch.count)
        return true;
    /* Backwards, so that it ends at the shape where exploring begins. */
    int shape = tuner->batch.items[tuner->batch.count - 1 - state->cursor];
    if (tuner->tasks[shape].why) {
        state->cursor++;
        return false;
    }
    if (!state->asked) {
        state->asked = true;
        gt_tuner_start_action(tuner, GT_ACTION_PREPARE, shape, NULL, 0);
        return false;
    }
    if (tuner->session.state == GT_ACTION_DONE)
        take_shape_facts(tuner, shape);
    else
        gt_tuner_fail_shape(tuner, shape);
    *state = (gt_surveying){.cursor = state->cursor + 1};
    return false;
}
