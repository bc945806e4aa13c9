/* Keeps the model up to date, and breeds the candidates that the pool values. */
#include "daemon/tune/search/search.h"

#include <math.h>
#include <stdlib.h>

#include "daemon/tune/search/pool.h"

enum {
    PARENTS = 8,
    GENERATIONS = 4,
    BROOD = 40,
    SCATTER = 100,
    WIDEST_SCAN = 32,    /* values of one parameter that are all tried around a leader */
    LAST_RESORT = 20000, /* random points without a candidate, before a space counts as used up */
};

/* The model starts afresh once it has grown by this share. In between it is only extended. */
static const double REFOCUS_GROWTH = 0.06;
/* Steps of learning that a trial earns. Early ones earn more. */
static const double FIT_STEPS_PER_TRIAL = 0.2;
enum { MAX_FIT_STEPS = 3 };

struct gt_search {
    const gt_ledger *ledger;
    gt_random random;
    gt_surrogate model;
    gt_odds refusals;
    gt_odds failures;
    gt_pool pool;
    int trials_read;
    int news; /* trials since the model's last focus */
    double fit_steps_due;
};

gt_search *gt_search_new(const gt_builds *builds, gt_constraints *constraints, uint64_t seed)
{
    gt_search *search = gt_alloc_array(1, sizeof *search);
    search->ledger = builds->ledger;
    search->random.seed = seed;
    search->refusals.space = search->failures.space = &search->ledger->space;
    gt_surrogate_init(&search->model, search->ledger);
    search->pool.seed = gt_mix(seed, 1);
    search->pool.builds = builds;
    search->pool.constraints = constraints;
    search->pool.model = &search->model;
    search->pool.refusals = &search->refusals;
    search->pool.failures = &search->failures;
    return search;
}

void gt_search_free(gt_search *search)
{
    gt_pool_free(&search->pool);
    gt_odds_free(&search->refusals);
    gt_odds_free(&search->failures);
    free(search);
}

int gt_search_adopt(gt_search *search, int config)
{
    return gt_pool_adopt(&search->pool, &search->ledger->configs[config].point);
}

/* Extends the model while `extending`. False if it was not, or ran out of room. */
static bool read_trials(gt_search *search, bool extending)
{
    const gt_ledger *ledger = search->ledger;
    for (; search->trials_read < ledger->trials.count; search->trials_read++) {
        const gt_result *result = &ledger->results[ledger->trials.items[search->trials_read]];
        const gt_point *point = &ledger->configs[result->config].point;
        gt_odds_learn(&search->refusals, point, result->why != GT_WHY_INVALID);
        if (result->why != GT_WHY_INVALID) {
            gt_odds_learn(&search->failures, point, !result->why);
            search->news++;
        }
        if (extending && !result->why)
            extending = gt_surrogate_add(&search->model, result->shape, result->config);
    }
    return extending;
}

static void refocus(gt_search *search, int shape)
{
    double early_boost = fmax(1, GT_MAX_ROWS / (2.0 * search->model.count + 40));
    search->fit_steps_due += search->news * FIT_STEPS_PER_TRIAL * early_boost;
    int fit_steps = (int)fmin(search->fit_steps_due, MAX_FIT_STEPS);
    search->fit_steps_due = fmin(search->fit_steps_due - fit_steps, 1);
    search->news = 0;
    gt_surrogate_focus(&search->model, shape, fit_steps);
    gt_pool_clear(&search->pool);
}

/* Pending builds count as trials to come, which keeps the next orders apart from them. */
static bool expect_builds(gt_search *search)
{
    const gt_builds *builds = search->pool.builds;
    for (int i = builds->settled; i < builds->count; i++) {
        const gt_queued_build *build = &builds->items[i];
        if (!gt_ledger_tried(search->ledger, build->shape, build->config) &&
            !gt_surrogate_add(&search->model, build->shape, build->config))
            return false;
    }
    return true;
}

static void catch_up(gt_search *search, int shape)
{
    gt_surrogate *model = &search->model;
    bool focused = model->shape_count && model->shapes[0] == shape;
    if (!read_trials(search, focused) || search->news > model->count * REFOCUS_GROWTH ||
        search->pool.count > GT_POOL_SIZE * 3 / 4 || !expect_builds(search)) {
        refocus(search, shape);
        expect_builds(search);
    }
    gt_surrogate_update(model);
}

