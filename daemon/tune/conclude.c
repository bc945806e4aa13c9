/* Ends each shape of a batch: races the leaders, and duels the best with the incumbent. */
#include "daemon/tune/state.h"

#include <math.h>

#include "daemon/tune/stats.h"

enum { TIMED_SAMPLES = 30, SAMPLES_PER_ROUND = 10, MAX_TIMING_ROUNDS = 12 };
enum { MAX_STALLING_CHALLENGERS = 3 };

/* A leader this far behind the best rival, in log time, is not worth timing again. */
static const double RACE_REACH = 0.04;
/* A challenger this far ahead in the trials gets a brief duel. */
static const double PLAIN_GAP = 0.08;

static bool challenger_takes_over(const gt_concluding *state)
{
    if (state->sides[GT_CHALLENGER] == GT_NONE || state->unfinished.message[0])
        return false;
    /* A loss on one flank may yet be made up on the other. */
    bool outweighed =
        state->probe >= GT_PROBE_ABOVE && gt_flanks_outweigh(&state->flanks, &state->duel);
    return state->sides[GT_INCUMBENT] == GT_NONE ||
           (gt_duel_judge(&state->duel) == GT_DUEL_WON && !outweighed);
}

/* False if the probe is moot. */
static bool start_probe(gt_tuner *tuner, int shape)
{
    const gt_concluding *state = &tuner->concluding;
    bool flank = gt_probe_is_flank(state->probe);
    int where = gt_probe_shape(tuner, shape, state->sides[GT_CHALLENGER], state->probe);
    if (where == GT_NONE || (flank && state->sides[GT_INCUMBENT] == GT_NONE))
        return false;
    int configs[GT_MAX_MEASURE];
    if (flank)
        gt_tuner_start_action(tuner, GT_ACTION_MEASURE, where, configs,
                              gt_flanks_plan(state->sides, configs));
    else
        gt_tuner_start_action(tuner, GT_ACTION_CHECK, where, &state->sides[GT_CHALLENGER], 1);
    tuner->session.action.trusted[0] = tuner->tasks[shape].served_import;
    return true;
}

/* The next best may be faster on average too. */
static bool pass_over_stalling(gt_tuner *tuner, int shape)
{
    const gt_concluding *state = &tuner->concluding;
    gt_ints *stalling = &tuner->tasks[shape].stalling;
    if (!gt_duel_lost_on_average(&state->duel) || stalling->count == MAX_STALLING_CHALLENGERS)
        return false;
    int challenger = state->sides[GT_CHALLENGER];
    gt_ints_add(stalling, challenger);
    if (!gt_ints_has(&tuner->stalling, challenger))
        gt_ints_add(&tuner->stalling, challenger);
    return true;
}

/* An import is served already, so whatever is to take its place must beat it. */
static bool defend_import(gt_tuner *tuner, int shape)
{
    gt_concluding *state = &tuner->concluding;
    int import = tuner->tasks[shape].served_import;
    int successor = state->sides[challenger_takes_over(state) ? GT_CHALLENGER : GT_INCUMBENT];
    if (import == GT_NONE || import == successor || gt_tuner_import_flaw(tuner, shape, NULL))
        return false;
    tuner->first_duel = *state;
    *state = (gt_concluding){.cursor = state->cursor,
                             .stage = GT_STAGE_DEFEND,
                             .sides = {import, successor},
                             .defending = true};
    return true;
}

/* Posts the verdict, unless a promotion has a probe still to pass or there is more to try. */
static void finish(gt_tuner *tuner, int shape)
{
    gt_concluding *state = &tuner->concluding;
    if (state->defending) {
        if (challenger_takes_over(state))
            *state = tuner->first_duel;
    } else if (state->stage != GT_STAGE_CHOOSE && tuner->options.mode != GT_TUNE_BENCH) {
        while (challenger_takes_over(state) && ++state->probe < GT_PROBES_END)
            if (start_probe(tuner, shape))
                return;
        if (gt_retry_served(tuner, shape) || pass_over_stalling(tuner, shape)) {
            state->stage = GT_STAGE_CHOOSE;
            return;
        }
        if (defend_import(tuner, shape))
            return;
    }
    gt_verdict_post(tuner, shape, challenger_takes_over(state));
    *state = (gt_concluding){.cursor = state->cursor + 1};
}

