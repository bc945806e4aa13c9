#pragma once

#include "client/tunectl/tables/format.h"

bool gt_fleet_recognises(const gt_json_file *file);
bool gt_fleet_read(const gt_file_format *format, const gt_json_file *file,
                   const gt_import_options *options, gt_import *import, gt_error *error);
void gt_fleet_plan(const gt_file_format *format, const cJSON *rows,
                   const gt_export_options *options, gt_outputs *outputs);
