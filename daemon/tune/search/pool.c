#include "daemon/tune/search/pool.h"

#include <math.h>

/* Kernels are more rugged than the model believes, and its gains far from the leaders too rosy.
 * So straying has a cost, up to this many parameters. */
enum { FARTHEST_STRAY = 4 };
/* A config that the job has used elsewhere costs no compile, which would make far ones too
 * tempting. */
static const double FAMILIAR_STRAY = 1.6;
/* One step from the leader, a cliff can hide a gain that a smooth model rules out. */
static const double ADJACENT_EXTRA_VARIANCE = 3;

/* Powers of the chances of passing. A refusal costs no trial. */
static const double FAILURE_FEAR = 0.8;
static const double REFUSAL_FEAR = 0.5;

/* The width, in log, of the random factor on a candidate's worth. */
static const double JITTER = 0.2;

/* A candidate below this share of the best is out of the running, and its odds are not needed. */
static const double CONTENDER = 0.1;

void gt_pool_free(gt_pool *pool)
{
    gt_hash_index_free(&pool->used_parts);
    gt_hash_index_free(&pool->considered);
}

void gt_pool_clear(gt_pool *pool)
{
    pool->count = 0;
    gt_hash_index_free(&pool->considered);
}

static uint64_t part_key(const gt_space *space, const gt_point *point, int group)
{
    return gt_space_part(space, point, group, space->group_count > 1);
}

static int novel_parts(const gt_pool *pool, const gt_point *point)
{
    const gt_space *space = &pool->model->ledger->space;
    int count = 0;
    for (int group = 0; group < space->group_count; group++)
        count += gt_hash_index_get(&pool->used_parts, part_key(space, point, group)) == GT_NONE;
    return count;
}

int gt_pool_adopt(gt_pool *pool, const gt_point *point)
{
    const gt_space *space = &pool->model->ledger->space;
    int count = novel_parts(pool, point);
    for (int group = 0; group < space->group_count; group++)
        gt_hash_index_set(&pool->used_parts, part_key(space, point, group), 1);
    return count;
}

/* What a point's gain counts for within the means; 0 if it is not available. */
static double affordability(const gt_pool *pool, const gt_point *point)
{
    const gt_ledger *ledger = pool->model->ledger;
    int shape = pool->model->shapes[0];
    int known = gt_ledger_find_point(ledger, point);
    if (known != GT_NONE &&
        (gt_ledger_tried(ledger, shape, known) || gt_ledger_hopeless(ledger, shape, known)))
        return 0;
    gt_code_state code = gt_builds_state(pool->builds, shape, point);
    if (code == GT_CODE_PENDING || (code == GT_CODE_MISSING && !pool->means.build))
        return 0;
    double factor = 1;
    for (int parts = novel_parts(pool, point); parts > 0; parts--)
        factor *= pool->means.novelty;
    return factor;
}

static int changes_in(const gt_space *space, const gt_point *a, const gt_point *b, int group)
{
    int changes = 0;
    for (int param = 0; param < space->count; param++)
        changes += a->levels[param] != b->levels[param] && gt_space_in_group(space, param, group);
    return changes;
}

static double extra_variance_at(const gt_pool *pool, const gt_point *point)
{
    const gt_space *space = &pool->model->ledger->space;
    bool adjacent =
        pool->leader_count && gt_space_only_difference(space, point, &pool->leaders[0]) != GT_NONE;
    return pool->model->strategy.extra_variance * (adjacent ? ADJACENT_EXTRA_VARIANCE : 1);
}

/* Groups act independently, so each may follow its own leader, and stray at the same time. */
static int stray(const gt_pool *pool, const gt_point *point)
{
    const gt_space *space = &pool->model->ledger->space;
    int farthest = 0;
    for (int group = 0; group < space->group_count; group++) {
        int nearest = FARTHEST_STRAY;
        for (int i = 0; i < pool->leader_count; i++) {
            int changes = changes_in(space, point, &pool->leaders[i], group);
            nearest = changes < nearest ? changes : nearest;
        }
        farthest = nearest > farthest ? nearest : farthest;
    }
    return farthest;
}

