/* Reads and writes the files of the families in family.h. */
#pragma once

#include "client/tunectl/tables/family.h"
#include "client/tunectl/tables/format.h"

/* The file's name must be that of a family. */
bool gt_family_read(const gt_file_format *format, const gt_json_file *file,
                    const gt_import_options *options, gt_import *import, gt_error *error);
void gt_family_plan(const cJSON *rows, const gt_export_options *options, gt_outputs *outputs);
