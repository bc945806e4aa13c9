/* Experts in 4 bits, as each quantisation method states them. The readers set the layer's quant and
 * zero points, or fail naming the field that fused_moe cannot follow. */
#pragma once

#include "client/tunectl/model/model_fields.h"

/* mxfp4 or nvfp4, if the item is a name for one of them; else GT_QUANT_NONE. */
gt_quant gt_model_fp4_named(const cJSON *item);

/* `name` is such an item in `file`, and `scope` the object that has it. `prefix` is for messages.
 */
bool gt_model_read_fp4(const gt_model_reader *reader, const gt_json_file *file, const char *prefix,
                       const cJSON *scope, const cJSON *name);

/* A compressed-tensors group whose weights have 4 bits. */
bool gt_model_read_four_bit_group(const gt_model_reader *reader, const cJSON *group);

bool gt_model_read_gptq(const gt_model_reader *reader, const cJSON *section);
bool gt_model_read_awq(const gt_model_reader *reader, const cJSON *section);
