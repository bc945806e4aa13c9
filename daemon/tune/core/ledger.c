#include "daemon/tune/core/ledger.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "schema/util/text.h"

/* What a change of dtype, layout or the like counts for, in doublings. */
static const double OTHER_KIND_DISTANCE = 2;

static uint64_t hash_field(uint64_t hash, const char *name, const gt_value *value)
{
    hash = gt_mix(gt_hash(hash, name, strlen(name)), value->kind);
    if (value->kind == GT_TEXT)
        return gt_mix(gt_hash(hash, value->text, strlen(value->text)), 0);
    return gt_mix(hash, (uint64_t)value->number);
}

static uint64_t hash_fields(const gt_fields *fields)
{
    uint64_t hash = GT_HASH_START;
    for (int i = 0; i < fields->count; i++)
        hash = hash_field(hash, fields->items[i].name, &fields->items[i].value);
    return hash;
}

static int add_shape(gt_ledger *ledger, const gt_shape *shape)
{
    const gt_op *op = ledger->space.op;
    ledger->shapes = gt_add_slot(ledger->shapes, ledger->shape_count, sizeof *ledger->shapes);
    gt_shape_record *record = &ledger->shapes[ledger->shape_count];
    record->shape = *shape;
    for (int i = 0; i < op->axis_count; i++) {
        const gt_axis *axis = &op->axes[i];
        const gt_value *value = gt_fields_get(shape, axis->name);
        if (value && i != op->bucket_axis)
            record->family = hash_field(record->family, axis->name, value);
        if (value && !axis->runtime)
            record->code = hash_field(record->code, axis->name, value);
    }
    return ledger->shape_count++;
}

void gt_ledger_init(gt_ledger *ledger, const gt_op *op, const gt_shape *shapes, int count)
{
    *ledger = (gt_ledger){.job_shape_count = count};
    gt_space_init(&ledger->space, op);
    for (int i = 0; i < count; i++)
        add_shape(ledger, &shapes[i]);
}

void gt_ledger_free(gt_ledger *ledger)
{
    for (int i = 0; i < ledger->shape_count; i++)
        gt_ints_free(&ledger->shapes[i].results);
    for (int i = 0; i < ledger->config_count; i++)
        gt_ints_free(&ledger->configs[i].results);
    for (int i = 0; i < ledger->result_count; i++)
        free(ledger->results[i].message);
    free(ledger->shapes);
    free(ledger->configs);
    free(ledger->results);
    gt_ints_free(&ledger->trials);
    gt_hash_index_free(&ledger->config_index);
    gt_hash_index_free(&ledger->result_index);
    gt_hash_index_free(&ledger->shape_index);
    gt_hash_index_free(&ledger->barred);
    gt_space_free(&ledger->space);
}

int gt_ledger_shape(gt_ledger *ledger, const gt_shape *shape)
{
    uint64_t key = hash_fields(shape);
    int index = gt_hash_index_get(&ledger->shape_index, key);
    if (index == GT_NONE) {
        index = add_shape(ledger, shape);
        gt_hash_index_set(&ledger->shape_index, key, index);
    }
    return index;
}

int gt_ledger_config(gt_ledger *ledger, const gt_config *config)
{
    gt_point point;
    bool on_grid = gt_space_locate(&ledger->space, config, &point);
    uint64_t key = on_grid ? gt_space_hash(&ledger->space, &point) : hash_fields(config);
    int index = gt_hash_index_get(&ledger->config_index, key);
    if (index != GT_NONE)
        return index;
    ledger->configs = gt_add_slot(ledger->configs, ledger->config_count, sizeof *ledger->configs);
    ledger->configs[ledger->config_count] =
        (gt_config_record){.config = *config, .point = point, .on_grid = on_grid};
    gt_hash_index_set(&ledger->config_index, key, ledger->config_count);
    return ledger->config_count++;
}

int gt_ledger_point(gt_ledger *ledger, const gt_point *point)
{
    gt_config config = {0};
    gt_space_config(&ledger->space, point, &config);
    return gt_ledger_config(ledger, &config);
}

int gt_ledger_find_point(const gt_ledger *ledger, const gt_point *point)
{
    return gt_hash_index_get(&ledger->config_index, gt_space_hash(&ledger->space, point));
}

static uint64_t result_key(int shape, int config)
{
    return gt_mix(gt_mix(0, (uint64_t)shape), (uint64_t)config);
}

const gt_result *gt_ledger_find(const gt_ledger *ledger, int shape, int config)
{
    int index = gt_hash_index_get(&ledger->result_index, result_key(shape, config));
    return index == GT_NONE ? NULL : &ledger->results[index];
}

