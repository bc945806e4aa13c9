#include "daemon/tune/search/odds.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_TERMS = 1 + GT_MAX_FIELDS * (GT_MAX_FIELDS + 3) / 2 };

enum { REHEARSALS = 20 }; /* of old examples, for each new one */

/* A term with a larger scale is learned faster. */
static const double SIZE_SCALE = 2;
static const double VALUE_SCALE = 0.4;
static const double PAIR_SCALE = 0.25;
static const double OPTIMISM = 1.5; /* the log odds of passing, before any example */
static const double LEARNING_RATE = 0.3;

typedef struct {
    int slots[MAX_TERMS];
    float values[MAX_TERMS];
    int count;
} terms;

void gt_odds_free(gt_odds *odds)
{
    free(odds->examples);
    gt_hash_index_free(&odds->passed_parts);
}

static void add_term(terms *list, uint64_t key, double value)
{
    list->slots[list->count] = (int)((key >> 32) % GT_ODDS_WEIGHTS);
    list->values[list->count++] = (float)value;
}

static void list_terms(const gt_space *space, const gt_point *point, int group, terms *list)
{
    uint64_t base = gt_mix(0, (uint64_t)group);
    uint64_t keys[GT_MAX_FIELDS];
    int count = 0;
    list->count = 0;
    add_term(list, base, 1);
    for (int param = 0; param < space->count; param++) {
        const gt_ladder *ladder = &space->ladders[param];
        if (ladder->count == 1 || !gt_space_in_group(space, param, group))
            continue;
        double middle = (ladder->first_listed + ladder->last_listed) / 2.0;
        uint64_t key = gt_mix(base, (uint64_t)param);
        double size =
            (point->levels[param] - middle) / (ladder->last_listed - ladder->first_listed + 1);
        if (ladder->ordered)
            add_term(list, key, SIZE_SCALE * size);
        keys[count] = gt_mix(key, point->levels[param]);
        add_term(list, keys[count], VALUE_SCALE);
        for (int other = 0; other < count; other++)
            add_term(list, keys[count] ^ keys[other], PAIR_SCALE);
        count++;
    }
}

static double chance(const gt_odds *odds, const terms *list)
{
    double sum = OPTIMISM;
    for (int i = 0; i < list->count; i++)
        sum += odds->weights[list->slots[i]] * list->values[i];
    return 1 / (1 + exp(-sum));
}

static uint64_t part_key(const gt_odds *odds, const gt_point *point, int group)
{
    return gt_space_part(odds->space, point, group, false);
}

static double group_chance(const gt_odds *odds, const gt_point *point, int group)
{
    if (gt_hash_index_get(&odds->passed_parts, part_key(odds, point, group)) != GT_NONE)
        return 1;
    terms list;
    list_terms(odds->space, point, group, &list);
    return chance(odds, &list);
}

double gt_odds_of_passing(const gt_odds *odds, const gt_point *point)
{
    double product = 1;
    for (int group = 0; odds->failures && group < odds->space->group_count; group++)
        product *= group_chance(odds, point, group);
    return product;
}

static void rehearse(gt_odds *odds, const gt_example *example)
{
    double whole = example->passed ? 0 : gt_odds_of_passing(odds, &example->point);
    if (whole == 1)
        return;
    for (int group = 0; group < odds->space->group_count; group++) {
        /* After a failure, the chance that this group was fine and another to blame. */
        double fine = example->passed
                          ? 1
                          : (group_chance(odds, &example->point, group) - whole) / (1 - whole);
        terms list;
        list_terms(odds->space, &example->point, group, &list);
        double step = LEARNING_RATE * (fine - chance(odds, &list));
        for (int i = 0; i < list.count; i++)
            odds->weights[list.slots[i]] += (float)(step * list.values[i]);
    }
}

void gt_odds_learn(gt_odds *odds, const gt_point *point, bool passed)
{
    bool news = !passed;
    for (int group = 0; passed && group < odds->space->group_count; group++) {
        news |= gt_hash_index_get(&odds->passed_parts, part_key(odds, point, group)) == GT_NONE;
        gt_hash_index_set(&odds->passed_parts, part_key(odds, point, group), 1);
    }
    if (!news)
        return;
    odds->examples = gt_add_slot(odds->examples, odds->count, sizeof *odds->examples);
    odds->examples[odds->count++] = (gt_example){*point, passed};
    odds->failures += !passed;
    rehearse(odds, &odds->examples[odds->count - 1]);
    for (int i = 0; odds->failures && i < REHEARSALS; i++)
        rehearse(odds, &odds->examples[gt_random_below(&odds->random, odds->count)]);
}
