/* What each value of each parameter costs: at each shape, the best trial with that value over the
 * best trial of all. A mean would mostly show where the search chose to look. */
#include "daemon/report/parts.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/json_out.h"
#include "daemon/base/util.h"
#include "schema/fields_json.h"
#include "schema/util/text.h"

enum { TRIALS_PER_SHAPE = 200, MAX_VALUES_SEEN = 256, MAX_VALUES_SHOWN = 12 };

/* Beside real slowdowns, which are 1 or more. */
static const float UNTRIED = 0, ONLY_FAILED = -1;

typedef struct {
    gt_value value;
    float slowdown[GT_REPORT_MAX_POINTS];
    int best_at; /* at how many points nothing beat it */
    int trials;
} value_effect;

typedef struct {
    char name[GT_NAME_SIZE];
    int count;
    value_effect values[MAX_VALUES_SEEN];
} param_effect;

typedef struct {
    int trials;
    int count;
    param_effect params[GT_MAX_FIELDS];
} effects;

/* NULL if there is no room for it. */
static value_effect *find_effect(effects *all, const char *name, const gt_value *value)
{
    param_effect *param = all->params;
    while (param < all->params + all->count && strcmp(param->name, name) != 0)
        param++;
    if (param == all->params + GT_MAX_FIELDS)
        return NULL;
    if (param == all->params + all->count)
        gt_copy(all->params[all->count++].name, GT_NAME_SIZE, name);
    for (int i = 0; i < param->count; i++)
        if (gt_value_equal(&param->values[i].value, value))
            return &param->values[i];
    if (param->count == MAX_VALUES_SEEN)
        return NULL;
    param->values[param->count].value = *value;
    return &param->values[param->count++];
}

/* Trials come fastest first and failures last, so the first with a value is its best. */
static void add_trial(effects *all, int point, const char *config_text, float slowdown)
{
    cJSON *config = cJSON_Parse(config_text);
    for (const cJSON *item = cJSON_IsObject(config) ? config->child : NULL; item;
         item = item->next) {
        gt_value value;
        value_effect *effect =
            gt_json_to_value(item, &value, NULL) ? find_effect(all, item->string, &value) : NULL;
        if (!effect)
            continue;
        effect->trials++;
        if (effect->slowdown[point] == UNTRIED) {
            effect->slowdown[point] = slowdown;
            effect->best_at += slowdown == 1;
        }
    }
    cJSON_Delete(config);
    all->trials++;
}

/* Only trials that can be compared with the shape's newest. A refusal tried nothing. */
static void read_trials(gt_store *store, effects *all, int point, int64_t shape)
{
    sqlite3_stmt *row = gt_db_query(
        store,
        "WITH recent AS MATERIALIZED (SELECT t.id, config, failure, median_us, kernel, toolchain,"
        "  regime FROM trials t CROSS JOIN environments e ON e.id = t.environment"
        "  WHERE shape = ?1 ORDER BY t.id DESC LIMIT ?2)"
        "SELECT c.config, r.median_us FROM recent r CROSS JOIN configs c ON c.id = r.config"
        " WHERE failure IS NOT 'invalid' AND (kernel, toolchain, regime) ="
        "  (SELECT kernel, toolchain, regime FROM recent ORDER BY id DESC LIMIT 1)"
        " ORDER BY r.median_us NULLS LAST",
        "li", shape, TRIALS_PER_SHAPE);
    double best_us = 0;
    while (gt_db_row(store, row)) {
        double time_us = sqlite3_column_double(row, 1);
        best_us = best_us > 0 ? best_us : time_us;
        add_trial(all, point, gt_db_text(row, 0),
                  time_us > 0 ? (float)fmin(time_us / best_us, 1e6) : ONLY_FAILED);
    }
}

static int by_interest(const void *first, const void *second)
{
    const value_effect *a = first, *b = second;
    return a->best_at != b->best_at ? b->best_at - a->best_at : b->trials - a->trials;
}

static int by_value(const void *first, const void *second)
{
    const gt_value *a = &((const value_effect *)first)->value;
    const gt_value *b = &((const value_effect *)second)->value;
    if (a->kind != b->kind)
        return a->kind < b->kind ? -1 : 1;
    return a->kind == GT_TEXT ? strcmp(a->text, b->text)
                              : (a->number > b->number) - (a->number < b->number);
}

static cJSON *slowdown_to_json(float slowdown)
{
    if (slowdown == UNTRIED)
        return cJSON_CreateNull();
    return slowdown == ONLY_FAILED ? cJSON_CreateString("failed")
                                   : cJSON_CreateNumber(round(slowdown * 1e3) / 1e3);
}

static cJSON *param_to_json(param_effect *param, int point_count)
{
    size_t shown = param->count < MAX_VALUES_SHOWN ? (size_t)param->count : MAX_VALUES_SHOWN;
    qsort(param->values, (size_t)param->count, sizeof(value_effect), by_interest);
    qsort(param->values, shown, sizeof(value_effect), by_value);
    cJSON *json = cJSON_CreateObject();
    gt_put_text(json, "name", param->name);
    gt_put_int(json, "values_total", param->count);
    cJSON *values = cJSON_AddArrayToObject(json, "values");
    for (const value_effect *effect = param->values; effect < param->values + shown; effect++) {
        cJSON *row = cJSON_CreateObject();
        cJSON_AddItemToArray(values, row);
        cJSON_AddItemToObject(row, "value", gt_json_from_value(&effect->value));
        gt_put_int(row, "trials", effect->trials);
        cJSON *slowdowns = cJSON_AddArrayToObject(row, "slowdown");
        for (int point = 0; point < point_count; point++)
            cJSON_AddItemToArray(slowdowns, slowdown_to_json(effect->slowdown[point]));
    }
    return json;
}

void gt_report_add_effects(gt_store *store, const gt_report_points *points, cJSON *family)
{
    effects *all = gt_alloc(sizeof *all);
    for (int point = 0; point < points->count; point++)
        read_trials(store, all, point, points->shapes[point]);
    gt_put_int(family, "trials_compared", all->trials);
    cJSON *params = cJSON_AddArrayToObject(family, "params");
    for (int i = 0; i < all->count; i++)
        if (all->params[i].count > 1)
            cJSON_AddItemToArray(params, param_to_json(&all->params[i], points->count));
    free(all);
}
