/* Spends a batch's trials. It sweeps over the shapes in a few rounds, because each change of shape
 * costs a prepare, and keeps builds running ahead of the trials that need them. */
#include "daemon/tune/job.h"

#include <math.h>

enum {
    ROUNDS = 4,
    BASE_TRIALS_PER_PARAM = 12, /* default effort: for a batch, */
    SHAPE_TRIALS_PER_PARAM = 3, /* and for each of its shapes */
    TRIALS_PER_PENDING_BUILD = 6,
    REFUSALS_PER_TRIAL = 20,
};

/* Of the trials after the first shape's share, the part that may go to new configs. */
static const double NOVEL_SHARE = 0.24;

static int searched_shapes(const gt_tuner *tuner)
{
    int count = 0;
    for (int i = 0; i < tuner->batch.count; i++)
        count += gt_job_searches(tuner, tuner->batch.items[i]);
    return count;
}

static int default_trials(const gt_space *space, int shapes)
{
    int params = 1;
    for (int i = 0; i < space->count; i++)
        params += space->ladders[i].count > 1;
    return params * (BASE_TRIALS_PER_PARAM + SHAPE_TRIALS_PER_PARAM * shapes);
}

static void adopt(gt_tuner *tuner, int config)
{
    if (gt_search_adopt(tuner->search, config))
        gt_ints_add(&tuner->exploring.novelties, config);
}

/* A refusal costs no compile, so it uses up no novelty. */
static int novelty_spent(const gt_tuner *tuner)
{
    const gt_ledger *ledger = &tuner->ledger;
    const gt_ints *novelties = &tuner->exploring.novelties;
    int spent = 0;
    for (int i = 0; i < novelties->count; i++) {
        const gt_ints *results = &ledger->configs[novelties->items[i]].results;
        spent += !results->count || ledger->results[results->items[0]].why != GT_WHY_INVALID;
    }
    return spent;
}

void gt_explore_begin(gt_tuner *tuner)
{
    const gt_tune_options *options = &tuner->options;
    int resumed = 0;
    int starts = 0;
    for (int i = 0; i < tuner->batch.count; i++) {
        resumed += tuner->tasks[tuner->batch.items[i]].trials;
        starts += tuner->tasks[tuner->batch.items[i]].starts.count;
    }
    int shapes = searched_shapes(tuner);
    double share = shapes ? (double)shapes / gt_job_open_shapes(tuner) : 1;
    int first = tuner->progress.trials - resumed;
    int trials = options->trials
                     ? (int)(share * (options->trials - first))
                     : starts + (shapes ? default_trials(&tuner->ledger.space, shapes) : 0);
    double start_s = tuner->exploring.start_s;
    gt_ints_free(&tuner->exploring.novelties);
    tuner->exploring = (gt_exploring){
        .first_trial = first,
        .trial_limit = first + trials,
        .start_s = start_s,
        .time_limit_s =
            options->budget_s > 0 ? start_s + share * (options->budget_s - start_s) : INFINITY,
        .cursor = GT_NONE,
        .trial_shape = GT_NONE,
    };
    for (int i = 0; i < tuner->ledger.result_count; i++) {
        const gt_result *result = &tuner->ledger.results[i];
        if (result->tried && gt_ints_has(&tuner->batch, result->shape))
            adopt(tuner, result->config);
    }
}

static int batch_trials(const gt_exploring *state)
{
    return state->trial_limit - state->first_trial;
}

double gt_explore_fraction(const gt_tuner *tuner)
{
    const gt_exploring *state = &tuner->exploring;
    if (batch_trials(state) <= 0 || tuner->search_s >= state->time_limit_s)
        return 1;
    double by_trials = (double)(tuner->progress.trials - state->first_trial) / batch_trials(state);
    double by_time = (tuner->search_s - state->start_s) / (state->time_limit_s - state->start_s);
    return fmin(1, fmax(by_trials, by_time));
}

/* An incumbent that is still to be timed. These are timed whatever the limits. */
static int untimed_incumbent(const gt_tuner *tuner, int shape)
{
    int incumbent = gt_job_incumbent(tuner, shape);
    bool wanted = incumbent != GT_NONE && !tuner->tasks[shape].why &&
                  !gt_ledger_tried(&tuner->ledger, shape, incumbent);
    return wanted ? incumbent : GT_NONE;
}

/* Trials that the limits leave, after setting some aside for the incumbents. */
static int trials_left(const gt_tuner *tuner)
{
    const gt_exploring *state = &tuner->exploring;
    if (tuner->search_s >= state->time_limit_s)
        return 0;
    double left = state->trial_limit - tuner->progress.trials;
    int done = tuner->progress.trials - state->first_trial;
    double spent_s = tuner->search_s - state->start_s;
    if (done && spent_s > 0)
        left = fmin(left, ceil((state->time_limit_s - tuner->search_s) * done / spent_s));
    for (int i = 0; i < tuner->batch.count; i++)
        left -= untimed_incumbent(tuner, tuner->batch.items[i]) != GT_NONE;
    return (int)fmax(left, 0);
}

static int pending_builds(const gt_builds *builds)
{
    return builds->count - builds->settled;
}

/* How many builds may run ahead of the trials. More keep the workers busy, but each is chosen
 * knowing less. Refused builds take no time, so they do not count. */
static int lookahead(const gt_tuner *tuner)
{
    const gt_builds *builds = &tuner->builds;
    if (builds->workers < 2)
        return 0;
    int refused = 0;
    for (int i = 0; i < builds->settled; i++)
        refused += builds->items[i].why == GT_WHY_INVALID;
    double accepted = fmax(0.25, 1 - refused / (builds->settled + 4.0));
    double useful =
        fmin(builds->workers, (double)batch_trials(&tuner->exploring) / TRIALS_PER_PENDING_BUILD);
    return (int)(useful / accepted);
}

