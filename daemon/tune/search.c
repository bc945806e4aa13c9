/* A local search: the leaders of the nearest shapes, then variations of this shape's own. */
#include "daemon/tune/search.h"

#include <math.h>
#include <stdlib.h>

enum { NEAR_SHAPES = 4, PARENTS = 3, ATTEMPTS = 2000, ATTEMPTS_PER_RADIUS = 60 };

struct gt_search {
    gt_ledger *ledger;
    const gt_builds *builds;
    gt_constraints *constraints;
    gt_random random;
    gt_index used_parts;
};

gt_search *gt_search_new(gt_ledger *ledger, const gt_builds *builds, gt_constraints *constraints,
                         uint64_t seed)
{
    gt_search *search = gt_allocate(1, sizeof *search);
    *search = (gt_search){
        .ledger = ledger, .builds = builds, .constraints = constraints, .random = {.seed = seed}};
    return search;
}

void gt_search_free(gt_search *search)
{
    gt_index_free(&search->used_parts);
    free(search);
}

static bool novel(const gt_search *search, const gt_point *point)
{
    const gt_space *space = &search->ledger->space;
    for (int group = 0; group < space->group_count; group++)
        if (gt_index_get(&search->used_parts, gt_space_part(space, point, group, false)) == GT_NONE)
            return true;
    return false;
}

bool gt_search_adopt(gt_search *search, int config)
{
    const gt_space *space = &search->ledger->space;
    const gt_point *point = &search->ledger->configs[config].point;
    bool was_novel = novel(search, point);
    for (int group = 0; group < space->group_count; group++)
        gt_index_set(&search->used_parts, gt_space_part(space, point, group, false), 1);
    return was_novel;
}

static bool available(gt_search *search, int shape, const gt_point *point, gt_means means)
{
    const gt_ledger *ledger = search->ledger;
    int known = gt_ledger_find_point(ledger, point);
    if (known != GT_NONE &&
        (gt_ledger_tried(ledger, shape, known) || gt_ledger_hopeless(ledger, shape, known)))
        return false;
    gt_code_state code = gt_builds_state(search->builds, shape, point);
    if (code == GT_CODE_PENDING || (code == GT_CODE_MISSING && !means.build) ||
        (!means.novelty && novel(search, point)))
        return false;
    gt_config config;
    gt_space_config(&ledger->space, point, &config);
    return !gt_constraints_broken(search->constraints, &ledger->shapes[shape].shape, &config);
}

static bool borrow(gt_search *search, int shape, gt_means means, gt_point *point)
{
    const gt_ledger *ledger = search->ledger;
    gt_ranked *near = gt_allocate((size_t)ledger->shape_count, sizeof *near);
    for (int i = 0; i < ledger->shape_count; i++)
        near[i] = (gt_ranked){gt_shape_distance(ledger->space.op, &ledger->shapes[shape].shape,
                                                &ledger->shapes[i].shape),
                              i};
    gt_rank(near, ledger->shape_count);
    bool found = false;
    for (int i = 0; !found && i < ledger->shape_count && i <= NEAR_SHAPES; i++) {
        const gt_result *best = gt_ledger_best(ledger, near[i].index);
        if (best) {
            *point = ledger->configs[best->config].point;
            found = available(search, shape, point, means);
        }
    }
    free(near);
    return found;
}

static bool collect_built(gt_search *search, int shape, gt_means means, gt_point *point)
{
    const gt_builds *builds = search->builds;
    for (int i = 0; i < builds->settled; i++) {
        if (builds->items[i].shape != shape)
            continue;
        *point = search->ledger->configs[builds->items[i].config].point;
        if (available(search, shape, point, means))
            return true;
    }
    return false;
}

static bool vary(gt_search *search, int shape, gt_means means, gt_point *point)
{
    const gt_space *space = &search->ledger->space;
    gt_random *random = &search->random;
    int parents[PARENTS];
    int count = gt_ledger_leaders(search->ledger, shape, parents, PARENTS);
    for (int attempt = 0; space->count && attempt < ATTEMPTS; attempt++) {
        int radius = 1 + attempt / ATTEMPTS_PER_RADIUS;
        if (count && radius <= space->count) {
            int rank = (int)(count * pow(gt_random_unit(random), 3));
            *point = search->ledger->configs[parents[rank]].point;
            for (int i = 0; i < radius; i++)
                gt_space_mutate(space, point, gt_random_below(random, space->count), random);
        } else {
            *point = gt_space_random(space, random);
        }
        if (available(search, shape, point, means))
            return true;
    }
    return false;
}

gt_offer gt_search_offer(gt_search *search, int shape, gt_means means)
{
    gt_point point;
    if (borrow(search, shape, means, &point) || collect_built(search, shape, means, &point) ||
        vary(search, shape, means, &point))
        return (gt_offer){.config = gt_ledger_point(search->ledger, &point), .gain = 1};
    return (gt_offer){.config = GT_NONE};
}
