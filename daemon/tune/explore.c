/* Spends a batch's trials. Each change of shape costs a prepare, so it sweeps over the shapes in
 * rounds. The first round times the starts. Later ones stop where a trial promises more than at
 * most other shapes, and have builds run ahead of the trials that need them. */
#include "daemon/tune/state.h"

#include <math.h>

enum {
    INFORMED_TRIALS = 4,  /* a shape with as many is searched even in the first round */
    RECONSIDER_EVERY = 3, /* rounds, however little a shape promised */
    REFUSALS_PER_TRIAL = 20,
};

/* The most that one visit may take of a shape's even share of the trials: in the first round, in
 * the second, when little is known yet, and later. */
static const double FIRST_VISIT = 0.33;
static const double SECOND_VISIT = 0.05;
static const double LATER_VISIT = 0.15;
enum { BUILDS_PER_VISIT = 3 };

/* Gains as shares of the round's bar: enough to stay at a shape, and to be looked at again. */
static const double WORTH_STAYING = 0.6;
static const double WORTH_A_LOOK = 0.3;
static const double BAR_QUANTILE = 0.35;

/* A shape that has had many trials has kept few of its promises. They fade by this power. */
static const double GAIN_DECAY = 0.5;

/* After so many trials without a new build, the oldest is put to use. */
enum { QUIET_TRIALS = 8 };

static bool may_search(const gt_tuner *tuner, int shape)
{
    const gt_task *task = &tuner->tasks[shape];
    return gt_tuner_searches(tuner, shape) && !gt_tuner_keeps_to_list(tuner) && !task->exhausted &&
           task->refusals < REFUSALS_PER_TRIAL * (task->trials + REFUSALS_PER_TRIAL);
}

static void try_config(gt_tuner *tuner, int shape, int config)
{
    gt_effort_adopt(tuner, config);
    tuner->exploring.idle_visits = 0;
    gt_trial_begin(tuner, shape, config);
}

static void order_build(gt_tuner *tuner, int shape, int config)
{
    gt_exploring *state = &tuner->exploring;
    gt_effort_adopt(tuner, config);
    gt_builds_request(&tuner->builds, shape, config);
    state->idle_visits = 0;
    state->visit_builds++;
    state->quiet_since = tuner->progress.trials;
}

/* Waits for the oldest pending build. If it failed, that is its trial. */
static void settle_build(gt_tuner *tuner)
{
    gt_builds *builds = &tuner->builds;
    const gt_queued_build *build = &builds->items[builds->settled];
    if (!build->finished) {
        tuner->step = (gt_step){.kind = GT_STEP_WAIT};
        tuner->posted = true;
        return;
    }
    builds->settled++;
    tuner->exploring.quiet_since = tuner->progress.trials;
    if (build->why && gt_ints_has(&tuner->batch, build->shape) &&
        !gt_ledger_tried(&tuner->ledger, build->shape, build->config)) {
        gt_ledger_fail(&tuner->ledger, build->shape, build->config, build->why, build->message);
        try_config(tuner, build->shape, build->config);
    }
}

static bool build_is_due(const gt_tuner *tuner)
{
    int pending = gt_builds_pending(&tuner->builds);
    bool quiet = tuner->progress.trials - tuner->exploring.quiet_since >= QUIET_TRIALS;
    return pending > (quiet ? 0 : gt_effort_lookahead(tuner));
}

/* GT_NONE if there is none. Unless `waiting`, it passes over those whose build is pending. */
static int next_start(const gt_tuner *tuner, int shape, bool waiting)
{
    const gt_ledger *ledger = &tuner->ledger;
    const gt_ints *starts = &tuner->tasks[shape].starts;
    for (int i = 0; i < starts->count; i++) {
        int config = starts->items[i];
        if (gt_ledger_tried(ledger, shape, config) || gt_ledger_hopeless(ledger, shape, config))
            continue;
        const gt_point *point = &ledger->configs[config].point;
        if (waiting || gt_builds_state(&tuner->builds, shape, point) != GT_CODE_PENDING)
            return config;
    }
    return GT_NONE;
}

/* The gain that a trial here must promise. After a round with nothing done, any will do. */
static double bar_at(const gt_tuner *tuner, int shape)
{
    const gt_exploring *state = &tuner->exploring;
    if (tuner->batch.count == 1 || state->idle_visits > tuner->batch.count)
        return 0;
    return state->bar * (tuner->session.prepared == shape ? WORTH_STAYING : 1);
}

static bool follow_offer(gt_tuner *tuner, int shape, gt_means means)
{
    gt_offer offer = gt_search_offer(tuner->search, shape, means);
    offer.gain /= pow(tuner->tasks[shape].trials + 1, GAIN_DECAY);
    tuner->tasks[shape].gain = offer.gain;
    if (!offer.found || offer.gain < bar_at(tuner, shape))
        return false;
    int config = gt_ledger_point(&tuner->ledger, &offer.point);
    if (gt_builds_state(&tuner->builds, shape, &offer.point) == GT_CODE_READY ||
        !gt_effort_lookahead(tuner))
        try_config(tuner, shape, config);
    else
        order_build(tuner, shape, config);
    return true;
}

