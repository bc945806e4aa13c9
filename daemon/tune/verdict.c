/* Puts the end of a shape into words. */
#include "daemon/tune/state.h"

#include <inttypes.h>
#include <math.h>

#include "schema/util/text.h"

static void add_note(gt_verdict *verdict, const char *remark)
{
    gt_append(verdict->note, sizeof verdict->note, "%s%s", verdict->note[0] ? "; " : "", remark);
    gt_utf8_repair(verdict->note);
}

static const gt_result *failure_of(const gt_tuner *tuner, int shape, int config)
{
    const gt_result *result = gt_ledger_find(&tuner->ledger, shape, config);
    return gt_tuner_why(tuner, shape, config) ? result : NULL;
}

static void describe_failure(gt_error *text, const char *who, const gt_result *failure)
{
    bool explained = failure->message && failure->message[0];
    gt_error_set(text, "%s failed (%s)%s%.200s", who, gt_why_name(failure->why),
                 explained ? ": " : "", explained ? failure->message : "");
}

static void note_failure(gt_tuner *tuner, int shape, const char *who, int config)
{
    const gt_result *failure = failure_of(tuner, shape, config);
    if (!failure)
        return;
    gt_error text;
    describe_failure(&text, who, failure);
    add_note(&tuner->verdict, text.message);
}

static const char *bucket_text(const gt_tuner *tuner, int shape, gt_error *text)
{
    const gt_op *op = tuner->ledger.space.op;
    const char *name = op->axes[op->bucket_axis].name;
    gt_error_set(text, "%s=%" PRId64, name,
                 gt_fields_int(&tuner->ledger.shapes[shape].shape, name, 0));
    return text->message;
}

static void note_probes(gt_tuner *tuner, int shape)
{
    const gt_task *task = &tuner->tasks[shape];
    gt_error text;
    if (task->disqualified != GT_NONE) {
        gt_error_set(&text, "at %s a faster config", bucket_text(tuner, task->failed_probe, &text));
        note_failure(tuner, task->failed_probe, text.message, task->disqualified);
    }
    const gt_flanks *flanks = &tuner->concluding.flanks;
    if (gt_flanks_outweigh(flanks, &tuner->concluding.duel)) {
        gt_error where;
        gt_error_set(&text, "a faster config was not taken: it would also serve %s, %.0f%% slower",
                     bucket_text(tuner, flanks->worst_shape, &where),
                     100 * expm1(flanks->worst_loss));
        add_note(&tuner->verdict, text.message);
    }
    if (task->skipped_probe != GT_NONE) {
        gt_error_set(&text, "not checked at %s, which the runner cannot prepare",
                     bucket_text(tuner, task->skipped_probe, &text));
        add_note(&tuner->verdict, text.message);
    }
}

/* NULL if there is nothing to say about a winner's value. */
static const char *edge_remark(const gt_param *param, const gt_ladder *ladder, int64_t value)
{
    bool grown = value < ladder->values[ladder->first_listed].number ||
                 value > ladder->values[ladder->last_listed].number;
    if (value == ladder->values[ladder->count - 1].number || value == param->max)
        return grown ? "grew past the listed values and rests on max" : "rests on max";
    if (value == ladder->values[0].number || value == param->min)
        return grown ? "grew past the listed values and rests on min" : "rests on min";
    return grown ? "grew past the listed values" : NULL;
}

static void note_edges(gt_tuner *tuner)
{
    const gt_space *space = &tuner->ledger.space;
    for (int i = 0; i < space->count; i++) {
        const gt_param *param = &space->op->params[i];
        const gt_value *value = gt_fields_get(&tuner->verdict.winner, param->name);
        if (param->grow == GT_GROW_NONE || !value || value->kind != GT_INT)
            continue;
        const char *remark = edge_remark(param, &space->ladders[i], value->number);
        if (remark) {
            gt_error text;
            gt_error_set(&text, "%s=%" PRId64 " %s", param->name, value->number, remark);
            add_note(&tuner->verdict, text.message);
        }
    }
}

