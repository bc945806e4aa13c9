#include "daemon/tune/space.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/tune/containers.h"

static void build_ladder(gt_ladder *ladder, const gt_param *param)
{
    ladder->count = param->value_count;
    ladder->values = gt_allocate((size_t)ladder->count, sizeof *ladder->values);
    memcpy(ladder->values, param->values, (size_t)param->value_count * sizeof *param->values);
    ladder->low = ladder->first_listed = 0;
    ladder->high = ladder->last_listed = param->value_count - 1;
    ladder->ordered = param->values[0].kind == GT_INT;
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

double gt_space_size(const gt_space *space)
{
    double size = 1;
    for (int i = 0; i < space->count; i++)
        size *= width(&space->ladders[i]);
    return size;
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
