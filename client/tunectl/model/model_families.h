/* The shapes of a model's Mamba layers and LoRA adapters, from its config.json. */
#pragma once

#include "client/tunectl/model/model_fields.h"

/* Whether the config speaks of Mamba-2 layers, even if their sizes cannot be read. */
bool gt_model_has_mamba(const gt_model_reader *reader);

/* For vllm_ssu, vllm_lora_shrink or vllm_lora_expand: an array of shapes, without the bucket axis,
 * that the caller deletes. NULL on failure. */
cJSON *gt_model_family_shapes(const char *model, const char *op, int64_t tp, gt_error *error);