/* Times the one side that there is. */
static void time_alone(gt_tuner *tuner, int shape)
{
    gt_concluding *state = &tuner->concluding;
    if (state->timing.count >= TIMED_SAMPLES || state->rounds++ == MAX_TIMING_ROUNDS) {
        finish(tuner, shape);
        return;
    }
    int side = state->sides[GT_INCUMBENT] == GT_NONE ? GT_CHALLENGER : GT_INCUMBENT;
    int configs[SAMPLES_PER_ROUND];
    for (int i = 0; i < SAMPLES_PER_ROUND; i++)
        configs[i] = state->sides[side];
    state->stage = GT_STAGE_TIME;
    gt_tuner_start_action(tuner, GT_ACTION_MEASURE, shape, configs, SAMPLES_PER_ROUND);
}

static void duel(gt_tuner *tuner, int shape)
{
    gt_concluding *state = &tuner->concluding;
    gt_duel_state outcome = gt_duel_judge(&state->duel);
    if (outcome == GT_DUEL_DISTURBED) {
        gt_error_set(&state->unfinished, "too many samples were disturbed to finish the duel");
        time_alone(tuner, shape);
        return;
    }
    if (outcome != GT_DUEL_OPEN) {
        finish(tuner, shape);
        return;
    }
    int configs[GT_MAX_MEASURE];
    gt_duel_plan(&state->duel, &tuner->random);
    for (int i = 0; i < state->duel.side_count; i++)
        configs[i] = state->sides[state->duel.sides[i]];
    state->stage = GT_STAGE_DUEL;
    gt_tuner_start_action(tuner, GT_ACTION_MEASURE, shape, configs, state->duel.side_count);
}

/* What the trials say decides only how the duel is sampled. */
static void begin_duel(gt_tuner *tuner, int shape)
{
    gt_concluding *state = &tuner->concluding;
    const gt_result *incumbent = gt_ledger_find(&tuner->ledger, shape, state->sides[GT_INCUMBENT]);
    const gt_result *challenger =
        gt_ledger_find(&tuner->ledger, shape, state->sides[GT_CHALLENGER]);
    state->duel.brief = gt_result_timed(incumbent) && gt_result_timed(challenger) &&
                        incumbent->log_time - challenger->log_time > PLAIN_GAP;
    /* A quiet duel is too short to meet a rare stall at every shape. */
    state->duel.stalled =
        challenger->stalled || gt_ints_has(&tuner->stalling, state->sides[GT_CHALLENGER]);
    duel(tuner, shape);
}

static void race(gt_tuner *tuner, int shape)
{
    gt_concluding *state = &tuner->concluding;
    if (state->race.count > 1) {
        int configs[GT_MAX_MEASURE];
        int count = gt_race_plan(&state->race, &tuner->random, configs);
        state->stage = GT_STAGE_RACE;
        gt_tuner_start_action(tuner, GT_ACTION_MEASURE, shape, configs, count);
        return;
    }
    if (state->race.count)
        state->sides[GT_CHALLENGER] = state->race.entrants[0].config;
    int present = (state->sides[GT_INCUMBENT] != GT_NONE) + state->race.count;
    if (present == 2) {
        begin_duel(tuner, shape);
    } else if (present == 1) {
        time_alone(tuner, shape);
    } else {
        finish(tuner, shape);
    }
}

static bool open_to_challenge(const gt_tuner *tuner, int shape)
{
    const gt_task *task = &tuner->tasks[shape];
    return tuner->options.mode != GT_TUNE_BENCH && !task->pinned &&
           gt_tuner_why(tuner, shape, task->winner) != GT_WHY_MEMORY;
}

static int list_rivals(const gt_tuner *tuner, int shape, int incumbent, int *rivals)
{
    const gt_ledger *ledger = &tuner->ledger;
    if (tuner->proposal) {
        rivals[0] = tuner->proposed;
        return rivals[0] != incumbent && !gt_ints_has(&tuner->tasks[shape].stalling, rivals[0]);
    }
    int leaders[GT_MAX_ENTRANTS + 1];
    int leader_count = gt_ledger_leaders(ledger, shape, leaders, GT_MAX_ENTRANTS + 1);
    int count = 0;
    double best = 0;
    for (int i = 0; i < leader_count && count < GT_MAX_ENTRANTS; i++) {
        double log_time = gt_ledger_find(ledger, shape, leaders[i])->log_time;
        if (!count)
            best = log_time;
        if (leaders[i] != incumbent && !gt_ints_has(&tuner->tasks[shape].stalling, leaders[i]) &&
            log_time < best + RACE_REACH)
            rivals[count++] = leaders[i];
    }
    return count;
}

