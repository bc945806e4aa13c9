/* Shapes and configs as JSON. */
#pragma once

#include "schema/fields.h"
#include "schema/util/json.h"

cJSON *gt_json_from_value(const gt_value *value);
cJSON *gt_json_from_fields(const gt_fields *fields);
bool gt_json_to_value(const cJSON *item, gt_value *value, gt_error *error);
bool gt_json_to_fields(const cJSON *object, gt_fields *fields, gt_error *error);
