/* vLLM's and SGLang's tables: token count to config. Both formats share these functions. */
#pragma once

#include "client/tunectl/tables/format.h"

/* By its name: a table of an engine's dense GEMM, Mamba or LoRA kernels. */
bool gt_is_other_kernels_table(const char *path);

bool gt_moe_recognises(const gt_json_file *file);
bool gt_moe_recognises_sglang(const gt_json_file *file);
bool gt_moe_read(const gt_file_format *format, const gt_json_file *file,
                 const gt_import_options *options, gt_import *import, gt_error *error);
void gt_moe_plan(const gt_file_format *format, const cJSON *rows, const gt_export_options *options,
                 gt_outputs *outputs);

/* The keys that the engines' tuners write, in their order. Ends with NULL. */
extern const char *const gt_moe_keys[];