static gt_point graft(const gt_space *space, gt_point stock, const gt_point *donor, int group)
{
    for (int param = 0; param < space->count; param++)
        if (space->ladders[param].group == group)
            stock.levels[param] = donor->levels[param];
    return stock;
}

/* Configs met before, newest first. With groups, each of their groups joined to the leader. */
static void consider_known(gt_search *search)
{
    const gt_ledger *ledger = search->ledger;
    const gt_space *space = &ledger->space;
    gt_pool *pool = &search->pool;
    for (int i = 0; i < pool->leader_count; i++)
        gt_pool_consider(pool, &pool->leaders[i]);
    for (int i = ledger->config_count - 1; i >= 0 && pool->count < GT_POOL_SIZE / 2; i--) {
        const gt_point *known = &ledger->configs[i].point;
        for (int group = 0; group < space->group_count; group++) {
            bool whole = space->group_count == 1 || !pool->leader_count;
            gt_point point = whole ? *known : graft(space, pool->leaders[0], known, group);
            gt_pool_consider(pool, &point);
        }
    }
}

static void consider_neighbours(gt_search *search, const gt_point *centre)
{
    const gt_space *space = &search->ledger->space;
    for (int param = 0; param < space->count; param++) {
        const gt_ladder *ladder = &space->ladders[param];
        int span = ladder->high - ladder->low + 1;
        for (int i = 0; i < span && i < WIDEST_SCAN; i++) {
            gt_point point = *centre;
            if (span > WIDEST_SCAN)
                gt_space_mutate(space, &point, param, &search->random);
            else
                point.levels[param] = (uint16_t)(ladder->low + i);
            gt_pool_consider(&search->pool, &point);
        }
    }
}

static void breed(gt_search *search, const gt_point *parents, int count, int children)
{
    const gt_space *space = &search->ledger->space;
    gt_random *random = &search->random;
    for (int i = 0; count && space->count && i < children; i++) {
        gt_point point = parents[gt_random_below(random, count)];
        if (space->group_count > 1 && i % 2) {
            const gt_point *donor = &parents[gt_random_below(random, count)];
            point = graft(space, point, donor, gt_random_below(random, space->group_count));
        } else {
            do
                gt_space_mutate(space, &point, gt_random_below(random, space->count), random);
            while (gt_random_below(random, 2));
        }
        gt_pool_consider(&search->pool, &point);
    }
}

static void scatter(gt_search *search)
{
    for (int i = 0; i < SCATTER; i++) {
        gt_point point = gt_space_random(&search->ledger->space, &search->random);
        gt_pool_consider(&search->pool, &point);
    }
}

static void stock_pool(gt_search *search, int shape)
{
    const gt_ledger *ledger = search->ledger;
    gt_pool *pool = &search->pool;
    bool fresh = !pool->count;
    consider_known(search);
    for (int i = 0; i < pool->leader_count; i++)
        consider_neighbours(search, &pool->leaders[i]);

    gt_point parents[PARENTS];
    if (fresh) {
        int leaders[PARENTS];
        int count = gt_ledger_leaders(ledger, shape, leaders, PARENTS);
        for (int i = 0; i < count; i++)
            parents[i] = ledger->configs[leaders[i]].point;
        breed(search, parents, count, SCATTER);
        scatter(search);
    }
    for (int generation = 0; generation < (fresh ? GENERATIONS : 1); generation++)
        breed(search, parents, gt_pool_best(pool, parents, PARENTS), BROOD);
}

gt_offer gt_search_offer(gt_search *search, int shape, gt_means means)
{
    gt_pool *pool = &search->pool;
    if (!gt_strategy_equal(&search->model.strategy, &means.strategy))
        gt_surrogate_set_strategy(&search->model, &means.strategy);
    catch_up(search, shape);
    gt_pool_appraise(pool, means);
    stock_pool(search, shape);

    gt_offer offer = {0};
    bool unhindered = means.build && means.novelty == 1 && !gt_builds_pending(pool->builds);
    for (int tried = 0;; tried += SCATTER) {
        offer.found = gt_pool_best(pool, &offer.point, 1) > 0;
        if (offer.found || !unhindered || tried >= LAST_RESORT)
            break;
        scatter(search);
    }
    offer.gain = pool->best_worth;
    return offer;
}
