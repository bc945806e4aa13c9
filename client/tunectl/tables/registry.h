/* The formats that import and export know. */
#pragma once

#include "client/tunectl/tables/format.h"

extern const gt_file_format gt_vllm_format, gt_sglang_format, gt_mori_format, gt_fleet_format;

/* NULL, with the choices in `error`, if there is none. */
const gt_file_format *gt_file_format_named(const char *name, gt_error *error);
const gt_file_format *gt_file_format_of(const gt_json_file *file);