static void appraise(gt_pool *pool, gt_candidate *candidate, double factor)
{
    const gt_point *point = &candidate->point;
    candidate->worth = -1;
    if (factor == 0)
        return;
    double gain =
        gt_forecast_gain(pool->model, &candidate->forecast, extra_variance_at(pool, point));
    double worth = factor * candidate->jitter * gain;
    double stray_cost = pool->model->strategy.stray * (factor == 1 ? FAMILIAR_STRAY : 1);
    if (worth >= CONTENDER * pool->best_worth && stray_cost > 0)
        worth *= exp(-stray_cost * stray(pool, point));
    if (worth >= CONTENDER * pool->best_worth)
        worth *= 1 - gt_plateau_sameness(&pool->plateau, &pool->model->ledger->space, point);
    if (worth >= CONTENDER * pool->best_worth)
        worth *= pow(gt_odds_of_passing(pool->failures, point), FAILURE_FEAR) *
                 pow(gt_odds_of_passing(pool->refusals, point), REFUSAL_FEAR);
    candidate->worth = fmax(worth, 0);
    pool->best_worth = fmax(pool->best_worth, worth);
}

static int first_timed(const gt_ledger *ledger, int shape)
{
    const gt_ints *results = &ledger->shapes[shape].results;
    for (int i = 0; i < results->count; i++)
        if (gt_result_timed(&ledger->results[results->items[i]]))
            return ledger->results[results->items[i]].config;
    return GT_NONE;
}

/* The leaders of this shape and the nearest, and the config that it began with. That one is
 * sensible even if slow, and often lacks only what the leaders have learned since. */
static void place_leaders(gt_pool *pool)
{
    const gt_surrogate *model = pool->model;
    const gt_ledger *ledger = model->ledger;
    int configs[GT_MAX_LEADERS];
    int count = 0;
    for (int slot = 0; slot < model->shape_count && slot < GT_MAX_LEADERS - 1; slot++)
        count += gt_ledger_leaders(ledger, model->shapes[slot], &configs[count], 1);
    configs[count] = first_timed(ledger, model->shapes[0]);
    count += configs[count] != GT_NONE;
    for (int i = 0; i < count; i++)
        pool->leaders[i] = ledger->configs[configs[i]].point;
    pool->leader_count = count;
}

void gt_pool_appraise(gt_pool *pool, gt_means means)
{
    pool->means = means;
    pool->best_worth = 0;
    place_leaders(pool);
    gt_plateau_survey(&pool->plateau, pool->model);
    for (int i = 0; i < pool->count; i++)
        appraise(pool, &pool->candidates[i], affordability(pool, &pool->candidates[i].point));
}

static bool allowed(const gt_pool *pool, const gt_point *point)
{
    const gt_ledger *ledger = pool->model->ledger;
    if (!ledger->space.op->constraint_count)
        return true;
    gt_config config;
    gt_space_config(&ledger->space, point, &config);
    const gt_shape *shape = &ledger->shapes[pool->model->shapes[0]].shape;
    return !gt_constraints_broken(pool->constraints, shape, &config);
}

void gt_pool_consider(gt_pool *pool, const gt_point *point)
{
    uint64_t key = gt_space_hash(&pool->model->ledger->space, point);
    if (pool->count == GT_POOL_SIZE || gt_hash_index_get(&pool->considered, key) != GT_NONE)
        return;
    double factor = affordability(pool, point);
    if (factor == 0)
        return;
    gt_hash_index_set(&pool->considered, key, 1);
    if (!allowed(pool, point))
        return;
    gt_candidate *candidate = &pool->candidates[pool->count++];
    candidate->point = *point;
    candidate->jitter = exp(JITTER * (gt_random_unit(&(gt_random){pool->seed, key}) - 0.5));
    gt_forecast_start(pool->model, point, &candidate->forecast);
    appraise(pool, candidate, factor);
}

int gt_pool_best(const gt_pool *pool, gt_point *points, int limit)
{
    gt_ranked ranks[GT_POOL_SIZE];
    int count = 0;
    for (int i = 0; i < pool->count; i++)
        if (pool->candidates[i].worth >= CONTENDER * pool->best_worth)
            ranks[count++] = (gt_ranked){-pool->candidates[i].worth, i};
    gt_rank(ranks, count);
    for (int i = 0; i < count && i < limit; i++)
        points[i] = pool->candidates[ranks[i].index].point;
    return count < limit ? count : limit;
}
