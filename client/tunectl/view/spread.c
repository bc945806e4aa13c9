#include "client/tunectl/view/spread.h"

#include <stdlib.h>

#include "client/tunectl/io/values.h"
#include "client/tunectl/view/glyphs.h"
#include "schema/util/memory.h"

static const cJSON *fields_of(const gt_spread *spread, const cJSON *row)
{
    const cJSON *fields = spread->key ? gt_json_get(row, spread->key) : row;
    return cJSON_IsObject(fields) ? fields : NULL;
}

static void classify(gt_spread *spread, const cJSON *rows, const char *name)
{
    if (gt_json_get(spread->common, name) || gt_json_get(spread->varying, name))
        return;
    const cJSON *seen = NULL;
    bool varies = false;
    const cJSON *row = NULL;
    cJSON_ArrayForEach(row, rows)
    {
        const cJSON *fields = fields_of(spread, row);
        const cJSON *value = gt_json_get(fields, name);
        if (!seen)
            seen = value;
        varies |= fields && !cJSON_Compare(value, seen, true);
    }
    if (seen)
        cJSON_AddItemToObject(varies ? spread->varying : spread->common, name,
                              gt_must(cJSON_Duplicate(seen, true)));
}

gt_spread gt_spread_of(const cJSON *rows, const char *key, const cJSON *order)
{
    gt_spread spread = {.key = key,
                        .common = gt_must(cJSON_CreateObject()),
                        .varying = gt_must(cJSON_CreateObject())};
    const cJSON *field = NULL;
    cJSON_ArrayForEach(field, order)
    {
        classify(&spread, rows, field->string);
    }
    const cJSON *row = NULL;
    cJSON_ArrayForEach(row, rows)
    {
        const cJSON *fields = fields_of(&spread, row);
        cJSON_ArrayForEach(field, fields)
        {
            classify(&spread, rows, field->string);
        }
    }
    gt_drop_hidden(spread.common, order);
    return spread;
}

void gt_spread_free(gt_spread *spread)
{
    cJSON_Delete(spread->common);
    cJSON_Delete(spread->varying);
    *spread = (gt_spread){0};
}

void gt_spread_columns(const gt_spread *spread, gt_table *table)
{
    const cJSON *field = NULL;
    cJSON_ArrayForEach(field, spread->varying)
    {
        gt_table_column(table, field->string, cJSON_IsString(field) ? GT_LEFT : GT_RIGHT);
    }
}

void gt_spread_cells(const gt_spread *spread, const cJSON *row, gt_table *table)
{
    const cJSON *field = NULL;
    cJSON_ArrayForEach(field, spread->varying)
    {
        char *words = gt_value_words(gt_json_get(fields_of(spread, row), field->string));
        gt_table_cell(table, GT_PLAIN, "%s", *words ? words : "-");
        free(words);
    }
}

void gt_spread_print_common(const gt_spread *spread, const gt_screen *screen, const char *label)
{
    char *words = gt_fields_words(spread->common, NULL);
    if (*words)
        gt_write_entry(screen, gt_text_width(label) + 1, label, "%s", words);
    free(words);
}

char *gt_spread_words(const gt_spread *spread, const cJSON *row)
{
    char *text = gt_format("%s", "");
    const cJSON *field = NULL;
    cJSON_ArrayForEach(field, spread->varying)
    {
        char *words = gt_value_words(gt_json_get(fields_of(spread, row), field->string));
        gt_extend(&text, " ", "%s=%s", field->string, words);
        free(words);
    }
    return text;
}
