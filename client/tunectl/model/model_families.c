#include "client/tunectl/model/model_families.h"

#include <inttypes.h>
#include <string.h>

#include "client/tunectl/model/model_fields.h"
#include "schema/dtype.h"
#include "schema/util/memory.h"
#include "schema/util/text.h"

/* Of the first of `names` that is a positive integer, or 0. */
static int64_t size_of(const gt_model_reader *reader, const char *const *names)
{
    for (int64_t size = 0; *names; names++)
        if (gt_json_int(gt_model_field(reader, *names), &size) && size > 0 && size <= INT32_MAX)
            return size;
    return 0;
}

static bool is_dtype(const char *spelling, const char *name)
{
    return gt_dtype_find(spelling) == gt_dtype_find(name);
}

static cJSON *add_shape(cJSON *shapes)
{
    cJSON *shape = gt_must(cJSON_CreateObject());
    cJSON_AddItemToArray(shapes, shape);
    return shape;
}

/* Splitting a layer divides its heads, which the table's rows count. */
static bool read_mamba(const gt_model_reader *reader, cJSON *shapes)
{
    const char *type = gt_model_text(reader, "model_type");
    int64_t width = size_of(reader, strcmp(type, "mamba2") == 0
                                        ? WORDS("head_dim")
                                        : WORDS("mamba_head_dim", "mamba_d_head", "mamba_headdim"));
    int64_t depth = size_of(reader, WORDS("ssm_state_size", "mamba_d_state", "state_size"));
    if (!width || !depth)
        return gt_fail(reader->error,
                       "%s: found no Mamba-2 layers, which have sizes such as mamba_head_dim and "
                       "ssm_state_size; if it has some, give headdim=N dstate=N cache_dtype=T in "
                       "place of --model",
                       reader->path);
    /* vLLM keeps the state in the model's 16 bits, but for Nemotron-H. */
    const char *stated = gt_model_text(reader, "mamba_ssm_cache_dtype");
    bool wide = strncmp(type, "nemotron_h", 10) == 0 && (!*stated || is_dtype(stated, "fp32"));
    cJSON *shape = add_shape(shapes);
    gt_json_set(shape, "headdim", gt_json_from_int(width));
    gt_json_set(shape, "dstate", gt_json_from_int(depth));
    cJSON_AddStringToObject(shape, "cache_dtype", wide ? "fp32" : "fp16");
    return true;
}

/* A linear layer on one GPU. Fused layers have a slice for each part, and go by the widest. */
typedef struct {
    int64_t inputs, outputs;
    int slices;
} linear_layer;

static bool read_lora(const gt_model_reader *reader, bool shrink, int64_t tp, cJSON *shapes)
{
    int64_t hidden = size_of(reader, WORDS("hidden_size"));
    int64_t heads = size_of(reader, WORDS("num_attention_heads"));
    if (!hidden || !heads || gt_model_field(reader, "kv_lora_rank"))
        return gt_fail(reader->error,
                       "%s: only plain attention, with hidden_size and num_attention_heads, is "
                       "understood; give hidden=N slices=N in place of --model",
                       reader->path);
    int64_t head = size_of(reader, WORDS("head_dim"));
    int64_t queries = heads * (head ? head : hidden / heads);
    /* Adapters on experts run another kernel. */
    bool experts = size_of(reader, WORDS("num_local_experts", "n_routed_experts", "num_experts"));
    int64_t inner = experts ? 0 : size_of(reader, WORDS("intermediate_size"));
    if (heads % tp != 0 || inner % tp != 0)
        return gt_fail(reader->error,
                       "%s: its heads or its intermediate_size do not divide by tp %" PRId64,
                       reader->path, tp);
    const linear_layer layers[] = {{hidden, queries / tp, 3},
                                   {queries / tp, hidden, 1},
                                   {hidden, inner / tp, 2},
                                   {inner / tp, hidden, 1}};
    bool half = is_dtype(gt_model_text(reader, "dtype"), "fp16") ||
                is_dtype(gt_model_text(reader, "torch_dtype"), "fp16");
    for (const linear_layer *layer = layers; layer < layers + GT_COUNT(layers); layer++) {
        if (!layer->inputs || !layer->outputs)
            continue;
        cJSON *shape = add_shape(shapes);
        gt_json_set(shape, "hidden", gt_json_from_int(shrink ? layer->inputs : layer->outputs));
        gt_json_set(shape, "slices", gt_json_from_int(layer->slices));
        cJSON_AddStringToObject(shape, "dtype", half ? "fp16" : "bf16");
    }
    return true;
}

cJSON *gt_model_family_shapes(const char *model, const char *op, int64_t tp, gt_error *error)
{
    gt_model_reader reader = {.error = error};
    cJSON *shapes = gt_must(cJSON_CreateArray());
    bool ok = gt_model_reader_open(&reader, model) &&
              (strcmp(op, "vllm_ssu") == 0
                   ? read_mamba(&reader, shapes)
                   : read_lora(&reader, strcmp(op, "vllm_lora_shrink") == 0, tp, shapes));
    gt_model_reader_close(&reader);
    if (ok)
        return shapes;
    cJSON_Delete(shapes);
    return NULL;
}