gt_result *gt_ledger_result(gt_ledger *ledger, int shape, int config)
{
    int index = gt_hash_index_get(&ledger->result_index, result_key(shape, config));
    if (index == GT_NONE) {
        ledger->results =
            gt_add_slot(ledger->results, ledger->result_count, sizeof *ledger->results);
        index = ledger->result_count++;
        ledger->results[index] = (gt_result){.shape = shape, .config = config};
        gt_hash_index_set(&ledger->result_index, result_key(shape, config), index);
        gt_ints_add(&ledger->shapes[shape].results, index);
        gt_ints_add(&ledger->configs[config].results, index);
    }
    return &ledger->results[index];
}

void gt_ledger_record(gt_ledger *ledger, int shape, int config, gt_why why, double log_time)
{
    gt_result *result = gt_ledger_result(ledger, shape, config);
    result->tried = true;
    result->why = why;
    result->log_time = log_time;
    gt_ints_add(&ledger->trials, (int)(result - ledger->results));
}

bool gt_result_timed(const gt_result *result)
{
    return result && result->tried && result->why == GT_WHY_NONE;
}

bool gt_ledger_tried(const gt_ledger *ledger, int shape, int config)
{
    const gt_result *result = gt_ledger_find(ledger, shape, config);
    return result && result->tried;
}

gt_why gt_ledger_why(const gt_ledger *ledger, int shape, int config)
{
    const gt_result *result = gt_ledger_find(ledger, shape, config);
    return result ? result->why : GT_WHY_NONE;
}

void gt_ledger_fail(gt_ledger *ledger, int shape, int config, gt_why why, const char *message)
{
    gt_result *result = gt_ledger_result(ledger, shape, config);
    char *copy = gt_duplicate(message);
    free(result->message);
    result->why = why;
    result->message = copy;
}

static uint64_t family_key(const gt_ledger *ledger, int shape, int config)
{
    return gt_mix(ledger->shapes[shape].family, (uint64_t)config);
}

void gt_ledger_bar(gt_ledger *ledger, int shape, int config)
{
    gt_hash_index_set(&ledger->barred, family_key(ledger, shape, config), 1);
}

bool gt_ledger_barred(const gt_ledger *ledger, int shape, int config)
{
    return gt_hash_index_get(&ledger->barred, family_key(ledger, shape, config)) != GT_NONE;
}

bool gt_ledger_hopeless(const gt_ledger *ledger, int shape, int config)
{
    if (gt_ledger_barred(ledger, shape, config))
        return true;
    const gt_ints *results = &ledger->configs[config].results;
    bool failed = false;
    bool passed = false;
    for (int i = 0; i < results->count; i++) {
        const gt_result *result = &ledger->results[results->items[i]];
        if (result->shape >= ledger->job_shape_count ||
            ledger->shapes[result->shape].family != ledger->shapes[shape].family)
            continue;
        if (result->why == GT_WHY_WRONG)
            return true;
        passed |= gt_result_timed(result);
        failed |= result->why != GT_WHY_NONE && result->why != GT_WHY_MEMORY;
    }
    return failed && !passed;
}

int gt_ledger_leaders(const gt_ledger *ledger, int shape, int *configs, int limit)
{
    const gt_ints *results = &ledger->shapes[shape].results;
    gt_ranked *ranks = gt_alloc_array((size_t)results->count, sizeof *ranks);
    int count = 0;
    for (int i = 0; i < results->count; i++) {
        const gt_result *result = &ledger->results[results->items[i]];
        if (gt_result_timed(result))
            ranks[count++] = (gt_ranked){result->log_time, result->config};
    }
    gt_rank(ranks, count);
    int found = 0;
    for (int i = 0; i < count && found < limit; i++)
        if (!gt_ledger_hopeless(ledger, shape, ranks[i].index))
            configs[found++] = ranks[i].index;
    free(ranks);
    return found;
}

const gt_result *gt_ledger_best(const gt_ledger *ledger, int shape)
{
    const gt_ints *results = &ledger->shapes[shape].results;
    const gt_result *best = NULL;
    for (int i = 0; i < results->count; i++) {
        const gt_result *result = &ledger->results[results->items[i]];
        if (gt_result_timed(result) && (!best || result->log_time < best->log_time))
            best = result;
    }
    return best;
}

double gt_shape_distance(const gt_op *op, const gt_shape *a, const gt_shape *b)
{
    double distance = 0;
    for (int i = 0; i < op->axis_count; i++) {
        const gt_value *x = gt_fields_get(a, op->axes[i].name);
        const gt_value *y = gt_fields_get(b, op->axes[i].name);
        if (!x || !y || gt_value_equal(x, y))
            continue;
        bool sizes = x->kind == GT_INT && y->kind == GT_INT && x->number > 0 && y->number > 0;
        distance += sizes ? fabs(log2((double)x->number / (double)y->number)) : OTHER_KIND_DISTANCE;
    }
    return distance;
}
