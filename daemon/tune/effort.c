/* What a batch may spend: trials, time, new configs and builds ahead. */
#include "daemon/tune/state.h"

#include <math.h>

/* Default effort, in trials for each parameter: once for a batch, and for each of its shapes. */
static const double BATCH_EFFORT = 12;
static const double SHAPE_EFFORT = 2.5;
/* Parameters beyond so many add none, so that a wide manifest still tunes while one waits. */
enum { MOST_PAID_PARAMS = 7 };
/* Default effort compiles at most so many pieces of code for a batch. */
static const double DEFAULT_NOVELTIES = 112;

/* A new config costs a compile, and one that serves several shapes is worth more than several.
 * So beyond the first shape's share of the trials, only this part may go to new configs. */
static const double NOVEL_SHARE = 0.25;
/* They are earned somewhat faster than trials are spent, to leave time for spreading the last. */
static const double NOVELTY_HASTE = 0.35;
static const double NOVELTY_DISCOUNT = 0.85;
/* Each time this many are spent ahead of their earning, the next counts for e times less. */
static const double NOVELTY_CREDIT = 6;

static const double QUEUE_PER_WORKER = 1.25;
/* New configs come in at least so many waves, each chosen knowing how the last ones did. */
static const double WAVES = 7;
/* The last trials are worth most when chosen knowing all, so the pipeline drains before the end. */
static const double TRIALS_LEFT_PER_BUILD = 4;

static double novelty_allowance(const gt_tuner *tuner)
{
    double sharing = tuner->effort.sharing;
    int groups = tuner->ledger.space.group_count;
    double trials = tuner->effort.trials;
    double allowance = trials * ((1 - sharing) * groups + sharing * NOVEL_SHARE);
    if (tuner->options.trials)
        return allowance;
    return fmin(allowance, fmax(DEFAULT_NOVELTIES, trials * (1 - sharing)));
}

static int searched_shapes(const gt_tuner *tuner)
{
    int count = 0;
    for (int i = 0; i < tuner->batch.count; i++)
        count += gt_tuner_searches(tuner, tuner->batch.items[i]);
    return count;
}

/* Groups are searched side by side, so the largest sets the effort. */
static int default_trials(const gt_space *space, int shapes)
{
    int most = 0;
    for (int group = 0; group < space->group_count; group++) {
        int params = 0;
        for (int i = 0; i < space->count; i++)
            params += space->ladders[i].count > 1 && gt_space_in_group(space, i, group);
        most = params > most ? params : most;
    }
    most = most < MOST_PAID_PARAMS ? most : MOST_PAID_PARAMS;
    return shapes ? (int)((most + 1) * (BATCH_EFFORT + SHAPE_EFFORT * shapes)) : 0;
}

void gt_effort_begin(gt_tuner *tuner)
{
    const gt_tune_options *options = &tuner->options;
    gt_effort *effort = &tuner->effort;
    int resumed = 0;
    int starts = 0;
    for (int i = 0; i < tuner->batch.count; i++) {
        resumed += tuner->tasks[tuner->batch.items[i]].trials;
        starts += tuner->tasks[tuner->batch.items[i]].starts.count;
    }
    int shapes = searched_shapes(tuner);
    double share = shapes ? (double)shapes / gt_tuner_open_shapes(tuner) : 1;
    effort->sharing = 1 - 1 / fmax(1, shapes);
    effort->first_trial = tuner->progress.trials - resumed;
    effort->trials = options->trials ? (int)(share * (options->trials - effort->first_trial))
                                     : starts + default_trials(&tuner->ledger.space, shapes);
    effort->seconds =
        options->budget_s > 0 ? share * (options->budget_s - effort->start_s) : INFINITY;

    gt_ints_free(&effort->novelties);
    for (int i = 0; i < tuner->ledger.trials.count; i++) {
        const gt_result *result = &tuner->ledger.results[tuner->ledger.trials.items[i]];
        if (gt_ints_has(&tuner->batch, result->shape))
            gt_effort_adopt(tuner, result->config);
    }
}