static gt_why explain_refusal(const gt_tuner *tuner, int shape, gt_error *text)
{
    const gt_task *task = &tuner->tasks[shape];
    bool at_probe = task->disqualified == tuner->proposed;
    const gt_result *failure =
        failure_of(tuner, at_probe ? task->failed_probe : shape, tuner->proposed);
    if (task->pinned || !failure) {
        gt_error_set(text, "%s",
                     task->pinned ? "the winner is pinned; unpin it first"
                                  : "the config failed at another size that it serves");
        return GT_WHY_INVALID;
    }
    gt_error_set(text, "the config");
    if (at_probe)
        gt_error_set(text, "at %s the config", bucket_text(tuner, task->failed_probe, text));
    describe_failure(text, text->message, failure);
    return failure->why;
}

static void explain_failure(gt_tuner *tuner, int shape)
{
    const gt_task *task = &tuner->tasks[shape];
    const gt_result *winner = failure_of(tuner, shape, task->winner);
    const gt_result *fallback = failure_of(tuner, shape, task->default_config);
    gt_verdict *verdict = &tuner->verdict;
    gt_error text;
    verdict->outcome = GT_OUTCOME_FAILED;
    if (task->why) {
        verdict->why = task->why;
        gt_error_set(&text, "%s", task->message);
    } else if (gt_tuner_refuses_proposal(tuner, shape)) {
        verdict->why = explain_refusal(tuner, shape, &text);
    } else if (winner) {
        verdict->why = winner->why;
        describe_failure(&text, task->pinned ? "the pinned winner" : "the winner", winner);
    } else if (fallback) {
        verdict->why = fallback->why;
        describe_failure(&text, "no config works; the default", fallback);
    } else {
        verdict->why = GT_WHY_ERROR;
        gt_error_set(&text, "no config works");
    }
    gt_copy(verdict->message, sizeof verdict->message, text.message);
    gt_utf8_repair(verdict->message);
}

/* A crash or an error is the winner's own fault only if something else ran. */
static bool winner_broken(const gt_tuner *tuner, int shape, bool something_ran)
{
    gt_why why = gt_tuner_why(tuner, shape, tuner->tasks[shape].winner);
    if (!why || tuner->tasks[shape].toolchain_broken || why == GT_WHY_MEMORY ||
        tuner->options.mode == GT_TUNE_BENCH)
        return false;
    return something_ran || why == GT_WHY_WRONG || why == GT_WHY_INVALID || why == GT_WHY_COMPILE;
}

static void report_sides(gt_tuner *tuner)
{
    const gt_concluding *state = &tuner->concluding;
    const gt_config_record *configs = tuner->ledger.configs;
    gt_verdict *verdict = &tuner->verdict;
    bool unopposed = state->sides[GT_INCUMBENT] == GT_NONE;
    verdict->incumbent = configs[state->sides[unopposed ? GT_CHALLENGER : GT_INCUMBENT]].config;
    if (state->stage == GT_STAGE_TIME) {
        verdict->incumbent_timing = state->timing.count ? state->timing : state->disturbed;
        verdict->challenger = verdict->incumbent;
        verdict->challenger_timing = verdict->incumbent_timing;
        if (state->unfinished.message[0])
            add_note(verdict, state->unfinished.message);
        else if (!state->timing.count)
            add_note(verdict, "every sample was disturbed");
        return;
    }
    verdict->challenger = configs[state->sides[GT_CHALLENGER]].config;
    verdict->incumbent_timing = state->duel.timings[GT_INCUMBENT];
    verdict->challenger_timing = state->duel.timings[GT_CHALLENGER];
    verdict->pairs = state->duel.pairs;
    verdict->wins = state->duel.wins;
}