static bool worth_searching(const gt_tuner *tuner, int shape)
{
    const gt_exploring *state = &tuner->exploring;
    const gt_task *task = &tuner->tasks[shape];
    if (!may_search(tuner, shape))
        return false;
    if (state->round == 0)
        return task->trials >= INFORMED_TRIALS;
    return state->round == 1 || task->gain >= bar_at(tuner, shape) * WORTH_A_LOOK ||
           (state->round + shape) % RECONSIDER_EVERY == 0;
}

static bool search(gt_tuner *tuner, int shape)
{
    if (build_is_due(tuner)) {
        settle_build(tuner);
        return true;
    }
    const gt_exploring *state = &tuner->exploring;
    if (state->visit_builds >= BUILDS_PER_VISIT && gt_builds_pending(&tuner->builds))
        return false;
    gt_means means = gt_effort_means(tuner);
    if (follow_offer(tuner, shape, means))
        return true;
    /* Elsewhere there may be work within the means. Once there is none, stretch them. */
    if (state->idle_visits <= 3 * (tuner->batch.count - 1))
        return false;
    if (gt_builds_pending(&tuner->builds)) {
        settle_build(tuner);
        return true;
    }
    means.build = true;
    means.novelty = 1;
    tuner->tasks[shape].exhausted = !follow_offer(tuner, shape, means);
    return !tuner->tasks[shape].exhausted;
}

/* Does one thing at the shape being visited. False if the visit is over. */
static bool move(gt_tuner *tuner, int shape)
{
    const gt_exploring *state = &tuner->exploring;
    const gt_task *task = &tuner->tasks[shape];
    int config = gt_tuner_untimed_incumbent(tuner, shape);
    if (config == GT_NONE) {
        if (task->why || task->trials >= state->visit_limit || !gt_effort_trials_left(tuner))
            return false;
        if (state->round > 0)
            gt_grow_edges(tuner, shape);
        config = next_start(tuner, shape, state->round == 0 || !may_search(tuner, shape));
    }
    if (config == GT_NONE)
        return worth_searching(tuner, shape) && search(tuner, shape);
    try_config(tuner, shape, config);
    return true;
}

/* Rounds run to and fro, so that each begins at the shape that is prepared. */
static int visited_shape(const gt_tuner *tuner)
{
    const gt_exploring *state = &tuner->exploring;
    int at = state->round % 2 ? tuner->batch.count - 1 - state->cursor : state->cursor;
    return tuner->batch.items[at];
}

static double typical_gain(const gt_tuner *tuner)
{
    gt_ranked gains[GT_MAX_BATCH];
    int count = 0;
    for (int i = 0; i < tuner->batch.count; i++)
        if (may_search(tuner, tuner->batch.items[i]))
            gains[count++] = (gt_ranked){tuner->tasks[tuner->batch.items[i]].gain, i};
    gt_rank(gains, count);
    return count ? gains[(int)(count * BAR_QUANTILE)].key : 0;
}

static void begin_visit(gt_tuner *tuner)
{
    gt_exploring *state = &tuner->exploring;
    if (++state->cursor == tuner->batch.count) {
        state->cursor = 0;
        state->round++;
        state->bar = state->round > 1 ? typical_gain(tuner) : 0;
    }
    int shape = visited_shape(tuner);
    const gt_task *task = &tuner->tasks[shape];
    double part = state->round == 0 ? FIRST_VISIT : state->round == 1 ? SECOND_VISIT : LATER_VISIT;
    double trials = ceil(part * gt_effort_expected_trials(tuner) / tuner->batch.count);
    bool rationed = gt_tuner_searches(tuner, shape) && !gt_tuner_keeps_to_list(tuner);
    state->visit_limit = rationed ? task->trials + fmax(1, trials) : INFINITY;
    state->visit_builds = 0;
    state->idle_visits++;
}

static bool work_remains(const gt_tuner *tuner)
{
    bool affordable = gt_effort_trials_left(tuner) > 0;
    for (int i = 0; i < tuner->batch.count; i++) {
        int shape = tuner->batch.items[i];
        if (gt_tuner_untimed_incumbent(tuner, shape) != GT_NONE)
            return true;
        if (affordable && !tuner->tasks[shape].why &&
            (may_search(tuner, shape) || next_start(tuner, shape, true) != GT_NONE))
            return true;
    }
    return false;
}

bool gt_explore(gt_tuner *tuner)
{
    gt_exploring *state = &tuner->exploring;
    if (state->trial_shape != GT_NONE) {
        gt_trial_continue(tuner);
        return false;
    }
    if (tuner->options.mode == GT_TUNE_BENCH || !work_remains(tuner)) {
        gt_builds_abandon(&tuner->builds);
        return true;
    }
    if (state->cursor == GT_NONE || !move(tuner, visited_shape(tuner)))
        begin_visit(tuner);
    return false;
}
