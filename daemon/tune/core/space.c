#include "daemon/tune/core/space.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/tune/core/containers.h"

/* A parameter grows by at most this many values each way. */
enum { MAX_GROWTH = 256 };

/* Steps keep the spacing of the listed values at that edge. False past the bounds. */
static bool grown_value(const gt_param *param, int direction, int64_t *value)
{
    int edge = direction < 0 ? 0 : param->value_count - 1;
    int64_t step = direction;
    int64_t next;
    if (param->grow == GT_GROW_DOUBLE) {
        step = direction < 0 ? *value / 2 - *value : *value + !*value;
        if (step == 0 || (step < 0) != (direction < 0))
            return false;
    } else if (param->grow == GT_GROW_NONE ||
               (param->value_count > 1 &&
                __builtin_sub_overflow(param->values[edge].number,
                                       param->values[edge - direction].number, &step))) {
        return false;
    }
    if (__builtin_add_overflow(*value, step, &next) || next < param->min || next > param->max)
        return false;
    *value = next;
    return true;
}

static int list_growth(const gt_param *param, int direction, int64_t values[MAX_GROWTH])
{
    int64_t value = param->values[direction < 0 ? 0 : param->value_count - 1].number;
    int count = 0;
    while (count < MAX_GROWTH && grown_value(param, direction, &value))
        values[count++] = value;
    return count;
}

static void build_ladder(gt_ladder *ladder, const gt_param *param)
{
    int64_t below[MAX_GROWTH];
    int64_t above[MAX_GROWTH];
    int below_count = list_growth(param, -1, below);
    int above_count = list_growth(param, 1, above);
    ladder->count = below_count + param->value_count + above_count;
    ladder->low = ladder->first_listed = below_count;
    ladder->high = ladder->last_listed = below_count + param->value_count - 1;
    ladder->ordered = param->values[0].kind == GT_INT;

    ladder->values = gt_alloc_array((size_t)ladder->count, sizeof *ladder->values);
    memcpy(&ladder->values[ladder->first_listed], param->values,
           (size_t)param->value_count * sizeof *param->values);
    for (int i = 0; i < below_count; i++)
        ladder->values[ladder->first_listed - 1 - i] = gt_value_int(below[i]);
    for (int i = 0; i < above_count; i++)
        ladder->values[ladder->last_listed + 1 + i] = gt_value_int(above[i]);
}

static int find_group(gt_space *space, int param)
{
    const char *name = space->op->params[param].group;
    if (!name[0])
        return GT_NONE;
    for (int i = 0; i < param; i++)
        if (strcmp(space->op->params[i].group, name) == 0)
            return space->ladders[i].group;
    return space->group_count++;
}

void gt_space_init(gt_space *space, const gt_op *op)
{
    *space = (gt_space){.op = op, .count = op->param_count};
    for (int i = 0; i < space->count; i++) {
        build_ladder(&space->ladders[i], &op->params[i]);
        space->ladders[i].group = find_group(space, i);
    }
    if (!space->group_count)
        space->group_count = 1;
}

void gt_space_free(gt_space *space)
{
    for (int i = 0; i < space->count; i++)
        free(space->ladders[i].values);
}

void gt_space_config(const gt_space *space, const gt_point *point, gt_config *config)
{
    config->count = 0;
    for (int i = 0; i < space->count; i++)
        gt_fields_set(config, space->op->params[i].name, space->ladders[i].values[point->levels[i]],
                      NULL);
}

static int nearest_level(const gt_ladder *ladder, const gt_value *value)
{
    int nearest = ladder->first_listed;
    double nearest_gap = INFINITY;
    for (int level = 0; value && level < ladder->count; level++) {
        const gt_value *rung = &ladder->values[level];
        if (gt_value_equal(rung, value))
            return level;
        double gap = fabs((double)rung->number - (double)value->number);
        if (rung->kind != GT_TEXT && value->kind != GT_TEXT && gap < nearest_gap) {
            nearest = level;
            nearest_gap = gap;
        }
    }
    return nearest;
}

bool gt_space_locate(const gt_space *space, const gt_config *config, gt_point *point)
{
    *point = (gt_point){0};
    bool exact = config->count == space->count;
    for (int i = 0; i < space->count; i++) {
        const gt_value *value = gt_fields_get(config, space->op->params[i].name);
        int level = nearest_level(&space->ladders[i], value);
        point->levels[i] = (uint16_t)level;
        exact = exact && value && gt_value_equal(value, &space->ladders[i].values[level]);
    }
    return exact;
}

static int width(const gt_ladder *ladder)
{
    return ladder->high - ladder->low + 1;
}

bool gt_space_widen(gt_space *space, int param, int level, int direction)
{
    gt_ladder *ladder = &space->ladders[param];
    int next = level + direction;
    if (next < 0 || next >= ladder->count)
        return false;
    if (direction < 0 && next < ladder->low)
        ladder->low = next;
    else if (direction > 0 && next > ladder->high)
        ladder->high = next;
    else
        return false;
    return true;
}

gt_point gt_space_random(const gt_space *space, gt_random *random)
{
    gt_point point = {0};
    for (int i = 0; i < space->count; i++) {
        const gt_ladder *ladder = &space->ladders[i];
        point.levels[i] = (uint16_t)(ladder->low + gt_random_below(random, width(ladder)));
    }
    return point;
}

void gt_space_mutate(const gt_space *space, gt_point *point, int param, gt_random *random)
{
    const gt_ladder *ladder = &space->ladders[param];
    int span = width(ladder);
    if (span == 1)
        return;
    int from = point->levels[param];
    int stride = (int)pow(span, gt_random_unit(random));
    int level = gt_random_below(random, 2) ? from + stride : from - stride;
    if (!ladder->ordered || level < ladder->low || level > ladder->high) {
        level = ladder->low + gt_random_below(random, span - 1);
        level += level >= from;
    }
    point->levels[param] = (uint16_t)level;
}

bool gt_space_in_group(const gt_space *space, int param, int group)
{
    return space->ladders[param].group == group || space->ladders[param].group == GT_NONE;
}

int gt_space_only_difference(const gt_space *space, const gt_point *a, const gt_point *b)
{
    int found = GT_NONE;
    for (int param = 0; param < space->count; param++) {
        if (a->levels[param] == b->levels[param])
            continue;
        if (found != GT_NONE)
            return GT_NONE;
        found = param;
    }
    return found;
}

uint64_t gt_space_hash(const gt_space *space, const gt_point *point)
{
    uint64_t hash = 0;
    for (int i = 0; i < space->count; i++)
        hash = gt_mix(hash, point->levels[i]);
    return hash;
}

uint64_t gt_space_part(const gt_space *space, const gt_point *point, int group, bool code_only)
{
    uint64_t hash = gt_mix(0, (uint64_t)group);
    for (int i = 0; i < space->count; i++)
        if (gt_space_in_group(space, i, group) && !(code_only && space->op->params[i].runtime))
            hash = gt_mix(hash, point->levels[i]);
    return hash;
}