static gt_means current_means(const gt_tuner *tuner)
{
    const gt_exploring *state = &tuner->exploring;
    double first_share = 1.0 / fmax(1, searched_shapes(tuner));
    double allowance = batch_trials(state) * (first_share + NOVEL_SHARE * (1 - first_share));
    /* Paced, so that some novelty is left for when the search knows more. */
    double earned = allowance * gt_explore_fraction(tuner) + lookahead(tuner) + 1;
    return (gt_means){.build = pending_builds(&tuner->builds) < trials_left(tuner),
                      .novelty = novelty_spent(tuner) + 1 <= fmin(allowance, earned)};
}

static void try_config(gt_tuner *tuner, int shape, int config)
{
    adopt(tuner, config);
    tuner->exploring.idle_visits = 0;
    gt_trial_begin(tuner, shape, config);
}

/* Waits for the oldest pending build. If it failed, that is its trial. */
static void settle_build(gt_tuner *tuner)
{
    gt_builds *builds = &tuner->builds;
    const gt_build *build = &builds->items[builds->settled];
    if (!build->finished) {
        tuner->step = (gt_step){.kind = GT_STEP_WAIT};
        tuner->posted = true;
        return;
    }
    builds->settled++;
    tuner->exploring.idle_visits = 0;
    if (build->why && gt_ints_has(&tuner->batch, build->shape) &&
        !gt_ledger_tried(&tuner->ledger, build->shape, build->config)) {
        gt_ledger_fail(&tuner->ledger, build->shape, build->config, build->why, build->message);
        try_config(tuner, build->shape, build->config);
    }
}

static int next_start(const gt_tuner *tuner, int shape)
{
    const gt_task *task = &tuner->tasks[shape];
    for (int i = 0; i < task->starts.count; i++) {
        int config = task->starts.items[i];
        if (!gt_ledger_tried(&tuner->ledger, shape, config) &&
            !gt_ledger_hopeless(&tuner->ledger, shape, config))
            return config;
    }
    return GT_NONE;
}

static bool follow_offer(gt_tuner *tuner, int shape, gt_means means)
{
    gt_exploring *state = &tuner->exploring;
    int config = gt_search_offer(tuner->search, shape, means).config;
    if (config == GT_NONE)
        return false;
    const gt_point *point = &tuner->ledger.configs[config].point;
    if (gt_builds_state(&tuner->builds, shape, point) == GT_CODE_READY) {
        try_config(tuner, shape, config);
    } else {
        adopt(tuner, config);
        state->idle_visits = 0;
        gt_builds_request(&tuner->builds, shape, config);
    }
    return true;
}

static bool may_search(const gt_tuner *tuner, int shape)
{
    const gt_task *task = &tuner->tasks[shape];
    return gt_job_searches(tuner, shape) && !task->exhausted &&
           task->refusals < REFUSALS_PER_TRIAL * (task->trials + REFUSALS_PER_TRIAL);
}

/* Does one thing at the shape being visited. False if the visit is over. */
static bool move(gt_tuner *tuner, int shape)
{
    gt_exploring *state = &tuner->exploring;
    int config = untimed_incumbent(tuner, shape);
    bool affordable = !tuner->tasks[shape].why && trials_left(tuner) > 0 &&
                      tuner->tasks[shape].trials < state->visit_limit;
    if (config == GT_NONE && affordable)
        config = next_start(tuner, shape);
    if (config != GT_NONE) {
        try_config(tuner, shape, config);
        return true;
    }
    if (!affordable || !may_search(tuner, shape))
        return false;
    if (pending_builds(&tuner->builds) > lookahead(tuner)) {
        settle_build(tuner);
        return true;
    }
    if (follow_offer(tuner, shape, current_means(tuner)))
        return true;
    /* Elsewhere there may be work within the means. Once there is none, stretch them. */
    if (state->idle_visits < tuner->batch.count)
        return false;
    if (pending_builds(&tuner->builds)) {
        settle_build(tuner);
        return true;
    }
    tuner->tasks[shape].exhausted = !follow_offer(tuner, shape, (gt_means){true, true});
    return !tuner->tasks[shape].exhausted;
}

/* Rounds run to and fro, so that each begins at the shape that is prepared. */
static int visited_shape(const gt_tuner *tuner)
{
    const gt_exploring *state = &tuner->exploring;
    int at = state->round % 2 ? tuner->batch.count - 1 - state->cursor : state->cursor;
    return tuner->batch.items[at];
}

static void begin_visit(gt_tuner *tuner)
{
    gt_exploring *state = &tuner->exploring;
    if (++state->cursor == tuner->batch.count) {
        state->cursor = 0;
        state->round++;
    }
    state->idle_visits++;
    int shape = visited_shape(tuner);
    const gt_task *task = &tuner->tasks[shape];
    int visits = (ROUNDS - state->round) * tuner->batch.count - state->cursor;
    int quota = (int)ceil(trials_left(tuner) / fmax(visits, 1));
    state->visit_limit = task->trials + quota;
    if (!gt_job_searches(tuner, shape))
        state->visit_limit += task->starts.count;
}

static bool work_remains(const gt_tuner *tuner)
{
    bool affordable = trials_left(tuner) > 0;
    for (int i = 0; i < tuner->batch.count; i++) {
        int shape = tuner->batch.items[i];
        if (untimed_incumbent(tuner, shape) != GT_NONE)
            return true;
        if (affordable && !tuner->tasks[shape].why &&
            (may_search(tuner, shape) || next_start(tuner, shape) != GT_NONE))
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