void gt_effort_adopt(gt_tuner *tuner, int config)
{
    for (int parts = gt_search_adopt(tuner->search, config); parts > 0; parts--)
        gt_ints_add(&tuner->effort.novelties, config);
}

static int trials_spent(const gt_tuner *tuner)
{
    return tuner->progress.trials - tuner->effort.first_trial;
}

static double seconds_spent(const gt_tuner *tuner)
{
    return tuner->search_s - tuner->effort.start_s;
}

double gt_effort_fraction(const gt_tuner *tuner)
{
    const gt_effort *effort = &tuner->effort;
    if (trials_spent(tuner) >= effort->trials || seconds_spent(tuner) >= effort->seconds)
        return 1;
    return fmax((double)trials_spent(tuner) / effort->trials,
                seconds_spent(tuner) / effort->seconds);
}

int gt_effort_trials_left(const gt_tuner *tuner)
{
    if (gt_effort_fraction(tuner) == 1)
        return 0;
    int left = tuner->effort.trials - trials_spent(tuner);
    for (int i = 0; i < tuner->batch.count; i++)
        left -= gt_tuner_untimed_incumbent(tuner, tuner->batch.items[i]) != GT_NONE;
    return left > 0 ? left : 0;
}

double gt_effort_expected_trials(const gt_tuner *tuner)
{
    double fraction = gt_effort_fraction(tuner);
    return trials_spent(tuner) > 0 ? trials_spent(tuner) / fraction : tuner->effort.trials;
}

int gt_effort_lookahead(const gt_tuner *tuner)
{
    const gt_builds *builds = &tuner->builds;
    if (builds->workers < 2)
        return 0;
    /* A refused build takes no time, so others may stand in line behind it. */
    int refused = 0;
    for (int i = 0; i < builds->settled; i++)
        refused += builds->items[i].why == GT_WHY_INVALID;
    double accepted = fmax(0.25, 1 - refused / (builds->settled + 4.0));
    /* Builds are used in order but end in any, so a few more than the workers are needed. */
    double novel = fmin(tuner->effort.trials, novelty_allowance(tuner));
    double useful = fmin(builds->workers * QUEUE_PER_WORKER, novel / WAVES);
    double usable = gt_effort_trials_left(tuner) / TRIALS_LEFT_PER_BUILD;
    return (int)(fmin(useful, usable) / accepted);
}

/* A refusal costs no compile, so it uses up no novelty. */
static int novelty_spent(const gt_tuner *tuner)
{
    const gt_ledger *ledger = &tuner->ledger;
    const gt_ints *novelties = &tuner->effort.novelties;
    int spent = 0;
    for (int i = 0; i < novelties->count; i++) {
        const gt_ints *results = &ledger->configs[novelties->items[i]].results;
        spent += !results->count || ledger->results[results->items[0]].why != GT_WHY_INVALID;
    }
    return spent;
}

static double novelty_worth(const gt_tuner *tuner)
{
    double sharing = tuner->effort.sharing;
    int groups = tuner->ledger.space.group_count;
    double allowance = novelty_allowance(tuner);
    double earned = allowance * gt_effort_fraction(tuner) * (1 + NOVELTY_HASTE * sharing);
    int spent = novelty_spent(tuner);
    double debt = fmax(0, spent - earned - groups * gt_effort_lookahead(tuner));
    if (spent + 1 > allowance || (debt > 0.5 && sharing == 0))
        return 0;
    return pow(NOVELTY_DISCOUNT, sharing) * exp(-debt / NOVELTY_CREDIT);
}

gt_means gt_effort_means(const gt_tuner *tuner)
{
    return (gt_means){.build = gt_builds_pending(&tuner->builds) < gt_effort_trials_left(tuner),
                      .novelty = novelty_worth(tuner),
                      .strategy =
                          gt_strategy_for(tuner->effort.sharing, gt_effort_fraction(tuner))};
}
