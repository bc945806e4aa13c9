#include "daemon/tune/state.h"

#include <stdlib.h>

bool gt_tuner_searches(const gt_tuner *tuner, int shape)
{
    const gt_task *task = &tuner->tasks[shape];
    return tuner->options.mode == GT_TUNE_SEARCH && !task->pinned && !task->done && !task->why;
}

bool gt_tuner_keeps_to_list(const gt_tuner *tuner)
{
    return tuner->ledger.space.op->listed_configs.count > 0 && !tuner->options.explore;
}

int gt_tuner_open_shapes(const gt_tuner *tuner)
{
    int count = 0;
    for (int shape = 0; shape < tuner->task_count; shape++)
        count += gt_tuner_searches(tuner, shape);
    return count;
}

gt_why gt_tuner_why(const gt_tuner *tuner, int shape, int config)
{
    bool set_aside =
        shape < tuner->task_count && gt_ints_has(&tuner->tasks[shape].retrying, config);
    return set_aside ? GT_WHY_NONE : gt_ledger_why(&tuner->ledger, shape, config);
}

bool gt_tuner_refuses_proposal(const gt_tuner *tuner, int shape)
{
    return tuner->proposal &&
           (tuner->tasks[shape].pinned || gt_tuner_why(tuner, shape, tuner->proposed) ||
            gt_ledger_barred(&tuner->ledger, shape, tuner->proposed));
}

int gt_tuner_incumbent(const gt_tuner *tuner, int shape)
{
    if (tuner->proposal == GT_PROPOSAL_PIN)
        return GT_NONE;
    const gt_task *task = &tuner->tasks[shape];
    bool bench = tuner->options.mode == GT_TUNE_BENCH;
    int served = task->winner;
    if (bench && served == GT_NONE && task->imports.count)
        served = task->imports.items[0];
    if (served != GT_NONE) {
        gt_why why = gt_tuner_why(tuner, shape, served);
        if (!why)
            return served;
        /* A full device says nothing about the winner, so nothing may take its place. */
        if (bench || task->pinned || why == GT_WHY_MEMORY)
            return GT_NONE;
    }
    return gt_tuner_why(tuner, shape, task->default_config) ? GT_NONE : task->default_config;
}

bool gt_tuner_import_flaw(const gt_tuner *tuner, int shape, gt_error *text)
{
    const gt_task *task = &tuner->tasks[shape];
    int import = task->served_import;
    gt_why why = gt_tuner_why(tuner, shape, import);
    if (why)
        return !gt_fail(text, "the import failed (%s)", gt_why_name(why));
    if (!gt_ints_has(&task->starts, import))
        return !gt_fail(text, "the import breaks a constraint of the op");
    if (gt_ledger_barred(&tuner->ledger, shape, import))
        return !gt_fail(text, "the import failed at another size that it serves");
    return false;
}

int gt_tuner_untimed_incumbent(const gt_tuner *tuner, int shape)
{
    int incumbent = gt_tuner_incumbent(tuner, shape);
    bool moot = tuner->tasks[shape].why || gt_ledger_tried(&tuner->ledger, shape, incumbent);
    return moot ? GT_NONE : incumbent;
}

void gt_tuner_require(gt_tuner *tuner, int shape, int config)
{
    gt_task *task = &tuner->tasks[shape];
    if (config == GT_NONE || gt_ints_has(&task->starts, config))
        return;
    gt_ints_add(&task->starts, config);
    if (!gt_ledger_tried(&tuner->ledger, shape, config))
        gt_builds_request(&tuner->builds, shape, config);
}

void gt_tuner_suggest(gt_tuner *tuner, int shape, int config)
{
    const gt_ledger *ledger = &tuner->ledger;
    if (config == GT_NONE)
        return;
    /* A config that lacks a parameter cannot be judged here, so the runner has the word. */
    bool whole = ledger->configs[config].config.count >= ledger->space.count;
    if (!whole || !gt_constraints_broken(tuner->constraints, &ledger->shapes[shape].shape,
                                         &ledger->configs[config].config))
        gt_tuner_require(tuner, shape, config);
}

void gt_tuner_start_action(gt_tuner *tuner, gt_action_kind kind, int shape, const int *configs,
                           int count)
{
    gt_action action = {
        .kind = kind, .shape = shape, .count = count, .trusted = {GT_NONE, GT_NONE}};
    if (shape < tuner->task_count) {
        const gt_task *task = &tuner->tasks[shape];
        action.trusted[0] = task->winner != GT_NONE ? task->winner : task->served_import;
        action.trusted[1] = task->default_config;
    }
    for (int i = 0; i < count; i++)
        action.configs[i] = configs[i];
    gt_runner_session_start(&tuner->session, &action);
}

void gt_tuner_fail_shape(gt_tuner *tuner, int shape)
{
    gt_task *task = &tuner->tasks[shape];
    gt_error error;
    gt_error_set(&error, "%s%s",
                 gt_runner_session_hopeless(&tuner->session) ? "the runner keeps dying: " : "",
                 tuner->session.message);
    free(task->message);
    task->why = tuner->session.why ? tuner->session.why : GT_WHY_CRASH;
    task->message = gt_duplicate(error.message);
}

void gt_tuner_count_trial(gt_tuner *tuner, int shape, int config, gt_why why, double log_time)
{
    gt_ledger_record(&tuner->ledger, shape, config, why, log_time);
    if (why == GT_WHY_INVALID) {
        tuner->tasks[shape].refusals++;
        return;
    }
    tuner->tasks[shape].trials++;
    tuner->progress.trials++;
    tuner->progress.failed_trials += why != GT_WHY_NONE;
    gt_hash_index_set(&tuner->tried_configs, gt_mix(0, (uint64_t)config), 1);
    tuner->progress.configs = (int)tuner->tried_configs.count;
}