/* From the duel if the default was in it, and else from how the search ranked the two. */
static double default_time(const gt_tuner *tuner, int shape, bool replaced)
{
    const gt_verdict *verdict = &tuner->verdict;
    const int *sides = tuner->concluding.sides;
    int fallback = tuner->tasks[shape].default_config;
    int winner = sides[replaced ? GT_CHALLENGER : GT_INCUMBENT];
    if (fallback == GT_NONE)
        return 0;
    if (fallback == winner)
        return verdict->winner_us;
    if (verdict->pairs > 0 && fallback == sides[replaced ? GT_INCUMBENT : GT_CHALLENGER])
        return (replaced ? verdict->incumbent_timing : verdict->challenger_timing).median_us;
    const gt_result *slow = gt_ledger_find(&tuner->ledger, shape, fallback);
    const gt_result *fast = gt_ledger_find(&tuner->ledger, shape, winner);
    if (!slow || !fast || !gt_result_timed(slow) || !gt_result_timed(fast))
        return 0;
    return verdict->winner_us * exp(slow->log_time - fast->log_time);
}

static void report_winner(gt_tuner *tuner, int shape, bool replaced)
{
    const gt_task *task = &tuner->tasks[shape];
    gt_verdict *verdict = &tuner->verdict;
    report_sides(tuner);
    verdict->import_stays = tuner->concluding.defending;
    verdict->winner = replaced ? verdict->challenger : verdict->incumbent;
    verdict->winner_us =
        (replaced ? verdict->challenger_timing : verdict->incumbent_timing).median_us;
    verdict->default_us = default_time(tuner, shape, replaced);
    if (tuner->options.mode == GT_TUNE_BENCH)
        verdict->outcome = GT_OUTCOME_TIMED;
    else if (replaced)
        verdict->outcome = GT_OUTCOME_REPLACED;
    else if (tuner->concluding.sides[GT_INCUMBENT] == task->winner || verdict->import_stays)
        verdict->outcome = GT_OUTCOME_KEPT;
    else
        verdict->outcome = GT_OUTCOME_DEFAULT;

    if (task->pinned)
        add_note(verdict, "pinned");
    if (gt_tuner_searches(tuner, shape) && task->trials <= 1 && !gt_effort_trials_left(tuner))
        add_note(verdict, "not searched: --budget or --trials ran out first");
    else if (gt_tuner_searches(tuner, shape))
        note_edges(tuner);
    note_probes(tuner, shape);
    if (task->stalling.count)
        add_note(verdict, "a config was not taken: it is usually faster, but slower on average");
    note_failure(tuner, shape, "the stored winner", task->winner);
    if (task->default_config != task->winner)
        note_failure(tuner, shape, "the default", task->default_config);
}

void gt_verdict_post(gt_tuner *tuner, int shape, bool replaced)
{
    gt_task *task = &tuner->tasks[shape];
    bool something_ran = tuner->concluding.stage != GT_STAGE_CHOOSE;
    tuner->verdict = (gt_verdict){.shape = shape,
                                  .winner_broken = winner_broken(tuner, shape, something_ran),
                                  .trials = task->trials,
                                  .flops = task->flops,
                                  .bytes = task->bytes,
                                  .floor_us = task->floor_us};
    gt_error failure = {""};
    if (tuner->verdict.winner_broken)
        describe_failure(&failure, "the winner", failure_of(tuner, shape, task->winner));
    else if (task->served_import != GT_NONE)
        gt_tuner_import_flaw(tuner, shape, &failure);
    gt_copy(tuner->verdict.winner_failure, sizeof tuner->verdict.winner_failure, failure.message);
    gt_utf8_repair(tuner->verdict.winner_failure);
    if (something_ran)
        report_winner(tuner, shape, replaced);
    else
        explain_failure(tuner, shape);
    task->done = true;
    tuner->progress.shapes_done++;
    tuner->step = (gt_step){.kind = GT_STEP_VERDICT, .verdict = &tuner->verdict};
    tuner->posted = true;
}