static void choose(gt_tuner *tuner, int shape)
{
    gt_concluding *state = &tuner->concluding;
    int incumbent = gt_tuner_incumbent(tuner, shape);
    *state = (gt_concluding){.cursor = state->cursor, .sides = {incumbent, GT_NONE}};
    if (tuner->tasks[shape].why || gt_tuner_refuses_proposal(tuner, shape)) {
        finish(tuner, shape);
        return;
    }
    int rivals[GT_MAX_ENTRANTS] = {0};
    int count = open_to_challenge(tuner, shape) ? list_rivals(tuner, shape, incumbent, rivals) : 0;
    gt_race_start(&state->race, rivals, count);
    race(tuner, shape);
}

static void take_samples(gt_tuner *tuner, int shape)
{
    gt_concluding *state = &tuner->concluding;
    const gt_reply *samples = &tuner->session.samples;
    if (state->stage == GT_STAGE_RACE) {
        gt_race_record(&state->race, samples);
        race(tuner, shape);
    } else if (state->stage == GT_STAGE_DUEL) {
        gt_duel_record(&state->duel, samples);
        duel(tuner, shape);
    } else {
        for (int i = 0; i < samples->sample_count; i++)
            gt_timing_add(samples->disturbed[i] ? &state->disturbed : &state->timing, samples, i);
        time_alone(tuner, shape);
    }
}

/* A race only picks the challenger, so the trials' leader will do. A duel decides nothing. */
static void give_up(gt_tuner *tuner, int shape)
{
    gt_concluding *state = &tuner->concluding;
    const gt_runner_session *session = &tuner->session;
    if (state->stage == GT_STAGE_RACE) {
        state->race.count = 1;
        race(tuner, shape);
    } else if (state->stage == GT_STAGE_DUEL) {
        gt_error_set(&state->unfinished,
                     "the duel could not finish, so nothing changed: the runner kept failing (%s), "
                     "and neither config did alone: %.200s",
                     gt_why_name(session->why), session->message);
        state->probe = GT_PROBE_NONE;
        time_alone(tuner, shape);
    } else {
        gt_tuner_fail_shape(tuner, shape);
        choose(tuner, shape);
    }
}

static void take_probe(gt_tuner *tuner, int shape)
{
    const gt_runner_session *session = &tuner->session;
    gt_task *task = &tuner->tasks[shape];
    gt_concluding *state = &tuner->concluding;
    int challenger = state->sides[GT_CHALLENGER];
    /* At a flank it may be the incumbent that failed. */
    if (session->state == GT_ACTION_CONFIG_FAILED && session->subject == challenger) {
        gt_why why = gt_ledger_why(&tuner->ledger, session->action.shape, challenger);
        if (challenger == task->served_import && gt_retry_grant(task, challenger, why)) {
            choose(tuner, shape);
            return;
        }
        gt_ledger_bar(&tuner->ledger, shape, challenger);
        if (task->disqualified == GT_NONE) {
            task->disqualified = challenger;
            task->failed_probe = session->action.shape;
        }
        choose(tuner, shape);
        return;
    }
    if (session->state == GT_ACTION_DONE && gt_probe_is_flank(state->probe))
        gt_flanks_record(&state->flanks, session->action.shape, &session->samples);
    if (session->state == GT_ACTION_SHAPE_FAILED)
        task->skipped_probe = session->action.shape;
    finish(tuner, shape);
}

bool gt_conclude(gt_tuner *tuner)
{
    gt_concluding *state = &tuner->concluding;
    if (state->cursor == tuner->batch.count)
        return true;
    int shape = tuner->batch.items[state->cursor];
    gt_action_state action = tuner->session.state;
    if (state->stage == GT_STAGE_CHOOSE) {
        choose(tuner, shape);
    } else if (state->stage == GT_STAGE_DEFEND) {
        begin_duel(tuner, shape);
    } else if (action == GT_ACTION_UNFINISHED) {
        give_up(tuner, shape);
    } else if (state->probe && !gt_runner_session_hopeless(&tuner->session)) {
        take_probe(tuner, shape);
    } else if (action == GT_ACTION_DONE) {
        take_samples(tuner, shape);
    } else {
        if (action == GT_ACTION_SHAPE_FAILED)
            gt_tuner_fail_shape(tuner, shape);
        else
            gt_retry_end(&tuner->tasks[shape], tuner->session.subject);
        choose(tuner, shape); /* again, without whatever has just dropped out */
    }
    return false;
}
